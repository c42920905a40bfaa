//! What a user says about a container's CPU, and the quota and GOMAXPROCS that follow from it.

use std::fmt;
use std::str::FromStr;

use crate::engine::Nanos;

/// A container's CPU limit, its node, and the settings of the Go runtime in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuSpec {
    /// Logical CPUs that the process may run on.
    pub node_cores: u32,
    pub limit_millicores: Option<u32>,
    /// The weight beside neighbours. Without one, the limit is the request.
    pub request_millicores: Option<u32>,
    pub period: Nanos,
    /// Unused quota that may be saved up. The kernel allows at most one quota.
    pub burst: Nanos,
    pub gomaxprocs: Gomaxprocs,
    /// The first period boundary at or after time 0; drawn if absent.
    pub period_phase: Option<Nanos>,
    /// The kernel's scheduler tick, 1/HZ.
    pub tick: Nanos,
    /// The first tick at or after time 0; drawn if absent.
    pub tick_phase: Option<Nanos>,
    /// Whether the runtime's own CPU is added to the work.
    pub overhead: bool,
    /// CPU that each thread above the limit wastes whenever a goroutine wakes. It is part of the overhead.
    pub surplus_thread_cpu: Nanos,
    pub gc: Option<GcSpec>,
}

impl Default for CpuSpec {
    fn default() -> Self {
        Self {
            node_cores: 16,
            limit_millicores: None,
            request_millicores: None,
            period: Nanos::millis(100),
            burst: Nanos::ZERO,
            gomaxprocs: Gomaxprocs::Go125,
            period_phase: None,
            tick: Nanos::millis(4),
            tick_phase: None,
            overhead: true,
            surplus_thread_cpu: Nanos::micros(1),
            gc: None,
        }
    }
}

impl CpuSpec {
    /// CPU time per period, as the kubelet computes it: whole microseconds, and at least 1 ms. A limit of 0 is none.
    pub fn quota(&self) -> Option<Nanos> {
        let millicores = self.limit_millicores.filter(|&millicores| millicores > 0)?;
        Some(Nanos::micros((i64::from(millicores) * (self.period.0 / 1_000) / 1_000).max(1_000)))
    }

    /// Whether the threads could spend the quota in half a period. Two are never too many: Go 1.25 gives them to the
    /// smallest container.
    pub fn has_too_many_threads(&self) -> bool {
        let threads = self.procs().min(self.node_cores);
        threads > 2 && self.limit_millicores.is_some_and(|limit| 2 * limit <= 1_000 * threads)
    }

    /// The value of GOMAXPROCS.
    pub fn procs(&self) -> u32 {
        self.gomaxprocs.resolve(self.node_cores, self.limit_millicores)
    }
}

/// The garbage collector's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GcSpec {
    /// Bytes that survive a collection.
    pub live_heap: u64,
    /// None is `GOGC=off`, which needs a `gomemlimit`.
    pub gogc: Option<u32>,
    pub gomemlimit: Option<u64>,
    /// One collection's CPU time; estimated from `live_heap` if absent.
    pub cycle_cpu: Option<Nanos>,
}

/// Who decides GOMAXPROCS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gomaxprocs {
    /// The environment variable, set to a number.
    Fixed(u32),
    /// The node's cores: Go up to 1.24.
    Node,
    /// The limit rounded down, and at least 1: uber-go/automaxprocs.
    Limit,
    /// The limit rounded up: the environment variable, set from `limits.cpu`.
    DownwardApi,
    /// The limit rounded up, at least 2 and at most the node's cores: Go 1.25 and later.
    Go125,
}

impl Gomaxprocs {
    /// Every rule that has a name.
    pub const RULES: [Self; 4] = [Self::Node, Self::Limit, Self::DownwardApi, Self::Go125];
    /// The largest fixed value, and the most cores that a node may have.
    pub const MAX: u32 = 4096;

    /// The number that this rule gives.
    pub fn resolve(self, node_cores: u32, limit_millicores: Option<u32>) -> u32 {
        let procs = match (self, limit_millicores.filter(|&millicores| millicores > 0)) {
            (Self::Fixed(procs), _) => procs,
            (Self::Node, _) | (_, None) => node_cores,
            (Self::Limit, Some(millicores)) => millicores / 1_000,
            (Self::DownwardApi, Some(millicores)) => millicores.div_ceil(1_000),
            (Self::Go125, Some(millicores)) => millicores.div_ceil(1_000).max(2).min(node_cores),
        };
        procs.max(1)
    }
}

impl fmt::Display for Gomaxprocs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(procs) => procs.fmt(f),
            Self::Node => f.pad("node"),
            Self::Limit => f.pad("limit"),
            Self::DownwardApi => f.pad("downward-api"),
            Self::Go125 => f.pad("go1.25"),
        }
    }
}

impl FromStr for Gomaxprocs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let named = Self::RULES.into_iter().find(|rule| rule.to_string().eq_ignore_ascii_case(text));
        let fixed = || text.parse().ok().filter(|procs| (1..=Self::MAX).contains(procs)).map(Self::Fixed);
        named.or_else(fixed).ok_or_else(|| {
            format!(
                "`{text}` is no GOMAXPROCS: give a number from 1 to {}, node, limit, downward-api or go1.25",
                Self::MAX
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_rounds_its_own_way() {
        let limits = [Some(500), Some(1_000), Some(1_500), Some(2_500), Some(20_000), None];
        let table = Gomaxprocs::RULES.map(|rule| limits.map(|limit| rule.resolve(16, limit)));
        assert_eq!(table, [[16; 6], [1, 1, 1, 2, 20, 16], [1, 1, 2, 3, 20, 16], [2, 2, 2, 3, 16, 16]]);
    }

    #[test]
    fn the_quota_is_at_least_a_millisecond() {
        let quota = |limit_millicores| CpuSpec { limit_millicores, ..CpuSpec::default() }.quota();
        assert_eq!(
            [Some(250), Some(5), Some(0), None].map(quota),
            [Some(Nanos::millis(25)), Some(Nanos::millis(1)), None, None]
        );
    }

    #[test]
    fn rules_are_read_as_they_are_printed() {
        for rule in Gomaxprocs::RULES.into_iter().chain([Gomaxprocs::Fixed(3)]) {
            assert_eq!(rule.to_string().parse(), Ok(rule));
        }
        assert!(["0", "-1", "auto", "5000"].iter().all(|text| text.parse::<Gomaxprocs>().is_err()));
    }
}
