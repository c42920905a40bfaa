//! Admission webhooks that a workload serves.

use super::Apiserver;
use super::request::State;
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Ending, Failure};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::ids::RequestId;
use crate::sim::protocol::{Clients, REFUSAL};

impl<'a> Apiserver<'a> {
    #[cold]
    pub(super) fn call_webhook(
        &mut self,
        id: RequestId,
        webhook: usize,
        clients: &mut impl Clients<'a>,
        cx: &mut Context,
    ) {
        let (request, fails_open) = (&mut self.requests[id], self.plan.model.webhooks[webhook].fail_open);
        request.handled_from = Time::NEVER;
        match clients.call_webhook(id, webhook, Draw::Webhook.of(request.attempt.key).child(webhook as u64), cx) {
            Ok(callee) => request.state = State::Webhook { callee, fails_open },
            Err(failure) => self.after_webhook(id, Err(failure), fails_open, cx),
        }
    }

    /// The request goes on at an event of its own, since the webhook's side may be in the middle of anything.
    pub(super) fn after_webhook(
        &mut self,
        id: RequestId,
        result: Result<(), Failure>,
        fails_open: bool,
        cx: &mut Context,
    ) {
        let (state, time) = match result {
            Ok(()) => (State::Waiting(Cause::ServerWebhook), Nanos::ZERO),
            Err(_) if fails_open => (State::Waiting(Cause::ServerWebhook), REFUSAL),
            Err(_) => (State::Denied, REFUSAL),
        };
        self.requests[id].pause(id, state, time, &mut cx.agenda);
    }

    #[cold]
    pub(super) fn deny(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        self.requests[id].end_wait(Cause::ServerWebhook, clients, cx);
        self.respond(id, Ending::Denied, clients, cx);
    }
}
