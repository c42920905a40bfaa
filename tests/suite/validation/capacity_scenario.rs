//! A recording of memory or etcd as a scenario. It is given the case and the objects' sizes, and never a cost.

use serde_json::{Map, Value, json};

use super::apiserver_scenario::{apiserver, client, etcd_in_memory};
use super::recording::{Field, Recording, millis, seconds};

/// How long the load of a table's row runs.
pub const ROW_S: f64 = 20.0;

/// One load: a whole case, or a row of a table.
pub struct Load<'a> {
    pub recording: &'a Recording,
    /// None for a whole case.
    pub row: Option<&'a Value>,
    pub real: &'a Value,
}

impl<'a> Load<'a> {
    pub fn all(recording: &'a Recording) -> Vec<Self> {
        let Some(rows) = recording.case.get("rows") else {
            return vec![Self { recording, row: None, real: &recording.measured }];
        };
        let rows = rows.items().iter().zip(recording.measured["rows"].items());
        rows.map(|(row, real)| Self { recording, row: Some(row), real }).collect()
    }

    pub fn name(&self) -> &str {
        self.row.map_or("", |row| row["name"].text())
    }

    pub fn streams(&self) -> &'a [Value] {
        self.row.unwrap_or(&self.recording.case)["streams"].items()
    }

    pub fn scenario(&self) -> Value {
        let case = &self.recording.case;
        let disks = self.row.and_then(|row| row.get("disk")).map(std::slice::from_ref);
        let disks = disks.or(case["etcd"]["disk"].as_array().map(Vec::as_slice)).unwrap_or_default();
        let mut etcd = etcd_in_memory();
        if let Some(disk) = disks.first() {
            (etcd["members"], etcd["sync"]) =
                (case["etcd"]["members"].clone().as_u64().unwrap_or(1).into(), sync(disk));
        }
        let changes = disks.iter().skip(1).map(|disk| json!({ "at": seconds(&disk["at_s"]), "etcd_sync": sync(disk) }));
        json!({
            "duration": millis(1e3 * case["duration_s"].as_f64().unwrap_or(ROW_S)),
            "warmup": "0s",
            "drain": millis(1e3 * case["drain_s"].as_f64().unwrap_or(0.0)),
            "apiserver": self.apiserver(),
            "etcd": etcd,
            "change": changes.collect::<Value>(),
            "resource": self.resources(),
            "workload": self.streams().iter().map(|stream| (stream["name"].text(), self.workload(stream))).collect::<Value>(),
        })
    }

    fn apiserver(&self) -> Value {
        let server = &self.recording.case["server"];
        let variables = server["env"].as_array().into_iter().flatten();
        let setting = |name| variables.clone().find_map(|variable| variable.text().strip_prefix(name));
        let mut table = apiserver(self.recording);
        table["version"] = server["version"].as_str().unwrap_or("1.34").into();
        table["consistent_list_from_cache"] = self.streams().iter().all(|stream| !reads_etcd(stream)).into();
        table["memory"] = json!({
            "gogc": setting("GOGC=").map(|gogc| gogc.parse::<u32>().unwrap()),
            "gomemlimit": setting("GOMEMLIMIT="),
            "limit": server.get("memory_limit_mb").map(|mb| format!("{mb}MB")),
        });
        table
    }

    fn objects(&self) -> &'a Map<String, Value> {
        let measured = &self.recording.measured;
        measured.get("objects").unwrap_or(&measured["setup"]["objects"]).as_object().unwrap()
    }

    /// A scenario has one size for a resource. That is the size of the collections that this load lists, or else uses.
    fn resources(&self) -> Value {
        let given = self.recording.case["resources"].items();
        let table = |name: &str| {
            let all = self.objects().iter().filter(|(key, _)| key.split('/').next() == Some(name));
            let used_by = |verb: &'static str| {
                let streams = self.streams().iter().filter(move |stream| stream["verb"].text().starts_with(verb));
                all.clone().filter(move |(key, _)| streams.clone().any(|stream| collection(stream) == **key)).collect()
            };
            let chosen: [Vec<_>; 3] = [used_by("list"), used_by(""), all.clone().collect()];
            let chosen = chosen.iter().find(|chosen| !chosen.is_empty()).unwrap();
            let count: f64 = chosen.iter().map(|(_, objects)| objects["count"].number()).sum();
            let bytes: f64 = chosen.iter().map(|(_, it)| it["count"].number() * it["stored_bytes"].number()).sum();
            let is_padded = name == "pods" && given.iter().all(|item| item["entries"].as_u64().unwrap_or(0) == 0);
            json!({ "count": count as u64, "size": (bytes / count) as u64, "shape": is_padded.then_some("opaque") })
        };
        given.iter().map(|item| (full_name(item), table(item["resource"].text()))).collect()
    }

    fn workload(&self, stream: &Value) -> Value {
        let (mut client, keys) = (client(stream), &stream["arrival"]);
        (client["compression"], client["read_buffer"]) = ((stream["gzip"] == true).into(), Value::Null);
        let mut workload = json!({ "user": stream["user"], "groups": stream["groups"], "client": client });
        let arrival = match keys["type"].text() {
            "reflector" => {
                let objective = json!({ "objective": "none" });
                (workload["replicas"], workload["start"]) = (stream["replicas"].clone(), "0s".into());
                workload["informer"] = json!({ stream["resource"].text(): objective });
                return workload;
            }
            "burst" => json!({ "once": keys["count"] }),
            "closed" => json!({ "closed": keys["workers"], "think": millis(keys["think_ms"].number()) }),
            _ if self.row.is_some() => json!({ "poisson": keys["rate"] }),
            _ => {
                let rows = self.recording.rows("requests.csv.gz");
                let sent = rows.iter().filter(|row| row["stream"] == stream["name"]).map(|row| &*row["sent_ms"]);
                let trace: String = ["at_ms"].into_iter().chain(sent).map(|line| format!("{line}\n")).collect();
                json!({ "trace": trace })
            }
        };
        let query = stream["query"].text();
        let returns =
            if query.contains("Selector") { &json!(0) } else { &self.objects()[&collection(stream)]["count"] };
        let step = json!({
            "api": format!("{} {}", stream["verb"].text(), full_name(stream)),
            "namespace": stream["namespace"],
            "query": query.split('&').filter(|part| !reads_etcd(stream) || part.contains("Selector")).collect::<Vec<_>>().join("&"),
            "returns": (stream["verb"] == "list").then_some(returns),
        });
        let timeout = (stream["timeout_s"] != 0).then(|| seconds(&stream["timeout_s"]));
        workload["task"] = json!({ "call": { "arrival": arrival, "timeout": timeout, "steps": [step] } });
        workload
    }
}

/// The rig asks for an exact version only to make a list read etcd.
fn reads_etcd(stream: &Value) -> bool {
    stream["query"].text().contains("Exact")
}

fn collection(stream: &Value) -> String {
    format!("{}/{}", stream["resource"].text(), stream["namespace"].text())
}

fn full_name(item: &Value) -> &str {
    if item["resource"] == "widgets" { "widgets.rig.example.com" } else { item["resource"].text() }
}

/// The rig's way of slowing a disk adds 0.1 ms to each sync.
fn sync(disk: &Value) -> Value {
    let [p50, p99] = ["p50_ms", "p99_ms"].map(|key| disk[key].number());
    if p99 > p50 { json!({ "lognormal": { "p50": millis(p50), "p99": millis(p99) } }) } else { millis(p50 + 0.1) }
}
