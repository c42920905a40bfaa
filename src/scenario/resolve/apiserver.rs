//! `[apiserver]` and `[etcd]`.

use std::sync::Arc;

use super::container;
use super::steps::Columns;
use crate::apf::RecentDemand;
use crate::cpu::Gomaxprocs;
use crate::etcd::EtcdSpec;
use crate::kube::Objects;
use crate::model::{Apiserver, Given};
use crate::scenario::format::{self, Scenario};
use crate::scenario::tree::{At, Result};

/// kube-apiserver refuses a higher `--goaway-chance`.
const MAX_GOAWAY_CHANCE: f64 = 0.02;

pub(super) fn resolve(scenario: &Scenario, objects: Objects, given: Given) -> Result<Apiserver> {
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
    if server.cost_error.0 < 1.0 {
        return Err(server.cost_error.error("`cost_error` is below 1").help("1 means exact, and 1.2 within a fifth"));
    }
    let recent = |(level, demand): (&String, &At<format::Demand>)| {
        (level.clone(), RecentDemand { peak: demand.peak.0, smoothed: demand.smoothed.0 })
    };
    let gomaxprocs = if version.gomaxprocs_follows_limit() { Gomaxprocs::Go125 } else { Gomaxprocs::Node };
    let memory = container::memory(server.memory, server.cpu.gc.0)?;
    Ok(Apiserver {
        version,
        weights,
        seats,
        request_timeout: server.request_timeout.0,
        objects: Arc::new(objects),
        given,
        consistent_list_from_cache: server.consistent_list_from_cache.unwrap_or(version.consistent_list_from_cache()),
        first_adjustment: server.first_adjustment.map(|time| time.0),
        cpu: container::cpu(&server.cpu, gomaxprocs, memory)?,
        neighbours: container::neighbours(&server.cpu)?,
        memory,
        speed: server.speed.0,
        cost_error: server.cost_error.0,
        hand_off_scale: server.hand_off_scale.0,
        heap_scale: server.heap_scale.0,
        recent_demand: server.recent_demand.iter().map(recent).collect(),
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

pub(super) fn etcd(table: &format::Etcd) -> Result<EtcdSpec> {
    Ok(EtcdSpec {
        members: table.members.0,
        sync: table.sync.as_ref().map_or(Ok(EtcdSpec::default().sync), |sync| Columns::NONE.dist(sync))?,
        round_trip: table.round_trip.0,
        bandwidth: table.bandwidth.0,
        quota: table.quota.0,
        max_object: table.max_object.0,
    })
}
