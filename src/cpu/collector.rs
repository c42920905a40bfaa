//! Go's garbage collector: when a cycle starts, and who does its marking.
//!
//! Marking is handed out in small chunks. A quarter of the Ps' time is reserved for it, idle Ps mark too, and a
//! goroutine that allocates faster than marking advances must assist. The world stops before and after.

use super::GcSpec;
use crate::engine::{Nanos, Time};

/// An idle P looks for other work after marking for this long.
const CHUNK: Nanos = Nanos::micros(200);
/// Marking starts this far along the way from the live heap to the heap goal.
const TRIGGER: f64 = 0.85;
/// A cycle beside a running program costs this many times as much as a forced one in an idle process.
const CONCURRENT_COST: f64 = 1.5;
/// A forced collection's CPU time for each live byte, in a heap of small objects with pointers.
const NANOS_PER_LIVE_BYTE: f64 = 0.36;
/// The least heap goal at GOGC=100.
const LEAST_GOAL: f64 = 4.0 * 1024.0 * 1024.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Off,
    /// The world has to stop, after which marking begins or the cycle is over.
    Stopping {
        then_mark: bool,
    },
    Marking,
}

/// Why a P marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Worker {
    Reserved,
    Idle,
}

#[derive(Clone, Debug)]
pub(super) struct Collector {
    /// Bytes from the end of a cycle to the heap goal.
    headroom: f64,
    cycle_work: Nanos,
    phase: Phase,
    /// Whether the Ps have yet to be told to stop.
    stop_wanted: bool,
    /// Since the last cycle ended.
    allocated: f64,
    started_at: Time,
    /// Marking that nobody has taken on yet.
    unclaimed: Nanos,
    workers: u32,
    reserved_workers: u32,
    reserved_work: Nanos,
    pub cycles: u64,
}

impl Collector {
    pub(super) fn new(spec: GcSpec) -> Self {
        let (live, growth) = (spec.live_heap as f64, f64::from(spec.gogc.max(1)) / 100.0);
        let forced = spec.cycle_cpu.unwrap_or_else(|| Nanos::from_f64(live * NANOS_PER_LIVE_BYTE));
        Self {
            headroom: (live * growth).max(LEAST_GOAL * growth - live),
            cycle_work: forced.scaled(CONCURRENT_COST).max(Nanos(1)),
            phase: Phase::Off,
            stop_wanted: false,
            allocated: 0.0,
            started_at: Time::ZERO,
            unclaimed: Nanos::ZERO,
            workers: 0,
            reserved_workers: 0,
            reserved_work: Nanos::ZERO,
            cycles: 0,
        }
    }

    /// Counts an allocation, and returns the marking that its goroutine must do for it.
    pub(super) fn allocate(&mut self, bytes: u64) -> Nanos {
        // An allocation of several times the headroom sits through whole cycles of its own.
        let own_cycles = (bytes as f64 / self.headroom).floor();
        self.cycles += own_cycles as u64;
        self.allocated += bytes as f64 - own_cycles * self.headroom;
        let along = (self.allocated / self.headroom - TRIGGER) / (1.0 - TRIGGER);
        let mut assist = Nanos::ZERO;
        if self.phase == Phase::Off && along >= 0.0 {
            self.request_stop(true);
        } else if self.phase == Phase::Marking {
            assist = (self.unclaimed - self.cycle_work.scaled(1.0 - along)).max(Nanos::ZERO);
            self.unclaimed -= assist;
            self.end_if_marked();
        }
        (assist + self.cycle_work.scaled(own_cycles)).min(Nanos::MAX)
    }

    /// For a process that has no Ps to hand chunks to: counts an allocation, and returns the cycles that it sets off
    /// and all their marking.
    pub(super) fn whole_cycles(&mut self, bytes: u64) -> Option<(u64, Nanos)> {
        self.allocated += bytes as f64;
        let cycles = (self.allocated / self.headroom).floor();
        self.allocated -= cycles * self.headroom;
        (cycles > 0.0).then(|| (cycles as u64, self.cycle_work.scaled(cycles)))
    }

    pub(super) fn has_work(&self) -> bool {
        self.unclaimed > Nanos::ZERO
    }

    /// A chunk of marking, if there is one for such a worker.
    pub(super) fn claim(&mut self, now: Time, worker: Worker, procs: u32) -> Option<Nanos> {
        let chunk = self.unclaimed.min(CHUNK);
        let behind = || {
            self.reserved_workers < procs.div_ceil(4)
                && self.reserved_work <= (now - self.started_at) / 4 * procs.into()
        };
        if chunk == Nanos::ZERO || (worker == Worker::Reserved && !behind()) {
            return None;
        }
        if worker == Worker::Reserved {
            self.reserved_workers += 1;
            self.reserved_work += chunk;
        }
        self.workers += 1;
        self.unclaimed -= chunk;
        Some(chunk)
    }

    pub(super) fn finish_chunk(&mut self, worker: Worker) {
        self.workers -= 1;
        self.reserved_workers -= u32::from(worker == Worker::Reserved);
        self.end_if_marked();
    }

    pub(super) fn wants_stop(&self) -> bool {
        self.stop_wanted
    }

    /// Notes that the Ps have been told to stop.
    pub(super) fn announce_stop(&mut self) {
        self.stop_wanted = false;
    }

    /// Whether Ps must stop, not pick.
    pub(super) fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping { .. })
    }

    /// Moves on, now that the last P has stopped.
    pub(super) fn world_stopped(&mut self, now: Time) {
        self.stop_wanted = false;
        if self.phase == (Phase::Stopping { then_mark: true }) {
            self.phase = Phase::Marking;
            (self.started_at, self.unclaimed, self.reserved_work) = (now, self.cycle_work, Nanos::ZERO);
        } else {
            self.phase = Phase::Off;
            self.allocated = 0.0;
            self.cycles += 1;
        }
    }

    fn end_if_marked(&mut self) {
        if self.workers == 0 && !self.has_work() {
            self.request_stop(false);
        }
    }

    fn request_stop(&mut self, then_mark: bool) {
        (self.phase, self.stop_wanted) = (Phase::Stopping { then_mark }, true);
    }
}
