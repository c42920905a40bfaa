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
    NeedsToken,
    HasToken,
    Answered(Answer),
}

impl Call {
    #[inline(always)]
    pub fn none() -> Self {
        Self { phase: Phase::None, site: NONE, retries: 0, instance: NONE, began: Time::ZERO, deadline: Time::NEVER }
    }

    #[inline(always)]
    pub fn answer(&mut self, answer: Answer) {
        self.phase = Phase::Answered(answer);
    }
}

impl Fiber<'_> {
    /// Ends its call if that has been answered well, and says whether it has.
    #[inline(always)]
    pub fn take_success(&mut self, site: &Site, now: Time, meters: &mut Meters) -> bool {
        let answered = matches!(self.call.phase, Phase::Answered(Answer::Ok));
        if answered {
            self.items = site.listed.unwrap_or(self.items);
            self.end_call(site, now, meters);
        }
        answered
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
        if self.fibers[id].take_success(site, self.agenda.now(), &mut self.meters) {
            return Ok(Ok(()));
        }
        self.attempt(id, site).map(Err)
    }

    /// Goes on with a call that has not succeeded yet. Returns the last answer if it has failed.
    #[inline(always)]
    pub fn attempt(&mut self, id: FiberId, site: &'a Site) -> Polled<Answer> {
        let call = &mut self.fibers[id].call;
        let phase = std::mem::replace(&mut call.phase, Phase::HasToken);
        if let Phase::None = phase {
            (call.site, call.retries, call.began) = (site.id, 0, self.agenda.now());
        } else if let Phase::Answered(answer) = phase {
            cold_path();
            return self.retry(id, site, answer);
        }
        if site.client.limiter.is_some() {
            // A watch takes no token for its first attempt.
            let needs_token = phase == Phase::NeedsToken || phase == Phase::None && !site.is_watch;
            if needs_token && !self.take_token(id, site)? {
                return self.retry(id, site, Answer::TimedOut);
            }
        }
        // The client's time-out does not cover the wait for the first token.
        if let Some(line) = site.client_timeout.filter(|_| self.fibers[id].call.retries == 0) {
            self.fibers[id].call.deadline = self.set_timeout(line, id);
        }
        Err(self.send(id, site))
    }

    /// False if the turn would come after a deadline: the limiter then fails at once.
    fn take_token(&mut self, id: FiberId, site: &Site) -> Polled<bool> {
        let (now, fiber) = (self.now(), &self.fibers[id]);
        let bucket = &mut self.replicas[fiber.replica as usize].buckets[self.plan.model.tasks[site.task].client];
        let latest = fiber.deadline.min(fiber.call.deadline);
        match site.client.limiter.and_then(|limiter| bucket.take_by(limiter, now, latest)) {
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
