//! One client-go call: a token, then attempts until one is final or the time is up.

use crate::cpu::Wake;
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Failure};
use crate::sim::plan::{Site, SiteId};
use crate::sim::workload::{Blocked, FiberId, Polled};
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
    pub site: SiteId,
    pub retries: u32,
    /// Where the last attempt went.
    pub instance: u32,
    began: Time,
    pub deadline: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    None,
    NeedsToken,
    HasToken,
    Answered(Answer),
}

impl Call {
    pub const NONE: Self =
        Self { phase: Phase::None, site: NONE, retries: 0, instance: NONE, began: Time::ZERO, deadline: Time::NEVER };

    #[inline(always)]
    pub fn answer(&mut self, answer: Answer) {
        self.phase = Phase::Answered(answer);
    }
}

impl World<'_> {
    /// Begins a call, or goes on with it.
    #[inline(always)]
    pub fn call(&mut self, id: FiberId, site_id: SiteId) -> Polled<Result<(), Answer>> {
        let (now, site) = (self.now(), &self.plan.sites[site_id as usize]);
        let call = &mut self.fibers[id].call;
        match call.phase {
            Phase::Answered(answer) => return self.read_answer(id, site, answer),
            Phase::None => (call.site, call.retries, call.began) = (site_id, 0, now),
            Phase::NeedsToken | Phase::HasToken => {}
        }
        // A watch takes no token for its first attempt.
        let exempt = call.phase == Phase::HasToken || call.phase == Phase::None && site.is_watch;
        call.phase = Phase::HasToken;
        if site.client.limiter.is_some() && !exempt && !self.take_token(id, site)? {
            return self.read_answer(id, site, Answer::TimedOut);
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

    #[inline(always)]
    fn read_answer(&mut self, id: FiberId, site: &Site, answer: Answer) -> Polled<Result<(), Answer>> {
        if answer != Answer::Ok {
            self.retry(id, site, answer)?;
        } else if let Some(listed) = site.listed {
            self.fibers[id].items = listed;
        }
        self.end_call(id);
        Ok(if answer == Answer::Ok { Ok(()) } else { Err(answer) })
    }

    /// There is no jitter and no back-off of the client's own: it sleeps exactly as long as it was told.
    fn retry(&mut self, id: FiberId, site: &Site, answer: Answer) -> Polled<()> {
        let seconds = match answer {
            Answer::TooManyRequests { retry_after_s } => retry_after_s,
            Answer::Reset if site.request.method == "GET" => 1,
            _ => return Ok(()),
        };
        let call = &mut self.fibers[id].call;
        if call.retries >= site.client.retries {
            return Ok(());
        }
        (call.phase, call.retries) = (Phase::NeedsToken, call.retries + 1);
        Err(self.sleep(id, Nanos::secs(seconds.into()), Cause::RetryBackoff))
    }

    /// Records the call that a fiber is making, if any, however it ends.
    #[inline(always)]
    pub fn end_call(&mut self, id: FiberId) {
        let fiber = &mut self.fibers[id];
        if std::mem::replace(&mut fiber.call.phase, Phase::None) != Phase::None && fiber.counted {
            let (site, took) = (fiber.call.site as usize, self.agenda.now() - fiber.call.began);
            self.meters.sites[site].calls += 1;
            self.meters.sites[site].slow += u64::from(took > self.plan.sites[site].threshold);
        }
        fiber.call.deadline = Time::NEVER;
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
