//! Bytes of audit log a second, from the file to the end of the back-test.
//!
//! The log is generated: 200 MB, or as many as `LOG_MB` says. `RAYON_NUM_THREADS=1` times one core.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use throttlesim::engine::StreamKey;
use throttlesim::import::{self, Inputs};
use throttlesim::source::Existing;

const NODES: u32 = 5_000;
const NAMESPACES: u32 = 400;
const APPS: u32 = 300;
const REQUESTS_PER_SECOND: f64 = 1_500.0;

/// One request of a large cluster: user, verb, group, resource, subresource, namespace, query and mean milliseconds.
fn request(key: StreamKey) -> (String, [&'static str; 4], String, String, f64) {
    let (node, app, version) = (key.child(1).below(NODES), key.child(2).below(APPS), key.child(3).below(1 << 30));
    let team = format!("team-{}", key.child(4).below(NAMESPACES));
    let kubelet = format!("system:node:ip-10-0-{}-{}.ec2.internal", node / 250, node % 250);
    let controller = |name: &str| format!("system:serviceaccount:kube-system:{name}-controller");
    let operator = format!("system:serviceaccount:team-{app}:operator");
    let watch =
        format!("allowWatchBookmarks=true\\u0026resourceVersion={version}\\u0026timeoutSeconds=412\\u0026watch=true");
    let leases = ["update", "coordination.k8s.io", "leases", ""];
    match key.below(100) {
        0..35 => (kubelet, leases, "kube-node-lease".into(), "timeout=10s".into(), 6.0),
        35..45 => (kubelet, ["patch", "", "pods", "status"], team, String::new(), 12.0),
        45..50 => {
            (kubelet, ["watch", "", "secrets", ""], team, watch + "\\u0026fieldSelector=metadata.name%3Dtls", 4e5)
        }
        50..60 => (controller("replicaset"), ["create", "", "pods", ""], team, String::new(), 25.0),
        60..70 => (controller("deployment"), ["update", "apps", "deployments", "status"], team, String::new(), 9.0),
        70..82 => (operator, leases, format!("team-{app}"), "timeout=5s".into(), 6.0),
        82..97 => (operator, ["get", "", "configmaps", ""], team, String::new(), 3.0),
        _ => (operator, ["list", "", "pods", ""], team, "labelSelector=app%3Dweb\\u0026limit=500".into(), 90.0),
    }
}

fn event(key: StreamKey, arrival: f64) -> String {
    let (user, [verb, group, resource, subresource], namespace, query, millis) = request(key);
    let stamp =
        |seconds: f64| jiff::Timestamp::from_microsecond(1_780_000_000_000_000 + (seconds * 1e6) as i64).unwrap();
    let (start, end) = (stamp(arrival), stamp(arrival + millis * key.child(5).exponential() / 1e3));
    let groups = match user.split(':').collect::<Vec<_>>()[..] {
        [_, "serviceaccount", home, _] => format!(r#""system:serviceaccounts","system:serviceaccounts:{home}""#),
        _ => r#""system:nodes""#.into(),
    };
    let (id, host) = (
        key.child(6).below(u32::MAX),
        user.bytes().fold(0u16, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into())),
    );
    let (root, [high, low]) =
        (if group.is_empty() { "api".into() } else { format!("apis/{group}") }, host.to_be_bytes());
    format!(
        r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":"{id:08x}-f1c6-4097-90f1-e0924e12f257","stage":"ResponseComplete","requestURI":"/{root}/v1/namespaces/{namespace}/{resource}/web-{id:x}?{query}","verb":"{verb}","user":{{"username":"{user}","uid":"8aabfade-da52-47da-83b4-46b16cab30fa","groups":[{groups},"system:authenticated"]}},"sourceIPs":["10.0.{high}.{low}"],"userAgent":"client/v1.34.3 (linux/amd64) kubernetes/df11db1","objectRef":{{"resource":"{resource}","namespace":"{namespace}","name":"web-{id:x}","apiGroup":"{group}","apiVersion":"v1","subresource":"{subresource}"}},"responseStatus":{{"metadata":{{}},"code":200}},"requestReceivedTimestamp":"{start:.6}","stageTimestamp":"{end:.6}","annotations":{{"authorization.k8s.io/decision":"allow","authorization.k8s.io/reason":"RBAC: allowed by ClusterRoleBinding \"edit\""}}}}"#
    )
}

fn generate(path: &Path, bytes: u64) {
    let (mut log, mut written, mut arrival) = (BufWriter::new(File::create(path).unwrap()), 0, 0.0);
    while written < bytes {
        let key = StreamKey::seed(1).child(written);
        arrival += key.child(0).exponential() / REQUESTS_PER_SECOND;
        let line = event(key, arrival);
        writeln!(log, "{line}").unwrap();
        written += line.len() as u64 + 1;
    }
    // Otherwise the disk would still be busy while the import is timed.
    log.into_inner().unwrap().sync_all().unwrap();
}

fn audit_log(criterion: &mut Criterion) {
    let bytes = std::env::var("LOG_MB").map_or(200, |text| text.parse().unwrap()) * 1_000_000;
    let folder = tempfile::tempdir().unwrap();
    let inputs = Inputs { audit: vec![folder.path().join("audit.log")], ..Inputs::default() };
    generate(&inputs.audit[0], bytes);

    let mut group = criterion.benchmark_group("import");
    group.sample_size(10).sampling_mode(SamplingMode::Flat).throughput(Throughput::BytesDecimal(bytes));
    group.bench_function("audit-log", |bencher| {
        bencher.iter(|| import::import(&inputs).unwrap().save(folder.path(), Existing::Replace).unwrap());
    });
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status
        .lines()
        .filter_map(|line| line.strip_prefix("VmHWM:"))
        .for_each(|peak| println!("peak memory: {}", peak.trim()));
}

criterion_group!(benches, audit_log);
criterion_main!(benches);
