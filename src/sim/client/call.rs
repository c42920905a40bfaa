//! One client-go call: a token, then attempts until one is final or the time is up.

use std::hint::cold_path;

use crate::cpu::Wake;
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Failure};
use crate::sim::meters::Meters;
use crate::sim::plan::{Site, SiteId};
use crate::sim::workload::{Blocked, Fiber, FiberId, Polled};
use crate::sim::world::{NONE, World};

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Ok,
    TooManyRequests {
        retry_after_s: u8,
    },
    /// The server stopped while it had the request.
    Reset,
    /// No server was up.
    Refused,
    /// A 504, or the client's own time-out.
    TimedOut,
    /// A webhook failed.
    Error,
}

impl Answer {
    pub fn failure(self) -> Failure {
        match self {
            Self::TooManyRequests { .. } => Failure::Rejected,
            Self::TimedOut => Failure::TimedOut,
            _ => Failure::Errored,
        }
    }
}

/// The call that a fiber is making.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    phase: Phase,
    site: SiteId,
    pub retries: u32,
    /// Where the last attempt went.
    pub instance: u32,
    began: Time,
    pub deadline: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Phase {
    None,
    Begun,
    NeedsToken,
    HasToken,
    Succeeded,
    Failed(Answer),
}

impl Call {
    #[inline(always)]
    pub fn none() -> Self {
        Self { phase: Phase::None, site: NONE, retries: 0, instance: NONE, began: Time::ZERO, deadline: Time::NEVER }
    }

    #[inline(always)]
    pub fn answer(&mut self, answer: Answer) {
        self.phase = if answer == Answer::Ok { Phase::Succeeded } else { Phase::Failed(answer) };
    }
}

impl Fiber<'_> {
    /// Begins a call, unless it is making one. Says whether that can be sent with no more ado.
    #[inline(always)]
    pub fn begin_call(&mut self, site: &Site, now: Time) -> bool {
        let is_new = matches!(self.call.phase, Phase::None);
        if is_new {
            (self.call.phase, self.call.site, self.call.retries, self.call.began) = (Phase::Begun, site.id, 0, now);
        }
        is_new && site.sends_at_once
    }

    /// Ends its call if that has been answered well, and says whether it has.
    #[inline(always)]
    pub fn take_success(&mut self, site: &Site, now: Time, meters: &mut Meters) -> bool {
        let succeeded = matches!(self.call.phase, Phase::Succeeded);
        if succeeded {
            if let Some(listed) = site.listed {
                cold_path();
                self.items = listed;
            }
            self.end_call(site, now, meters);
        }
        succeeded
    }

    #[inline(always)]
    fn end_call(&mut self, site: &Site, now: Time, meters: &mut Meters) {
        (self.call.phase, self.call.deadline) = (Phase::None, Time::NEVER);
        if self.counted {
            let tally = &mut meters.sites[site.id as usize];
            tally.calls += 1;
            if now - self.call.began > site.threshold {
                cold_path();
                tally.slow += 1;
            }
        }
    }
}

impl<'a> World<'a> {
    /// Begins a call, or goes on with it.
    pub fn call(&mut self, id: FiberId, site: SiteId) -> Polled<Result<(), Answer>> {
        let site = &self.plan.sites[site as usize];
        let (now, fiber) = (self.now(), &mut self.fibers[id]);
        if fiber.take_success(site, now, &mut self.meters) {
            return Ok(Ok(()));
        }
        let sends_at_once = fiber.begin_call(site, now);
        self.attempt(id, site, sends_at_once).map(Err)
    }

    /// Goes on with a call that has not succeeded yet. Returns the last answer if it has failed.
    #[inline(always)]
    pub fn attempt(&mut self, id: FiberId, site: &'a Site, sends_at_once: bool) -> Polled<Answer> {
        if !sends_at_once && let Some(last) = self.prepare(id, site)? {
            return Ok(last);
        }
        Err(self.send(id, site))
    }

    /// Gets an attempt ready, or returns the last answer if there is to be none.
    #[inline(never)]
    fn prepare(&mut self, id: FiberId, site: &Site) -> Polled<Option<Answer>> {
        let needs_token = match std::mem::replace(&mut self.fibers[id].call.phase, Phase::HasToken) {
            Phase::Failed(answer) => return self.retry(id, site, answer).map(Some),
            // A watch takes no token for its first attempt.
            Phase::Begun => !site.is_watch,
            phase => phase == Phase::NeedsToken,
        };
        if needs_token && !self.take_token(id, site)? {
            return self.retry(id, site, Answer::TimedOut).map(Some);
        }
        // The client's time-out does not cover the wait for the first token.
        if let Some(line) = site.client_timeout.filter(|_| self.fibers[id].call.retries == 0) {
            self.fibers[id].call.deadline = self.set_timeout(line, id);
        }
        if self.plan.model.apiserver.goaway_chance > 0.0 {
            self.reconnect(id);
        }
        Ok(None)
    }

    /// False if the turn would come after a deadline: the limiter then fails at once.
    fn take_token(&mut self, id: FiberId, site: &Site) -> Polled<bool> {
        let Some(limiter) = site.client.limiter else { return Ok(true) };
        let (now, fiber) = (self.now(), &self.fibers[id]);
        let bucket = &mut self.replicas[fiber.replica as usize].buckets[self.plan.model.tasks[site.task].client];
        let latest = fiber.deadline.min(fiber.call.deadline);
        match bucket.take_by(limiter, now, latest) {
            Some(turn) if turn > now => Err(self.sleep(id, turn - now, Cause::ClientLimiter)),
            turn => Ok(turn.is_some()),
        }
    }

    /// There is no jitter and no back-off of the client's own: it sleeps exactly as long as it was told.
    fn retry(&mut self, id: FiberId, site: &Site, answer: Answer) -> Polled<Answer> {
        let seconds = match answer {
            Answer::TooManyRequests { retry_after_s } => Some(retry_after_s),
            Answer::Reset => (site.request.method == "GET").then_some(1),
            _ => None,
        };
        let call = &mut self.fibers[id].call;
        if let Some(seconds) = seconds.filter(|_| call.retries < site.client.retries) {
            (call.phase, call.retries) = (Phase::NeedsToken, call.retries + 1);
            return Err(self.sleep(id, Nanos::secs(seconds.into()), Cause::RetryBackoff));
        }
        self.end_call(id);
        Ok(answer)
    }

    /// Records the call that a fiber is making, if any, as it fails or is abandoned.
    pub fn end_call(&mut self, id: FiberId) {
        let fiber = &mut self.fibers[id];
        if fiber.call.phase != Phase::None {
            fiber.end_call(&self.plan.sites[fiber.call.site as usize], self.agenda.now(), &mut self.meters);
        }
    }

    pub fn on_call_timeout(&mut self, id: FiberId) {
        let waits = matches!(self.fibers[id].blocked, Blocked::Timer(_) | Blocked::Request(_));
        if waits {
            self.interrupt(id, Failure::TimedOut);
        }
        self.fibers[id].call.deadline = Time::NEVER;
        self.fibers[id].call.answer(Answer::TimedOut);
        if waits {
            self.resume(id, Wake::Timer);
        }
    }
}
