//! The tables for a container's CPU and memory.

use super::steps::Columns;
use crate::cpu::{CpuSpec, GcSpec, Gomaxprocs, MemorySpec, Neighbour};
use crate::engine::Nanos;
use crate::scenario::format::{self, Limit};
use crate::scenario::tree::{At, Result, Span};

/// More containers than a kubelet runs pods.
const MOST_NEIGHBOURS: usize = 256;
/// Shorter spells would take very long to simulate, and the scheduler could not tell them from steady work.
const SHORTEST_CYCLE: Nanos = Nanos::millis(1);

/// A process has one GOGC and one GOMEMLIMIT, which either table may give.
pub(super) fn memory(table: format::Memory, gc: Option<format::Gc>) -> Result<MemorySpec> {
    let gogc = either("gogc", [table.gogc, gc.and_then(|gc| gc.gogc)], |gogc| gogc.0)?;
    let gomemlimits = [table.gomemlimit, gc.and_then(|gc| gc.gomemlimit)];
    let gomemlimit = either("gomemlimit", gomemlimits, |size| size.0.map(|size| size.0))?.and_then(|(size, _)| size);
    if let (Some((None, span)), None) = (gogc, gomemlimit) {
        let message = "with `gogc = \"off\"` and no `gomemlimit`, the heap would grow for ever";
        return Err(span.error(message).help("add a `gomemlimit`"));
    }
    let gogc = gogc.map_or(MemorySpec::default().gogc, |(gogc, _)| gogc);
    Ok(MemorySpec { limit: table.limit.0.map(|size| size.0), gogc, gomemlimit })
}

fn either<T, V: PartialEq>(key: &str, given: [Option<At<T>>; 2], read: impl Fn(T) -> V) -> Result<Option<(V, Span)>> {
    match given.map(|at| at.map(|at| (read(at.value), at.span))) {
        [Some((one, span)), Some((other, _))] if one != other => Err(span
            .error(format!("`memory.{key}` and `cpu.gc.{key}` differ"))
            .help("they are one setting: give it once")),
        [one, other] => Ok(one.or(other)),
    }
}

/// `gomaxprocs` is the default rule.
pub(super) fn cpu(table: &format::Cpu, gomaxprocs: Gomaxprocs, memory: MemorySpec) -> Result<CpuSpec> {
    let phase = |first: Option<format::Duration>, cycle: Nanos| first.map(|time| Nanos(time.0.0 % cycle.0));
    let gc = |gc: format::Gc| GcSpec {
        live_heap: gc.live_heap.0,
        gogc: memory.gogc,
        gomemlimit: memory.gomemlimit,
        cycle_cpu: gc.cycle_cpu.map(|time| time.0),
    };
    let spec = CpuSpec {
        node_cores: table.node_cores.0,
        limit_millicores: table.limit.0,
        request_millicores: request(table.request, table.limit)?,
        period: table.period.0,
        burst: table.burst.0,
        gomaxprocs: table.gomaxprocs.map_or(gomaxprocs, |procs| procs.0),
        period_phase: phase(table.period_phase, table.period.0),
        tick: table.tick.0,
        tick_phase: phase(table.tick_phase, table.tick.0),
        overhead: table.overhead,
        surplus_thread_cpu: table.surplus_thread_cpu.0,
        gc: table.gc.0.map(gc),
    };
    check_burst(&spec, table.burst.span).map(|()| spec)
}

fn request(request: At<Limit>, limit: Limit) -> Result<Option<u32>> {
    if request.0.zip(limit.0).is_some_and(|(request, limit)| request > limit) {
        let message = "Kubernetes refuses a CPU request above the limit";
        return Err(request.error(message).help("lower `request` or raise `limit`"));
    }
    Ok(request.0)
}

pub(super) fn neighbours(table: &format::Cpu) -> Result<Vec<Neighbour>> {
    let written = table.neighbours.0.as_deref().unwrap_or_default();
    if let Some(extra) = written.get(MOST_NEIGHBOURS) {
        let message = format!("a node can have at most {MOST_NEIGHBOURS} neighbours");
        return Err(extra.error(message).help("join those that are alike, and add up their requests and threads"));
    }
    written.iter().map(|keys| neighbour(keys, table.node_cores.0)).collect()
}

fn neighbour(keys: &At<format::Neighbour>, node_cores: u32) -> Result<Neighbour> {
    let spells = match (&keys.busy, &keys.idle) {
        (None, None) => None,
        (Some(busy), Some(idle)) => Some((Columns::NONE.dist(busy)?, Columns::NONE.dist(idle)?)),
        _ => {
            let help = "give both, or neither for a neighbour that is always busy";
            return Err(keys.error("`busy` and `idle` go together").help(help));
        }
    };
    if spells.as_ref().is_some_and(|(busy, idle)| busy.mean() + idle.mean() < SHORTEST_CYCLE) {
        let message = format!("`busy` and `idle` add up to less than {SHORTEST_CYCLE}");
        return Err(keys.error(message).help("lengthen both"));
    }
    Ok(Neighbour {
        request_millicores: request(keys.request, keys.limit)?,
        limit_millicores: keys.limit.0,
        threads: keys.threads.map_or(node_cores, |threads| threads.0),
        spells,
    })
}

pub(super) fn check_burst(spec: &CpuSpec, span: Span) -> Result<()> {
    spec.quota().filter(|&quota| spec.burst > quota).map_or(Ok(()), |quota| {
        let message = format!(
            "the kernel refuses a burst of {}, which is more than the quota of {quota} for one period",
            spec.burst
        );
        Err(span.error(message).help("lower `burst` or raise `limit`"))
    })
}
