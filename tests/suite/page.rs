//! `serve` and the HTML report. The tests that need Chromium run with `cargo test -- --ignored page`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::browser::{Browser, Server};
use crate::support::{project, throttlesim};

const HOSTILE_NAMES: &str = "tests/data/hostile-names.toml";

fn serve(scenario: &str) -> Server {
    let mut command = Command::new(env!("CARGO_BIN_EXE_throttlesim"));
    Server::start(command.args(["serve", scenario, "--port", "0"]).current_dir(project("")), "http://127.0.0.1:")
}

fn ask(server: &Server, settings: &[(&str, &str)]) -> Value {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(settings).finish();
    let response = minreq::get(server.url(&format!("/run?{query}"))).with_header("X-Throttlesim", "test").send();
    serde_json::from_slice(response.unwrap().as_bytes()).unwrap()
}

#[test]
fn only_the_servers_own_page_is_answered() {
    let server = serve("gomaxprocs-node");
    for (target, headers, status) in [
        ("GET /", "Host: localhost:9000", "200"),
        ("GET /scenarios", "Host: 127.0.0.1:1\r\nOrigin: http://127.0.0.1:1\r\nX-Throttlesim: 1", "200"),
        ("GET /", "Host: localhost.example", "403"),
        ("GET /", "Accept: */*", "403"),
        ("GET /scenarios", "Host: 127.0.0.1:1\r\nOrigin: http://127.0.0.1:2\r\nX-Throttlesim: 1", "403"),
        ("GET /run?scenario=list-flood", "Host: localhost", "403"),
        ("POST /run", "Host: localhost\r\nContent-Length: 0", "405"),
        ("GET /../Cargo.toml", "Host: localhost", "404"),
    ] {
        let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        write!(stream, "{target} HTTP/1.0\r\n{headers}\r\n\r\n").unwrap();
        let line = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert_eq!(line.split(' ').nth(1), Some(status), "{target} {headers}");
    }
}

#[test]
fn a_request_can_name_no_file_and_set_nothing_but_a_control() {
    let server = serve(HOSTILE_NAMES);
    for (settings, problem) in [
        (&[("scenario", "scenarios/list-flood.toml")][..], "choose a scenario"),
        (&[("scenario", HOSTILE_NAMES), ("apiserver.manifests", "['Cargo.toml']")], "no control"),
        (&[("scenario", HOSTILE_NAMES), ("workload.app.replicas", "99999")], "no control"),
    ] {
        let answer = ask(&server, settings);
        assert!(answer["view"].is_null() && answer["problem"].as_str().unwrap().contains(problem), "{answer}");
    }
}

#[test]
fn every_control_works_at_both_ends() {
    let server = serve(HOSTILE_NAMES);
    let first = ask(&server, &[("scenario", HOSTILE_NAMES)]);
    let controls = first["controls"].as_array().unwrap();
    assert!(controls.len() >= 14, "{controls:?}");
    for control in controls {
        let (key, stops) = (control["key"].as_str().unwrap(), control["stops"].as_array().unwrap());
        assert!(stops.contains(&control["initial"]), "{control}");
        for stop in [&stops[0], &stops[stops.len() - 1]].into_iter().filter(|&stop| *stop != control["initial"]) {
            let mut settings = vec![("scenario", HOSTILE_NAMES), (key, stop.as_str().unwrap())];
            let bounded = controls.iter().filter(|other| other["at_most"] == key);
            settings.extend(bounded.map(|other| (other["key"].as_str().unwrap(), "1")));
            let answer = ask(&server, &settings);
            assert_eq!(answer["problem"], Value::Null, "{key}={stop}");
            assert_ne!(answer["view"]["toml"], first["view"]["toml"], "{key}={stop}");
            assert_eq!(answer["view"]["yaml"] != "", key.starts_with("level."), "{key}={stop}");
        }
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn moving_a_control_changes_the_result() {
    const HOME: &str = "\u{e011}";
    let server = serve("gomaxprocs-node");
    let browser = Browser::open(&server.url("/"));
    browser.wait_for("#result", "GOMAXPROCS 8");
    browser.click("#pin");
    browser.press("[name='workload.app.cpu.gomaxprocs']", HOME);
    browser.wait_for("#result", "GOMAXPROCS 1,");
    browser.wait_for("#changes", "→");
    browser.wait_for("#command", "--set workload.app.cpu.gomaxprocs=1");
    browser.click("#show-baseline");
    browser.wait_for("#result", "GOMAXPROCS 8");
    browser.click("option[value='list-flood']");
    browser.wait_for("#command", "list-flood");
    browser.press("[name='level.workload-low.queues']", HOME);
    browser.wait_for("#yaml", "handSize: 1\n");
    assert_eq!(browser.console(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn names_stay_text_in_a_browser() {
    let folder = tempfile::tempdir().unwrap();
    let report = folder.path().join("report.html").display().to_string();
    assert_eq!(throttlesim(["run", HOSTILE_NAMES, "--report", &report]).0, 0);
    let server = serve(HOSTILE_NAMES);
    for url in [format!("file://{report}"), server.url("/")] {
        let browser = Browser::open(&url);
        browser.wait_for("h1", "<script>alert('title')</script>");
        browser.wait_for("main", "<img src=x>");
        assert_eq!(browser.evaluate("document.querySelectorAll('body script, body img').length"), 0);
        assert_eq!(browser.console(), json!([]));
    }
}
