//! Go's garbage collector: when a cycle starts, and who does its marking.
//!
//! Marking is handed out in small chunks. A quarter of the Ps' time is reserved for it, idle Ps mark too, and a
//! goroutine that allocates faster than marking advances must assist. The world stops before and after.

use super::pacer::Pacer;
use super::{CpuSpec, GcSpec};
use crate::engine::{Nanos, Time};

/// An idle P looks for other work after marking for this long.
const CHUNK: Nanos = Nanos::micros(200);
/// Marking waits on memory, and threads that take turns on a core evict each other's data. Each further thread for a
/// core adds this share, up to `MOST_CROWDING` threads.
const CROWDING_COST: f64 = 0.2;
const MOST_CROWDING: f64 = 4.0;
/// A collection's CPU time for each live byte, in a heap of small objects with pointers.
const NANOS_PER_LIVE_BYTE: f64 = 0.36;
/// Unless GOGC is off, a program that allocates little is collected this often all the same.
pub(crate) const FORCED_EVERY: Nanos = Nanos::secs(120);
/// Assists stop once collecting has had this much more than half of each P's time.
const LIMITER_BUCKET: Nanos = Nanos::secs(1);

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
    pacer: Pacer,
    is_ever_forced: bool,
    cycle_work: Nanos,
    phase: Phase,
    /// Whether the Ps have yet to be told to stop.
    stop_wanted: bool,
    /// What `whole_cycles` has yet to collect.
    allocated: f64,
    ended_at: Time,
    started_at: Time,
    /// Marking that nobody has taken on yet.
    unclaimed: Nanos,
    workers: u32,
    reserved_workers: u32,
    reserved_work: Nanos,
    /// By how much reserved marking and assists have exceeded the rest of the Ps' time, and as of when.
    excess: (Nanos, Time),
    pub cycles: u64,
}

impl GcSpec {
    /// The CPU time of one collection.
    pub fn cycle_work(&self) -> Nanos {
        self.cycle_cpu.unwrap_or_else(|| Nanos::from_f64(self.live_heap as f64 * NANOS_PER_LIVE_BYTE)).max(Nanos(1))
    }

    /// About how many bytes are allocated from one collection to the next.
    pub fn bytes_per_cycle(&self) -> f64 {
        Pacer::new(*self).room()
    }
}

impl Collector {
    /// None for a container without a heap.
    pub(super) fn new(container: &CpuSpec, now: Time) -> Option<Self> {
        let spec = container.gc?;
        let crowding = (f64::from(container.procs()) / f64::from(container.node_cores)).clamp(1.0, MOST_CROWDING);
        Some(Self {
            pacer: Pacer::new(spec),
            is_ever_forced: spec.gogc.is_some(),
            cycle_work: spec.cycle_work().scaled(1.0 + CROWDING_COST * (crowding - 1.0)),
            phase: Phase::Off,
            stop_wanted: false,
            allocated: 0.0,
            ended_at: now,
            started_at: now,
            unclaimed: Nanos::ZERO,
            workers: 0,
            reserved_workers: 0,
            reserved_work: Nanos::ZERO,
            excess: (Nanos::ZERO, now),
            cycles: 0,
        })
    }

    /// Counts an allocation, and returns what its goroutine must do for it: page faults, and marking.
    pub(super) fn allocate(&mut self, now: Time, bytes: u64, procs: u32) -> Nanos {
        // An allocation of several times the room sits through whole cycles of its own.
        let (own_cycles, rest) = ((bytes as f64 / self.pacer.room()).floor(), bytes as f64 % self.pacer.room());
        self.cycles += own_cycles as u64;
        let faults = self.pacer.allocate(rest);
        let is_forced = self.is_ever_forced && now - self.ended_at >= FORCED_EVERY;
        let mut assist = Nanos::ZERO;
        if self.phase == Phase::Off && (self.pacer.is_due() || is_forced) {
            self.request_stop(true);
        } else if self.phase == Phase::Marking && !self.is_limited(now, procs) {
            assist =
                (self.unclaimed - self.cycle_work.scaled((1.0 - self.pacer.progress_due()).max(0.0))).max(Nanos::ZERO);
            self.unclaimed -= assist;
            self.excess.0 += assist * 2;
            self.end_if_marked();
        }
        (faults + assist + self.cycle_work.scaled(own_cycles)).min(Nanos::MAX)
    }

    /// Whether Go's CPU limiter lets the heap grow rather than make goroutines assist.
    fn is_limited(&mut self, now: Time, procs: u32) -> bool {
        let ((excess, since), full) = (self.excess, LIMITER_BUCKET * procs.into());
        self.excess = ((excess - (now - since).scaled(procs.into())).clamp(Nanos::ZERO, full), now);
        self.excess.0 == full
    }

    /// For a process that has no Ps to hand chunks to: counts an allocation, and returns the cycles that it sets off
    /// and all their marking.
    pub(super) fn whole_cycles(&mut self, bytes: u64) -> Option<(u64, Nanos)> {
        self.allocated += bytes as f64;
        let cycles = (self.allocated / self.pacer.room()).floor();
        self.allocated -= cycles * self.pacer.room();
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
            self.excess.0 += chunk * 2;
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
    pub(super) fn world_stopped(&mut self, now: Time, procs: u32) {
        self.stop_wanted = false;
        if self.phase == (Phase::Stopping { then_mark: true }) {
            self.phase = Phase::Marking;
            self.pacer.begin_marking();
            (self.started_at, self.unclaimed, self.reserved_work) = (now, self.cycle_work, Nanos::ZERO);
        } else {
            let by_reserved_quarter = 4.0 * self.cycle_work.as_secs() / f64::from(procs);
            self.pacer.end_cycle(by_reserved_quarter / (now - self.started_at).max(Nanos(1)).as_secs());
            (self.phase, self.ended_at) = (Phase::Off, now);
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
