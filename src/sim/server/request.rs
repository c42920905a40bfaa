//! An attempt's way through the server, along the stages of its site.

use crate::apf::{Admission, Interest, Seats, Waiter};
use crate::cpu::Ticket;
use crate::engine::{Key, Nanos, Time};
use crate::measure::{Cause, Ending};
use crate::sim::client::Answer;
use crate::sim::plan::{Site, SiteId, Stage};
use crate::sim::workload::{Blocked, Draw, FiberId, Origin, Pause};
use crate::sim::world::{Event, NONE, World};

pub type RequestId = u32;

/// The round trip of a request that is turned away at once.
pub const REFUSAL: Nanos = Nanos::micros(200);

#[derive(Clone, Copy)]
pub struct Request {
    pub site: SiteId,
    pub instance: u32,
    /// [`NONE`] once the client has had a 504. The handler goes on regardless.
    pub client: FiberId,
    /// The sender's index in its workload.
    pub replica: u32,
    pub counted: bool,
    pub key: Key,
    row: u32,
    /// The next stage.
    stage: u32,
    pub state: State,
    pub due: Time,
    /// When its wait limit passes.
    pub deadline: Time,
    pub flow: u32,
    pub interest: Interest,
    /// When the server first saw it.
    pub arrived: Time,
    /// When it left APF and the webhooks behind, so that the SLI's clock started.
    pub handled_from: Time,
    pub executing: bool,
    pub seats: Option<Seats>,
}

#[derive(Clone, Copy, Debug)]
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

impl Request {
    /// What its client is waiting for.
    pub fn cause(&self) -> Cause {
        match self.state {
            State::Queued(_) => Cause::ApfQueue,
            State::Timer(cause) => cause,
            State::Webhook(_) => Cause::ServerWebhook,
            _ => Cause::ServerRunQueue,
        }
    }
}

impl<'a> World<'a> {
    /// Sends one attempt of a fiber's call.
    #[inline(always)]
    pub fn send(&mut self, client: FiberId, site: &'a Site) -> Pause {
        let (now, fiber) = (self.now(), &self.fibers[client]);
        let (key, retries, replica) = (fiber.key_at(fiber.pc), fiber.call.retries, fiber.replica);
        self.meters.tasks[site.task].attempts += u64::from(fiber.counted);
        let instance = self.connection(replica, || Draw::Connection.of(key).child(retries.into()));
        if instance == NONE {
            self.fibers[client].call.answer(Answer::Refused);
            return self.sleep(client, REFUSAL, Cause::ServerWait);
        }
        let fiber = &mut self.fibers[client];
        let id = self.requests.insert(Request {
            site: fiber.call.site,
            instance,
            client,
            replica: self.replicas[replica as usize].index,
            counted: fiber.counted,
            key,
            row: fiber.row,
            stage: 0,
            state: State::Running,
            due: now,
            deadline: Time::NEVER,
            flow: NONE,
            interest: Interest::default(),
            arrived: now,
            handled_from: Time::NEVER,
            executing: false,
            seats: None,
        });
        (fiber.blocked, fiber.call.instance) = (Blocked::Request(id), instance);
        self.meters.instances[instance as usize].attempts += u64::from(fiber.counted);
        self.proceed(id, site);
        self.dispatch(instance);
        Pause::Yield
    }

    #[inline(always)]
    pub fn site_of(&self, id: RequestId) -> &'a Site<'a> {
        &self.plan.sites[self.requests[id].site as usize]
    }

    /// Goes through stages until one takes time. The caller must then dispatch.
    #[inline(always)]
    fn proceed(&mut self, id: RequestId, site: &'a Site) {
        loop {
            let request = &mut self.requests[id];
            let stage = &site.path[request.stage as usize];
            request.stage += 1;
            let goes_on = match stage {
                Stage::Admit => self.admit(id, site),
                Stage::Wait(wait) => {
                    let time = wait.draw(request.key, request.row);
                    self.delay(id, time, Cause::ServerWait)
                }
                Stage::Respond => return self.respond(id, site, Ending::Served),
                other => self.enter(id, other),
            };
            if !goes_on {
                return;
            }
        }
    }

    /// Returns whether the stage is over already.
    #[inline(never)]
    fn enter(&mut self, id: RequestId, stage: &Stage) -> bool {
        let (now, request) = (self.now(), &mut self.requests[id]);
        let Request { key, row, instance, stage: position, .. } = *request;
        let cpu = &mut self.instances[instance as usize].cpu;
        let ticket = match stage {
            Stage::Admit | Stage::Wait(_) | Stage::Respond => unreachable!("handled inline"),
            Stage::Deny => {
                self.respond(id, self.site_of(id), Ending::Denied);
                return false;
            }
            Stage::HandOff => cpu.hand_off(now, id, || Draw::HandOff.of(key).child(position.into()).exponential()),
            &Stage::Allocate(bytes) => {
                cpu.allocate(now, bytes);
                None
            }
            Stage::Cpu(work) => Some(cpu.run(now, id, work.draw(Draw::Cpu.of(key), row))),
            Stage::WebhookDelay(delay) => {
                request.handled_from = Time::NEVER;
                return self.delay(id, delay.draw(Draw::Webhook.of(key), row), Cause::ServerWebhook);
            }
            &Stage::Webhook(hook) => return self.call_webhook(id, hook),
        };
        request.state = ticket.map_or(State::Running, State::Cpu);
        self.arm_server_cpu(instance);
        ticket.is_none()
    }

    #[inline(always)]
    fn delay(&mut self, id: RequestId, time: Nanos, cause: Cause) -> bool {
        let request = &mut self.requests[id];
        (request.state, request.due) = (State::Timer(cause), self.agenda.now() + time);
        self.agenda.schedule(request.due, Event::Request(id));
        false
    }

    /// Returns whether it may run at once.
    #[inline(always)]
    fn admit(&mut self, id: RequestId, site: &Site) -> bool {
        let Request { site: site_id, replica, counted, instance, .. } = self.requests[id];
        let (now, route) = (self.now(), self.route(site_id, replica, counted));
        let deadline = self.set_timeout(site.wait_limit, id);
        let request = &mut self.requests[id];
        (request.arrived, request.deadline, request.flow, request.interest) =
            (now, deadline, route.flow, route.interest);
        if route.flow == NONE {
            self.begin(id, site, None);
            return true;
        }
        let instance = &mut self.instances[instance as usize];
        let watchers = if site.demand.notifies { instance.watches.count(route.interest) } else { 0 };
        let work = site.demand.work(instance.apf.level_max_seats(route.level), watchers);
        match instance.apf.arrive(now, route.level, self.routes.hand(&route), work, id) {
            Admission::Running(seats) => {
                self.begin(id, site, Some(seats));
                return true;
            }
            Admission::Queued(waiter) => request.state = State::Queued(waiter),
            Admission::Rejected(reason) => self.reject(id, route.level, reason),
        }
        false
    }

    #[inline(always)]
    fn begin(&mut self, id: RequestId, site: &Site, seats: Option<Seats>) {
        let (now, request) = (self.now(), &mut self.requests[id]);
        (request.executing, request.seats, request.handled_from) = (true, seats, now);
        if let Some(seats) = seats.filter(|_| request.counted) {
            self.meters.levels[seats.level().index()].waits.record(now - request.arrived);
        }
        if site.list_bytes > 0 {
            let in_flight = &mut self.instances[request.instance as usize].list_bytes;
            *in_flight = in_flight.wrapping_add(site.list_bytes);
            self.meters.note_list_bytes(request.instance, *in_flight);
        }
    }

    /// Runs the requests that have been given seats.
    #[inline(always)]
    pub fn dispatch(&mut self, instance: u32) {
        while let Some((id, seats)) = self.instances[instance as usize].apf.poll_dispatch() {
            self.run_dispatched(id, seats);
        }
    }

    #[inline(never)]
    fn run_dispatched(&mut self, id: RequestId, seats: Seats) {
        self.charge_client(id);
        self.begin(id, self.site_of(id), Some(seats));
        self.proceed(id, self.site_of(id));
    }

    /// The running and the throttled time of the work or hand-off that the request is in.
    pub fn request_on_cpu_so_far(&mut self, id: RequestId) -> Option<[(Cause, Nanos); 2]> {
        let Request { state: State::Cpu(ticket), instance, .. } = self.requests[id] else { return None };
        let spent = self.instances[instance as usize].cpu.so_far(self.agenda.now(), ticket);
        Some([(Cause::ServerCpu, spent.cpu), (Cause::ServerCfsThrottled, spent.throttled)])
    }

    /// Books the time that the request has spent in its present state.
    #[inline(always)]
    pub fn charge_client(&mut self, id: RequestId) {
        let request = &self.requests[id];
        if request.client != NONE {
            self.fibers[request.client].charge(request.cause(), self.agenda.now());
        }
    }

    #[inline(always)]
    pub fn on_request_timer(&mut self, id: RequestId) {
        let (now, request) = (self.now(), &mut self.requests[id]);
        let instance = request.instance;
        match request.state {
            _ if request.due != now => return,
            State::Timer(_) => {
                request.handled_from = request.handled_from.min(now);
                self.charge_client(id);
                self.proceed(id, self.site_of(id));
            }
            State::Lingering => {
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
            self.proceed(done.owner, self.site_of(done.owner));
            self.dispatch(instance);
        }
        self.instances[instance as usize].alarm = Time::NEVER;
        self.arm_server_cpu(instance);
    }

    fn call_webhook(&mut self, id: RequestId, hook: usize) -> bool {
        let (task, timeout) = (self.plan.model.webhooks[hook].task, self.plan.webhook_timeouts[hook]);
        let key = Draw::Webhook.of(self.requests[id].key).child(hook as u64);
        self.requests[id].handled_from = Time::NEVER;
        match self.submit_remote(task, None, key, Origin::Webhook(id), 1, timeout) {
            Ok(callee) => self.requests[id].state = State::Webhook(callee),
            Err(_) => self.on_webhook_answer(id, false),
        }
        false
    }

    /// The request goes on at its own event, since the webhook's side may be in the middle of anything.
    pub fn on_webhook_answer(&mut self, id: RequestId, admitted: bool) {
        let (site, request) = (self.site_of(id), &mut self.requests[id]);
        let Stage::Webhook(hook) = site.path[request.stage as usize - 1] else { unreachable!("it called a webhook") };
        if !admitted && !self.plan.model.webhooks[hook].fail_open {
            request.stage = site.path.len() as u32 - 1;
        }
        self.delay(id, if admitted { Nanos::ZERO } else { REFUSAL }, Cause::ServerWebhook);
    }
}
