//! The ways in which a request ends: answered, rejected, overdue, cancelled by its client, or lost with its server.

use super::request::State;
use super::{REFUSAL, RequestId};
use crate::apf::{LevelId, Reason};
use crate::cpu::Wake;
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Ending, Failure};
use crate::sim::client::Answer;
use crate::sim::plan::Site;
use crate::sim::workload::Origin;
use crate::sim::world::{Event, NONE, World};

/// The handler of a write gives up after this long, whatever the request's deadline.
const WRITE_LIMIT: Nanos = Nanos::secs(34);

impl World<'_> {
    /// The handler returns. The caller must then dispatch.
    #[inline(always)]
    pub fn respond(&mut self, id: RequestId, site: &Site, ending: Ending) {
        let (now, request) = (self.now(), &self.requests[id]);
        if let Some(sli) = site.sli {
            let (handling, total) = (now - request.handled_from.min(now), now - request.arrived);
            self.meters.sli[sli].observe(now, handling, total, request.counted);
        }
        self.note_exchange(id, ending);
        match (self.requests[id].client, ending) {
            (_, Ending::Cancelled) => {}
            (NONE, _) => self.running &= self.meters.settle(self.requests[id].counted),
            (_, Ending::Served) => self.answer(id, Answer::Ok),
            (_, Ending::GaveUp) => self.answer(id, Answer::TimedOut),
            (..) => self.answer(id, Answer::Error),
        }
        if let Some(write) = site.write.as_ref().filter(|_| ending == Ending::Served) {
            let request = self.requests[id];
            self.announce(&request, write);
        }
        let request = &mut self.requests[id];
        let instance = &mut self.instances[request.instance as usize];
        instance.list_bytes = instance.list_bytes.wrapping_sub(site.list_bytes);
        match request.seats.and_then(|seats| instance.apf.finish(now, seats)) {
            None => self.free_request(id),
            Some((extra, _)) => {
                (request.state, request.due, request.deadline) = (State::Lingering, now + extra, Time::NEVER);
                self.agenda.schedule(request.due, Event::Request(id));
            }
        }
    }

    #[inline(always)]
    fn answer(&mut self, id: RequestId, answer: Answer) {
        let client = std::mem::replace(&mut self.requests[id].client, NONE);
        self.fibers[client].call.answer(answer);
        self.resume(client, Wake::Network);
    }

    #[inline(always)]
    pub fn free_request(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        (request.state, request.deadline) = (State::Free, Time::NEVER);
        if let Some(seats) = request.seats {
            self.meters.note_seats(self.plan.sites[request.site as usize].task, seats, self.agenda.now());
        }
        self.requests.free(id);
    }

    /// APF turns a request away, on arrival or from its queue.
    pub fn reject(&mut self, id: RequestId, level: LevelId, reason: Reason) {
        let (now, request) = (self.now(), self.requests[id]);
        let retry_after = self.instances[request.instance as usize].apf.retry_after(now, level);
        self.meters.note_rejection(&request, level, reason, now);
        self.note_exchange(id, Ending::Rejected(reason));
        if request.client != NONE {
            self.meters.tasks[self.plan.sites[request.site as usize].task].throttled += u64::from(request.counted);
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
        if let State::Queued(_) = self.requests[id].state {
            self.charge_client(id);
            self.abort(id, Ending::Cancelled);
        } else {
            self.on_overdue(id);
        }
    }

    /// At its deadline the client gets a 504, while the handler goes on and keeps its seats.
    pub fn on_overdue(&mut self, id: RequestId) {
        let (now, site, request) = (self.now(), self.site_of(id), self.requests[id]);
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
                self.reject(id, waiter.level(), Reason::TimeOut);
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
            self.respond(id, self.site_of(id), ending);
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
            let (site, request) = (self.site_of(id), self.requests[id]);
            let handling = now - request.handled_from.min(now);
            match (request.state, site.sli) {
                (State::Free, _) => continue,
                (State::Lingering, _) => {}
                (_, Some(sli)) if handling > site.threshold => {
                    self.meters.sli[sli].observe(now, handling, now - request.arrived, request.counted);
                }
                _ => {}
            }
            request.seats.inspect(|&seats| self.meters.note_seats(site.task, seats, now));
        }
    }
}
