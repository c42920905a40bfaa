//! The series that are read from a snapshot, not counted from requests.

use std::collections::BTreeMap;

use super::names::{self, gauge};
use super::store::{Store, labels};
use super::{flow_labels, server_labels};
use crate::apf::{Controller, Status};
use crate::engine::Nanos;
use crate::kube::Version;
use crate::measure::{Container, Occupant, Phase, Snapshot};
use crate::report::export::instance_name;

pub(super) fn take(store: &mut Store, snapshot: &Snapshot, version: Version) {
    for (instance, apf) in (0..).map(instance_name).zip(&snapshot.servers) {
        let minor = version.minor().to_string();
        store.set(names::BUILD, &server_labels(&instance, [("major", "1"), ("minor", &minor)]), 1.0);
        store.set(names::UP, &server_labels(&instance, []), apf.is_some().into());
        apf.inspect(|apf| seats(store, &instance, apf));
    }
    occupancy(store, &snapshot.occupants);
    snapshot.containers.iter().for_each(|container| cpu(store, container));
}

fn seats(store: &mut Store, instance: &str, apf: &Controller) {
    store.set(names::FAIR_FRACTION, &server_labels(instance, []), apf.fair_fraction());
    for level in apf.levels().iter().filter(|level| level.status != Status::Removed) {
        let (labels, borrower) = (server_labels(instance, [("priority_level", &*level.spec.name)]), level.borrower());
        for (name, value) in [
            ("apiserver_flowcontrol_nominal_limit_seats", level.limits.nominal.into()),
            ("apiserver_flowcontrol_lower_limit_seats", level.limits.min.into()),
            ("apiserver_flowcontrol_upper_limit_seats", level.limits.max.into()),
            ("apiserver_flowcontrol_current_limit_seats", level.queues.limit().into()),
            ("apiserver_flowcontrol_demand_seats_high_watermark", borrower.demand.high as f64),
            ("apiserver_flowcontrol_demand_seats_average", borrower.demand.mean),
            ("apiserver_flowcontrol_demand_seats_stdev", borrower.demand.deviation),
            ("apiserver_flowcontrol_demand_seats_smoothed", borrower.demand.smoothed),
            ("apiserver_flowcontrol_target_seats", borrower.target()),
        ] {
            store.set(gauge(name), &labels, value);
        }
    }
}

fn occupancy(store: &mut Store, occupants: &[Occupant]) {
    let mut schemas = BTreeMap::new();
    for Occupant { phase, work, flow, so_far, .. } in occupants {
        let (_, sums) = schemas.entry((so_far.instance, &flow.level, &flow.schema)).or_insert((flow, [0; 4]));
        let figures = match phase {
            Phase::Waiting => [1, work.width(), 0, 0],
            Phase::Running => [0, 0, 1, work.width()],
            Phase::Lingering => [0, 0, 0, work.width()],
        };
        sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure);
    }
    for ((instance, ..), (flow, sums)) in schemas {
        let labels = flow_labels(&instance_name(instance), flow);
        names::OCCUPANCY.into_iter().zip(sums).for_each(|(metric, sum)| store.set(metric, &labels, sum.into()));
    }
}

/// As cAdvisor, it has CFS counters only for a container with a limit.
fn cpu(store: &mut Store, &Container { workload, replica, cpu, stats, .. }: &Container) {
    let (namespace, name) = workload.map_or(("kube-system", "kube-apiserver"), |name| ("throttlesim", name));
    let pod = format!("{name}-{replica}");
    let kubelet = [("job", "kubelet"), ("metrics_path", "/metrics/cadvisor")];
    let labels = labels(kubelet.into_iter().chain([
        ("container", name),
        ("image", name),
        ("namespace", namespace),
        ("pod", &pod),
    ]));
    store.set(names::CPU_USED, &labels, stats.used.as_secs());
    if let Some(quota) = cpu.quota() {
        let micros = |time: Nanos| (time.0 / 1000) as f64;
        store.set(names::PERIOD, &labels, micros(cpu.period));
        store.set(names::QUOTA, &labels, micros(quota));
        store.set(names::PERIODS, &labels, stats.nr_periods as f64);
        store.set(names::THROTTLED_PERIODS, &labels, stats.nr_throttled as f64);
        store.set(names::THROTTLED_TIME, &labels, stats.throttled_time.as_secs());
    }
}
