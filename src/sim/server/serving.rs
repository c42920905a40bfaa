//! Moves requests along: as they are sent, given seats, and woken by a timer or the server's CPU.

use std::hint::cold_path;

use super::request::Halt;
use super::{REFUSAL, Request, RequestId, State};
use crate::apf::Seats;
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Ending};
use crate::sim::client::Answer;
use crate::sim::plan::Site;
use crate::sim::workload::{Blocked, FiberId, Pause};
use crate::sim::world::{NONE, World};

impl<'a> World<'a> {
    /// Sends one attempt of a fiber's call.
    #[inline(always)]
    pub fn send(&mut self, client: FiberId, site: &'a Site) -> Pause {
        let mut fiber = &mut self.fibers[client];
        let mut replica = &self.replicas[fiber.replica as usize];
        if self.instances.get(replica.instance as usize).is_none() {
            self.reconnect(client);
            fiber = &mut self.fibers[client];
            replica = &self.replicas[fiber.replica as usize];
        }
        let (now, server) = (self.agenda.now(), replica.instance);
        let Some(instance) = self.instances.get_mut(server as usize) else {
            cold_path();
            self.meters.tasks[site.task].attempts += u64::from(fiber.counted);
            fiber.call.answer(Answer::Refused);
            return self.sleep(client, REFUSAL, Cause::ServerWait);
        };
        let (id, request) = self.requests.insert(Request::new(site, client, fiber, replica, now));
        (fiber.blocked, fiber.call.instance) = (Blocked::Request(id), server);
        match request.proceed(id, instance, &mut self.routes, &mut self.meters, &mut self.agenda) {
            Halt::Waiting { needs_limit: false } if !instance.apf.has_dispatched() => {}
            halt => {
                self.on_halt(id, halt);
                self.dispatch(server);
            }
        }
        Pause::Yield
    }

    /// Goes through stages until one takes time. The caller must then dispatch.
    #[inline(always)]
    fn proceed(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        let instance = &mut self.instances[request.instance as usize];
        let halt = request.proceed(id, instance, &mut self.routes, &mut self.meters, &mut self.agenda);
        self.on_halt(id, halt);
    }

    #[inline(always)]
    fn on_halt(&mut self, id: RequestId, halt: Halt) {
        let needs_limit = match halt {
            Halt::Waiting { needs_limit } => needs_limit,
            Halt::Webhook { hook, needs_limit } => {
                self.call_webhook(id, hook);
                needs_limit
            }
            Halt::Rejected(reason) => return self.reject(id, reason),
            Halt::Served => return self.respond(id, Ending::Served),
            Halt::Denied => return self.deny(id),
        };
        if needs_limit {
            self.requests[id].deadline = self.set_timeout(self.requests[id].site.wait_limit, id);
        }
    }

    /// Runs the requests that have been given seats.
    #[inline(always)]
    pub fn dispatch(&mut self, instance: u32) {
        while let Some((id, seats)) = self.instances[instance as usize].apf.poll_dispatch() {
            cold_path();
            self.run_dispatched(id, seats);
        }
    }

    #[inline(never)]
    fn run_dispatched(&mut self, id: RequestId, seats: Seats) {
        self.prefetch_waiters(id, seats);
        let (now, request) = (self.agenda.now(), &mut self.requests[id]);
        self.fibers[request.client].charge(Cause::ApfQueue, now);
        if request.counted {
            self.meters.levels[seats.level().index()].waits.record(now - request.arrived);
        }
        request.begin(Some(seats), request.site, now, &mut self.instances[request.instance as usize], &mut self.meters);
        self.proceed(id);
    }

    /// The running and the throttled time of the work or hand-off that the request is in.
    pub fn request_on_cpu_so_far(&mut self, id: RequestId) -> Option<[(Cause, Nanos); 2]> {
        let Request { state: State::Cpu(ticket), instance, .. } = self.requests[id] else { return None };
        let spent = self.instances[instance as usize].cpu.so_far(self.agenda.now(), ticket);
        Some([(Cause::ServerCpu, spent.cpu), (Cause::ServerCfsThrottled, spent.throttled)])
    }

    /// Books the time that the request has spent in its present state.
    pub fn charge_client(&mut self, id: RequestId) {
        let request = &self.requests[id];
        if request.client != NONE {
            self.fibers[request.client].charge(request.cause(), self.agenda.now());
        }
    }

    #[inline(always)]
    pub fn on_request_timer(&mut self, id: RequestId) {
        let (now, request) = (self.agenda.now(), &mut self.requests[id]);
        let instance = request.instance;
        match request.state {
            _ if request.due != now => return,
            State::Timer(cause) => {
                request.handled_from = request.handled_from.min(now);
                if let Some(client) = self.fibers.get_mut(request.client) {
                    client.charge(cause, now);
                }
                let server = &mut self.instances[instance as usize];
                let halt = request.proceed(id, server, &mut self.routes, &mut self.meters, &mut self.agenda);
                self.on_halt(id, halt);
            }
            State::Lingering => {
                cold_path();
                request.seats.inspect(|&seats| self.instances[instance as usize].apf.release(now, seats));
                self.free_request(id);
            }
            _ => return,
        }
        self.dispatch(instance);
    }

    pub fn on_server_cpu(&mut self, instance: u32) {
        let now = self.now();
        if self.instances[instance as usize].alarm != now {
            return;
        }
        // The alarm stays at `now` meanwhile, so that no stage schedules an event for what this loop will see.
        while let Some(done) = self.instances[instance as usize].cpu.poll(now) {
            let client = self.requests[done.owner].client;
            if client != NONE {
                let parts = [(Cause::ServerCpu, done.cpu), (Cause::ServerCfsThrottled, done.throttled)];
                self.fibers[client].charge_parts(parts, Cause::ServerRunQueue, now);
            }
            self.proceed(done.owner);
            self.dispatch(instance);
        }
        self.instances[instance as usize].alarm = Time::NEVER;
        self.arm_server_cpu(instance);
    }
}
