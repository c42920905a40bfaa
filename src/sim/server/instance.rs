//! Apiserver instances: starting, stopping, reloading, and which one a client talks to.

use crate::apf::{ADJUSTMENT_PERIOD, Controller, WatchCounts};
use crate::cpu::SharedCpu;
use crate::engine::{Agenda, Nanos, StreamKey, Time};
use crate::kube::RequestInfo;
use crate::sim::workload::{Draw, FiberId, draw_phases};
use crate::sim::world::{Event, NONE, World};

pub struct Instance {
    pub apf: Controller,
    pub cpu: SharedCpu,
    /// When its CPU next needs attention.
    pub alarm: Time,
    pub watches: WatchCounts,
    /// None while it is down.
    pub up_since: Option<Time>,
    /// Stored bytes of the lists that it is answering.
    pub list_bytes: u64,
    /// Of the window's operations.
    pub attempts: u64,
    starts_at: Time,
    next_adjustment: Time,
}

impl Instance {
    /// Must follow every call to its CPU.
    #[inline(always)]
    pub fn arm(&mut self, id: u32, agenda: &mut Agenda<Event>) {
        if self.cpu.next_deadline() < self.alarm {
            self.alarm = self.cpu.next_deadline();
            agenda.schedule(self.alarm, Event::ServerCpu(id));
        }
    }
}

impl World<'_> {
    pub fn start_instances(&mut self) {
        let (now, server) = (self.now(), &self.plan.model.apiserver);
        for id in 0..server.weights.len() as u32 {
            let key = self.instance_key(id);
            let first = server.first_adjustment.unwrap_or_else(|| key.between(Nanos::ZERO, ADJUSTMENT_PERIOD));
            // The same rhythm through the warm-up, after one whole period of rest.
            let next_adjustment =
                Time::ZERO + first - ADJUSTMENT_PERIOD * ((Time::ZERO + first - now).0 / ADJUSTMENT_PERIOD.0);
            self.agenda.schedule(next_adjustment, Event::Adjust(id));
            let mut cpu = SharedCpu::new(&server.cpu, draw_phases(&server.cpu, key), now);
            cpu.set_idle_cores(now, self.plan.idle_cores);
            self.instances.push(Instance {
                apf: self.new_controller(next_adjustment - ADJUSTMENT_PERIOD),
                cpu,
                alarm: Time::NEVER,
                watches: WatchCounts::default(),
                up_since: Some(now),
                list_bytes: 0,
                attempts: 0,
                starts_at: Time::NEVER,
                next_adjustment,
            });
        }
        self.open_given_watches();
        self.note_limits();
    }

    pub fn instance_key(&self, id: u32) -> StreamKey {
        self.key("apiserver").child(id.into())
    }

    /// Goes through every config so far, so that its levels are numbered as on the other instances.
    fn new_controller(&self, at: Time) -> Controller {
        let server = &self.plan.model.apiserver;
        let mut controller = Controller::new(server.version, server.seats, &self.plan.configs[0], at);
        self.plan.configs[1..=self.routes.config].iter().for_each(|config| controller.reload(at, config));
        controller
    }

    /// The watchers of the `[resource]` tables stay on their instances throughout.
    fn open_given_watches(&mut self) {
        let weights = &self.plan.model.apiserver.weights;
        let total: f64 = weights.iter().sum();
        for resource in &self.plan.model.resources {
            let scopes = resource.namespace_watchers.iter().map(|(namespace, count)| (namespace.as_str(), *count));
            for (namespace, count) in scopes.chain([("", resource.watchers)]) {
                let watch = RequestInfo {
                    is_resource: true,
                    verb: "watch".into(),
                    api_group: resource.group.clone(),
                    resource: resource.name.clone(),
                    namespace: namespace.into(),
                    ..RequestInfo::default()
                };
                let Some(slot) = self.routes.watches.slot(&watch) else { continue };
                let (mut share, mut placed) = (0.0, 0);
                for (instance, weight) in self.instances.iter_mut().zip(weights) {
                    share += weight / total;
                    let so_far = (f64::from(count) * share).round() as u32;
                    instance.watches.add(slot, so_far - std::mem::replace(&mut placed, so_far));
                }
            }
        }
    }

    pub fn on_adjust(&mut self, id: u32) {
        let (now, instance) = (self.now(), &mut self.instances[id as usize]);
        if instance.next_adjustment == now {
            instance.apf.adjust(now);
            instance.next_adjustment = now + ADJUSTMENT_PERIOD;
            self.agenda.schedule(instance.next_adjustment, Event::Adjust(id));
            self.dispatch(id);
            self.note_limits_of(id);
        }
    }

    pub fn reload(&mut self) {
        self.routes.next_config();
        for id in 0..self.instances.len() as u32 {
            self.instances[id as usize].apf.reload(self.agenda.now(), &self.plan.configs[self.routes.config]);
            self.dispatch(id);
        }
        self.note_limits();
    }

    pub fn stop_instance(&mut self, id: u32, down: Option<Nanos>) {
        let now = self.now();
        self.reset_requests(id);
        let idle = self.new_controller(now);
        let instance = &mut self.instances[id as usize];
        instance.cpu.set_idle_cores(now, 0.0);
        instance.cpu.restart(now);
        (instance.apf, instance.up_since, instance.next_adjustment) = (idle, None, Time::NEVER);
        instance.starts_at = down.map_or(Time::NEVER, |down| now + down);
        if down.is_some() {
            self.agenda.schedule(instance.starts_at, Event::StartInstance(id));
        }
        self.replicas.iter_mut().filter(|replica| replica.instance == id).for_each(|replica| replica.instance = NONE);
        self.break_watches(id);
    }

    pub fn on_instance_start(&mut self, id: u32) {
        let (now, instance) = (self.now(), &mut self.instances[id as usize]);
        if instance.starts_at == now {
            (instance.up_since, instance.next_adjustment) = (Some(now), now);
            instance.cpu.set_idle_cores(now, self.plan.idle_cores);
            self.on_adjust(id);
        }
    }

    pub fn limit_instances(&mut self, millicores: Option<u32>) {
        self.meters.server_millicores = millicores;
        for id in 0..self.instances.len() as u32 {
            self.instances[id as usize].cpu.set_limit(self.agenda.now(), millicores);
            self.arm_server_cpu(id);
        }
    }

    pub fn arm_server_cpu(&mut self, id: u32) {
        self.instances[id as usize].arm(id, &mut self.agenda);
    }

    /// The instance at `position`, from 0 to 1, among those that are up, by their weights.
    pub fn pick_instance(&self, position: f64) -> u32 {
        let weights = self.plan.model.apiserver.weights.iter().zip(0..);
        let up = weights.filter(|&(_, id)| self.instances[id as usize].up_since.is_some());
        let mut rest = position * up.clone().map(|(weight, _)| weight).sum::<f64>();
        let mut picked = NONE;
        for (weight, id) in up {
            if rest >= 0.0 {
                (picked, rest) = (id, rest - weight);
            }
        }
        picked
    }

    /// A replica keeps its connection until that breaks, or until the server tells it to go away.
    #[cold]
    pub fn reconnect(&mut self, fiber: FiberId) {
        let fiber = &self.fibers[fiber];
        let key = Draw::Connection.of(fiber.key_at(fiber.pc)).child(fiber.call.retries.into());
        if self.replicas[fiber.replica as usize].instance == NONE
            || key.unit() < self.plan.model.apiserver.goaway_chance
        {
            self.replicas[fiber.replica as usize].instance = self.pick_instance(key.child(0).unit());
        }
    }
}
