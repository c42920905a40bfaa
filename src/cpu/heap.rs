//! A Go program's heap, and so its resident memory. `docs/memory-model.md` says where each figure is from.

use crate::engine::Nanos;

/// The heap outgrows Go's goal by this factor, through fragments and through what is allocated during a collection.
const OVERSHOOT: f64 = 1.15;
/// In this time, an idle heap keeps only the share [`KEPT`] of its excess over the goal.
const SHRINK_PERIOD: Nanos = Nanos::secs(120);
const KEPT: f64 = 2.0 / 3.0;
/// The collector's share of a request's CPU at GOGC=100, and the most that collecting can multiply that CPU by.
const COLLECTOR_SHARE: f64 = 0.35;
const MOST_CPU_FACTOR: f64 = 2.6;

/// A container's memory limit, and the settings of the Go runtime in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemorySpec {
    pub limit: Option<u64>,
    /// At least 1. None is `GOGC=off`, which needs a `gomemlimit`.
    pub gogc: Option<u32>,
    pub gomemlimit: Option<u64>,
}

impl Default for MemorySpec {
    fn default() -> Self {
        Self { limit: None, gogc: Some(100), gomemlimit: None }
    }
}

/// The bytes that a program keeps while it does nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rest {
    /// The program's code, which is not on the heap.
    pub code: f64,
    /// The live heap of the program when it holds nothing.
    pub empty: f64,
    pub objects: f64,
    /// Recent writes, kept for watchers.
    pub history: f64,
    /// Open watches and connections.
    pub watches: f64,
}

impl Rest {
    fn live(self) -> f64 {
        self.empty + self.objects + self.history + self.watches
    }
}

/// The bytes that a piece of work holds until it ends, and those that it allocates and drops on the way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    pub held: f64,
    pub garbage: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Heap {
    spec: MemorySpec,
    rest: Rest,
    held: f64,
    /// What the runtime has taken from the kernel.
    size: f64,
}

impl Heap {
    /// The heap of a program that is not running.
    pub fn new(spec: MemorySpec) -> Self {
        Self { spec, ..Self::default() }
    }

    pub fn spec(&self) -> MemorySpec {
        self.spec
    }

    pub fn rest(&self) -> Rest {
        self.rest
    }

    /// Everyday garbage soon fills the heap up to the goal that its rest sets.
    pub fn set_rest(&mut self, rest: Rest) {
        self.rest = rest;
        self.size = self.size.max(self.goal(rest.live())).max(self.live());
    }

    /// One burst is bounded by what it allocates, and a lasting load by the goal.
    pub fn take(&mut self, Footprint { held, garbage }: Footprint) {
        self.held += held;
        self.size = self.size.max((self.size + held + garbage).min(self.goal(self.live())));
    }

    pub fn give_back(&mut self, Footprint { held, .. }: Footprint) {
        self.held = (self.held - held).max(0.0);
    }

    /// The runtime returns memory to the kernel slowly.
    pub fn shrink(&mut self, elapsed: Nanos) {
        let excess = (self.size - self.goal(self.live())).max(0.0);
        self.size -= excess * (1.0 - KEPT.powf(elapsed.as_secs() / SHRINK_PERIOD.as_secs()));
    }

    pub fn held(&self) -> f64 {
        self.held
    }

    pub fn live(&self) -> f64 {
        self.rest.live() + self.held
    }

    pub fn resident(&self) -> f64 {
        self.rest.code + self.size
    }

    pub fn resident_at_rest(&self) -> f64 {
        self.rest.code + self.goal(self.rest.live())
    }

    pub fn is_over_limit(&self) -> bool {
        self.spec.limit.is_some_and(|limit| self.resident() > limit as f64)
    }

    /// How much CPU work takes, against the same at GOGC=100. The less room the heap has, the more often it is marked.
    #[inline(always)]
    pub fn cpu_factor(&self) -> f64 {
        if self.spec.gogc == Some(100) && self.spec.gomemlimit.is_none() {
            return 1.0;
        }
        let allowed = self.spec.gomemlimit.map_or(f64::INFINITY, |limit| (limit as f64 / self.live() - 1.0).max(0.0));
        (1.0 - COLLECTOR_SHARE + COLLECTOR_SHARE / allowed.min(self.growth())).min(MOST_CPU_FACTOR)
    }

    fn growth(&self) -> f64 {
        self.spec.gogc.map_or(f64::INFINITY, |gogc| f64::from(gogc) / 100.0)
    }

    /// GOMEMLIMIT lowers the goal, but cannot free what is live.
    fn goal(&self, live: f64) -> f64 {
        let by_gogc = OVERSHOOT * (1.0 + self.growth()) * live;
        self.spec.gomemlimit.map_or(by_gogc, |limit| by_gogc.min(limit as f64).max(live))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap(gomemlimit: Option<u64>) -> Heap {
        let mut heap = Heap::new(MemorySpec { gomemlimit, ..MemorySpec::default() });
        heap.set_rest(Rest { objects: 100.0, ..Rest::default() });
        heap
    }

    #[test]
    fn one_burst_is_bounded_by_what_it_allocates_and_a_lasting_load_by_the_goal() {
        let (mut heap, list) = (heap(None), Footprint { held: 100.0, garbage: 20.0 });
        let peaks = [(); 4].map(|()| {
            heap.take(list);
            heap.give_back(list);
            heap.resident().round()
        });
        assert_eq!(peaks, [350.0, 460.0, 460.0, 460.0]);
        heap.shrink(SHRINK_PERIOD);
        assert_eq!(heap.resident().round(), 383.0);
    }

    #[test]
    fn gomemlimit_trades_memory_for_cpu_and_cannot_go_below_what_is_live() {
        let after = |held| {
            let mut heap = heap(Some(300));
            heap.take(Footprint { held, garbage: 1e3 });
            (heap.resident(), (heap.cpu_factor() * 100.0).round())
        };
        assert_eq!([50.0, 100.0, 400.0].map(after), [(300.0, 100.0), (300.0, 135.0), (500.0, 260.0)]);
    }
}
