//! What the page's engine answers, and who may ask `serve`. The tests in a browser are in tests/page.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use throttlesim::page::Playground;
use throttlesim::page::site::{self, Backend};
use throttlesim::scenario::{Example, MemoryBudget};

use crate::server::Server;
use crate::support::{assert_near, project, stdout_of};

fn reply(question: &Value) -> Value {
    let playground = Playground::new(None, MemoryBudget::UNLIMITED);
    serde_json::from_str(&playground.answer(&question.to_string(), &|_| {})).unwrap()
}

#[track_caller]
pub fn ask(question: Value) -> Value {
    let mut reply = reply(&question);
    assert!(reply["problems"].is_null(), "{question}: {}", reply["problems"]);
    reply["answer"].take()
}

fn run(scenario: &str, settings: Value) -> Value {
    ask(json!({"ask": "run", "setup": {"scenario": scenario, "settings": settings}}))
}

fn run_text(toml: &str, settings: Value) -> Value {
    ask(json!({"ask": "run", "setup": {"toml": toml, "settings": settings}}))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().unwrap().iter()
}

fn shown<'a>(run: &'a Value, key: &str) -> Option<&'a str> {
    items(&run["controls"]).find(|control| control["key"] == key)?["value"].as_str()
}

fn serve(scenario: &str) -> Server {
    let mut command = Command::new(env!("CARGO_BIN_EXE_throttlesim"));
    Server::start(command.args(["serve", scenario, "--port", "0"]).current_dir(project("")), "http://127.0.0.1:")
}

#[test]
fn only_the_servers_own_page_is_answered() {
    let server = serve("gomaxprocs-node");
    for (target, headers, status) in [
        ("GET /", "Host: localhost:9000", "200"),
        ("POST /ask", "Host: 127.0.0.1:1\r\nOrigin: http://127.0.0.1:1\r\nX-Throttlesim: 1", "200"),
        ("GET /", "Host: localhost.example", "403"),
        ("GET /", "Accept: */*", "403"),
        ("POST /ask", "Host: 127.0.0.1:1\r\nOrigin: http://127.0.0.1:2\r\nX-Throttlesim: 1", "403"),
        ("POST /ask", "Host: localhost", "403"),
        ("POST /index.html", "Host: localhost", "405"),
        ("GET /../../../Cargo.toml", "Host: localhost", "404"),
    ] {
        let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        write!(stream, "{target} HTTP/1.0\r\n{headers}\r\nContent-Length: 0\r\n\r\n").unwrap();
        let line = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert_eq!(line.split(' ').nth(1), Some(status), "{target} {headers}");
    }
}

#[test]
fn a_served_file_is_read_afresh_and_the_page_can_name_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("own.toml").display().to_string();
    let write = |title| fs::write(&path, format!("extends = 'lessons/request'\ntitle = '{title}'")).unwrap();
    write("first");
    let server = serve(&path);
    let ask_server = |setup: Value| {
        let request = minreq::post(server.url("/ask")).with_header("X-Throttlesim", "test");
        let response = request.with_body(json!({"ask": "run", "setup": setup}).to_string()).send().unwrap();
        serde_json::from_str::<Value>(response.as_str().unwrap().lines().last().unwrap()).unwrap()
    };
    write("second");
    assert_eq!(ask_server(json!({"scenario": path}))["answer"]["title"], "second");
    for (setup, problem) in [
        (json!({"scenario": "scenarios/list-flood.toml"}), "there is no scenario"),
        (json!({"scenario": path, "settings": {"apiserver.manifests": "['Cargo.toml']"}}), "no file can be named"),
        (json!({"toml": "extends = 'list-flood'\napiserver.manifests = ['Cargo.toml']"}), "no file can be named"),
        (json!({"toml": "extends = 'scenarios/list-flood.toml'"}), "neither a file nor a built-in"),
    ] {
        let problems = ask_server(setup)["problems"].to_string();
        assert!(problems.contains(problem), "{problems}");
    }
}

#[test]
fn every_page_is_made_and_its_links_lead_to_files_of_the_site() {
    let paths = site::paths();
    for path in paths.iter().filter(|path| path.ends_with(".html")) {
        let (_, html) = site::file(path, Backend::WebAssembly).unwrap_or_else(|| panic!("{path} is malformed"));
        let targets = [" href=\"", " src=\""].into_iter().flat_map(|attribute| html.split(attribute).skip(1));
        for target in targets.filter_map(|rest| rest.split(['"', '#']).next()).filter(|&it| it != "data:,") {
            assert!(paths.iter().any(|known| known == target), "{path} links to {target}");
        }
    }
}

#[test]
fn every_control_shows_what_was_simulated_at_both_ends() {
    let toml = "load = 2\n".to_owned() + &fs::read_to_string(project("tests/data/hostile-names.toml")).unwrap();
    let first = run_text(&toml, json!({}));
    assert!(items(&first["controls"]).count() >= 14, "{}", first["controls"]);
    assert_eq!(shown(&first, "workload.app.task.get.arrival.poisson"), Some("20"));
    for control in items(&first["controls"]) {
        let (key, stops) = (control["key"].as_str().unwrap(), control["stops"].as_array().unwrap());
        assert!(stops.contains(&control["value"]), "{control}");
        for stop in [&stops[0], &stops[stops.len() - 1]].into_iter().filter(|&stop| *stop != control["value"]) {
            let moved = run_text(&toml, json!({key: stop}));
            assert_eq!(shown(&moved, key), stop.as_str(), "{key}");
            assert_ne!(moved["toml"], first["toml"], "{key}={stop}");
            assert_eq!(moved["yaml"] != "", key.starts_with("level."), "{key}={stop}");
        }
    }
}

#[test]
fn a_control_follows_those_that_it_depends_on() {
    let grown = run("cluster-100", json!({"cluster.nodes": "200", "duration": "10s"}));
    assert_eq!(shown(&grown, "workload.kubelet.replicas"), Some("200"));
    let [queues, hand, length, response] = ["queues", "hand_size", "queue_length_limit", "limit_response"]
        .map(|key| format!("level.global-default.{key}"));
    assert_eq!(shown(&run("lessons/sharding", json!({&queues: "1"})), &hand), Some("1"));
    assert_eq!(shown(&run("lessons/sharding", json!({&queues: "8"})), &hand), Some("2"));
    let rejecting = run("lessons/sharding", json!({&length: "5", &response: "Reject"}));
    assert_eq!([&response, &length].map(|key| shown(&rejecting, key)), [Some("Reject"), None]);
}

#[test]
fn recorded_traffic_gets_a_control_that_works() {
    let toml = "duration = '1s'\nwarmup = '0s'\n[workload.app]\nreplicas = 2\n[workload.app.task.get]\n\
                arrival = { trace = '''\nat_ms,replica\n100,0\n500,1\n''' }\nsteps = [{ api = 'get pods' }]";
    let (plain, more) = (run_text(toml, json!({})), run_text(toml, json!({"workload.app.load": "3"})));
    assert_eq!((shown(&plain, "workload.app.replicas"), shown(&more, "workload.app.load")), (None, Some("3")));
    assert_ne!(plain["json"], more["json"]);
}

#[test]
fn the_culprit_and_its_victims_come_first_among_many() {
    let workload = |team| {
        let (rate, p99) = (if team == 33 { 400 } else { 2 }, if team == 20 { "41ms" } else { "1h" });
        format!(
            "[workload.team-{team}.task.get]\narrival = {{ poisson = {rate} }}\n\
             steps = [{{ api = 'get pods', cost = {{ wait = '40ms' }} }}]\nobjective = {{ p99 = '{p99}' }}\n"
        )
    };
    let toml = "duration = '20s'\nlevel.workload-low = { shares = 2, borrowing_limit_percent = 0 }\n".to_owned()
        + &String::from_iter((0..35).map(workload));
    let run = run_text(&toml, json!({}));
    let [culprit, victim] = [0, 1].map(|rank| &run["standing"]["clients"][rank]);
    assert_eq!((&culprit["name"], &culprit["is_culprit"]), (&json!("team-33.get"), &json!(true)));
    assert_eq!((&victim["is_missed"], &victim["levels"]), (&json!(true), &json!(["workload-low"])));
    assert_eq!(run["controls"][0]["group"], "Workload team-33");
}

#[test]
fn what_is_copied_gives_the_same_result_or_says_that_it_does_not() {
    let moved = run("list-flood", json!({"level.workload-low.queues": "64", "workload.flood.replicas": "1"}));
    let command = moved["command"].as_str().unwrap().split(' ').skip(1);
    assert_eq!(stdout_of(command.chain(["-o", "json"])), moved["json"].as_str().unwrap());
    assert_eq!(run_text(moved["toml"].as_str().unwrap(), json!({}))["standing"], moved["standing"]);
    assert_eq!(moved["standing"]["verdict"], "met");
    assert_eq!(moved["yaml_alone"], json!({"lacks": ["workload.flood.replicas=1"], "verdict": "missed"}));

    let level_only = run("list-flood", json!({"level.workload-low.shares": "5"}));
    let pasted = ask(json!({"ask": "run", "setup": {"scenario": "list-flood", "manifests": level_only["yaml"]}}));
    assert_eq!((&pasted["standing"], &level_only["yaml_alone"]), (&level_only["standing"], &Value::Null));
}

#[test]
fn the_form_gives_the_advice_of_the_command_that_it_shows() {
    let fields = json!({
        "node-cores": "8", "request": "500m", "limit": "1", "gomaxprocs": "node", "replicas": "2", "rate": "100",
        "usage": "400m", "throttled": "5%", "latency": "p50=3ms", "p99": "40ms", "batch": " ",
    });
    let advice = ask(json!({"ask": "cpu", "fields": fields}));
    let folder = tempfile::tempdir().unwrap();
    let report = folder.path().join("report.html").display().to_string();
    stdout_of(advice["command"].as_str().unwrap().split(' ').skip(1).chain(["--report", &report]));
    assert!(fs::read_to_string(report).unwrap().contains(advice["html"].as_str().unwrap()));
    for (fields, problem) in [(json!({"rate": "9", "cpu": "500m"}), "minutes"), (json!({"batch": "9"}), "--every")] {
        assert!(reply(&json!({"ask": "cpu", "fields": fields}))["problems"].to_string().contains(problem));
    }
}

#[test]
fn a_recording_shows_the_cores_that_a_neighbour_has() {
    let watched = watch("lessons/requests", json!({"workload": "web", "from": 1, "to": 2}));
    let frames = items(&watched["replay"]["cpu"]["frames"]);
    let is_taken = |frame: &Value, core| items(&frame["neighbours"]).any(|taken| taken == core);
    let crowded = frames.clone().filter(|frame| items(&frame["neighbours"]).count() > 0).count();
    assert_near(crowded as f64 / frames.clone().count() as f64, 0.5, 0.15);
    for frame in frames {
        assert!(
            items(&frame["threads"]).all(|it| it["state"] != "running" || !is_taken(frame, &it["core"])),
            "{frame}"
        );
    }
}

#[test]
fn throttling_is_the_first_scene_wherever_in_the_run_it_lies() {
    for (start, stop) in [(5, 15), (100, 110)] {
        let toml = format!(
            "duration = '2m'\nworkload.app.cpu = {{ limit = 1, gomaxprocs = 4 }}\n[workload.app.task]\n\
             calm = {{ arrival = {{ poisson = 5 }}, steps = [{{ api = 'get pods' }}] }}\n\
             rush = {{ arrival = {{ closed = 4 }}, start = '{start}s', stop = '{stop}s', steps = [{{ cpu = '9ms' }}] }}"
        );
        let scene = &run_text(&toml, json!({}))["scenes"][0];
        let from = scene["from"].as_f64().unwrap() as i32;
        assert!(scene["workload"] == "app" && (start..stop).contains(&from), "{scene}");
    }
}

#[test]
fn a_verdict_that_is_in_doubt_says_so() {
    let doubts = |scenario| run(scenario, json!({}))["doubts"].to_string();
    assert!(doubts("apiserver-restart").contains("memory") && doubts("lessons/request") == "[]");
}

#[test]
fn a_problem_has_its_line() {
    for (question, file, line) in [
        (json!({"ask": "run", "setup": {"toml": "seed = 1\nwarmpu = 2"}}), "scenario.toml", 2),
        (
            json!({"ask": "seats", "setup": {"scenario": "list-flood", "manifests": "# A comment.\n\nnot: an object"}}),
            "manifests.yaml",
            3,
        ),
    ] {
        let problem = &reply(&question)["problems"][0];
        assert_eq!((&problem["file"], &problem["line"]), (&json!(file), &json!(line)), "{problem}");
    }
}

fn watch(scenario: &str, scene: Value) -> Value {
    ask(json!({"ask": "watch", "setup": {"scenario": scenario}, "scene": scene}))
}

fn whole(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

#[test]
fn a_recording_moves_no_result_and_each_request_is_in_its_operation_and_its_hand() {
    for name in Example::names().filter(|name| !name.starts_with("cluster") && !name.starts_with("istio")) {
        let watched = watch(name, json!({"from": 5, "to": 8}));
        assert_eq!(watched["standing"], watch(name, Value::Null)["standing"], "{name}");
        let (apf, operations) = (&watched["replay"]["apf"], &watched["replay"]["operations"]);
        for request in items(&apf["requests"]) {
            let hand = &apf["kinds"][whole(&request["kind"]) as usize]["hand"];
            assert!(request["queue"].is_null() || items(hand).any(|queue| *queue == request["queue"]), "{name}");
            if let Some(operation) = request["operation"].as_u64().map(|index| &operations[index as usize]) {
                let life = whole(&operation["arrived"])..=whole(&operation["ended"]);
                assert!(life.contains(&whole(&request["arrived"])), "{name}: {request} {operation}");
            }
        }
    }
}

#[test]
fn the_recorded_requests_add_up_to_the_runs_figures_and_keep_to_the_limit() {
    let figures: Value = serde_json::from_str(run("lessons/request", json!({}))["json"].as_str().unwrap()).unwrap();
    let replay = &watch("lessons/request", json!({"from": 0, "to": 60}))["replay"];
    let requests = items(&replay["apf"]["requests"]);
    let refused = requests.clone().filter(|request| request["refused"] == true).count();
    assert_eq!(json!(refused), figures["levels"]["workload-low"]["rejected"]["queue-full"]);
    let seated = requests.clone().filter(|request| request["seats"] != 0);
    let in_use = |at| seated.clone().filter(|it| (whole(&it["dispatched"])..whole(&it["freed"])).contains(&at)).count();
    assert_eq!(seated.clone().map(|request| in_use(whole(&request["dispatched"]))).max(), Some(5));
    for (index, operation) in items(&replay["operations"]).enumerate() {
        let own = seated.clone().filter(|request| request["operation"] == index);
        let waited: i64 = own.map(|request| whole(&request["dispatched"]) - whole(&request["arrived"])).sum();
        assert!((waited - operation["causes"]["APF queue"].as_i64().unwrap_or(0)).abs() <= 1, "{operation}");
    }
}

#[test]
fn eight_threads_drain_the_quota_in_a_quarter_of_the_period_and_stall_until_it_refills() {
    let watched = watch("lessons/idle-pod", json!({"workload": "app", "from": 1, "to": 1.1}));
    assert_eq!(watched["standing"], watch("lessons/idle-pod", Value::Null)["standing"]);
    let cpu = &watched["replay"]["cpu"];
    let frames = items(&cpu["frames"]);
    let running =
        frames.clone().flat_map(|frame| items(&frame["threads"])).filter(|it| it["state"] == "running").count();
    // The kernel looks at the quota only at its ticks, so 8 threads may overdraw it by up to 4 ms each.
    assert_near(running as f64 * 100.0 / frames.clone().count() as f64, 200.0, 0.16);
    let last = frames.last().unwrap();
    assert!(items(&last["threads"]).all(|thread| thread["state"] == "throttled") && last["quota_left"] == 0, "{last}");
    assert_eq!(cpu["refills"].as_array().unwrap().last().unwrap(), 1_100_000);
}
