//! The stages of a request's way through the server.

use super::Plan;
use crate::cpu::Footprint;
use crate::engine::{Dist, Nanos};
use crate::kube::RequestInfo;
use crate::model::cost::{RequestCost, Source};
use crate::model::{Client, GivenCost, Request, Resource, ResourceId, footprint};

/// One stretch of a request's way through the server. The request is answered after its last stage.
#[derive(Clone, Debug)]
#[repr(u8)]
pub(in crate::sim) enum Stage {
    /// The server's goroutine must be noticed and scheduled after input from the network. This scales the wait.
    HandOff(f64),
    /// The request asks APF for seats.
    Admit,
    WebhookDelay(Dist),
    /// Indexes into the model's webhooks, which are called side by side.
    Webhooks(Box<[usize]>),
    /// The request needs a watch cache that the server has finished filling.
    FullCache(ResourceId),
    /// It needs a watch cache that holds every write so far.
    CurrentCache(ResourceId),
    /// From here on the request holds a list.
    Hold(ListLoad),
    /// A read of etcd's latest state.
    EtcdRead,
    EtcdWrite {
        bytes: u64,
    },
    Wait(Dist),
    /// Bytes for the server's collector.
    Allocate(u64),
    /// This share of the request's CPU time.
    Cpu {
        all: Dist,
        share: f64,
        work: Work,
    },
    /// The answer needs the client's connection for this long, after those that came before it.
    TakeTurn(Nanos),
    /// A slow client needs this long to read all but the last of the answer.
    Send {
        time: Nanos,
        began_with_handler: bool,
    },
}

/// What a list holds in the server.
#[derive(Clone, Copy, Debug)]
pub(in crate::sim) struct ListLoad {
    /// The stored bytes of its objects. A streaming list counts none.
    pub bytes: u64,
    pub memory: Footprint,
}

/// What a request uses the CPU for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sim) enum Work {
    OneObject,
    /// Decoding what etcd has sent, or picking objects from the cache.
    Scan,
    /// Encoding a list piece by piece, as it is sent.
    Stream,
    /// Encoding a list whole, before any of it is sent. Nothing stops this.
    EncodeWhole,
}

impl Plan<'_> {
    /// A request with no CPU cost never enters the server's scheduler, so it has no hand-offs either.
    pub(super) fn stages(
        &self,
        request: &Request,
        info: &RequestInfo,
        client: &Client,
        given: Option<&GivenCost>,
        built_in: &RequestCost,
    ) -> Vec<Stage> {
        let GivenCost { cpu, wait } = given.cloned().unwrap_or_else(|| GivenCost {
            cpu: Dist::lognormal_with_mean(built_in.cpu.scaled(request.cost.scale), self.costs.cpu_p99_over_p50),
            wait: Dist::Constant(built_in.wait.scaled(request.cost.scale)),
        });
        let mut stages = vec![self.hand_off(), Stage::Admit];
        stages.extend(self.admission(request));
        stages.extend(request.resource.filter(|_| self.needs_full_cache(info, built_in.source)).map(Stage::FullCache));
        let resource = request.resource.map(|id| &self.model.resources[id]);
        stages.extend(resource.filter(|_| built_in.listed > 0 || built_in.scan_share > 0.0).map(|resource| {
            let bytes = if info.is_watch() { 0 } else { built_in.listed.saturating_mul(resource.size) };
            let memory = footprint::of_list(self.model.apiserver.version, client, info, resource, built_in);
            Stage::Hold(ListLoad { bytes, memory })
        }));
        let mut storage: Vec<_> =
            resource.filter(|_| given.is_none()).into_iter().flat_map(|of| etcd_calls(info, of, built_in)).collect();
        storage.extend((!wait.is_zero()).then_some(Stage::Wait(wait)));
        if !storage.is_empty() {
            storage.extend([self.hand_off(), self.hand_off()]);
        }
        let catches_up = given.is_none() && built_in.source == Source::CurrentCache;
        storage.extend(request.resource.filter(|_| catches_up).map(Stage::CurrentCache));

        let is_whole = info.verb == "list" && !self.model.apiserver.version.encodes_lists_as_it_sends();
        let answering = match (is_whole, built_in.lists) {
            (true, _) => Work::EncodeWhole,
            (_, true) => Work::Stream,
            _ => Work::OneObject,
        };
        let parts = [(built_in.scan_share, Work::Scan), (1.0 - built_in.scan_share, answering)];
        let parts = parts.into_iter().filter(|&(share, _)| share > 0.0 && !cpu.is_zero());
        let mut work = Vec::from_iter((request.cost.alloc > 0).then_some(Stage::Allocate(request.cost.alloc)));
        work.extend(parts.map(|(share, work)| Stage::Cpu { all: cpu.clone(), share, work }));

        // A write is decoded, checked and encoded before etcd gets it. A read's work needs etcd's answer.
        let works_first = given.is_none() && info.is_stored();
        stages.extend(if works_first { [work, storage] } else { [storage, work] }.into_iter().flatten());
        if cpu.is_zero() {
            stages.retain(|stage| !matches!(stage, Stage::HandOff(_)));
        }
        stages.extend(Some(&request.cost.extra).filter(|extra| !extra.is_zero()).cloned().map(Stage::Wait));
        stages.extend(client.time_on_connection(built_in.answer_bytes).map(Stage::TakeTurn));
        let time = client.time_to_read(built_in.answer_bytes * client.share_awaited(built_in.answer_bytes));
        if time > Nanos::ZERO {
            stages.push(Stage::Send { time, began_with_handler: !is_whole });
        }
        stages
    }

    fn hand_off(&self) -> Stage {
        Stage::HandOff(self.model.apiserver.hand_off_scale)
    }

    /// The mutating webhooks in turn, and then the validating ones together.
    fn admission(&self, request: &Request) -> Vec<Stage> {
        let of_kind = |validates| {
            self.model
                .webhooks_for(request)
                .filter(move |(_, hook)| hook.validates == validates)
                .map(|(index, _)| index)
        };
        let delay = (!request.cost.webhook.is_zero()).then(|| Stage::WebhookDelay(request.cost.webhook.clone()));
        let groups = of_kind(false).map(|hook| Box::from([hook])).chain([of_kind(true).collect::<Box<[_]>>()]);
        let calls = groups.filter(|hooks| !hooks.is_empty()).map(Stage::Webhooks);
        let mut stages: Vec<_> = delay.into_iter().chain(calls).collect();
        stages.extend((!stages.is_empty()).then_some(self.hand_off()));
        stages
    }

    /// The lists that a server passes on to etcd while it fills its caches need none.
    fn needs_full_cache(&self, request: &RequestInfo, source: Source) -> bool {
        let passes_on = if self.model.apiserver.version.refuses_until_cache_is_full() {
            request.options.limit > 0 && !request.options.has_selector()
        } else {
            request.options.resource_version == "0"
        };
        self.server_may_restart
            && source != Source::Etcd
            && (request.is_watch() || request.verb == "list" && !passes_on)
    }
}

/// A delete reads its object first.
fn etcd_calls(request: &RequestInfo, resource: &Resource, cost: &RequestCost) -> impl Iterator<Item = Stage> {
    let reads = match request.verb.as_str() {
        "delete" | "deletecollection" => true,
        verb => (cost.lists || verb == "get") && cost.source != Source::Cache,
    };
    let write = request.is_stored().then_some(Stage::EtcdWrite { bytes: resource.size });
    reads.then_some(Stage::EtcdRead).into_iter().chain(write)
}
