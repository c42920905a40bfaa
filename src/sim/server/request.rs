//! An attempt's way through the server, along the stages of its site.

use std::hint::cold_path;

use super::Instance;
use super::routes::{RouteId, Routes};
use crate::apf::{Admission, Seats, Waiter};
use crate::cpu::Ticket;
use crate::engine::{Agenda, Key, Nanos, Time};
use crate::measure::{Cause, Ending};
use crate::sim::client::Answer;
use crate::sim::meters::Meters;
use crate::sim::plan::{Site, Stage};
use crate::sim::workload::{Blocked, Draw, FiberId, Origin, Pause};
use crate::sim::world::{Event, NONE, World};

pub type RequestId = u32;

/// The round trip of a request that is turned away at once.
pub const REFUSAL: Nanos = Nanos::micros(200);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub site: &'a Site<'a>,
    pub instance: u32,
    /// [`NONE`] once the client has had a 504. The handler goes on regardless.
    pub client: FiberId,
    /// The sender's index in its workload.
    pub replica: u32,
    pub counted: bool,
    pub key: Key,
    row: u32,
    /// The stages to come.
    ahead: &'a [Stage],
    pub state: State,
    pub due: Time,
    /// When its wait limit passes.
    pub deadline: Time,
    /// [`NONE`] until the server has read it.
    pub route: RouteId,
    /// When the server first saw it.
    pub arrived: Time,
    /// When it left APF and the webhooks behind, so that the SLI's clock started.
    pub handled_from: Time,
    pub executing: bool,
    pub seats: Option<Seats>,
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum State {
    Free,
    Running,
    Queued(Waiter),
    Timer(Cause),
    Cpu(Ticket),
    Webhook(FiberId),
    /// It has been answered, and still holds its seats.
    Lingering,
}

impl Request<'_> {
    /// What its client is waiting for.
    pub fn cause(&self) -> Cause {
        match self.state {
            State::Queued(_) => Cause::ApfQueue,
            State::Timer(cause) => cause,
            State::Webhook(_) => Cause::ServerWebhook,
            _ => Cause::ServerRunQueue,
        }
    }

    #[inline(always)]
    fn delay(&mut self, id: RequestId, time: Nanos, cause: Cause, agenda: &mut Agenda<Event>) {
        (self.state, self.due) = (State::Timer(cause), agenda.now() + time);
        agenda.schedule(self.due, Event::Request(id));
    }

    /// How many stages it has begun.
    fn passed(&self) -> usize {
        self.site.path.len() - self.ahead.len()
    }

    /// Its handler starts.
    #[inline(always)]
    fn begin(&mut self, seats: Option<Seats>, now: Time, instance: &mut Instance, meters: &mut Meters) {
        (self.executing, self.seats, self.handled_from) = (true, seats, now);
        if self.site.list_bytes > 0 {
            instance.list_bytes = instance.list_bytes.wrapping_add(self.site.list_bytes);
            meters.note_list_bytes(self.instance, instance.list_bytes);
        }
    }

    /// Begins a stage that needs no more than the server's CPU or a timer. Returns whether it is over already.
    #[inline(never)]
    fn enter(&mut self, id: RequestId, stage: &Stage, instance: &mut Instance, agenda: &mut Agenda<Event>) -> bool {
        let (now, Self { key, row, .. }) = (agenda.now(), *self);
        let ticket = match stage {
            Stage::HandOff => {
                instance.cpu.hand_off(now, id, || Draw::HandOff.of(key).child(self.passed() as u64).exponential())
            }
            &Stage::Allocate(bytes) => {
                instance.cpu.allocate(now, bytes);
                None
            }
            Stage::Cpu(work) => Some(instance.cpu.run(now, id, work.draw(Draw::Cpu.of(key), row))),
            Stage::WebhookDelay(delay) => {
                self.handled_from = Time::NEVER;
                self.delay(id, delay.draw(Draw::Webhook.of(key), row), Cause::ServerWebhook, agenda);
                return false;
            }
            _ => unreachable!("the other stages need the whole world"),
        };
        self.state = ticket.map_or(State::Running, State::Cpu);
        instance.arm(self.instance, agenda);
        ticket.is_none()
    }

    /// Asks APF for seats. None if it needs none.
    #[inline(always)]
    fn ask(&mut self, id: RequestId, now: Time, instance: &mut Instance, routes: &mut Routes) -> Option<Admission> {
        let route;
        (self.route, route) = routes.find(self.site, self.replica, &instance.apf);
        self.arrived = now;
        route.attempts += u32::from(self.counted);
        instance.attempts += u64::from(self.counted);
        let level = route.level?;
        let watchers = if self.site.demand.notifies { instance.watches.count(route.interest) } else { 0 };
        let work = self.site.demand.work(instance.apf.level_max_seats(level), watchers);
        let admission = instance.apf.arrive(now, level, route.hand(), work, id);
        route.unqueued += u32::from(self.counted && matches!(admission, Admission::Running(_)));
        Some(admission)
    }
}

impl<'a> World<'a> {
    /// Sends one attempt of a fiber's call.
    #[inline(always)]
    pub fn send(&mut self, client: FiberId, site: &'a Site) -> Pause {
        let replica = self.fibers[client].replica as usize;
        if self.replicas[replica].instance == NONE || self.plan.model.apiserver.goaway_chance > 0.0 {
            self.reconnect(client);
        }
        let (now, fiber, replica) = (self.agenda.now(), &mut self.fibers[client], &self.replicas[replica]);
        let instance = replica.instance;
        self.meters.tasks[site.task].attempts += u64::from(fiber.counted);
        if instance == NONE {
            cold_path();
            fiber.call.answer(Answer::Refused);
            return self.sleep(client, REFUSAL, Cause::ServerWait);
        }
        let id = self.requests.insert(Request {
            site,
            instance,
            client,
            replica: replica.index,
            counted: fiber.counted,
            key: fiber.key_at(fiber.pc),
            row: fiber.row,
            ahead: &site.path,
            state: State::Running,
            due: now,
            deadline: Time::NEVER,
            route: NONE,
            arrived: now,
            handled_from: Time::NEVER,
            executing: false,
            seats: None,
        });
        (fiber.blocked, fiber.call.instance) = (Blocked::Request(id), instance);
        self.proceed(id);
        self.dispatch(instance);
        Pause::Yield
    }

    /// Goes through stages until one takes time. The caller must then dispatch.
    #[inline(always)]
    fn proceed(&mut self, id: RequestId) {
        let (now, request) = (self.agenda.now(), &mut self.requests[id]);
        let (site, instance) = (request.site, &mut self.instances[request.instance as usize]);
        let mut needs_wait_limit = false;
        loop {
            let stage = request.ahead.split_off_first().expect("a path ends with an answer");
            match stage {
                Stage::Admit => {
                    needs_wait_limit = true;
                    match request.ask(id, now, instance, &mut self.routes) {
                        None => request.begin(None, now, instance, &mut self.meters),
                        Some(Admission::Running(seats)) => request.begin(Some(seats), now, instance, &mut self.meters),
                        Some(Admission::Queued(waiter)) => break request.state = State::Queued(waiter),
                        Some(Admission::Rejected(reason)) => return self.reject(id, reason),
                    }
                }
                Stage::Wait(wait) => {
                    let time = wait.draw(request.key, request.row);
                    needs_wait_limit &= time >= site.safe_wait;
                    break request.delay(id, time, Cause::ServerWait, &mut self.agenda);
                }
                Stage::Respond => return self.respond(id, Ending::Served),
                Stage::Deny => return self.deny(id),
                &Stage::Webhook(hook) => break self.call_webhook(id, hook),
                _ if request.enter(id, stage, instance, &mut self.agenda) => {}
                _ => break,
            }
        }
        if needs_wait_limit {
            self.requests[id].deadline = self.set_timeout(site.wait_limit, id);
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
        let (now, request) = (self.agenda.now(), &mut self.requests[id]);
        self.fibers[request.client].charge(Cause::ApfQueue, now);
        if request.counted {
            self.meters.levels[seats.level().index()].waits.record(now - request.arrived);
        }
        request.begin(Some(seats), now, &mut self.instances[request.instance as usize], &mut self.meters);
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
                if request.client != NONE {
                    self.fibers[request.client].charge(cause, now);
                }
                self.proceed(id);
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

    fn call_webhook(&mut self, id: RequestId, hook: usize) {
        let (task, timeout) = (self.plan.model.webhooks[hook].task, self.plan.webhook_timeouts[hook]);
        let key = Draw::Webhook.of(self.requests[id].key).child(hook as u64);
        self.requests[id].handled_from = Time::NEVER;
        match self.submit_remote(task, None, key, Origin::Webhook(id), 1, timeout) {
            Ok(callee) => self.requests[id].state = State::Webhook(callee),
            Err(_) => self.on_webhook_answer(id, false),
        }
    }

    /// The request goes on at its own event, since the webhook's side may be in the middle of anything.
    pub fn on_webhook_answer(&mut self, id: RequestId, admitted: bool) {
        let request = &mut self.requests[id];
        let site = request.site;
        let Stage::Webhook(hook) = site.path[request.passed() - 1] else { unreachable!("it called a webhook") };
        if !admitted && !self.plan.model.webhooks[hook].fail_open {
            request.ahead = &[Stage::Deny];
        }
        request.delay(id, if admitted { Nanos::ZERO } else { REFUSAL }, Cause::ServerWebhook, &mut self.agenda);
    }
}
