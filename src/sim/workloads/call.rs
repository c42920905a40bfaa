//! One client-go call: a token, then attempts until one is final or the time is up.

use std::hint::cold_path;
use std::ops::ControlFlow::{Break, Continue};

use super::fiber::{Pause, Step};
use super::{Blocked, Fiber, Workloads};
use crate::cpu::Wake;
use crate::engine::{Deadline, Nanos, Time, TimeoutId};
use crate::measure::{Cause, Failure};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::ids::{FiberId, InstanceId, SiteId};
use crate::sim::plan::CallSite;
use crate::sim::protocol::{Answer, Attempt, Clients, Server};

/// The call that a fiber is making.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    /// None between calls.
    site: Option<SiteId>,
    phase: Phase,
    retries: u32,
    /// Where the last attempt went.
    pub instance: Option<InstanceId>,
    began: Time,
    deadline: Deadline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Phase {
    Begun,
    NeedsToken,
    HasToken,
    Succeeded,
    Failed(Answer),
}

impl Call {
    #[inline(always)]
    pub(super) fn none(now: Time) -> Self {
        Self { site: None, phase: Phase::Begun, retries: 0, instance: None, began: now, deadline: Deadline::NONE }
    }

    #[inline(always)]
    pub(super) fn answer(&mut self, answer: Answer) {
        self.phase = if answer == Answer::Ok { Phase::Succeeded } else { Phase::Failed(answer) };
    }

    #[inline(always)]
    pub(super) fn has_succeeded(&self) -> bool {
        matches!(self.phase, Phase::Succeeded)
    }
}

impl Fiber<'_> {
    /// Ends a call that has succeeded.
    #[inline(always)]
    pub(super) fn complete_call(&mut self, site: &CallSite, cx: &mut Context) {
        if let Some(listed) = site.listed {
            cold_path();
            self.items = listed;
        }
        self.end_call(site, cx);
    }

    #[inline(always)]
    fn end_call(&mut self, site: &CallSite, cx: &mut Context) {
        self.call.site = None;
        self.call.phase = Phase::Begun;
        self.call.deadline = Deadline::NONE;
        if self.account.in_window {
            cx.meters.call_ended(site, cx.now() - self.call.began);
        }
    }
}

impl<'a> Workloads<'a> {
    /// Begins a role's call, or goes on with it until it has its last answer. Each call draws afresh.
    pub(super) fn call(
        &mut self,
        id: FiberId,
        site: &'a CallSite,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Step<Answer> {
        let mut answer = Answer::Ok;
        if self.fibers[id].call.has_succeeded() {
            self.fibers[id].complete_call(site, cx);
        } else {
            answer = self.attempt(id, site, server, cx)?;
        }
        self.fibers[id].iteration += 1;
        Continue(answer)
    }

    /// Begins a call, or goes on with one that has not succeeded. It continues only if the call has failed for good.
    #[inline(always)]
    pub(super) fn attempt(
        &mut self,
        id: FiberId,
        site: &'a CallSite,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Step<Answer> {
        let call = &mut self.fibers[id].call;
        let is_new = call.site.replace(site.id).is_none();
        if is_new {
            call.retries = 0;
            call.began = cx.now();
        }
        if !(is_new && site.sends_at_once)
            && let Err(last) = self.prepare(id, site, server, cx)?
        {
            return Continue(last);
        }
        Break(self.send(id, site, server, cx))
    }

    /// Gets an attempt ready, or fails with the last answer if there is to be no attempt.
    #[inline(never)]
    fn prepare(
        &mut self,
        id: FiberId,
        site: &CallSite,
        server: &impl Server<'a>,
        cx: &mut Context,
    ) -> Step<Result<(), Answer>> {
        let needs_token = match std::mem::replace(&mut self.fibers[id].call.phase, Phase::HasToken) {
            Phase::Failed(answer) => return self.retry(id, site, answer, cx).map_continue(Err),
            // A watch takes no token for its first attempt.
            Phase::Begun => !site.is_watch,
            Phase::NeedsToken => true,
            Phase::HasToken | Phase::Succeeded => false,
        };
        if let Some(limiter) = site.client.limiter.filter(|_| needs_token) {
            let (now, fiber) = (cx.now(), &self.fibers[id]);
            let bucket = &mut self.replicas[fiber.replica].buckets[site.bucket];
            match bucket.take_by(limiter, now, fiber.deadline.at.min(fiber.call.deadline.at)) {
                Some(turn) if turn > now => return Break(self.sleep(id, turn - now, Cause::ClientLimiter, cx)),
                Some(_) => {}
                // The limiter fails at once if the turn would come after a deadline.
                None => return self.retry(id, site, Answer::TimedOut, cx).map_continue(Err),
            }
        }
        // The client's time-out does not cover the wait for the first token.
        if let Some(length) =
            site.client_timeout.filter(|_| self.fibers[id].call.retries == 0 || !site.timeout_covers_retries)
        {
            self.fibers[id].call.deadline =
                self.call_timeouts.set(length, id, &mut cx.agenda, |id| self.fibers[id].call.deadline.alarm);
        }
        if self.plan.model.apiserver.goaway_chance > 0.0 {
            self.reconnect(id, server, cx.now());
        }
        Continue(Ok(()))
    }

    #[inline(always)]
    fn send(&mut self, id: FiberId, site: &'a CallSite, server: &mut impl Server<'a>, cx: &mut Context) -> Pause {
        let fiber = &self.fibers[id];
        let (replica, in_window) = (&self.replicas[fiber.replica], fiber.account.in_window);
        let (key, row, index) = (fiber.step_key(), fiber.row, replica.index);
        if let Some(instance) = replica.instance.or_else(|| self.reconnect(id, server, cx.now())) {
            server.receive(id, Attempt { site, instance, replica: index, in_window, key, row }, self, cx);
        } else {
            cx.meters.attempt_unread(site.task, in_window);
            self.refused(id, Answer::Refused, cx);
        }
        Pause::Yield
    }

    /// A replica keeps its connection until that breaks, or until the server tells it to go away.
    #[cold]
    fn reconnect(&mut self, id: FiberId, server: &impl Server<'a>, now: Time) -> Option<InstanceId> {
        let fiber = &self.fibers[id];
        let key = Draw::Connection.of(fiber.step_key()).child(fiber.call.retries.into());
        let instance = &mut self.replicas[fiber.replica].instance;
        if instance.is_none() || key.unit() < self.plan.model.apiserver.goaway_chance {
            *instance = server.connect(key.child(0).unit(), now);
        }
        *instance
    }

    /// The client has no jitter and no back-off of its own: it sleeps exactly as long as it was told.
    fn retry(&mut self, id: FiberId, site: &CallSite, answer: Answer, cx: &mut Context) -> Step<Answer> {
        let seconds = match answer {
            Answer::TooManyRequests { retry_after_s } => Some(retry_after_s),
            Answer::Reset => (site.request.method == "GET").then_some(1),
            Answer::Ok | Answer::Refused | Answer::TimedOut | Answer::Error => None,
        };
        let call = &mut self.fibers[id].call;
        if let Some(seconds) = seconds.filter(|_| call.retries < site.client.retries) {
            call.phase = Phase::NeedsToken;
            call.retries += 1;
            if !site.timeout_covers_retries {
                call.deadline = Deadline::NONE;
            }
            return Break(self.sleep(id, Nanos::secs(seconds.into()), Cause::RetryBackoff, cx));
        }
        self.end_call(id, cx);
        Continue(answer)
    }

    /// Counts the call that a fiber is making, if any, as it fails or is abandoned.
    pub(super) fn end_call(&mut self, id: FiberId, cx: &mut Context) {
        let fiber = &mut self.fibers[id];
        if let Some(site) = fiber.call.site {
            fiber.end_call(&self.plan.sites[site], cx);
        }
    }

    #[inline(never)]
    pub(crate) fn on_call_timeouts(&mut self, length: TimeoutId, server: &mut impl Server<'a>, cx: &mut Context) {
        while let Some(id) = self.call_timeouts.poll(length, &mut cx.agenda, |id| self.fibers[id].call.deadline.alarm) {
            // A fiber that is about to run finds the answer by itself.
            let waits = matches!(self.fibers[id].blocked, Blocked::Timer(_) | Blocked::Request(_));
            if waits {
                self.interrupt(id, Failure::TimedOut, server, cx);
            }
            self.fibers[id].call.deadline = Deadline::NONE;
            self.fibers[id].call.answer(Answer::TimedOut);
            if waits {
                self.resume(id, Wake::Timer, cx);
            }
        }
    }
}
