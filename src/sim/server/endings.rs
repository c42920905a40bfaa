//! The ways in which a request ends: answered, rejected, overdue, cancelled by its client, or lost with its server.

use super::request::State;
use super::{REFUSAL, Request, RequestId, Routes};
use crate::apf::Reason;
use crate::cpu::Wake;
use crate::engine::Time;
use crate::measure::{Cause, Ending, Failure};
use crate::sim::client::Answer;
use crate::sim::meters::Meters;
use crate::sim::plan::WRITE_LIMIT;
use crate::sim::workload::{FiberId, Origin};
use crate::sim::world::{Event, NONE, World};

impl Request<'_> {
    /// Books its seats, and makes late events pass it by.
    #[inline(always)]
    fn retire(&mut self, now: Time, meters: &Meters, routes: &mut Routes) {
        (self.state, self.deadline) = (State::Free, Time::NEVER);
        if let Some(seats) = self.seats {
            routes[self.route].seat_time += meters.seat_time(seats, now);
        }
    }
}

impl World<'_> {
    /// The handler returns. The caller must then dispatch.
    #[inline(always)]
    pub fn respond(&mut self, id: RequestId, ending: Ending) {
        self.note_exchange(id, ending);
        let (now, request) = (self.agenda.now(), &mut self.requests[id]);
        let Request { site, counted, key, route, .. } = *request;
        if let Some(sli) = site.sli {
            self.meters.sli[sli].observe(now, now - request.handled_from.min(now), now - request.arrived, counted);
        }
        let client = std::mem::replace(&mut request.client, NONE);
        let instance = &mut self.instances[request.instance as usize];
        instance.list_bytes = instance.list_bytes.wrapping_sub(site.list_bytes);
        if let Some(seats) = request.seats
            && let Some(extra) = instance.apf.finish(now, seats).map(|(extra, _)| extra)
        {
            (request.state, request.due, request.deadline) = (State::Lingering, now + extra, Time::NEVER);
            self.agenda.schedule(request.due, Event::Request(id));
        } else {
            request.retire(now, &self.meters, &mut self.routes);
            self.requests.free(id);
        }
        match (client, ending) {
            (_, Ending::Cancelled) => {}
            (NONE, _) => self.running &= self.meters.settle(counted),
            (_, Ending::Served) => self.tell(client, Answer::Ok),
            (_, Ending::GaveUp) => self.tell(client, Answer::TimedOut),
            (..) => self.tell(client, Answer::Error),
        }
        if let Some(write) = site.write.as_ref().filter(|_| matches!(ending, Ending::Served)) {
            self.announce(write, self.routes[route].interest, key);
        }
    }

    #[inline(never)]
    pub fn deny(&mut self, id: RequestId) {
        self.respond(id, Ending::Denied);
    }

    #[inline(always)]
    fn tell(&mut self, client: FiberId, answer: Answer) {
        let fiber = &mut self.fibers[client];
        fiber.call.answer(answer);
        if fiber.needs_goroutine(client, &mut self.ready) {
            self.wake_goroutine(client, Wake::Network);
        }
    }

    fn answer(&mut self, id: RequestId, answer: Answer) {
        let client = std::mem::replace(&mut self.requests[id].client, NONE);
        self.tell(client, answer);
    }

    pub fn free_request(&mut self, id: RequestId) {
        self.meters.note_if_unread(&self.requests[id]);
        self.requests[id].retire(self.agenda.now(), &self.meters, &mut self.routes);
        self.requests.free(id);
    }

    /// APF turns a request away, on arrival or from its queue.
    #[cold]
    pub fn reject(&mut self, id: RequestId, reason: Reason) {
        let (now, request) = (self.now(), self.requests[id]);
        let level = self.routes[request.route].level.expect("only a level rejects");
        let retry_after = self.instances[request.instance as usize].apf.retry_after(now, level);
        self.meters.note_rejection(&request, level, reason, now);
        self.note_exchange(id, Ending::Rejected(reason));
        if request.client != NONE {
            self.meters.tasks[request.site.task].throttled += u64::from(request.counted);
            let answer = Answer::TooManyRequests { retry_after_s: retry_after.as_secs() as u8 };
            if reason == Reason::TimeOut {
                self.answer(id, answer);
            } else {
                self.fibers[request.client].call.answer(answer);
                self.sleep(request.client, REFUSAL, Cause::ServerWait);
            }
        }
        self.free_request(id);
    }

    /// Every request that lasts this long is looked at: one that still waits is rejected, and one that runs is given
    /// its real deadline. So the many short ones set one time-out, not two.
    pub fn on_wait_limit(&mut self, id: RequestId) {
        self.requests[id].deadline = Time::NEVER;
        let Request { state: State::Queued(_), site, arrived, .. } = self.requests[id] else {
            return self.on_overdue(id);
        };
        if let Some(rest) = site.rest_of_wait.filter(|_| self.now() == arrived + WRITE_LIMIT) {
            self.requests[id].deadline = self.set_timeout(rest, id);
        } else {
            self.charge_client(id);
            self.abort(id, Ending::Cancelled);
        }
    }

    /// At its deadline the client gets a 504, while the handler goes on and keeps its seats.
    pub fn on_overdue(&mut self, id: RequestId) {
        let (now, request @ Request { site, .. }) = (self.now(), self.requests[id]);
        // The place may have gone to a request whose own turn is still to come.
        if request.deadline != Time::NEVER
            || !request.executing
            || matches!(request.state, State::Free | State::Lingering)
        {
            return;
        }
        let began = request.seats.map_or(request.arrived, |seats| seats.since());
        let gives_up = if site.info.is_mutation() { began + WRITE_LIMIT } else { Time::NEVER };
        let mut times_out = if request.client == NONE { Time::NEVER } else { request.arrived + site.deadline };
        if gives_up <= now {
            self.charge_client(id);
            return self.abort(id, Ending::GaveUp);
        }
        if times_out <= now {
            self.charge_client(id);
            self.answer(id, Answer::TimedOut);
            self.meters.unsettled += u64::from(request.counted);
            times_out = Time::NEVER;
        }
        if gives_up.min(times_out) < Time::NEVER {
            self.agenda.schedule(gives_up.min(times_out), Event::Overdue(id));
        }
    }

    /// Its client has given up.
    pub fn cancel_request(&mut self, id: RequestId) {
        self.requests[id].client = NONE;
        self.abort(id, Ending::Cancelled);
    }

    /// Ends a request wherever it is. One that waits in a queue counts as timed out there, as on a real server.
    fn abort(&mut self, id: RequestId, ending: Ending) {
        let (now, request) = (self.now(), self.requests[id]);
        let instance = &mut self.instances[request.instance as usize];
        match request.state {
            State::Queued(waiter) => {
                instance.apf.cancel(now, waiter);
                self.reject(id, Reason::TimeOut);
                return self.dispatch(request.instance);
            }
            State::Cpu(ticket) => {
                instance.cpu.cancel(now, ticket);
                self.arm_server_cpu(request.instance);
            }
            State::Webhook(callee) => {
                self.fibers[callee].origin = Origin::Nobody;
                self.abandon(callee, Failure::TimedOut);
            }
            _ => {}
        }
        if request.executing {
            self.respond(id, ending);
            self.dispatch(request.instance);
        } else {
            self.free_request(id);
        }
    }

    /// An instance stops. Its APF and its CPU are about to be thrown away, so neither is told.
    pub fn reset_requests(&mut self, instance: u32) {
        for id in self.requests.slots() {
            let request = self.requests[id];
            if request.instance != instance || matches!(request.state, State::Free) {
                continue;
            }
            if let State::Webhook(callee) = request.state {
                self.fibers[callee].origin = Origin::Nobody;
            }
            self.note_exchange(id, Ending::Lost);
            if request.client != NONE {
                self.charge_client(id);
                self.answer(id, Answer::Reset);
            } else if !matches!(request.state, State::Lingering) {
                self.running &= self.meters.settle(request.counted);
            }
            self.free_request(id);
        }
        self.instances[instance as usize].list_bytes = 0;
    }

    /// The run is over. A request that is already past its threshold counts against the SLO, whenever it would end.
    pub fn close_requests(&mut self) {
        let now = self.now();
        for id in self.requests.slots() {
            let request @ Request { site, .. } = self.requests[id];
            let handling = now - request.handled_from.min(now);
            match (request.state, site.sli) {
                (State::Free, _) => continue,
                (State::Lingering, _) => {}
                (_, Some(sli)) if handling > site.threshold => {
                    self.meters.sli[sli].observe(now, handling, now - request.arrived, request.counted);
                }
                _ => {}
            }
            self.meters.note_if_unread(&request);
            if let Some(seats) = request.seats {
                self.routes[request.route].seat_time += self.meters.seat_time(seats, now);
            }
        }
    }
}
