//! An attempt, and its way along the stages of its site.

use std::hint::cold_path;

use super::Instance;
use super::routes::{RouteId, Routes};
use crate::apf::{Admission, Reason, Seats, Waiter};
use crate::cpu::Ticket;
use crate::engine::{Agenda, Nanos, StreamKey, Time};
use crate::measure::Cause;
use crate::sim::meters::Meters;
use crate::sim::plan::{Site, Stage};
use crate::sim::workload::{Draw, Fiber, FiberId, Replica};
use crate::sim::world::{Event, NONE};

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
    pub key: StreamKey,
    row: u32,
    /// How many stages it has begun.
    pub passed: u32,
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

impl<'a> Request<'a> {
    /// To the instance that the fiber's replica is connected to.
    #[inline(always)]
    pub fn new(site: &'a Site<'a>, client: FiberId, fiber: &Fiber, replica: &Replica, now: Time) -> Self {
        Self {
            site,
            instance: replica.instance,
            client,
            replica: replica.index,
            counted: fiber.counted,
            key: fiber.key_at(fiber.pc),
            row: fiber.row,
            passed: 0,
            state: State::Running,
            due: now,
            deadline: Time::NEVER,
            route: NONE,
            arrived: now,
            handled_from: Time::NEVER,
            executing: false,
            seats: None,
        }
    }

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
    pub fn delay(&mut self, id: RequestId, time: Nanos, cause: Cause, agenda: &mut Agenda<Event>) {
        (self.state, self.due) = (State::Timer(cause), agenda.now() + time);
        agenda.schedule(self.due, Event::Request(id));
    }

    /// Its handler starts.
    #[inline(always)]
    pub fn begin(
        &mut self,
        seats: Option<Seats>,
        site: &Site,
        now: Time,
        instance: &mut Instance,
        meters: &mut Meters,
    ) {
        (self.executing, self.seats, self.handled_from) = (true, seats, now);
        if site.list_bytes > 0 {
            cold_path();
            instance.list_bytes = instance.list_bytes.wrapping_add(site.list_bytes);
            meters.note_list_bytes(self.instance, instance.list_bytes);
        }
    }

    /// Begins one of the less common stages. None if it is over already.
    #[inline(never)]
    fn enter(
        &mut self,
        id: RequestId,
        stage: &Stage,
        needs_limit: bool,
        instance: &mut Instance,
        agenda: &mut Agenda<Event>,
    ) -> Option<Halt> {
        let (now, Self { key, row, .. }) = (agenda.now(), *self);
        let ticket = match stage {
            Stage::HandOff => {
                instance.cpu.hand_off(now, id, || Draw::HandOff.of(key).child(self.passed.into()).exponential())
            }
            &Stage::Allocate(bytes) => {
                instance.cpu.allocate(now, bytes);
                None
            }
            Stage::Cpu(work) => Some(instance.cpu.run(now, id, work.draw(Draw::Cpu.of(key), row))),
            Stage::WebhookDelay(delay) => {
                self.handled_from = Time::NEVER;
                self.delay(id, delay.draw(Draw::Webhook.of(key), row), Cause::ServerWebhook, agenda);
                return Some(Halt::Waiting { needs_limit });
            }
            &Stage::Webhook(hook) => return Some(Halt::Webhook { hook, needs_limit }),
            Stage::Deny => return Some(Halt::Denied),
            Stage::Admit | Stage::Wait(_) | Stage::Respond => unreachable!("handled inline"),
        };
        self.state = ticket.map_or(State::Running, State::Cpu);
        instance.arm(self.instance, agenda);
        ticket.map(|_| Halt::Waiting { needs_limit })
    }

    /// Asks APF for seats. None if it needs none.
    #[inline(always)]
    fn ask(
        &mut self,
        id: RequestId,
        site: &Site,
        now: Time,
        instance: &mut Instance,
        routes: &mut Routes,
    ) -> Option<Admission> {
        let (route_id, route) = routes.find(site, self.replica, &instance.apf);
        (self.route, self.arrived) = (route_id, now);
        route.attempts += u32::from(self.counted);
        instance.attempts += u64::from(self.counted);
        let level = route.level?;
        let watchers = if site.demand.notifies { instance.watches.count(route.interest) } else { 0 };
        let work = site.demand.work(instance.apf.level_max_seats(level), watchers);
        let admission = instance.apf.arrive(now, level, route.hand(), work, id);
        route.unqueued += u32::from(self.counted && matches!(admission, Admission::Running(_)));
        Some(admission)
    }

    /// Goes through stages until one takes time, or needs more than the server.
    #[inline(always)]
    pub fn proceed(
        &mut self,
        id: RequestId,
        instance: &mut Instance,
        routes: &mut Routes,
        meters: &mut Meters,
        agenda: &mut Agenda<Event>,
    ) -> Halt {
        let (now, site) = (agenda.now(), self.site);
        let mut admitted = false;
        loop {
            let stage = &site.path[self.passed as usize];
            self.passed += 1;
            match stage {
                Stage::Admit => {
                    admitted = true;
                    match self.ask(id, site, now, instance, routes) {
                        None => self.begin(None, site, now, instance, meters),
                        Some(Admission::Running(seats)) => self.begin(Some(seats), site, now, instance, meters),
                        Some(Admission::Queued(waiter)) => {
                            self.state = State::Queued(waiter);
                            return Halt::Waiting { needs_limit: true };
                        }
                        Some(Admission::Rejected(reason)) => return Halt::Rejected(reason),
                    }
                }
                Stage::Wait(wait) => {
                    let time = wait.draw(self.key, self.row);
                    self.delay(id, time, Cause::ServerWait, agenda);
                    return Halt::Waiting { needs_limit: admitted && time >= site.safe_wait };
                }
                Stage::Respond => return Halt::Served,
                _ => {
                    if let Some(halt) = self.enter(id, stage, admitted, instance, agenda) {
                        return halt;
                    }
                }
            }
        }
    }
}

/// Where a request has got to. One that has just been through APF and may take long needs its wait limit set.
pub enum Halt {
    Waiting { needs_limit: bool },
    Webhook { hook: usize, needs_limit: bool },
    Rejected(Reason),
    Served,
    Denied,
}
