//! Apiserver instances: starting, stopping, reloading, and which one a client talks to.

use foldhash::HashMap;

use super::Apiserver;
use super::watch_caches::WatchCaches;
use crate::apf::{ADJUSTMENT_PERIOD, Controller, WatchCounts};
use crate::engine::{Alarm, Id, Nanos, Time};
use crate::model::ContainerRef;
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::{ContainerId, InstanceId};
use crate::sim::protocol::Clients;

/// From the moment its caches are full until a starting server reports that it is ready.
const FULL_TO_READY: Nanos = Nanos::millis(1_200);

pub(super) struct Instance {
    pub container: ContainerId,
    pub apf: Controller,
    /// The watches that writes are charged for, and the number of all.
    pub watches: WatchCounts,
    pub open_watches: u32,
    pub caches: WatchCaches,
    /// None while the instance is down.
    pub up_since: Option<Time>,
    /// When a load balancer begins to send it clients. None while it is down, or shutting down.
    ready_at: Option<Time>,
    /// The stored bytes of the lists that it is answering. The sum wraps, since a scenario may give absurd sizes.
    pub list_bytes: u64,
    /// The attempts that it has read from the window's operations. The meters get the count when the run ends.
    pub attempts: u64,
    /// By connection of a limited bandwidth: when all the answers so far will have passed.
    pub sending_until: HashMap<u32, Time>,
    adjustment: Alarm,
}

impl Instance {
    fn report_limits(&self, id: InstanceId, cx: &mut Context) {
        cx.meters.note_levels(self.apf.levels());
        if self.up_since.is_some() {
            cx.meters.note_limits(self.apf.levels());
        }
        self.show_limits(id, cx);
    }

    fn show_limits(&self, id: InstanceId, cx: &mut Context) {
        let (now, apf) = (cx.now(), self.up_since.map(|_| &self.apf));
        cx.observer.iter_mut().for_each(|observer| observer.limits(now, id.number(), apf));
    }
}

impl<'a> Apiserver<'a> {
    pub(super) fn add_instances(&mut self, cx: &mut Context) {
        let (model, now, key) = (self.plan.model, cx.now(), cx.containers.key(ContainerRef::Apiserver));
        for (container, number) in cx.containers.members(ContainerRef::Apiserver).iter().zip(0..) {
            let drawn = || key.child(number).between(Nanos::ZERO, ADJUSTMENT_PERIOD);
            let in_window = Time::ZERO + model.apiserver.first_adjustment.unwrap_or_else(drawn);
            // Adjustments keep the same rhythm through the warm-up, and the first follows one whole period of rest.
            let first = in_window - ADJUSTMENT_PERIOD * ((in_window - now).0 / ADJUSTMENT_PERIOD.0);
            let mut instance = Instance {
                container,
                apf: self.new_controller(first - ADJUSTMENT_PERIOD),
                watches: WatchCounts::default(),
                open_watches: 0,
                caches: WatchCaches::new(model.apiserver.version, now, model.resources.iter().map(|_| now)),
                up_since: Some(now),
                ready_at: Some(now),
                list_bytes: 0,
                attempts: 0,
                sending_until: HashMap::default(),
                adjustment: Alarm::OFF,
            };
            instance.apf.recall(first - ADJUSTMENT_PERIOD, &model.apiserver.recent_demand);
            instance.adjustment = cx.agenda.schedule(first, Event::Adjust(self.instances.next_id()));
            instance.report_limits(self.instances.next_id(), cx);
            self.instances.push(instance);
        }
    }

    /// The controller goes through every config so far, so that its levels are numbered as on the other instances.
    fn new_controller(&self, at: Time) -> Controller {
        let (server, configs) = (&self.plan.model.apiserver, self.routes.configs());
        let mut controller = Controller::new(server.version, server.seats, &configs[0], at);
        configs[1..].iter().for_each(|config| controller.reload(at, config));
        controller
    }

    /// Shows the meters the limits and the memory that stand as the window opens.
    pub(crate) fn on_window_open(&self, cx: &mut Context) {
        for id in self.instances.ids() {
            self.instances[id].report_limits(id, cx);
            cx.meters.note_list_bytes(id, self.instances[id].list_bytes);
            self.weigh_rest(id, cx);
        }
    }

    #[inline(never)]
    pub(crate) fn on_adjust(&mut self, id: InstanceId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        if self.instances[id].adjustment.is_ringing(&cx.agenda) {
            self.adjust(id, clients, cx);
        }
    }

    fn adjust(&mut self, id: InstanceId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let instance = &mut self.instances[id];
        instance.apf.adjust(cx.now());
        instance.adjustment = cx.agenda.schedule(cx.now() + ADJUSTMENT_PERIOD, Event::Adjust(id));
        cx.change_heap(instance.container, |heap| heap.shrink(ADJUSTMENT_PERIOD));
        self.weigh_rest(id, cx);
        self.dispatch(id, clients, cx);
        self.instances[id].report_limits(id, cx);
    }

    /// Every instance reads the plan's next config.
    pub(crate) fn reload(&mut self, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let config = self.routes.next_config();
        for id in self.instances.ids() {
            self.instances[id].apf.reload(cx.now(), config);
            self.dispatch(id, clients, cx);
        }
        self.instances.ids().for_each(|id| self.instances[id].report_limits(id, cx));
    }

    /// The instance begins to shut down.
    pub(crate) fn close_instance(&mut self, id: InstanceId, clients: &mut impl Clients<'a>) {
        self.instances[id].ready_at = None;
        clients.go_away(id);
    }

    /// Stops an instance, and plans its start for when it has been `down` this long. Without that it is lost.
    ///
    /// Call this only between events: it frees requests that a caller further up might be moving.
    pub(crate) fn stop_instance(
        &mut self,
        id: InstanceId,
        down: Option<Nanos>,
        clients: &mut impl Clients<'a>,
        cx: &mut Context,
    ) {
        let now = cx.now();
        self.lose_requests(id, clients, cx);
        let idle = self.new_controller(now);
        let instance = &mut self.instances[id];
        instance.apf = idle;
        instance.up_since = None;
        instance.ready_at = None;
        instance.adjustment = Alarm::OFF;
        instance.show_limits(id, cx);
        cx.containers.stop(instance.container, now);
        cx.change_heap(instance.container, |_emptied| {});
        if let Some(down) = down {
            cx.containers.start_at(instance.container, now + down, &mut cx.agenda);
        }
        clients.instance_lost(id, self, cx);
    }

    /// The instance's container has started. It fills each cache on one thread, all side by side.
    pub(crate) fn on_start(&mut self, id: InstanceId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let (now, model, instance) = (cx.now(), self.plan.model, &mut self.instances[id]);
        let limit = cx.containers.limit(ContainerRef::Apiserver);
        let cores = limit.map_or(1.0, |millicores| (f64::from(millicores) / 1e3).min(1.0));
        let full_at = model.resources.iter().map(|resource| {
            let work = self.plan.costs.cache_fill(model.apiserver.serving(), resource);
            cx.server_cpu(instance.container, |cpu, now| cpu.background(now, work));
            now + work.scaled(1.0 / cores)
        });
        instance.caches = WatchCaches::new(model.apiserver.version, now, full_at);
        instance.up_since = Some(now);
        instance.ready_at = Some(instance.caches.all_full_at() + FULL_TO_READY);
        self.adjust(id, clients, cx);
    }

    /// An instance that is not ready yet gets clients only if no other is.
    pub(super) fn pick_instance(&self, position: f64, now: Time) -> Option<InstanceId> {
        let any_is_ready = self.instances.iter().any(|instance| instance.ready_at.is_some_and(|at| at <= now));
        let weights = self.plan.model.apiserver.weights.iter().zip(self.instances.ids());
        let up = weights.filter(|&(_, id)| self.instances[id].ready_at.is_some_and(|at| at <= now || !any_is_ready));
        let mut rest = position * up.clone().map(|(weight, _)| weight).sum::<f64>();
        let mut picked = None;
        for (weight, id) in up {
            if rest >= 0.0 {
                picked = Some(id);
                rest -= weight;
            }
        }
        picked
    }
}
