//! APF against the output of Kubernetes' own code. See tests/data/apf/README.md.

mod borrowing;
mod estimates;
mod queue_set;
mod server;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use throttlesim::apf::{self, Config, RetryAfter};
use throttlesim::engine::{Nanos, Time};
use throttlesim::kube::{Objects, RequestInfo, User, Version};
use throttlesim::source;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/apf");

/// The vector files of one kind, with their names.
fn vectors(kind: &str) -> Vec<(String, Value)> {
    files(&std::env::var_os("THROTTLESIM_APF_VECTORS").map_or(DATA.into(), PathBuf::from), kind)
}

fn files(root: &Path, kind: &str) -> Vec<(String, Value)> {
    let folder = root.join(kind);
    let in_folder = folder.is_dir();
    let paths = std::fs::read_dir(if in_folder { &folder } else { root }).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.to_string();
        (in_folder || name.starts_with(kind))
            .then(|| (name, serde_json::from_reader(source::open(&path).unwrap()).unwrap()))
    };
    let files: Vec<_> = paths.filter_map(read).collect();
    assert!(!files.is_empty(), "no {kind} vectors in {}", root.display());
    files
}

/// The cases of a kind that is one array.
fn cases(kind: &str) -> Vec<Value> {
    vectors(kind).iter().flat_map(|(_, file)| list(file).to_vec()).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn count(value: &Value) -> u32 {
    value.as_u64().unwrap() as u32
}

fn nanos(value: &Value) -> Nanos {
    Nanos(value.as_i64().unwrap())
}

fn time(value: &Value) -> Time {
    Time::ZERO + nanos(value)
}

fn version(value: &Value) -> Version {
    text(value).parse().unwrap()
}

fn user(case: &Value) -> User {
    User { name: text(&case["user"]).into(), groups: list(&case["groups"]).iter().map(|g| text(g).into()).collect() }
}

fn request(case: &Value) -> RequestInfo {
    RequestInfo::parse(case["method"].as_str().unwrap_or("GET"), text(&case["url"]))
}

fn config(holder: &Value) -> Config {
    let of_kind = |key, kind| {
        list(&holder[key]).iter().map(move |object| {
            json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": kind, "metadata": object["metadata"], "spec": object["spec"]})
        })
    };
    let objects = of_kind("levels", "PriorityLevelConfiguration").chain(of_kind("schemas", "FlowSchema")).collect();
    Config::new(&Objects::from_json(&objects, Version::NEWEST).unwrap())
}

/// Every field of `actual` must be as expected. Upstream adds floats in a random order, hence their tolerance.
#[track_caller]
fn assert_fields(actual: &Value, expected: &Value, context: &str) {
    match actual {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_fields(value, &expected[key], &format!("{context} {key}")));
        }
        Value::Number(number) if number.is_f64() => {
            let (actual, expected) = (number.as_f64().unwrap(), expected.as_f64().unwrap());
            assert!((actual - expected).abs() <= 1e-6 * expected.abs().max(1.0), "{context}: {actual}, not {expected}");
        }
        _ => assert_eq!(actual, expected, "{context}"),
    }
}

#[test]
fn flows_get_upstreams_hands() {
    for case in cases("hands") {
        let hash = apf::flow_hash(text(&case["schema"]), text(&case["distinguisher"]));
        assert_eq!(hash.to_string(), case["hash"]);
        if !case["hand"].is_null() {
            assert_eq!(json!(apf::deal(hash, count(&case["queues"]), count(&case["hand_size"]))), case["hand"]);
        }
    }
}

#[test]
fn retry_after_follows_upstream() {
    for case in cases("retry-after") {
        let mut level = RetryAfter::default();
        let drop = |at: &Value| level.reject(Time::ZERO + Nanos::millis(at.as_i64().unwrap())).as_secs() as u32;
        assert_eq!(list(&case["drops_ms"]).iter().map(drop).collect::<Value>(), case["retry_after"]);
    }
}

#[test]
fn requests_go_to_upstreams_schemas() {
    for (name, file) in vectors("classify") {
        let config = config(&file);
        for case in list(&file["cases"]) {
            let (user, request) = (user(case), request(case));
            let found = apf::classify(&config, &user, &request);
            let actual = json!({
                "resource_request": request.is_resource,
                "verb": request.verb,
                "group": request.api_group,
                "namespace": request.namespace,
                "resource": request.resource,
                "subresource": request.subresource,
                "name": request.name,
                "bypass": found.is_none(),
                "schema": found.as_ref().map(|found| &found.schema.name),
                "level": found.as_ref().map(|found| &found.level.name),
                "distinguisher": found.as_ref().map(|found| found.distinguisher),
            });
            assert_fields(&actual, &case["expect"], &format!("{name} {case}"));
        }
    }
}

#[test]
fn the_mandatory_objects_are_supplied() {
    let config = Config::new(&Objects::default());
    let level = |groups: &[&str]| {
        let user = User { name: "u".into(), groups: groups.iter().map(|&group| group.into()).collect() };
        apf::classify(&config, &user, &RequestInfo::parse("GET", "/api")).unwrap().level.name.clone()
    };
    assert_eq!([level(&["system:masters", "system:authenticated"]), level(&[])], ["exempt", "catch-all"]);
    assert_eq!(apf::idle_seats(Version::NEWEST, 600, &config), [600, 0]);
}
