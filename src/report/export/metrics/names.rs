//! The metrics that are exported, under the names that the real programs give them.

use crate::engine::Nanos;
use crate::measure::sli::{DURATION_BOUNDS, SLI_BOUNDS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Metric {
    /// A counter's samples add `_total`.
    pub name: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Counter,
    Gauge,
    /// With its finite bounds.
    Histogram(&'static [Nanos]),
}

const fn counter(name: &'static str) -> Metric {
    Metric { name, kind: Kind::Counter }
}

pub(super) const fn gauge(name: &'static str) -> Metric {
    Metric { name, kind: Kind::Gauge }
}

const fn histogram(name: &'static str, bounds: &'static [Nanos]) -> Metric {
    Metric { name, kind: Kind::Histogram(bounds) }
}

const APF_BOUNDS: &[Nanos] = {
    const fn ms(millis: i64) -> Nanos {
        Nanos::millis(millis)
    }
    &[
        ms(0),
        ms(5),
        ms(20),
        ms(50),
        ms(100),
        ms(200),
        ms(500),
        ms(1000),
        ms(2000),
        ms(5000),
        ms(10_000),
        ms(15_000),
        ms(30_000),
    ]
};

pub(super) const UP: Metric = gauge("up");
pub(super) const BUILD: Metric = gauge("kubernetes_build_info");

pub(super) const REQUESTS: Metric = counter("apiserver_request");
pub(super) const TERMINATIONS: Metric = counter("apiserver_request_terminations");
pub(super) const DURATION: Metric = histogram("apiserver_request_duration_seconds", &DURATION_BOUNDS);
pub(super) const SLI_DURATION: Metric = histogram("apiserver_request_sli_duration_seconds", SLI_BOUNDS);

pub(super) const DISPATCHED: Metric = counter("apiserver_flowcontrol_dispatched_requests");
pub(super) const REJECTED: Metric = counter("apiserver_flowcontrol_rejected_requests");
pub(super) const WAIT: Metric = histogram("apiserver_flowcontrol_request_wait_duration_seconds", APF_BOUNDS);
pub(super) const EXECUTION: Metric = histogram("apiserver_flowcontrol_request_execution_seconds", APF_BOUNDS);

/// By schema.
pub(super) const OCCUPANCY: [Metric; 4] = [
    gauge("apiserver_flowcontrol_current_inqueue_requests"),
    gauge("apiserver_flowcontrol_current_inqueue_seats"),
    gauge("apiserver_flowcontrol_current_executing_requests"),
    gauge("apiserver_flowcontrol_current_executing_seats"),
];
pub(super) const FAIR_FRACTION: Metric = gauge("apiserver_flowcontrol_seat_fair_frac");

pub(super) const CPU_USED: Metric = counter("container_cpu_usage_seconds");
pub(super) const PERIODS: Metric = counter("container_cpu_cfs_periods");
pub(super) const THROTTLED_PERIODS: Metric = counter("container_cpu_cfs_throttled_periods");
pub(super) const THROTTLED_TIME: Metric = counter("container_cpu_cfs_throttled_seconds");
pub(super) const QUOTA: Metric = gauge("container_spec_cpu_quota");
pub(super) const PERIOD: Metric = gauge("container_spec_cpu_period");

/// clusterloader2's recording rules: each one's name, the histogram that it reads, and the range of its rate.
pub(super) const RULES: [(&str, Metric, Nanos); 3] = [
    ("apiserver:apiserver_request_latency:histogram_quantile", SLI_DURATION, Nanos::secs(300)),
    ("apiserver:apiserver_request_latency_1m:histogram_quantile", DURATION, Nanos::secs(60)),
    ("apiserver:apiserver_request_sli_latency_1m:histogram_quantile", SLI_DURATION, Nanos::secs(60)),
];
