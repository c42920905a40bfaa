//! What the workloads do with the apiserver's messages.

use super::{Blocked, Origin, Workloads};
use crate::cpu::Wake;
use crate::engine::{StreamKey, Time};
use crate::measure::{Cause, Failure};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::ids::{FiberId, InstanceId, RequestId};
use crate::sim::meters::Stretch;
use crate::sim::plan::Write;
use crate::sim::protocol::{Answer, Clients, Fetch, REFUSAL, Server};

impl<'a> Clients<'a> for Workloads<'a> {
    #[inline(always)]
    fn accepted(&mut self, caller: FiberId, instance: InstanceId, request: RequestId) {
        let fiber = &mut self.fibers[caller];
        fiber.blocked = Blocked::Request(request);
        fiber.call.instance = Some(instance);
    }

    #[inline(always)]
    fn spent(&mut self, caller: FiberId, stretch: Stretch, now: Time) {
        self.fibers[caller].account.book(stretch, now);
    }

    #[inline(always)]
    fn answered(&mut self, caller: FiberId, answer: Answer, cx: &mut Context) {
        self.fibers[caller].call.answer(answer);
        self.resume(caller, Wake::Network, cx);
    }

    #[cold]
    fn refused(&mut self, caller: FiberId, answer: Answer, cx: &mut Context) {
        self.fibers[caller].call.answer(answer);
        self.sleep(caller, REFUSAL, Cause::Refusal, cx);
    }

    fn call_webhook(
        &mut self,
        request: RequestId,
        webhook: usize,
        key: StreamKey,
        cx: &mut Context,
    ) -> Result<FiberId, Failure> {
        let task = &self.plan.tasks[self.plan.model.webhooks[webhook].task];
        let replica = self.fleets[task.workload].pick_at_random(Draw::Connection.of(key));
        let mut operation = self.new_remote_operation(task.id, replica, key, cx)?;
        operation.origin = Origin::Webhook(request);
        self.submit(operation, self.plan.webhook_timeouts[webhook], cx)
    }

    fn cancel_webhook(&mut self, callee: FiberId, server: &mut impl Server<'a>, cx: &mut Context) {
        self.hang_up_on(callee, Failure::TimedOut, server, cx);
    }

    fn orphan_webhook(&mut self, callee: FiberId) {
        self.fibers[callee].origin = Origin::Nobody;
    }

    fn written(&mut self, write: &Write, key: StreamKey, cx: &mut Context) {
        self.trigger(write, key, cx);
        write.slow_watchers.iter().for_each(|&(informer, time)| self.read_event_slowly(informer, time, cx));
    }

    fn go_away(&mut self, instance: InstanceId) {
        for replica in self.replicas.iter_mut() {
            replica.instance.take_if(|connected| *connected == instance);
        }
    }

    fn instance_lost(&mut self, instance: InstanceId, server: &mut impl Server<'a>, cx: &mut Context) {
        self.go_away(instance);
        self.break_watches(instance, server, cx);
    }

    #[inline(always)]
    fn prefetch(&self, caller: FiberId, fetch: Fetch) {
        self.prefetch_caller(caller, fetch);
    }
}
