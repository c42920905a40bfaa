//! `[apiserver]`, `[level]` and CPU tables.

use std::sync::Arc;

use crate::cpu::{CpuSpec, GcSpec, Gomaxprocs};
use crate::engine::Nanos;
use crate::kube::{LevelKind, Objects, PriorityLevel, Version};
use crate::scenario::Apiserver;
use crate::scenario::format::{self, Count, LimitResponse, Scenario};
use crate::scenario::inputs::Inputs;
use crate::scenario::tree::{At, OrNone, Result, Span};

/// kube-apiserver refuses a higher `--goaway-chance`.
const MAX_GOAWAY_CHANCE: f64 = 0.02;

pub(super) fn resolve(scenario: &Scenario, inputs: &Inputs) -> Result<Apiserver> {
    let server = &scenario.apiserver;
    let (version, replicas) = (server.version.0, server.replicas.0 as usize);
    let weights = match &server.weights {
        Some(weights) if weights.len() != replicas => {
            let message = format!("there are {} weights for {replicas} instances", weights.len());
            return Err(weights.error(message).help("give one weight for each of `replicas`"));
        }
        Some(weights) => weights.iter().map(|weight| weight.0).collect(),
        None => vec![1.0; replicas],
    };
    let seats = server.max_requests_inflight.0 + server.max_mutating_requests_inflight.0;
    if seats == 0 {
        return Err(server.error("the apiserver has no seats").help("raise `max_requests_inflight`"));
    }
    if server.goaway_chance.0 > MAX_GOAWAY_CHANCE {
        let message = format!("kube-apiserver refuses a `goaway_chance` above {MAX_GOAWAY_CHANCE}");
        return Err(server.goaway_chance.error(message).help("0.001 is usual"));
    }
    let gomaxprocs = if version.gomaxprocs_follows_limit() { Gomaxprocs::Go125 } else { Gomaxprocs::Node };
    Ok(Apiserver {
        version,
        weights,
        seats,
        request_timeout: server.request_timeout.0,
        objects: Arc::new(objects(scenario, inputs)?),
        consistent_list_from_cache: server.consistent_list_from_cache.unwrap_or(version.consistent_list_from_cache()),
        first_adjustment: server.first_adjustment.map(|time| time.0),
        cpu: cpu(&server.cpu, gomaxprocs)?,
        speed: server.speed.0,
        goaway_chance: server.goaway_chance.0,
        max_list_bytes: server.max_list_bytes.0.map(|size| size.0),
    })
}

/// Names those of the server's main settings that are at their defaults.
pub(super) fn assumption(server: &format::Apiserver) -> Option<String> {
    let default = format::Apiserver::default();
    let seats = |server: &format::Apiserver| server.max_requests_inflight.0 + server.max_mutating_requests_inflight.0;
    let cpu = |server: &format::Apiserver| (server.cpu.node_cores.0, server.cpu.limit.0);
    let settings = [
        (server.version.0 == default.version.0, format!("Kubernetes {}", default.version.0)),
        (server.replicas.0 == default.replicas.0, "one instance".into()),
        (seats(server) == seats(&default), format!("{} seats", seats(&default))),
        (cpu(server) == cpu(&default), format!("{} cores with no limit", default.cpu.node_cores.0)),
    ];
    let defaults: Vec<_> = settings.into_iter().filter(|(is_default, _)| *is_default).map(|(_, text)| text).collect();
    (!defaults.is_empty()).then(|| format!("The apiserver has these defaults: {}.", defaults.join(", ")))
}

pub(super) fn cpu(table: &format::Cpu, gomaxprocs: Gomaxprocs) -> Result<CpuSpec> {
    let phase = |first: Option<format::Duration>, cycle: Nanos| first.map(|time| Nanos(time.0.0 % cycle.0));
    let gc = |gc: format::Gc| GcSpec {
        live_heap: gc.live_heap.0,
        gogc: gc.gogc.0,
        cycle_cpu: gc.cycle_cpu.map(|time| time.0),
    };
    let spec = CpuSpec {
        node_cores: table.node_cores.0,
        limit_millicores: table.limit.0,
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

pub(super) fn check_burst(spec: &CpuSpec, span: Span) -> Result<()> {
    spec.quota().filter(|&quota| spec.burst > quota).map_or(Ok(()), |quota| {
        let message = format!(
            "the kernel refuses a burst of {}, which is more than the quota of {quota} for one period",
            spec.burst
        );
        Err(span.error(message).help("lower `burst` or raise `limit`"))
    })
}

/// The APF objects at the start. Later wins: the defaults, `manifests`, `[level]`, `-f`, `--set`.
pub(crate) fn objects(scenario: &Scenario, inputs: &Inputs) -> Result<Objects> {
    let version = scenario.apiserver.version.0;
    let mut objects = Objects::defaults(version);
    for entry in &scenario.apiserver.manifests {
        objects.apply(Objects::clone(&*inputs.objects(entry, version)?));
    }
    let mut last = Objects::default();
    for file in &inputs.last {
        last.apply(Objects::clone(&*inputs.read_objects(file, version)?));
    }
    objects.apply(last.clone());
    for (name, keys) in &scenario.level {
        let known = || objects.levels().map(|level| &level.name);
        let level = objects.level(name).ok_or_else(|| keys.span.unknown("priority level", name, known()))?;
        let counts = |span| last.level(name).is_none() || inputs.origins.of(span).is_override;
        objects.apply_level(edit_level(level.clone(), keys, counts, version)?);
    }
    Ok(objects)
}

/// Applies the keys whose place `counts`.
fn edit_level(
    mut level: PriorityLevel,
    keys: &At<format::Level>,
    counts: impl Fn(Span) -> bool,
    version: Version,
) -> Result<PriorityLevel> {
    macro_rules! given {
        ($key:ident) => {
            keys.$key.filter(|at| counts(at.span))
        };
    }
    level.shares = given!(shares).map_or(level.shares, |at| at.0);
    level.lendable_percent = given!(lendable_percent).map_or(level.lendable_percent, |at| at.0);
    if let Some(at) = given!(borrowing_limit_percent) {
        level.borrowing_limit_percent = at.0.map(|percent| percent.0);
    }
    level.kind = match given!(limit_response).map(|at| at.value) {
        Some(LimitResponse::Queue) => LevelKind::Queue(level.queuing().unwrap_or_default()),
        Some(LimitResponse::Reject) => LevelKind::Reject,
        None => level.kind,
    };
    let queuing = [given!(queues), given!(hand_size), given!(queue_length_limit)];
    if let LevelKind::Queue(now) = &mut level.kind {
        for (field, at) in [&mut now.queues, &mut now.hand_size, &mut now.queue_length_limit].into_iter().zip(queuing) {
            *field = at.map_or(*field, |at| at.0);
        }
    } else if let Some(at) =
        queuing.into_iter().flatten().find(|at| given!(limit_response).is_none_or(|kind| kind.span <= at.span))
    {
        return Err(at
            .error(format!("the level `{}` has no queues", level.name))
            .help("set limit_response = \"Queue\""));
    }
    if level.is_exempt() && level.borrowing_limit_percent.is_some() {
        return Err(keys.error("an exempt level has no borrowing limit").help("remove `borrowing_limit_percent`"));
    }
    level.validate(version).map_err(|problem| keys.span.blame(problem))?;
    Ok(level)
}

/// The `[level]` table that describes a level in full.
pub(crate) fn level_keys(level: &PriorityLevel) -> (String, At<format::Level>) {
    fn at<T>(value: T) -> At<T> {
        At { value, span: Span::default() }
    }
    let response = if level.queuing().is_some() { LimitResponse::Queue } else { LimitResponse::Reject };
    let keys = format::Level {
        shares: Some(at(Count(level.shares))),
        lendable_percent: Some(at(Count(level.lendable_percent))),
        borrowing_limit_percent: Some(at(OrNone(level.borrowing_limit_percent.map(Count)))),
        limit_response: (!level.is_exempt()).then(|| at(response)),
        queues: level.queuing().map(|queuing| at(Count(queuing.queues))),
        hand_size: level.queuing().map(|queuing| at(Count(queuing.hand_size))),
        queue_length_limit: level.queuing().map(|queuing| at(Count(queuing.queue_length_limit))),
    };
    (level.name.clone(), at(keys))
}
