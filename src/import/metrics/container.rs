//! What the kubelet and kube-state-metrics know of the apiserver's container.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::import::prometheus::{Matcher, Query, Series};

const USAGE: &str = "container_cpu_usage_seconds_total";
const PERIODS: &str = "container_cpu_cfs_periods_total";
const THROTTLED: &str = "container_cpu_cfs_throttled_periods_total";
const QUOTA: &str = "container_spec_cpu_quota";
const PERIOD: &str = "container_spec_cpu_period";
const LIMITS: &str = "kube_pod_container_resource_limits";
pub(super) const METRICS: [&str; 6] = [USAGE, PERIODS, THROTTLED, QUOTA, PERIOD, LIMITS];

/// Means over the apiserver's pods. A managed cluster shows none of them.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::import) struct Container {
    pub cores_used: Option<f64>,
    pub limit_millicores: Option<u64>,
    /// The share of its CFS periods.
    pub throttled: Option<f64>,
}

pub(super) fn query(labels: &[Matcher], steps: u16) -> Query {
    // Other programs than the apiserver report these series.
    let shared = labels.iter().filter(|matcher| !["job", "instance"].contains(&matcher.label())).cloned();
    Query {
        metrics: METRICS.map(String::from).into(),
        matchers: shared.chain([Matcher::is("container", "kube-apiserver")]).collect(),
        by: &["pod", "resource"],
        of_targets_with: None,
        steps,
    }
}

impl Container {
    pub(super) fn new(all: &[Series], time: &Range<f64>) -> Self {
        let named = |name| all.iter().filter(move |series| series.name == name);
        let rate = |name| {
            // A pod's series may come from two of the kubelet's endpoints.
            let pods: BTreeMap<_, _> = named(name).map(|series| (series.labels.get("pod"), series)).collect();
            let steps = pods.into_values().flat_map(Series::gains);
            let steps = steps.filter(|&(from, to, _)| to > time.start && from < time.end);
            let (seconds, gained) = steps.fold((0.0, 0.0), |sum, (from, to, gain)| (sum.0 + to - from, sum.1 + gain));
            (seconds > 0.0).then(|| gained / seconds)
        };
        let last = |name| {
            let of_cpu = named(name).filter(|series| matches!(series.labels.get("resource"), "" | "cpu"));
            let points = of_cpu.flat_map(|series| &series.points).filter(|point| point.at <= time.end);
            points.max_by(|a, b| a.at.total_cmp(&b.at)).map(|point| point.value).filter(|&value| value > 0.0)
        };
        let cores = last(LIMITS).or_else(|| Some(last(QUOTA)? / last(PERIOD)?));
        Self {
            cores_used: rate(USAGE).filter(|&cores| cores > 0.0),
            limit_millicores: cores.map(|cores| (cores * 1e3).round() as u64).filter(|&limit| limit > 0),
            throttled: rate(THROTTLED).zip(rate(PERIODS).filter(|&all| all > 0.0)).map(|(some, all)| some / all),
        }
    }
}
