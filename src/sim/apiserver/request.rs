//! An attempt, for as long as a server has it.

use crate::apf::{Reason, Seats, Waiter};
use crate::cpu::Ticket;
use crate::engine::{Alarm, Nanos, Time};
use crate::measure::{Cause, Ending};
use crate::sim::event::{Agenda, Event};
use crate::sim::ids::{FiberId, RequestId};
use crate::sim::plan::{Stage, Work};
use crate::sim::protocol::Attempt;

use super::routes::RouteId;

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub attempt: Attempt<'a>,
    /// None once the caller has been answered, or has given up. A handler that cannot be stopped goes on regardless.
    pub caller: Option<FiberId>,
    /// The caller that it had, for an observer.
    pub sender: FiberId,
    /// How many of its site's stages the request has begun.
    pub stages_begun: usize,
    pub state: State,
    /// Ends the states that last a known time.
    pub timer: Alarm,
    /// Rings at the request's wait limit, and after that at its deadlines.
    pub limit: Alarm,
    /// None until the server has read the request.
    pub route: Option<RouteId>,
    /// When the server read it.
    pub arrived: Time,
    pub handler: Handler,
    /// When the request left APF and the webhooks behind, which starts the SLI's clock. Until then, never.
    pub handled_from: Time,
}

const _: () = assert!(size_of::<Request>() <= 144, "a queue of requests should stay in the processor's cache");

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum State {
    /// The record is not in use.
    Free,
    Running,
    Queued(Waiter),
    Waiting(Cause),
    Cpu(Ticket),
    /// APF has rejected the request, which still costs the CPU for reading it.
    Refusing(Ticket, Reason),
    Webhooks,
    Etcd {
        call: u32,
    },
    /// A webhook has failed, and the request is about to fail with it.
    Denied,
    /// A write has been answered, and holds seats for telling its watchers.
    Lingering,
    /// A streaming list has been answered, and holds its seats until its client has read it.
    Streaming,
}

#[derive(Clone, Copy)]
pub(super) enum Handler {
    NotStarted,
    /// The request bypasses APF.
    Unseated,
    Seated(Seats),
}

impl<'a> Request<'a> {
    #[inline(always)]
    pub(super) fn new(caller: FiberId, attempt: Attempt<'a>, now: Time) -> Self {
        Self {
            attempt,
            caller: Some(caller),
            sender: caller,
            stages_begun: 0,
            state: State::Running,
            timer: Alarm::OFF,
            limit: Alarm::OFF,
            route: None,
            arrived: now,
            handler: Handler::NotStarted,
            handled_from: Time::NEVER,
        }
    }

    /// Whether the request has yet to get its answer.
    pub(super) fn is_open(&self) -> bool {
        !matches!(self.state, State::Free | State::Lingering | State::Streaming)
    }

    /// Whether its handler notices a deadline, or that its client has gone.
    pub(super) fn can_be_stopped(&self) -> bool {
        !matches!(self.stage(), Stage::Cpu { work: Work::EncodeWhole, .. })
    }

    /// The stage that it has begun last.
    pub(super) fn stage(&self) -> &'a Stage {
        &self.attempt.site.stages[self.stages_begun - 1]
    }

    /// What the caller is waiting for.
    pub(super) fn cause(&self) -> Cause {
        match self.state {
            State::Queued(_) => Cause::ApfQueue,
            State::Waiting(cause) => cause,
            State::Etcd { .. } => Cause::ServerWait,
            State::Webhooks | State::Denied => Cause::ServerWebhook,
            State::Cpu(_)
            | State::Refusing(..)
            | State::Running
            | State::Lingering
            | State::Streaming
            | State::Free => Cause::ServerRunQueue,
        }
    }

    #[inline(always)]
    pub(super) fn seats(&self) -> Option<Seats> {
        if let Handler::Seated(seats) = self.handler { Some(seats) } else { None }
    }

    /// When the handler started.
    pub(super) fn dispatched(&self) -> Option<Time> {
        match self.handler {
            Handler::NotStarted => None,
            Handler::Unseated => Some(self.arrived),
            Handler::Seated(seats) => Some(seats.since()),
        }
    }

    /// Enters a state that ends by itself after this time.
    #[inline(always)]
    pub(super) fn pause(&mut self, id: RequestId, state: State, time: Nanos, agenda: &mut Agenda) {
        self.state = state;
        self.timer = agenda.schedule(agenda.now() + time, Event::Request(id));
    }

    /// The time that the SLI counts for a request that ends in this way, if it counts the request at all.
    #[inline(always)]
    pub(super) fn sli_time(&self, ending: Ending, now: Time) -> Option<Nanos> {
        let (site, handling) = (self.attempt.site, now - self.handled_from.min(now));
        let counts = match ending {
            Ending::Served
            | Ending::CacheNotFull
            | Ending::Denied
            | Ending::NotStored
            | Ending::GaveUp
            | Ending::Cancelled => site.sli.is_some(),
            // A request that is already past its threshold counts against the SLO, whenever it would have ended.
            Ending::Unfinished => handling > site.threshold,
            Ending::Rejected(_) | Ending::Lost => false,
        };
        counts.then_some(handling)
    }
}
