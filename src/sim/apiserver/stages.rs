//! Moves requests through their stages: as they arrive, are given seats, and are woken by a timer or the CPU.

use std::hint::cold_path;

use super::Apiserver;
use super::instances::Instance;
use super::request::{Handler, Request, State};
use super::routes::Routes;
use crate::apf::{Admission, Reason, Seats};
use crate::cpu::{Heap, Luck, Pace, SoFar, Ticket};
use crate::engine::{Dist, Id, IdVec, Nanos, Time, prefetch};
use crate::measure::{Cause, Ending};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::ids::{ContainerId, InstanceId, RequestId};
use crate::sim::meters::Stretch;
use crate::sim::plan::{Stage, Work};
use crate::sim::protocol::{Attempt, Clients, Fetch};

/// With fewer requests waiting in a level, their records stay in the processor's cache without prefetching.
const MANY_WAITING: u32 = 1_000;

/// Where a request has got to when it can go no further by itself.
pub(super) enum Progress {
    Waits,
    /// It waits, and will be answered before any limit applies.
    WaitsSafely,
    NeedsWebhooks,
    NeedsEtcd,
    Rejected(Reason),
    CacheNotFull,
    Served,
}

impl<'a> Apiserver<'a> {
    /// Does for a request what needs more than its own instance.
    #[inline(always)]
    pub(super) fn act_on(
        &mut self,
        id: RequestId,
        progress: Progress,
        clients: &mut impl Clients<'a>,
        cx: &mut Context,
    ) {
        match progress {
            Progress::Waits => self.limit_wait(id, cx),
            Progress::WaitsSafely => {}
            Progress::NeedsWebhooks => {
                self.call_webhooks(id, clients, cx);
                self.limit_wait(id, cx);
            }
            Progress::NeedsEtcd => {
                self.limit_wait(id, cx);
                self.call_etcd(id, clients, cx);
            }
            Progress::Rejected(reason) => self.begin_refusal(id, reason, cx),
            Progress::CacheNotFull => self.refuse_until_full(id, clients, cx),
            Progress::Served => self.respond(id, Ending::Served, clients, cx),
        }
    }

    /// Runs the requests that APF has given seats. It must follow every call that may free a seat.
    #[inline(always)]
    pub(super) fn dispatch(&mut self, instance: InstanceId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        while let Some((owner, seats)) = self.instances[instance].apf.poll_dispatch() {
            cold_path();
            self.run_dispatched(RequestId::from_number(owner), seats, clients, cx);
        }
    }

    #[inline(never)]
    fn run_dispatched(&mut self, id: RequestId, seats: Seats, clients: &mut impl Clients<'a>, cx: &mut Context) {
        self.prefetch_waiters(id, seats, clients);
        let request = &mut self.requests[id];
        request.report(Stretch::of(Cause::ApfQueue), clients, cx);
        if request.attempt.in_window {
            cx.meters.dispatched(seats.level(), cx.now() - request.arrived);
        }
        request.start_handler(Handler::Seated(seats), cx.now());
        let progress = request.advance(id, &mut self.instances, &mut self.routes, cx);
        self.act_on(id, progress, clients, cx);
    }

    /// Fetches what a request that has left its queue will touch, and the two requests behind it.
    #[inline(always)]
    fn prefetch_waiters(&self, id: RequestId, seats: Seats, clients: &impl Clients<'a>) {
        let request = &self.requests[id];
        let queues = &self.instances[request.attempt.instance].apf.level(seats.level()).queues;
        if queues.waiting() >= MANY_WAITING {
            let mut behind = queues.owners_behind(seats).map(|owner| &self.requests[RequestId::from_number(owner)]);
            request.caller.inspect(|&caller| clients.prefetch(caller, Fetch::Second));
            behind.next().and_then(|next| next.caller).inspect(|&caller| clients.prefetch(caller, Fetch::First));
            prefetch(behind.next());
        }
    }

    #[inline(always)]
    pub(crate) fn on_request_timer(&mut self, id: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let request = &mut self.requests[id];
        if !request.timer.is_ringing(&cx.agenda) {
            return;
        }
        let instance = request.attempt.instance;
        match request.state {
            State::Waiting(cause) => {
                request.end_wait(cause, clients, cx);
                let progress = request.advance(id, &mut self.instances, &mut self.routes, cx);
                self.act_on(id, progress, clients, cx);
            }
            State::Denied => self.deny(id, clients, cx),
            State::Lingering => self.stop_lingering(id, cx),
            State::Streaming => self.stop_streaming(id, cx),
            State::Free
            | State::Running
            | State::Queued(_)
            | State::Cpu(_)
            | State::Refusing(..)
            | State::Webhooks
            | State::Etcd { .. } => {
                unreachable!("these states set no timer")
            }
        }
        self.dispatch(instance, clients, cx);
    }

    /// Goes on with the requests whose work or hand-off has ended.
    #[inline(always)]
    pub(crate) fn on_cpu(&mut self, instance: InstanceId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let container = self.instances[instance].container;
        while let Some(done) = cx.containers.polled_server(container).poll(cx.agenda.now()) {
            let id = RequestId::from_number(done.owner);
            let request = &mut self.requests[id];
            request.report(Stretch::on_server_cpu(SoFar { cpu: done.cpu, throttled: done.throttled }), clients, cx);
            if let State::Refusing(_, reason) = request.state {
                self.reject(id, reason, clients, cx);
                continue;
            }
            let progress = request.advance(id, &mut self.instances, &mut self.routes, cx);
            self.act_on(id, progress, clients, cx);
            self.dispatch(instance, clients, cx);
        }
    }
}

impl<'a> Request<'a> {
    /// Tells the caller, if it is still there, what the request has spent its time on.
    #[inline(always)]
    pub(super) fn report(&self, stretch: Stretch, clients: &mut impl Clients<'a>, cx: &Context) {
        if let Some(caller) = self.caller {
            clients.spent(caller, stretch, cx.now());
        }
    }

    /// The wait may have been for a webhook, which had stopped the SLI's clock.
    #[inline(always)]
    pub(super) fn end_wait(&mut self, cause: Cause, clients: &mut impl Clients<'a>, cx: &Context) {
        self.handled_from = self.handled_from.min(cx.now());
        self.report(Stretch::of(cause), clients, cx);
    }

    /// Goes through stages until one takes time, or needs more than the instance. [`Apiserver::act_on`] must follow.
    #[inline(always)]
    pub(super) fn advance(
        &mut self,
        id: RequestId,
        instances: &mut IdVec<InstanceId, Instance>,
        routes: &mut Routes,
        cx: &mut Context,
    ) -> Progress {
        let Attempt { site, instance, .. } = self.attempt;
        while let Some(stage) = site.stages.get(self.stages_begun) {
            self.stages_begun += 1;
            let progress = match stage {
                Stage::Admit => self.admit(id, &mut instances[instance], routes, cx),
                Stage::Wait(wait) => {
                    let time = wait.draw(self.attempt.key, self.attempt.row);
                    self.pause(id, State::Waiting(Cause::ServerWait), time, &mut cx.agenda);
                    Some(if time < site.safe_wait { Progress::WaitsSafely } else { Progress::Waits })
                }
                &Stage::HandOff(scale) => self.hand_off(id, scale, instances[instance].container, cx),
                &Stage::Cpu { ref all, share, work } => {
                    let container = instances[instance].container;
                    let factor = share * cx.containers.heap(container).map_or(1.0, Heap::cpu_factor);
                    let time = all.draw(Draw::Cpu.of(self.attempt.key), self.attempt.row).scaled(factor);
                    self.compute(id, time, work, container, cx)
                }
                &Stage::Allocate(bytes) => self.allocate(bytes, instances[instance].container, cx),
                Stage::WebhookDelay(delay) => self.wait_for_webhook(id, delay, cx),
                Stage::Hold(list) => self.hold(list, &mut instances[instance], cx),
                Stage::EtcdRead | Stage::EtcdWrite { .. } => Some(Progress::NeedsEtcd),
                Stage::Webhooks(_) => Some(Progress::NeedsWebhooks),
                &Stage::FullCache(resource) => self.await_full_cache(id, resource, &instances[instance].caches, cx),
                &Stage::CurrentCache(resource) => {
                    self.await_current_cache(id, resource, &mut instances[instance].caches, cx)
                }
                &Stage::TakeTurn(time) => self.take_turn(id, time, &mut instances[instance], cx),
                &Stage::Send { time, began_with_handler } => self.send(id, time, began_with_handler, cx),
            };
            if let Some(progress) = progress {
                return progress;
            }
        }
        Progress::Served
    }

    /// The server reads the request, and asks APF for seats.
    #[inline(always)]
    fn admit(
        &mut self,
        id: RequestId,
        instance: &mut Instance,
        routes: &mut Routes,
        cx: &mut Context,
    ) -> Option<Progress> {
        let Attempt { site, replica, in_window, .. } = self.attempt;
        let route_id = routes.find(site, replica, &instance.apf);
        self.route = Some(route_id);
        self.arrived = cx.now();
        let route = &mut routes[route_id];
        route.tally.attempts += u32::from(in_window);
        instance.attempts += u64::from(in_window);
        let Some(level) = route.level else {
            self.start_handler(Handler::Unseated, cx.now());
            return None;
        };
        let watchers = if site.demand.notifies { instance.watches.count(route.interest) } else { 0 };
        let work = site.demand.work(instance.apf.level_max_seats(level), watchers);
        match instance.apf.arrive(cx.now(), level, route.hand(), work, id.number()) {
            Admission::Running(seats) => {
                route.tally.unqueued += u32::from(in_window);
                self.start_handler(Handler::Seated(seats), cx.now());
                None
            }
            Admission::Queued(waiter) => {
                self.state = State::Queued(waiter);
                Some(Progress::Waits)
            }
            Admission::Rejected(reason) => Some(Progress::Rejected(reason)),
        }
    }

    #[inline(always)]
    fn start_handler(&mut self, handler: Handler, now: Time) {
        self.handler = handler;
        self.handled_from = now;
    }

    #[inline(never)]
    fn hand_off(&mut self, id: RequestId, scale: f64, container: ContainerId, cx: &mut Context) -> Option<Progress> {
        // Whether a list holds memory must not change its draws, so that variants stay comparable.
        let place = self.stages_begun - usize::from(self.stages_begun > self.attempt.site.holds_from);
        let key = || Draw::HandOff.of(self.attempt.key).child(place as u64);
        let draw = || Luck { exponential: scale * key().exponential(), uniform: scale * key().child(0).unit() };
        let ticket = cx.server_cpu(container, |cpu, now| cpu.hand_off(now, id.number(), draw));
        self.wait_for_cpu(ticket)
    }

    #[inline(never)]
    fn compute(
        &mut self,
        id: RequestId,
        time: Nanos,
        work: Work,
        container: ContainerId,
        cx: &mut Context,
    ) -> Option<Progress> {
        let pace = match work {
            Work::OneObject => Pace::Brief,
            Work::Stream => Pace::Streaming { connection: self.connection() },
            Work::Scan | Work::EncodeWhole => Pace::Unyielding,
        };
        self.wait_for_cpu(Some(cx.server_cpu(container, |cpu, now| cpu.run(now, id.number(), time, pace))))
    }

    #[inline(never)]
    fn allocate(&mut self, bytes: u64, container: ContainerId, cx: &mut Context) -> Option<Progress> {
        cx.server_cpu(container, |cpu, now| cpu.allocate(now, bytes));
        self.wait_for_cpu(None)
    }

    #[inline(never)]
    fn take_turn(&mut self, id: RequestId, time: Nanos, instance: &mut Instance, cx: &mut Context) -> Option<Progress> {
        self.caller?;
        let sent = instance.sending_until.entry(self.connection()).or_insert(cx.now());
        *sent = cx.now().max(*sent) + time;
        self.wait_until(id, *sent, Cause::Transfer, cx)
    }

    fn connection(&self) -> u32 {
        self.attempt.site.callers.at(self.attempt.replica).number()
    }

    #[inline(never)]
    fn send(&mut self, id: RequestId, time: Nanos, began_with_handler: bool, cx: &mut Context) -> Option<Progress> {
        self.caller?;
        let began = self.dispatched().filter(|_| began_with_handler).unwrap_or(cx.now());
        self.wait_until(id, began + time, Cause::Transfer, cx)
    }

    /// Waits, unless that time has come.
    pub(super) fn wait_until(
        &mut self,
        id: RequestId,
        until: Time,
        cause: Cause,
        cx: &mut Context,
    ) -> Option<Progress> {
        (until > cx.now()).then(|| {
            self.pause(id, State::Waiting(cause), until - cx.now(), &mut cx.agenda);
            Progress::Waits
        })
    }

    fn wait_for_cpu(&mut self, ticket: Option<Ticket>) -> Option<Progress> {
        self.state = ticket.map_or(State::Running, State::Cpu);
        ticket.map(|_| Progress::Waits)
    }

    #[inline(never)]
    fn wait_for_webhook(&mut self, id: RequestId, delay: &Dist, cx: &mut Context) -> Option<Progress> {
        self.handled_from = Time::NEVER;
        let time = delay.draw(Draw::Webhook.of(self.attempt.key), self.attempt.row);
        self.pause(id, State::Waiting(Cause::ServerWebhook), time, &mut cx.agenda);
        Some(Progress::Waits)
    }
}
