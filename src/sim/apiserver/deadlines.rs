//! The server's limits on a request's time: in a queue, in all, and in the handler of a write.

use super::Apiserver;
use super::request::State;
use crate::engine::{Alarm, Time, TimeoutId};
use crate::measure::Ending;
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::RequestId;
use crate::sim::meters::Stretch;
use crate::sim::plan::WRITE_LIMIT;
use crate::sim::protocol::{Answer, Attempt, Clients, Server};

impl<'a> Apiserver<'a> {
    /// A request gets its wait limit when it first has to wait after the server has read it. So a request that ends at
    /// once never pays for a time-out.
    #[inline(always)]
    pub(super) fn limit_wait(&mut self, id: RequestId, cx: &mut Context) {
        let request = &self.requests[id];
        if request.limit == Alarm::OFF && request.route.is_some() {
            self.set_wait_limit(id, request.attempt.site.wait_limit, cx);
        }
    }

    #[inline(never)]
    fn set_wait_limit(&mut self, id: RequestId, length: TimeoutId, cx: &mut Context) {
        self.requests[id].limit = self.wait_limits.set(length, id, &mut cx.agenda, |id| self.requests[id].limit).alarm;
    }

    #[inline(never)]
    pub(crate) fn on_wait_limits(&mut self, length: TimeoutId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        while let Some(id) = self.wait_limits.poll(length, &mut cx.agenda, |id| self.requests[id].limit) {
            self.on_wait_limit(id, clients, cx);
        }
    }

    /// Every request that lasts this long is looked at: one that still waits is rejected, and one that runs is given
    /// its real deadline. So the many short requests set one time-out each, not two.
    fn on_wait_limit(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let request = &self.requests[id];
        if !matches!(request.state, State::Queued(_)) {
            self.check_deadlines(id, clients, cx);
        } else if let Some(rest) =
            request.attempt.site.rest_of_wait.filter(|_| cx.now() == request.arrived + WRITE_LIMIT)
        {
            self.set_wait_limit(id, rest, cx);
        } else {
            request.report(Stretch::of(request.cause()), clients, cx);
            self.abort(id, Ending::Cancelled, clients, cx);
        }
    }

    #[inline(never)]
    pub(crate) fn on_overdue(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        if self.requests[id].limit.is_ringing(&cx.agenda) {
            self.check_deadlines(id, clients, cx);
        }
    }

    /// At its deadline the caller gets a 504. A handler that cannot be stopped goes on, and keeps its seats.
    fn check_deadlines(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let request = &self.requests[id];
        let Some(dispatched) = request.dispatched() else { return };
        let Attempt { site, in_window, .. } = request.attempt;
        let gives_up = if site.info.is_mutation() { dispatched + WRITE_LIMIT } else { Time::NEVER };
        let ends = gives_up.min(request.arrived + site.deadline);
        if ends > cx.now() {
            if ends < Time::NEVER {
                self.requests[id].limit = cx.agenda.schedule(ends, Event::Overdue(id));
            }
            return;
        }
        request.report(self.time_so_far(id, cx), clients, cx);
        if request.can_be_stopped() {
            self.abort(id, Ending::GaveUp, clients, cx);
        } else if request.caller.is_some() {
            self.requests[id].answer(Answer::TimedOut, clients, cx);
            cx.meters.request_outlives_client(in_window);
        }
    }
}
