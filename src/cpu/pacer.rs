//! How far Go lets its heap grow: when a collection starts, by when it must end, and what fresh memory costs.

use super::GcSpec;
use crate::engine::Nanos;

const MIB: f64 = 1024.0 * 1024.0;
/// The least heap goal at GOGC=100.
const LEAST_GOAL: f64 = 4.0 * MIB;
/// Marking starts between these shares of the way from what the last cycle left to the goal.
const TRIGGERS: (f64, f64) = (0.7, 0.95);
/// GOMEMLIMIT also covers stacks and the runtime's own records: this much, and this share of the live heap. The goal
/// is `BELOW_LIMIT` of the rest.
const OTHER_MEMORY: (f64, f64) = (8.0 * MIB, 0.04);
const BELOW_LIMIT: f64 = 0.97;
/// The runtime gives free memory back to the kernel down to this share of GOMEMLIMIT.
const RETAINED_OF_LIMIT: f64 = 0.95;
/// A heap that is already at its goal may grow to this multiple of it during a cycle.
const OVERSHOOT: f64 = 1.1;
/// The CPU time for a byte that the kernel has to map first, and for one that the runtime has to unmap as well.
const NANOS_PER_FRESH_BYTE: f64 = 3.0;
const NANOS_PER_BYTE_OVER_LIMIT: f64 = 3.3;

/// All sizes are in bytes.
#[derive(Clone, Debug)]
pub(super) struct Pacer {
    live: f64,
    /// GOGC as a share, and the goal that GOMEMLIMIT allows. Either may be infinite.
    growth: f64,
    ceiling: f64,
    heap: f64,
    goal: f64,
    trigger: f64,
    /// The heap as marking began, and the size by which marking must be done.
    marking: (f64, f64),
    /// What the latest cycles would have had to start before the goal, oldest first.
    runways: [f64; 5],
    /// What the runtime holds of the kernel's memory. It returns what is beyond the goal or `most_retained`.
    mapped: f64,
    most_retained: f64,
}

impl Pacer {
    pub(super) fn new(spec: GcSpec) -> Self {
        let live = spec.live_heap as f64;
        let (limit, other) =
            (spec.gomemlimit.map_or(f64::INFINITY, |it| it as f64), OTHER_MEMORY.0 + OTHER_MEMORY.1 * live);
        let mut pacer = Self {
            live,
            growth: spec.gogc.map_or(f64::INFINITY, |gogc| f64::from(gogc.max(1)) / 100.0),
            ceiling: BELOW_LIMIT * (limit - other),
            heap: live,
            goal: live,
            trigger: live,
            marking: (live, live),
            runways: [0.0; 5],
            mapped: f64::INFINITY,
            most_retained: RETAINED_OF_LIMIT * limit - other,
        };
        pacer.plan_cycle(f64::INFINITY);
        pacer
    }

    /// About what is allocated for each cycle.
    pub(super) fn room(&self) -> f64 {
        (self.goal_after(self.live) - self.live).max((OVERSHOOT - 1.0) * self.live).max(MIB / 16.0)
    }

    fn goal_after(&self, survivors: f64) -> f64 {
        (survivors.max(1.0) * (1.0 + self.growth)).max(LEAST_GOAL * self.growth).min(self.ceiling).max(survivors)
    }

    /// Returns the kernel's CPU time for the allocation.
    pub(super) fn allocate(&mut self, bytes: f64) -> Nanos {
        self.heap += bytes;
        let fresh = (self.heap - self.mapped).clamp(0.0, bytes);
        self.mapped = self.mapped.max(self.heap);
        let over_limit = (self.heap - self.ceiling / BELOW_LIMIT).clamp(0.0, bytes);
        Nanos::from_f64((fresh * NANOS_PER_FRESH_BYTE).max(over_limit * NANOS_PER_BYTE_OVER_LIMIT))
    }

    pub(super) fn is_due(&self) -> bool {
        self.heap >= self.trigger
    }

    pub(super) fn begin_marking(&mut self) {
        let deadline = if self.heap < self.goal { self.goal } else { OVERSHOOT * self.heap };
        self.marking = (self.heap, deadline);
    }

    /// The share of the marking that should be done by now.
    pub(super) fn progress_due(&self) -> f64 {
        (self.heap - self.marking.0) / (self.marking.1 - self.marking.0).max(1.0)
    }

    /// What was allocated during the marking survives this cycle. Without idle Ps and assists, the marking would have
    /// taken `stretch` times as long, and the next cycle is to have room for that.
    pub(super) fn end_cycle(&mut self, stretch: f64) {
        let allocated = self.heap - self.marking.0;
        self.heap = self.live + allocated;
        self.runways.rotate_left(1);
        self.runways[4] = allocated * stretch;
        self.plan_cycle(self.runways.into_iter().fold(0.0, f64::max));
    }

    fn plan_cycle(&mut self, runway: f64) {
        self.goal = self.goal_after(self.heap);
        let at = |share: f64| self.heap + share * (self.goal - self.heap);
        self.trigger = (self.goal - runway).max(at(TRIGGERS.0)).min(at(TRIGGERS.1));
        self.mapped = self.mapped.min(self.goal).min(self.most_retained).max(self.heap);
    }
}
