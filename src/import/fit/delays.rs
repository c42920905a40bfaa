//! Where the rest of each call's time went: to hand-offs on a busy server, or else to something of that call's own.

use super::cpu::HEAVY;
use super::{Prices, Trial};
use crate::import::draft::{Known, Task};
use crate::import::twin::Twin;
use crate::model::cost::Source;
use crate::source::Result;

/// The believable factors on a hand-off's time.
const HAND_OFF_SCALES: (f64, f64) = (0.5, 3.0);
/// A call must have waited this many seconds for the CPU to say anything of hand-offs.
const LEAST_CROWDING: f64 = 0.002;
/// Hand-offs lengthen each other, so a full correction would overshoot.
const DAMPING: f64 = 0.75;
/// The model of that wait may be wrong by this share, so a smaller rest is no cost of the call's own.
const CROWDING_ERROR: f64 = 0.3;

/// A first `extra` for each call. The busier the CPU was, the less of the rest is the call's own.
pub(super) fn guess(twin: &mut Twin, use_of_cores: f64) {
    // This is the usual approximation for processor sharing on several cores.
    let unhindered = 1.0 - use_of_cores.powf(twin.factors.cores.as_ref().map_or(1.0, |cores| cores.value.into()));
    let alone = Alone::on(twin);
    for task in twin.workloads.iter_mut().flat_map(|workload| &mut workload.tasks) {
        let seconds = alone.seconds(task);
        for cost in task.calls().filter_map(|(_, cost, _)| cost.as_mut()) {
            cost.set_extra_time((cost.own_time() - seconds) * unhindered);
        }
    }
}

/// Simulates and corrects, until little changes. Returns the last trial.
pub(super) fn adjust(twin: &mut Twin, rounds: u32) -> Result<Trial> {
    let trial = Trial::of_typical_part(twin)?;
    let alone = Alone::on(twin);
    let (mut log_ratios, mut weights, mut rests) = (0.0, 0.0, Vec::new());
    for (name, task) in twin.tasks() {
        let times = task.cost.value.zip(trial.own_time(&name)).filter(|_| !task.request().is_watch());
        rests.push(times.map(|(cost, simulated)| {
            let (seconds, explained) = (alone.seconds(task), simulated - cost.extra_time());
            let crowding = (explained - seconds).clamp(0.0, trial.wait_for_cpu(&name));
            if seconds < HEAVY && crowding >= LEAST_CROWDING {
                log_ratios += task.recorded.served * ((cost.own_time() - seconds) / crowding).clamp(0.25, 4.0).ln();
                weights += task.recorded.served;
            }
            Rest { seconds: cost.own_time() - explained, alone: seconds, crowding }
        }));
    }

    let before = twin.factors.hand_off_scale.as_ref().map_or(1.0, |scale| scale.value);
    let correction = if weights > 0.0 { (DAMPING * log_ratios / weights).exp() } else { 1.0 };
    let after = (before * correction).clamp(HAND_OFF_SCALES.0, HAND_OFF_SCALES.1);
    let mut has_changed = (after / before).ln().abs() > 0.05;
    if has_changed {
        twin.factors.hand_off_scale = Some(Known::inferred(after, "from small requests, while the CPU was busy"));
    }
    for (task, rest) in twin.workloads.iter_mut().flat_map(|workload| &mut workload.tasks).zip(rests) {
        let Some(Rest { seconds: rest, alone, crowding }) = rest else { continue };
        let by_hand_offs = if alone < HEAVY { crowding * (after / before - 1.0) / DAMPING } else { 0.0 };
        let is_busy = task.recorded.served >= 100.0;
        for cost in task.calls().filter_map(|(_, cost, _)| cost.as_mut()) {
            // Where the CPU was measured, that says more of a heavy call's cost than its latency does.
            if twin.factors.speed.is_none() && alone >= HEAVY && rest < -0.15 * cost.own_time() {
                cost.scale *= (1.0 + rest / alone).max(0.25);
            }
            let was = cost.extra_time();
            cost.set_extra_time(rest - by_hand_offs - CROWDING_ERROR * crowding);
            has_changed |= is_busy && (cost.extra_time() - was).abs() > 0.15 * cost.own_time();
        }
    }
    if has_changed && rounds > 1 { adjust(twin, rounds - 1) } else { Ok(trial) }
}

/// What a simulation left of a call's time in its seats. It is negative if the simulation was slower.
struct Rest {
    seconds: f64,
    /// The seconds that the call takes on an idle server, and that it waited for the CPU.
    alone: f64,
    crowding: f64,
}

/// The time that a call takes on an idle server, roughly.
struct Alone<'a> {
    prices: Prices<'a>,
    speed: f64,
    /// Of a read, and of a write.
    etcd: [f64; 2],
}

impl<'a> Alone<'a> {
    fn on(twin: &Twin<'a>) -> Self {
        let etcd = twin.factors.etcd.as_ref().map_or([0.001, 0.001_6], |times| {
            let read = 0.000_6 + 2.0 * times.value.round_trip.as_secs();
            [read, read + times.value.sync.as_secs()]
        });
        Self { prices: Prices(twin.server), speed: twin.factors.speed.as_ref().map_or(1.0, |it| it.value), etcd }
    }

    fn seconds(&self, task: &Task) -> f64 {
        let (request, cost) = (task.request(), task.cost.value);
        let built_in = self.prices.of(&request, cost.and_then(|cost| cost.returns));
        let reads = request.is_resource && !request.is_mutation() && built_in.source != Source::Cache;
        let etcd = if request.is_stored() { self.etcd[1] } else { self.etcd[0] * f64::from(reads) };
        (built_in.cpu + built_in.wait).as_secs() * cost.map_or(1.0, |cost| cost.scale) / self.speed + etcd
    }
}
