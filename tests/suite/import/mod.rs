//! `import`: on real recordings, and on logs and scrapes that are made up to be awkward.

mod inputs;
mod privacy;
mod prometheus;
mod prometheus_server;
mod recorded;
mod twins;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use throttlesim::import::{self, Backtest, Imported, Inputs};
use throttlesim::source::Existing;

/// A finished request, with its arrival and latency in milliseconds.
fn event(user: &str, verb: &str, resource: &str, namespace: &str, at: f64, latency: f64) -> Value {
    let stamp = |ms: f64| {
        jiff::Timestamp::from_microsecond(1_780_000_000_000_000 + (ms * 1e3).round() as i64).unwrap().to_string()
    };
    json!({
        "kind": "Event", "auditID": format!("{user} {at}"), "stage": "ResponseComplete", "verb": verb,
        "requestURI": format!("/api/v1/namespaces/{namespace}/{resource}"),
        "user": {"username": user, "groups": if user.starts_with("system:node:") { vec!["system:nodes"] } else { vec![] }},
        "objectRef": {"resource": resource, "namespace": namespace},
        "responseStatus": {"code": 200},
        "requestReceivedTimestamp": stamp(at), "stageTimestamp": stamp(at + latency),
    })
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// Inputs of these audit logs, which last as long as the folder.
fn logs(texts: &[impl AsRef<[u8]>]) -> (Inputs, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let audit: Vec<_> = (0..texts.len()).map(|i| folder.path().join(format!("{i}.log"))).collect();
    audit.iter().zip(texts).for_each(|(path, text)| fs::write(path, text).unwrap());
    (Inputs { audit, ..Inputs::default() }, folder)
}

fn imported(inputs: &Inputs) -> Imported {
    import::import(inputs).unwrap_or_else(|error| panic!("{}", error.render(false)))
}

fn text(imported: &Imported) -> &str {
    &imported.files.last().unwrap().1
}

fn scenario(imported: &Imported) -> toml::Value {
    toml::from_str(text(imported)).unwrap()
}

fn backtest(imported: Imported) -> Backtest {
    let folder = tempfile::tempdir().unwrap();
    imported.save(folder.path(), Existing::Refuse).unwrap()
}
