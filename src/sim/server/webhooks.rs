//! Admission webhooks that another workload serves.

use super::{REFUSAL, RequestId, State};
use crate::engine::{Nanos, Time};
use crate::measure::Cause;
use crate::sim::plan::Stage;
use crate::sim::workload::{Draw, Origin};
use crate::sim::world::World;

impl World<'_> {
    pub fn call_webhook(&mut self, id: RequestId, hook: usize) {
        let (task, timeout) = (self.plan.model.webhooks[hook].task, self.plan.webhook_timeouts[hook]);
        let key = Draw::Webhook.of(self.requests[id].key).child(hook as u64);
        self.requests[id].handled_from = Time::NEVER;
        match self.submit_remote(task, None, key, Origin::Webhook(id), 1, timeout) {
            Ok(callee) => self.requests[id].state = State::Webhook(callee),
            Err(_) => self.on_webhook_answer(id, false),
        }
    }

    /// The request goes on at its own event, since the webhook's side may be in the middle of anything.
    pub fn on_webhook_answer(&mut self, id: RequestId, admitted: bool) {
        let request = &mut self.requests[id];
        let site = request.site;
        let Stage::Webhook(hook) = site.path[request.passed as usize - 1] else { unreachable!("it called a webhook") };
        if !admitted && !self.plan.model.webhooks[hook].fail_open {
            request.passed = site.path.len() as u32 - 1;
        }
        request.delay(id, if admitted { Nanos::ZERO } else { REFUSAL }, Cause::ServerWebhook, &mut self.agenda);
    }
}
