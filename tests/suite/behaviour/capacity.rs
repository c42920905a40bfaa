//! Memory and etcd run out.

use throttlesim::measure::{MissKind, Outcome};

use super::missed;
use crate::support::simulate;

const MANY_SEATS: &str = "max_requests_inflight = 4000";

fn assert_peak_is_near(outcome: &Outcome, published_gb: f64) {
    let ratio = outcome.apiserver.memory.peak_memory_bytes.0 / 1e9 / published_gb;
    assert!((0.4..=2.5).contains(&ratio), "{ratio} times {published_gb} GB");
}

/// "Kubernetes v1.33: Streaming List responses", on the Kubernetes blog.
#[test]
fn ten_lists_of_a_gigabyte_take_what_the_kubernetes_blog_reports() {
    for (version, published_gb) in [("1.32", 75.0), ("1.33", 3.0)] {
        let outcome = simulate(&format!(
            "duration = '1m'
            apiserver = {{ version = '{version}', {MANY_SEATS} }}
            resource.configmaps = {{ count = 10000, size = '100kB' }}
            workload.app.task.list = {{ arrival = {{ once = 10 }}, steps = [{{ api = 'list configmaps' }}] }}"
        ));
        assert_peak_is_near(&outcome, published_gb);
    }
}

/// "Enhancing Kubernetes API Server Efficiency with API Streaming", on the Kubernetes blog, with the sizes of KEP-3157.
#[test]
fn sixteen_informers_on_secrets_take_what_the_kubernetes_blog_reports() {
    for (watch_list, published_gb) in [(false, 20.0), (true, 2.0)] {
        let outcome = simulate(&format!(
            "duration = '1m'
            apiserver = {{ version = '1.32', {MANY_SEATS} }}
            resource.secrets = {{ count = 400, size = '1MB' }}
            workload.app = {{ replicas = 16, start = '0s', informer.secrets.watch_list = {watch_list} }}"
        ));
        assert_peak_is_near(&outcome, published_gb);
    }
}

#[test]
fn three_single_cores_cannot_serve_three_thousand_nodes() {
    let outcome = simulate("duration = '1m'\ncluster.nodes = 3000\napiserver = { replicas = 3, cpu.node_cores = 1 }");
    assert!(missed(&outcome).contains(&MissKind::Slo));
    assert!(outcome.apiserver.instances.iter().any(|instance| instance.cpu.cpu_cores_used > 0.99));
}

#[test]
fn ninety_gigabytes_of_pods_do_not_fit_in_etcd() {
    let outcome = simulate("duration = '10s'\ncluster.nodes = 100\nresource.pods = { count = 900000, size = '100kB' }");
    assert!(missed(&outcome).contains(&MissKind::EtcdQuota));
}

fn writing(per_second: u32, size: &str) -> Outcome {
    simulate(&format!(
        "duration = '10s'
        warmup = '0s'
        apiserver = {{ {MANY_SEATS}, cpu.node_cores = 512 }}
        resource.configmaps = {{ count = 10, size = '{size}' }}
        workload.app.task.write = {{ arrival = {{ poisson = {per_second} }}, steps = [{{ api = 'update configmaps' }}] }}"
    ))
}

#[test]
fn etcd_cannot_take_three_gigabytes_a_second_or_a_huge_object() {
    let flooded = writing(3_000, "1MB");
    assert!(missed(&flooded).contains(&MissKind::EtcdQuota) && flooded.etcd.timed_out.0 > 0.0);
    assert_eq!([missed(&writing(1, "1MB")), missed(&writing(1, "2MB"))], [vec![], vec![MissKind::ObjectSize]]);
}

#[test]
fn the_parts_of_a_peak_add_up_to_it() {
    let memory = simulate("extends = 'list-flood'\nduration = '10s'").apiserver.memory;
    let parts = memory.peak_memory_parts;
    let sum = parts.program + parts.objects + parts.history + parts.watches + parts.lists + parts.garbage;
    assert!((sum - memory.peak_memory_bytes.0).abs() < 10.0 && parts.lists > 0.0 && parts.garbage > 0.0);
}

#[test]
fn an_informers_first_list_can_kill_its_client() {
    let kills = |limit: &str| {
        let outcome = simulate(&format!(
            "duration = '1m'
            resource.pods = {{ count = 10000, size = '8kB' }}
            workload.app = {{ start = '0s', memory.limit = '{limit}', informer.pods = {{}} }}"
        ));
        outcome.workloads["app"].memory.unwrap().oom_kills.0
    };
    assert_eq!(["256Mi", "2Gi"].map(kills), [3.0, 0.0]);
}

#[test]
fn an_agent_on_every_node_grows_with_the_cluster() {
    let agents = |nodes: u32| {
        let agent = "workload.agent = { replicas = 'nodes', informer.nodes = {} }";
        simulate(&format!("duration = '1s'\nwarmup = '0s'\ncluster.nodes = {nodes}\n{agent}")).workloads["agent"]
            .replicas
    };
    assert_eq!([3, 40].map(agents), [3, 40].map(Into::into));
}
