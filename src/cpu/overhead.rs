//! The CPU that the Go runtime uses beyond a program's own work. `docs/cpu-model.md` says where each figure is from.

use super::CpuSpec;
use crate::engine::Nanos;

/// Interrupts and preemption signals stretch all work by this many parts in 1,024.
const STRETCH: i64 = 13;
/// Reading a request, starting its goroutine and writing the answer.
const PER_REQUEST: Nanos = Nanos::micros(6);
/// Waking a thread for it, and putting that to sleep again. A request that waits for a busy P saves this.
const WAKE_UP: Nanos = Nanos::micros(23);
/// For this long after a process leaves idle, sysmon polls so fast that it uses `FAST_POLLING_SHARE` parts in 1,024
/// of a core.
const FAST_POLLING: Nanos = Nanos::millis(4);
const FAST_POLLING_SHARE: i64 = 195;
/// One of sysmon's later visits, with the signal by which it preempts.
const VISIT: Nanos = Nanos::micros(10);
/// What the apiserver's long code paths cost more when it was idle and its caches have gone cold.
const COLD_SERVER: Nanos = Nanos::micros(300);
/// Nothing published shows the waste still growing beyond this many surplus threads.
const MOST_SURPLUS_THREADS: u32 = 32;
/// With more goroutines waiting than this, Ps seldom have to look for work, and the waste falls in proportion.
const AMPLE_BACKLOG: i64 = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Overhead {
    on: bool,
    /// What threads above the limit waste in looking for work, each time a goroutine wakes.
    pub surplus_per_wake: Nanos,
}

impl Overhead {
    pub(super) fn new(spec: &CpuSpec, procs: u32) -> Self {
        let paid_for = spec.limit_millicores.filter(|&limit| limit > 0).map_or(procs, |limit| limit.div_ceil(1_000));
        let surplus = procs.min(spec.node_cores).saturating_sub(paid_for).min(MOST_SURPLUS_THREADS);
        let surplus_per_wake = if spec.overhead { spec.surplus_thread_cpu * surplus.into() } else { Nanos::ZERO };
        Self { on: spec.overhead, surplus_per_wake }
    }

    /// The CPU time that `work` takes.
    #[inline]
    pub(super) fn inflate(self, work: Nanos) -> Nanos {
        if self.on { work + Nanos((work.0 * STRETCH) >> 10) } else { work }
    }

    /// The CPU time that a request takes beside its work.
    #[inline]
    pub(super) fn request(self, wakes_thread: bool) -> Nanos {
        if self.on { PER_REQUEST + WAKE_UP * wakes_thread.into() } else { Nanos::ZERO }
    }

    /// What surplus threads waste as a goroutine starts, while this many others are waiting.
    #[inline]
    pub(super) fn surplus(self, waiting: usize) -> Nanos {
        match waiting as i64 {
            ..=AMPLE_BACKLOG => self.surplus_per_wake,
            waiting => self.surplus_per_wake * AMPLE_BACKLOG / waiting,
        }
    }

    #[inline]
    pub(super) fn visit(self) -> Nanos {
        if self.on { VISIT } else { Nanos::ZERO }
    }

    /// The apiserver's extra CPU time for leaving idle.
    #[inline]
    pub(super) fn cold_server(self) -> Nanos {
        if self.on { COLD_SERVER } else { Nanos::ZERO }
    }

    /// Sysmon's CPU time in a busy spell that has run for this long.
    #[inline]
    pub(super) fn fast_polling(self, spell: Nanos) -> Nanos {
        if self.on { Nanos((spell.min(FAST_POLLING).0 * FAST_POLLING_SHARE) >> 10) } else { Nanos::ZERO }
    }
}
