//! A recording of real clients as a scenario. It is given the case and the `setup`, and never a figure or a cost.

use serde_json::{Map, Value, json};
use throttlesim::kube::{RequestInfo, Resource};

use super::apiserver_scenario::{apiserver, call, client, etcd_in_memory};
use super::recording::{Field, Recording, millis};

/// The programs start this long before the recording's time 0, as the real ones did.
pub const LEAD_S: f64 = 10.0;

fn at(seconds: f64) -> Value {
    millis(1e3 * (LEAD_S + seconds))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn scenario(recording: &Recording) -> Value {
    let (case, setup) = (&recording.case, &recording.measured["setup"]);
    let mut workloads = Map::from_iter([("apiserver-lease".into(), own_lease())]);
    let named = |item: &Value| item["name"].text().to_owned();
    workloads.extend(list(&case["streams"]).iter().map(|item| (named(item), stream(item, case))));
    workloads.extend(list(&case["clients"]["kubectl"]).iter().map(|item| (named(item), kubectl(item))));
    workloads.extend(list(&case["clients"]["programs"]).iter().map(|item| (named(item), program(item, case, setup))));
    let mut apiserver = apiserver(recording);
    apiserver["consistent_list_from_cache"] = true.into();
    json!({
        "title": case["description"],
        "duration": at(case["duration_s"].number()),
        "warmup": "0s",
        "drain": millis(1e3 * case["drain_s"].number()),
        "apiserver": apiserver,
        "etcd": etcd_in_memory(),
        "change": case["clients"].get("restart").map(|keys| [restart(keys, case, setup)]),
        "resource": resources(setup),
        "workload": workloads,
    })
}

/// The server renews a Lease of its own, which is all that writes to an idle cluster's etcd.
fn own_lease() -> Value {
    let task = json!({ "arrival": { "every": "10s" }, "steps": [{ "api": "update leases" }] });
    json!({ "user": "system:apiserver", "groups": ["system:masters"], "task": { "renew": task } })
}

/// After SIGTERM, open watches keep the server running until its request time-out.
fn restart(keys: &Value, case: &Value, setup: &Value) -> Value {
    json!({
        "at": at(keys["at_s"].number()),
        "restart_apiserver": 0,
        "grace": (keys["signal"] == "TERM").then(|| millis(1e3 * case["server"]["request_timeout_s"].number())),
        "down": millis(1e3 * (keys["down_s"].number() + setup["idle_start_answer_s"].number())),
    })
}

fn resource_word(informer: &Value) -> String {
    let request = RequestInfo::parse("GET", informer["path"].text());
    Resource::word(&request.api_group, &request.resource)
}

fn resources(setup: &Value) -> Value {
    let entries = |key: &str| setup[key].as_object().into_iter().flatten();
    let stored = entries("objects").map(|(name, objects)| {
        (
            name.split('/').next().unwrap().to_owned(),
            json!({ "count": objects["count"], "size": objects["stored_bytes"] }),
        )
    });
    let watched = entries("informers").flat_map(|(_, informers)| informers.items()).map(|informer| {
        (resource_word(informer), json!({ "count": informer["objects"], "size": informer["mean_stored_bytes"] }))
    });
    stored.chain(watched).collect()
}

fn stream(stream: &Value, case: &Value) -> Value {
    let keys = &stream["arrival"];
    let arrival = match keys["type"].text() {
        "poisson" => json!({ "poisson": keys["rate"] }),
        "constant" => json!({ "every": millis(1e3 / keys["rate"].number()) }),
        "burst" => json!({ "once": keys["count"] }),
        _ => json!({ "closed": keys["workers"], "think": millis(keys["think_ms"].number()) }),
    };
    let mut step = match stream.get("path") {
        Some(path) => json!({ "api": format!("get {}", path.text()) }),
        None => call(stream, case),
    };
    if let Some(held) = stream["service"].get("mean_ms") {
        step["cost"] = json!({ "webhook": millis(held.number()) });
    }
    let [start, stop] = ["start_s", "stop_s"].map(|key| at(stream[key].number()));
    json!({
        "replicas": stream["replicas"],
        "user": stream["user"],
        "groups": stream["groups"],
        "client": client(stream),
        "task": { "call": { "arrival": arrival, "start": start, "stop": stop, "steps": [step] } },
    })
}

/// kubectl does not list through a clientset, so with a time-out it behaves as a clientset's `get` does.
fn kubectl(command: &Value) -> Value {
    let arguments: Vec<_> = command["args"].items().iter().map(Field::text).collect();
    let timeout = arguments.iter().find_map(|argument| argument.strip_prefix("--request-timeout="));
    let step = match (arguments[0], timeout) {
        ("get", None) => json!({ "api": "list configmaps", "namespace": "small", "query": "limit=500" }),
        (verb, _) => json!({ "api": format!("{verb} configmaps"), "namespace": "small" }),
    };
    let arrival = match command.get("think_ms") {
        Some(think) => json!({ "closed": 1, "think": millis(think.number()) }),
        None => json!({ "once": 1 }),
    };
    let [start, stop] = ["start_s", "stop_s"].map(|key| command[key].as_f64().map(at));
    json!({
        "user": command["name"],
        "groups": command["groups"],
        "client": { "timeout": timeout },
        "task": { "call": { "arrival": arrival, "start": start, "stop": stop, "steps": [step] } },
    })
}

/// The controller manager or the scheduler, with as much of it as the case sets to work.
fn program(program: &Value, case: &Value, setup: &Value) -> Value {
    let (name, clients) = (program["name"].text(), &case["clients"]);
    let is_scheduler = name == "kube-scheduler";
    let (qps, burst) = if is_scheduler { (50, 100) } else { (20, 30) };
    let mut workload = json!({
        "user": format!("system:{name}"),
        "client": { "qps": qps, "burst": burst, "encoding": "protobuf", "compression": false },
        "start": "0s",
    });
    if clients.get("restart").is_some() {
        let informer = |(index, informer): (usize, &Value)| {
            (format!("i{index}"), json!({ "resource": resource_word(informer), "watch_list": informer["streams"] }))
        };
        workload["informer"] = setup["informers"][name].items().iter().enumerate().map(informer).collect();
    } else if clients.get("lease").is_some() {
        workload["start"] = Value::Null;
        workload["leader_election"] = json!({});
        workload["restart_delay"] = "1h".into();
    } else if is_scheduler {
        workload["informer"] = json!({ "pods": {} });
        workload["task"] = json!({
            "bind": {
                "arrival": { "watch": "pods", "writes": ["create pods"] },
                "steps": [{ "api": "create pods/binding" }, { "send": "event" }],
            },
            "event": { "client": {}, "steps": [{ "api": "create events" }] },
        });
    } else {
        workload["task"] = json!({ "create": {
            "service_account": "kube-system/replicaset-controller",
            "start": at(0.0),
            "arrival": { "once": clients["scale"]["replicas"] },
            "steps": [{ "api": "create pods" }],
        } });
    }
    workload
}
