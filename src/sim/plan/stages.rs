//! The stages of a request's way through the server.

use super::Plan;
use crate::engine::{Dist, Nanos};
use crate::kube::RequestInfo;
use crate::model::cost::{RequestCost, Source};
use crate::model::{Client, GivenCost, Request, ResourceId};

/// One stretch of a request's way through the server. The request is answered after its last stage.
#[derive(Clone, Debug)]
#[repr(u8)]
pub(in crate::sim) enum Stage {
    /// The server's goroutine must be noticed and scheduled after input from the network.
    HandOff,
    /// The request asks APF for seats.
    Admit,
    WebhookDelay(Dist),
    /// Indexes into the model's webhooks, which are called side by side.
    Webhooks(Box<[usize]>),
    /// The request needs a watch cache that the server has finished filling.
    FullCache(ResourceId),
    /// It needs a watch cache that holds every write so far.
    CurrentCache(ResourceId),
    Wait(Dist),
    /// Bytes for the server's collector.
    Allocate(u64),
    /// This share of the request's CPU time.
    Cpu {
        all: Dist,
        share: f64,
        work: Work,
    },
    /// A slow client needs this long to read all but the last of the answer.
    Send {
        time: Nanos,
        began_with_handler: bool,
    },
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
            cpu: Dist::lognormal_with_mean(built_in.cpu, self.costs.cpu_p99_over_p50),
            wait: Dist::Constant(built_in.wait),
        });
        let mut stages = vec![Stage::HandOff, Stage::Admit];
        stages.extend(self.admission(request));
        stages.extend(request.resource.filter(|_| self.needs_full_cache(info, built_in.source)).map(Stage::FullCache));
        if !wait.is_zero() {
            stages.extend([Stage::Wait(wait), Stage::HandOff, Stage::HandOff]);
        }
        let catches_up = given.is_none() && built_in.source == Source::CurrentCache;
        stages.extend(request.resource.filter(|_| catches_up).map(Stage::CurrentCache));
        if request.cost.alloc > 0 {
            stages.push(Stage::Allocate(request.cost.alloc));
        }
        let is_whole = info.verb == "list" && !self.model.apiserver.version.encodes_lists_as_it_sends();
        if cpu.is_zero() {
            stages.retain(|stage| !matches!(stage, Stage::HandOff));
        } else {
            let answering = match (is_whole, built_in.lists) {
                (true, _) => Work::EncodeWhole,
                (_, true) => Work::Stream,
                _ => Work::OneObject,
            };
            let parts = [(built_in.scan_share, Work::Scan), (1.0 - built_in.scan_share, answering)];
            let parts = parts.into_iter().filter(|&(share, _)| share > 0.0);
            stages.extend(parts.map(|(share, work)| Stage::Cpu { all: cpu.clone(), share, work }));
        }
        let time = client.time_to_read(built_in.answer_bytes * client.share_awaited(built_in.answer_bytes));
        if time > Nanos::ZERO {
            stages.push(Stage::Send { time, began_with_handler: !is_whole });
        }
        stages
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
        stages.extend((!stages.is_empty()).then_some(Stage::HandOff));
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
