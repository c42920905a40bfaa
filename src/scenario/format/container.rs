//! The tables for a container's CPU and memory.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Count, Dist, Duration, Gogc, Limit, MS, Procs, SECOND, Size};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::scenario::tree::{At, OrNone};

/// A container's CPU, and the Go runtime in it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cpu {
    /// The node's logical CPUs.
    pub node_cores: Count<1, { Gomaxprocs::MAX }>,
    /// The CPU limit: "500m", "4", 1.5 or "none".
    pub limit: Limit,
    /// The CPU request, which is the container's weight beside its neighbours. Without one, the limit is the request.
    pub request: At<Limit>,
    /// The other containers on the node. Without any, the node has cores to spare.
    pub neighbours: OrNone<Vec<At<Neighbour>>>,
    /// A number or a rule. The default is "go1.25"; the apiserver's follows its version.
    pub gomaxprocs: Option<Procs>,
    /// The CFS period.
    pub period: Duration<MS, SECOND>,
    /// Unused quota that may be saved up: at most one period's.
    pub burst: At<Duration>,
    /// The first period boundary at or after time 0. Drawn by default.
    pub period_phase: Option<Duration>,
    /// The kernel's scheduler tick.
    pub tick: Duration<MS, { 10 * MS }>,
    /// The first tick at or after time 0. Drawn by default.
    pub tick_phase: Option<Duration>,
    /// Whether the runtime's own CPU is added. Turn it off where costs were read from container metrics.
    pub overhead: bool,
    /// CPU wasted each time a goroutine wakes a thread that the limit cannot pay for.
    pub surplus_thread_cpu: Duration<0, { 10 * MS }>,
    /// The garbage collector, which steps feed with `alloc`.
    pub gc: OrNone<Gc>,
}

impl Default for Cpu {
    fn default() -> Self {
        let spec = CpuSpec::default();
        Self {
            node_cores: Count(spec.node_cores),
            limit: Limit(spec.limit_millicores),
            request: At::default(),
            neighbours: OrNone(None),
            gomaxprocs: None,
            period: Duration(spec.period),
            burst: At::default(),
            period_phase: None,
            tick: Duration(spec.tick),
            tick_phase: None,
            overhead: spec.overhead,
            surplus_thread_cpu: Duration(spec.surplus_thread_cpu),
            gc: OrNone(None),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gc {
    /// Bytes that survive a collection.
    pub live_heap: Size,
    /// GOGC, or "off". The default is 100. It is the same setting as `memory.gogc`.
    pub gogc: Option<At<Gogc>>,
    /// GOMEMLIMIT. It is the same setting as `memory.gomemlimit`.
    pub gomemlimit: Option<At<OrNone<Size<1>>>>,
    /// One collection's CPU time. By default it follows from `live_heap`.
    pub cycle_cpu: Option<Duration>,
}

/// Another container on the node.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Neighbour {
    /// Its CPU request. Without one, its limit is its request.
    pub request: At<Limit>,
    /// Its CPU limit.
    pub limit: Limit,
    /// How many threads it keeps busy. The default is one for each core of the node.
    pub threads: Option<Count<1, { Gomaxprocs::MAX }>>,
    /// With `idle`: for how long all its threads spin. Without these two, they always do.
    pub busy: Option<Dist>,
    /// With `busy`: for how long they then rest.
    pub idle: Option<Dist>,
}

/// A container's memory, and the Go runtime's settings for it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Memory {
    /// Above this size the container is killed, and restarts after a back-off.
    pub limit: OrNone<Size<1>>,
    /// GOGC, or "off". The default is 100.
    pub gogc: Option<At<Gogc>>,
    /// GOMEMLIMIT.
    pub gomemlimit: Option<At<OrNone<Size<1>>>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { limit: OrNone(None), gogc: None, gomemlimit: None }
    }
}
