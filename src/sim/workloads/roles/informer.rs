//! Informers. An operation of an informer's task lasts from the moment it has no watch until it has one again.

use std::ops::ControlFlow::{Break, Continue};

use super::reflector::{Reflector, Source, Then};
use super::{Origin, RoleRecords, Start, Step, Workloads};
use crate::cpu::Rest;
use crate::engine::{Alarm, Id, IdRange, Nanos, StreamKey, Time};
use crate::measure::Cause;
use crate::model::footprint::HISTORY;
use crate::model::{REPLICA, TaskId};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::event::Event;
use crate::sim::ids::{FiberId, InstanceId, ReflectorId, ReplicaIndex, ReplicaTaskId};
use crate::sim::plan::InformerPlan;
use crate::sim::protocol::Server;

impl<'a> Workloads<'a> {
    /// The copies of an informer in one replica. Replicas must be added in order.
    pub(super) fn add_reflectors(
        &mut self,
        plan: &'a InformerPlan<'a>,
        task: ReplicaTaskId,
        replica: ReplicaIndex,
        key: StreamKey,
        server: &mut impl Server<'a>,
    ) -> IdRange<ReflectorId> {
        let slot = match self.roles.reflectors.last() {
            Some(previous) if replica.number() > 0 && !plan.watch.url.contains(REPLICA) => previous.slot,
            _ => server.watch_slot(&plan.watch.info_for(replica)),
        };
        let copies = (0..plan.spec.copies).map(|copy| Reflector::new(plan, task, slot, key.child(copy.into())));
        self.roles.reflectors.push_all(copies)
    }

    /// Whether some copy of this informer has a watch open.
    pub(in crate::sim::workloads) fn is_watching(&self, informer: ReplicaTaskId) -> bool {
        matches!(self.replica_tasks[informer].role, RoleRecords::Informer { open_watches: 1.., .. })
    }

    pub(super) fn start_informer(
        &mut self,
        id: ReflectorId,
        start: Start,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) {
        let reflector = &mut self.roles.reflectors[id];
        let replica = &mut self.replicas[self.replica_tasks[reflector.replica_task].replica];
        if let (Start::AlreadyRunning, Some(instance)) = (start, replica.instance) {
            // The informer is some way into a watch, and more likely into a long one.
            let key = reflector.next_key();
            let length = reflector.plan.spec.min_watch_timeout.scaled((1.0 + 3.0 * Draw::Gap.of(key).unit()).sqrt());
            reflector.current_to = Some(cx.now());
            self.keep_cache(id, cx);
            self.open_watch(id, instance, key.between(Nanos::ZERO, length), server, cx);
        } else {
            replica.syncing += 1;
            reflector.relist();
            self.fall_behind(id, cx.now(), cx);
            self.start_reflecting(id, cx);
        }
    }

    pub(super) fn stop_informer(&mut self, id: ReflectorId, server: &mut impl Server<'a>, cx: &mut Context) {
        self.close_watch(id, server, cx);
        self.catch_up(id, cx);
        self.roles.reflectors[id].forget();
    }

    /// The informer has had no current cache since this time, unless it had none before.
    pub(super) fn fall_behind(&mut self, id: ReflectorId, since: Time, cx: &mut Context) {
        let reflector = &mut self.roles.reflectors[id];
        if reflector.stale_since.is_none() {
            reflector.stale_since = Some(since);
            cx.meters.informer_fell_behind(reflector.plan.watch.task, since);
        }
    }

    fn catch_up(&mut self, id: ReflectorId, cx: &mut Context) {
        let reflector = &mut self.roles.reflectors[id];
        if let Some(since) = reflector.stale_since.take() {
            cx.meters.informer_was_behind(reflector.plan.watch.task, since, cx.now());
            cx.meters.informer_caught_up(reflector.plan.watch.task, cx.now());
        }
    }

    /// Counts the informers that are still behind when the run ends.
    pub(in crate::sim::workloads) fn close_informers(&self, cx: &mut Context) {
        for reflector in self.roles.reflectors.iter() {
            if let Some(since) = reflector.stale_since {
                cx.meters.informer_was_behind(reflector.plan.watch.task, since, cx.now());
            }
        }
    }

    fn start_reflecting(&mut self, id: ReflectorId, cx: &mut Context) {
        let reflector = &mut self.roles.reflectors[id];
        let task = reflector.replica_task;
        let mut operation = self.replica_tasks[task].new_operation(task, reflector.next_key(), cx);
        operation.origin = Origin::Reflector(id);
        self.submit_own(operation, cx);
    }

    fn open_watch(
        &mut self,
        id: ReflectorId,
        instance: InstanceId,
        lasts: Nanos,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) {
        let reflector = &mut self.roles.reflectors[id];
        reflector.watching = Some(instance);
        reflector.watch_ends = cx.agenda.schedule(cx.now() + lasts, Event::WatchEnds(id));
        server.open_watch(instance, reflector.slot);
        self.count_watches(id, 1, cx);
    }

    fn close_watch(&mut self, id: ReflectorId, server: &mut impl Server<'a>, cx: &mut Context) {
        let reflector = &mut self.roles.reflectors[id];
        let Some(instance) = reflector.watching.take() else { return };
        reflector.watch_ends = Alarm::OFF;
        reflector.current_to = Some(cx.now());
        server.close_watch(instance, reflector.slot);
        self.count_watches(id, -1, cx);
    }

    /// The tasks that an informer triggers are held back while none of its copies has a watch.
    fn count_watches(&mut self, id: ReflectorId, change: i32, cx: &mut Context) {
        let reflector = &self.roles.reflectors[id];
        let task = &mut self.replica_tasks[reflector.replica_task];
        if let RoleRecords::Informer { open_watches, .. } = &mut task.role {
            *open_watches = open_watches.strict_add_signed(change);
        }
        let replica = task.replica;
        for &triggered in &reflector.plan.triggered_tasks {
            self.update_hold(self.plan.tasks[triggered].on_replicas.at(self.replicas[replica].index), cx);
        }
    }

    #[inline(never)]
    pub(crate) fn on_watch_end(&mut self, id: ReflectorId, server: &mut impl Server<'a>, cx: &mut Context) {
        self.prefetch_replicas(server, cx);
        if self.roles.reflectors[id].watch_ends.is_ringing(&cx.agenda) {
            self.close_watch(id, server, cx);
            self.start_reflecting(id, cx);
        }
    }

    pub(in crate::sim::workloads) fn break_watches(
        &mut self,
        instance: InstanceId,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) {
        for id in self.roles.reflectors.ids() {
            if cx.is_running() && self.roles.reflectors[id].watching == Some(instance) {
                self.close_watch(id, server, cx);
                self.fall_behind(id, cx.now(), cx);
                self.start_reflecting(id, cx);
            }
        }
    }

    /// The server closes a watch whose client cannot keep up, and the client watches again from where it had got to.
    /// That works until the client is further behind than the server's history, and must list again.
    pub(in crate::sim::workloads) fn read_event_slowly(&mut self, informer: TaskId, time: Nanos, cx: &mut Context) {
        let now = cx.now();
        let read_by = self.roles.events_read_by.entry(informer).or_insert(now);
        *read_by = now.max(*read_by) + time;
        if *read_by - now <= HISTORY {
            return;
        }
        *read_by = now;
        for task in self.plan.tasks[informer].on_replicas.iter() {
            let RoleRecords::Informer { reflectors, .. } = self.replica_tasks[task].role else { continue };
            for id in reflectors.iter() {
                let reflector = &mut self.roles.reflectors[id];
                if reflector.watching.is_some() {
                    reflector.relist();
                    reflector.watch_ends = cx.agenda.schedule(now, Event::WatchEnds(id));
                    self.fall_behind(id, now, cx);
                }
            }
        }
    }

    /// Lists if need be, and continues once a watch is open. In between, it jumps to the decoding of each list.
    pub(super) fn reflect(
        &mut self,
        id: ReflectorId,
        fiber: FiberId,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Step<Option<usize>> {
        if let Some(source) = self.roles.reflectors[id].take_decoded() {
            self.note_sync(id, fiber, cx);
            if source == Source::Stream && self.keep_watch(id, fiber, server, cx).is_ok() {
                return Continue(None);
            }
        }
        loop {
            let answer = self.call(fiber, self.roles.reflectors[id].next_call(), server, cx)?;
            match self.roles.reflectors[id].answered(answer) {
                Then::Call => continue,
                Then::Decode => {
                    let (plan, fiber) = (self.roles.reflectors[id].plan, &mut self.fibers[fiber]);
                    fiber.items = plan.objects;
                    return Continue(Some(plan.decode));
                }
                Then::KeepWatch => match self.keep_watch(id, fiber, server, cx) {
                    Ok(()) => return Continue(None),
                    Err(Gone) => self.roles.reflectors[id].relist(),
                },
                Then::BackOff => {}
            }
            self.fall_behind(id, cx.now(), cx);
            let pause = self.roles.reflectors[id].back_off(cx.now());
            return Break(self.sleep(fiber, pause, Cause::RetryBackoff, cx));
        }
    }

    fn note_sync(&mut self, id: ReflectorId, fiber: FiberId, cx: &mut Context) {
        let is_first = self.roles.reflectors[id].current_to.replace(cx.now()).is_none();
        self.catch_up(id, cx);
        let fiber = &self.fibers[fiber];
        cx.meters.informer_synced(fiber.task.id, fiber.account.in_window);
        if is_first {
            self.keep_cache(id, cx);
            let replica = &mut self.replicas[fiber.replica];
            replica.syncing -= 1;
            if replica.syncing == 0 {
                self.update_readiness(fiber.replica, cx);
            }
        }
    }

    /// The informer's objects stay in its replica's heap from now on.
    fn keep_cache(&self, id: ReflectorId, cx: &mut Context) {
        let Reflector { plan, replica_task, .. } = self.roles.reflectors[id];
        cx.change_heap(self.replicas[self.replica_tasks[replica_task].replica].container, |heap| {
            let resource = plan.spec.list.resource.map(|id| &self.plan.model.resources[id]);
            let objects = heap.rest().objects + resource.map_or(0.0, |it| it.cache_bytes(plan.objects.into()));
            heap.set_rest(Rest { objects, ..heap.rest() });
        });
    }

    /// Opens the watch that was just answered.
    fn keep_watch(
        &mut self,
        id: ReflectorId,
        fiber: FiberId,
        server: &mut impl Server<'a>,
        cx: &mut Context,
    ) -> Result<(), Gone> {
        let (now, reflector) = (cx.now(), &mut self.roles.reflectors[id]);
        let (resource, since) = (reflector.plan.spec.list.resource, reflector.current_to.unwrap_or(now));
        let instance = self.fibers[fiber].call.instance;
        let instance = instance.filter(|&instance| server.can_resume(instance, resource, since, now)).ok_or(Gone)?;
        let shortest = reflector.plan.spec.min_watch_timeout;
        let lasts = reflector.next_key().between(shortest, shortest * 2);
        self.catch_up(id, cx);
        self.open_watch(id, instance, lasts, server, cx);
        Ok(())
    }
}

/// A 410: the server lacks some write since the informer's cache was current.
struct Gone;
