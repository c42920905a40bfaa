//! The ways in which a request ends: answered, rejected, cut short, lost with its instance, or left when the run ends.

use super::Apiserver;
use super::instances::Instance;
use super::request::{Handler, Request, State};
use super::routes::Routes;
use crate::apf::Reason;
use crate::cpu::Pace;
use crate::engine::{Alarm, Id, IdVec, Nanos};
use crate::measure::Ending;
use crate::sim::context::Context;
use crate::sim::ids::{InstanceId, RequestId};
use crate::sim::meters::Stretch;
use crate::sim::protocol::{Answer, Attempt, Clients};

impl<'a> Request<'a> {
    /// Answers the caller, if it is still there.
    pub(super) fn answer(&mut self, answer: Answer, clients: &mut impl Clients<'a>, cx: &mut Context) {
        if let Some(caller) = self.caller.take() {
            clients.answered(caller, answer, cx);
        }
    }

    /// Counts the request as it ends, in the SLI and for the observer.
    #[inline(always)]
    fn record(&self, ending: Ending, routes: &Routes, instances: &IdVec<InstanceId, Instance>, cx: &mut Context) {
        if cx.shows_exchanges {
            self.show_exchange(ending, routes, &instances[self.attempt.instance].apf, cx);
        }
        let now = cx.now();
        if let Some((series, handling)) = self.attempt.site.sli.zip(self.sli_time(ending, now)) {
            cx.meters.observe_sli(series, handling, now - self.arrived, self.attempt.in_window, now);
        }
    }

    /// Counts what the request has held, and makes late events pass it by.
    #[inline(always)]
    fn retire(&mut self, routes: &mut Routes, cx: &mut Context) {
        self.state = State::Free;
        self.timer = Alarm::OFF;
        self.limit = Alarm::OFF;
        self.count_usage(routes, cx);
    }

    #[inline(always)]
    fn count_usage(&self, routes: &mut Routes, cx: &mut Context) {
        match (self.route, self.seats()) {
            (Some(route), Some(seats)) => routes[route].tally.seat_time += cx.meters.seat_time(seats, cx.now()),
            (Some(_), None) => {}
            (None, _) => cx.meters.attempt_unread(self.attempt.site.task, self.attempt.in_window),
        }
    }
}

impl<'a> Apiserver<'a> {
    /// The handler returns.
    #[inline(always)]
    pub(super) fn respond(&mut self, id: RequestId, ending: Ending, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let request = &mut self.requests[id];
        request.record(ending, &self.routes, &self.instances, cx);
        let Request { attempt: Attempt { site, in_window, key, .. }, route, .. } = *request;
        let caller = request.caller.take();
        let (writer, instance) = (request.attempt.instance, &mut self.instances[request.attempt.instance]);
        request.let_go(instance, cx);
        if site.streams_for > Nanos::ZERO
            && ending == Ending::Served
            && let Some(seats) = request.seats()
        {
            request.limit = Alarm::OFF;
            let rest = (seats.since() + site.streams_for - cx.now()).max(Nanos::ZERO);
            request.pause(id, State::Streaming, rest, &mut cx.agenda);
        } else if let Some((extra, _)) = request.seats().and_then(|seats| instance.apf.finish(cx.now(), seats)) {
            request.limit = Alarm::OFF;
            request.pause(id, State::Lingering, extra, &mut cx.agenda);
        } else {
            request.retire(&mut self.routes, cx);
            self.requests.free(id);
        }
        match (caller, ending) {
            (_, Ending::Cancelled) => {}
            (None, _) => cx.meters.settle(in_window),
            (Some(caller), Ending::Served) => clients.answered(caller, Answer::Ok, cx),
            (Some(caller), Ending::GaveUp) => clients.answered(caller, Answer::TimedOut, cx),
            (Some(caller), _) => clients.answered(caller, Answer::Error, cx),
        }
        if let (Some(write), Some(route), Ending::Served) = (&site.write, route, ending) {
            self.announce(write, (writer, route), key, clients, cx);
        }
    }

    /// A write gives back the seats that it kept for telling its watchers.
    #[cold]
    pub(super) fn stop_lingering(&mut self, id: RequestId, cx: &mut Context) {
        let request = &self.requests[id];
        if let Some(seats) = request.seats() {
            self.instances[request.attempt.instance].apf.release(cx.now(), seats);
        }
        self.free(id, cx);
    }

    #[cold]
    pub(super) fn stop_streaming(&mut self, id: RequestId, cx: &mut Context) {
        let request = &self.requests[id];
        if let Some(seats) = request.seats() {
            self.instances[request.attempt.instance].apf.finish(cx.now(), seats);
        }
        self.free(id, cx);
    }

    /// A request that APF rejects on arrival has been read and authenticated by then, which takes CPU.
    #[cold]
    pub(super) fn begin_refusal(&mut self, id: RequestId, reason: Reason, cx: &mut Context) {
        let (request, work) = (&mut self.requests[id], self.refusal_cpu);
        let container = self.instances[request.attempt.instance].container;
        request.state =
            State::Refusing(cx.server_cpu(container, |cpu, now| cpu.run(now, id.number(), work, Pace::Brief)), reason);
    }

    /// The handler answers 429, because the watch cache that it needs is still being filled.
    #[cold]
    pub(super) fn refuse_until_full(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let request = &self.requests[id];
        let Attempt { site, instance, in_window, .. } = request.attempt;
        request.record(Ending::CacheNotFull, &self.routes, &self.instances, cx);
        let instance = &mut self.instances[instance];
        request.seats().map(|seats| instance.apf.finish(cx.now(), seats));
        cx.server_cpu(instance.container, |cpu, now| cpu.background(now, self.refusal_cpu));
        if let Some(caller) = request.caller {
            cx.meters.throttled(site.task, in_window);
            clients.refused(
                caller,
                Answer::TooManyRequests { retry_after_s: instance.caches.retry_after_s(cx.now()) },
                cx,
            );
        }
        self.free(id, cx);
    }

    fn free(&mut self, id: RequestId, cx: &mut Context) {
        self.requests[id].retire(&mut self.routes, cx);
        self.requests.free(id);
    }

    /// APF turns a request away, on arrival or from its queue.
    #[cold]
    pub(super) fn reject(&mut self, id: RequestId, reason: Reason, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let request = &self.requests[id];
        let Attempt { site, instance, in_window, .. } = request.attempt;
        let level = request.route.and_then(|route| self.routes[route].level).expect("only a level rejects");
        let retry_after = self.instances[instance].apf.retry_after(cx.now(), level);
        cx.meters.rejected(instance, level, reason, in_window, cx.now());
        request.record(Ending::Rejected(reason), &self.routes, &self.instances, cx);
        if let Some(caller) = request.caller {
            cx.meters.throttled(site.task, in_window);
            let answer = Answer::TooManyRequests { retry_after_s: retry_after.as_secs() as u8 };
            match reason {
                Reason::TimeOut => clients.answered(caller, answer, cx),
                Reason::QueueFull | Reason::ConcurrencyLimit => clients.refused(caller, answer, cx),
            }
        }
        self.free(id, cx);
    }

    /// Ends a request wherever it is. One that waits in a queue counts as timed out there, as on a real server.
    pub(super) fn abort(&mut self, id: RequestId, ending: Ending, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let Request { state, handler, attempt: Attempt { instance, .. }, .. } = self.requests[id];
        match state {
            State::Queued(waiter) => {
                self.instances[instance].apf.cancel(cx.now(), waiter);
                let work = self.refusal_cpu;
                cx.server_cpu(self.instances[instance].container, |cpu, now| cpu.background(now, work));
                self.reject(id, Reason::TimeOut, clients, cx);
                return self.dispatch(instance, clients, cx);
            }
            State::Cpu(ticket) => cx.server_cpu(self.instances[instance].container, |cpu, now| cpu.cancel(now, ticket)),
            State::Refusing(ticket, reason) => {
                cx.server_cpu(self.instances[instance].container, |cpu, now| cpu.cancel(now, ticket));
                return self.reject(id, reason, clients, cx);
            }
            State::Webhooks => self.take_callees(id).for_each(|callee| clients.cancel_webhook(callee, self, cx)),
            State::Running | State::Waiting(_) | State::Etcd { .. } | State::Denied => {}
            State::Free | State::Lingering | State::Streaming => {
                unreachable!("a request that has ended has no caller and no limit")
            }
        }
        if let Handler::NotStarted = handler {
            self.free(id, cx);
        } else {
            self.respond(id, ending, clients, cx);
            self.dispatch(instance, clients, cx);
        }
    }

    /// An instance stops. Its APF and its CPU are about to be thrown away, so neither is told.
    pub(super) fn lose_requests(&mut self, instance: InstanceId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        for id in self.requests.slots() {
            let mut request = self.requests[id];
            if request.attempt.instance != instance || matches!(request.state, State::Free) {
                continue;
            }
            self.take_callees(id).for_each(|callee| clients.orphan_webhook(callee));
            if request.is_open() {
                request.record(Ending::Lost, &self.routes, &self.instances, cx);
                if request.caller.is_none() {
                    cx.meters.settle(request.attempt.in_window);
                }
                request.report(Stretch::of(request.cause()), clients, cx);
                request.answer(Answer::Reset, clients, cx);
            }
            self.free(id, cx);
        }
        self.instances[instance].list_bytes = 0;
    }

    /// The run is over: counts the requests that are still in the server, and hands its own tallies to the meters.
    pub(crate) fn close_books(&mut self, cx: &mut Context) {
        for id in self.requests.slots() {
            let request = &self.requests[id];
            if request.is_open() {
                request.record(Ending::Unfinished, &self.routes, &self.instances, cx);
            }
            if !matches!(request.state, State::Free) {
                request.count_usage(&mut self.routes, cx);
            }
        }
        self.instances.ids().for_each(|id| cx.meters.add_attempts(id, self.instances[id].attempts));
        self.routes.hand_over_tallies(&mut cx.meters);
    }
}
