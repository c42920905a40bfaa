//! Admission webhooks that a workload serves.

use super::Apiserver;
use super::request::State;
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Ending, Failure};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::ids::{FiberId, RequestId};
use crate::sim::plan::Stage;
use crate::sim::protocol::{Clients, REFUSAL};

/// The webhooks that one request has called side by side. It waits for all of them, even after one has failed.
#[derive(Default)]
pub(super) struct WebhookCalls {
    /// Each with what its failure would mean.
    running: Vec<(FiberId, Admission)>,
    so_far: Admission,
}

/// The worst comes last.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Admission {
    #[default]
    Admitted,
    FailedOpen,
    Denied,
}

impl<'a> Apiserver<'a> {
    #[cold]
    pub(super) fn call_webhooks(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let (request, mut calls) = (&mut self.requests[id], WebhookCalls::default());
        let Stage::Webhooks(hooks) = request.stage() else { unreachable!("only this stage calls webhooks") };
        request.handled_from = Time::NEVER;
        request.state = State::Webhooks;
        for &hook in hooks {
            let on_failure =
                if self.plan.model.webhooks[hook].fail_open { Admission::FailedOpen } else { Admission::Denied };
            match clients.call_webhook(id, hook, Draw::Webhook.of(request.attempt.key).child(hook as u64), cx) {
                Ok(callee) => calls.running.push((callee, on_failure)),
                Err(_) => calls.so_far = calls.so_far.max(on_failure),
            }
        }
        self.await_webhooks(id, calls, cx);
    }

    pub(super) fn after_webhook(
        &mut self,
        id: RequestId,
        callee: FiberId,
        result: Result<(), Failure>,
        cx: &mut Context,
    ) {
        let mut calls =
            self.webhook_calls.remove(&id).expect("only a request that has called a webhook is answered by one");
        for (_, on_failure) in calls.running.extract_if(.., |(running, _)| *running == callee) {
            calls.so_far = if result.is_ok() { calls.so_far } else { calls.so_far.max(on_failure) };
        }
        self.await_webhooks(id, calls, cx);
    }

    /// The request goes on at an event of its own, since the webhook's side may be in the middle of anything.
    fn await_webhooks(&mut self, id: RequestId, calls: WebhookCalls, cx: &mut Context) {
        if !calls.running.is_empty() {
            self.webhook_calls.insert(id, calls);
            return;
        }
        let (state, time) = match calls.so_far {
            Admission::Admitted => (State::Waiting(Cause::ServerWebhook), Nanos::ZERO),
            Admission::FailedOpen => (State::Waiting(Cause::ServerWebhook), REFUSAL),
            Admission::Denied => (State::Denied, REFUSAL),
        };
        self.requests[id].pause(id, state, time, &mut cx.agenda);
    }

    /// The request no longer waits for its webhooks, if it has any.
    pub(super) fn take_callees(&mut self, id: RequestId) -> impl Iterator<Item = FiberId> + use<> {
        self.webhook_calls.remove(&id).unwrap_or_default().running.into_iter().map(|(callee, _)| callee)
    }

    #[cold]
    pub(super) fn deny(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        self.requests[id].end_wait(Cause::ServerWebhook, clients, cx);
        self.respond(id, Ending::Denied, clients, cx);
    }
}
