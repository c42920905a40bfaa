//! The CPU that the Go runtime uses beyond a program's own work. `docs/cpu-model.md` says where each figure is from.

use super::CpuSpec;
use crate::engine::Nanos;

/// Interrupts and preemption signals stretch all work by this many parts in 1,024.
const STRETCH: i64 = 13;
/// Reading a request, starting its goroutine and writing the answer.
const PER_REQUEST: Nanos = Nanos::micros(29);
/// For this long after a process leaves idle, sysmon polls so fast that it uses `FAST_POLLING_SHARE` parts in 1,024
/// of a core.
const FAST_POLLING: Nanos = Nanos::millis(4);
const FAST_POLLING_SHARE: i64 = 195;
/// What the apiserver's long code paths cost more when it was idle and its caches have gone cold.
const COLD_SERVER: Nanos = Nanos::micros(300);
/// Nothing published shows the waste still growing beyond this many surplus threads.
const MOST_SURPLUS_THREADS: u32 = 32;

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
    pub(super) fn inflate(self, work: Nanos, starts_request: bool) -> Nanos {
        let extra = Nanos((work.0 * STRETCH) >> 10) + PER_REQUEST * starts_request.into();
        if self.on { work + extra } else { work }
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
