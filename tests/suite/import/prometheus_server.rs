//! `import --prometheus URL`, against stand-ins for the server on 127.0.0.1.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use super::prometheus::{answer, steady};
use crate::support::stdout_of;

const TOKEN: &str = "s3cr3t-t0ken";
const WINDOW: [&str; 4] = ["--since", "2026-05-28T20:26:40Z", "--until", "2026-05-28T20:36:40Z"];

/// Answers every request with these bytes, or never if there are none. It passes on the head of each request.
fn server(reply: Option<String>) -> (String, Receiver<String>) {
    let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            _ = sender.send(lines.collect::<Vec<_>>().join("\n"));
            match &reply {
                Some(reply) => _ = stream.write_all(reply.as_bytes()),
                None => _ = stream.read(&mut [0]),
            }
        }
    });
    (address, heads)
}

fn reply(status: &str, body: &str) -> Option<String> {
    Some(format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
}

/// The exit status, all that was printed, and the scenario. It checks that the token is in neither.
fn import(address: &str, more: &[&str], proxy: &str) -> (i32, String, Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let mut command = Command::new(env!("CARGO_BIN_EXE_throttlesim"));
    command.args(["import", "--prometheus", address, "--out"]).arg(&out).args(WINDOW).args(more);
    command.env("PROMETHEUS_TOKEN", TOKEN).env("ALL_PROXY", proxy).env_remove("NO_PROXY").env_remove("no_proxy");
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let written = out.exists().then(|| fs::read_to_string(out.join("scenario.toml")).unwrap());
    assert!(!printed.contains(TOKEN) && !written.iter().any(|text| text.contains(TOKEN)), "{printed}");
    (output.status.code().unwrap(), printed, written)
}

#[test]
fn the_printed_queries_go_to_the_given_address_alone_with_the_token() {
    let ((address, heads), (proxy, proxied)) = (server(reply("200 OK", &answer(&[steady("a")]))), server(None));
    let (status, printed, written) = import(&format!("{address}/my/prefix/"), &["--label", "job=apiserver"], &proxy);
    assert!(status == 0 && written.unwrap().contains("poisson = 10"), "{printed}");
    assert_eq!(proxied.try_iter().count(), 0);

    let commands = stdout_of(["import", "--print-queries", "--label", "job=apiserver"].into_iter().chain(WINDOW));
    let (heads, commands) = (Vec::from_iter(heads.try_iter()), Vec::from_iter(commands.split("\ncurl ").skip(1)));
    assert_eq!(heads.len(), commands.len());
    for (head, command) in heads.iter().zip(commands) {
        assert!(head.contains(&format!("authorization: Bearer {TOKEN}")), "{head}");
        let query = head.strip_prefix("GET /my/prefix/api/v1/query_range?").unwrap().split(' ').next().unwrap();
        let pairs = Vec::from_iter(form_urlencoded::parse(query.as_bytes()));
        assert!(pairs.len() == 4 && pairs.iter().all(|(name, value)| command.contains(&format!("{name}={value}"))));
    }
}

#[test]
fn a_token_file_wins_over_the_variable_and_may_name_its_scheme() {
    let ((address, heads), file) = (server(reply("403 Forbidden", "")), tempfile::NamedTempFile::new().unwrap());
    let flag = ["--token-file", file.path().to_str().unwrap()];
    fs::write(&file, "Basic dTpw\r\n").unwrap();
    import(&address, &flag, "");
    assert!(heads.try_recv().unwrap().contains("authorization: Basic dTpw"));
    for bad in [format!("{TOKEN}\nX-Other: 1"), format!("{TOKEN}\0"), String::new()] {
        fs::write(&file, bad).unwrap();
        assert_eq!((import(&address, &flag, "").0, heads.try_iter().count()), (2, 0));
    }
}

#[test]
fn a_refusing_slow_or_truncating_server_gives_a_clear_error_and_nothing_is_written() {
    let (good, (elsewhere, redirected)) = (answer(&[steady("a")]), server(None));
    let half = &good[..good.len() / 2];
    let too_many = r#"{"status":"error","errorType":"execution","error":"too many samples"}"#;
    for (reply, expected) in [
        (reply("401 Unauthorized", &format!("{TOKEN} has expired")), "401 Unauthorized: [token] has expired"),
        (reply("404 Not Found", "404 page not found\n"), "any path that comes before /api/v1"),
        (reply("422 Unprocessable Entity", too_many), "422 Unprocessable Entity: too many samples"),
        (reply(&format!("302 Found\r\nLocation: {elsewhere}/login"), ""), "no redirect is followed"),
        (reply("200 OK\r\nContent-Type: text/html", "<html>Log in</html>"), "it sent a web page"),
        (reply("200 OK", &format!("{{\"status\": [\"{TOKEN}\"]}}")), "is not one answer of Prometheus"),
        (reply("200 OK", &good.replacen('{', r#"{"warnings":["results truncated"],"#, 1)), "results truncated"),
        (reply("200 OK", half), "is cut off before its end"),
        (Some(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{half}", good.len())), "broke off its answer"),
        (Some(String::new()), "did not answer"),
        (None, "took more than 300ms to answer"),
    ] {
        let patience = if reply.is_some() { "1m" } else { "300ms" };
        let (status, printed, written) = import(&server(reply).0, &["--query-timeout", patience], "");
        assert!(status == 2 && printed.contains(expected) && written.is_none(), "{expected}: {printed}");
    }
    assert_eq!(redirected.try_iter().count(), 0);
}

#[test]
fn an_address_that_would_expose_a_secret_is_refused() {
    let (address, heads) = server(None);
    for address in [address.replace("//", &format!("//me:{TOKEN}@")), format!("{address}/?token={TOKEN}")] {
        assert!(import(&address, &[], "").1.contains("cannot have a password"));
    }
    assert_eq!(heads.try_iter().count(), 0);

    // Making a server calls nobody.
    use throttlesim::import::prometheus::{Server, Token};
    let make = |address| Server::new(address, Token::new(TOKEN).ok(), std::time::Duration::ZERO);
    assert!(make("http://prometheus.invalid").unwrap_err().message.contains("without encryption"));
    assert!(!format!("{:?}", make("https://prometheus.invalid").unwrap()).contains(TOKEN));
}
