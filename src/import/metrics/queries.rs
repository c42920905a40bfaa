//! What `import` asks of Prometheus. Every metric that [`Metrics`](super::Metrics) reads must be here.

use super::{
    DISPATCHED, EXECUTION, LATENCY, LIVE_HEAP, PEAK_DEMAND, REJECTED, SEATS, SMOOTHED_DEMAND, STARTED, WAIT, WAITING,
    WEBHOOKS, container,
};
use crate::import::prometheus::{Matcher, Query};

/// For the series that give the load its shape. They are few: some for each FlowSchema.
pub(super) const FINE_STEPS: u16 = 240;
/// For the series of which only the total or the last value counts. A large cluster has thousands of them.
const COARSE_STEPS: u16 = 12;

const OF_FLOWS: &[&str] = &["flow_schema", "priority_level", "reason", "type", "execute"];
const OF_CALLS: &[&str] = &["verb", "group", "version", "resource", "subresource", "scope", "component", "dry_run"];
const OF_THE_SERVER: &[&str] = &[
    "priority_level",
    "group",
    "resource",
    "git_version",
    "component",
    "emulation",
    "name",
    "type",
    "operation",
    "rejected",
    "success",
    "fallback",
];

pub fn queries(labels: &[Matcher]) -> Vec<Query> {
    let query = |steps, by, plain: &[&str], histograms: &[&str]| {
        let halves = histograms.iter().flat_map(|name| [format!("{name}_sum"), format!("{name}_count")]);
        let metrics = plain.iter().map(|name| name.to_string()).chain(halves).collect();
        Query { metrics, matchers: labels.into(), by, of_targets_with: Some(DISPATCHED), steps }
    };
    let facts = [
        "apiserver_flowcontrol_nominal_limit_seats",
        "apiserver_flowcontrol_lower_limit_seats",
        "apiserver_flowcontrol_upper_limit_seats",
        "apiserver_storage_objects",
        "apiserver_resource_objects",
        "apiserver_resource_size_estimate_bytes",
        "apiserver_storage_list_total",
        "apiserver_watch_cache_consistent_read_total",
        "kubernetes_build_info",
        "version_info",
        "go_sched_gomaxprocs_threads",
        "process_cpu_seconds_total",
        STARTED,
        PEAK_DEMAND,
        SMOOTHED_DEMAND,
        LIVE_HEAP,
    ];
    vec![
        query(FINE_STEPS, OF_FLOWS, &[DISPATCHED, REJECTED, WAITING, "apiserver_flowcontrol_current_limit_seats"], &[]),
        query(FINE_STEPS, OF_FLOWS, &[], &[EXECUTION, WAIT, SEATS]),
        query(COARSE_STEPS, OF_CALLS, &["apiserver_longrunning_requests"], &[LATENCY, "apiserver_response_sizes"]),
        query(COARSE_STEPS, OF_THE_SERVER, &facts, &[WEBHOOKS]),
        container::query(labels, COARSE_STEPS),
    ]
}
