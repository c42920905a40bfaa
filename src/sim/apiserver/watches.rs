//! Watches, and what follows a write: its watchers are told, which costs CPU and may trigger other workloads' tasks.

use super::Apiserver;
use super::request::State;
use super::routes::RouteId;
use crate::engine::{Nanos, StreamKey};
use crate::kube::RequestInfo;
use crate::sim::context::Context;
use crate::sim::ids::InstanceId;
use crate::sim::plan::Write;
use crate::sim::protocol::Clients;

impl<'a> Apiserver<'a> {
    /// The watchers of the `[resource]` tables stay on their instances throughout.
    pub(super) fn open_given_watches(&mut self) {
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
                let Some(slot) = self.routes.watch_slot(&watch) else { continue };
                let (mut share, mut placed) = (0.0, 0);
                for (instance, weight) in self.instances.iter_mut().zip(weights) {
                    share += weight / total;
                    let so_far = (f64::from(count) * share).round() as u32;
                    instance.open_watches = instance.open_watches.saturating_add(so_far - placed);
                    instance.watches.add(slot, so_far - std::mem::replace(&mut placed, so_far));
                }
            }
        }
    }

    #[inline(never)]
    pub(super) fn announce(
        &mut self,
        write: &Write,
        (writer, route): (InstanceId, RouteId),
        key: StreamKey,
        clients: &mut impl Clients<'a>,
        cx: &mut Context,
    ) {
        self.writes[write.resource] += 1;
        let (ids, cost) = (self.instances.ids(), write.event_cost);
        for (id, instance) in ids.zip(self.instances.iter_mut()).filter(|(_, instance)| instance.up_since.is_some()) {
            let decoding = if id == writer { Nanos::ZERO } else { cost.to_decode };
            let work = match instance.watches.count(self.routes[route].interest) {
                0 => decoding,
                watchers => decoding + cost.to_encode + cost.per_watcher * watchers.into(),
            };
            if work > Nanos::ZERO {
                cx.server_cpu(instance.container, |cpu, now| cpu.background(now, work));
            }
            for (id, timer) in instance.caches.note_write(write.resource, cx.now()) {
                let list = &mut self.requests[id];
                if list.timer == timer && matches!(list.state, State::Waiting(_)) {
                    list.pause(id, list.state, Nanos::ZERO, &mut cx.agenda);
                }
            }
        }
        clients.written(write, key, cx);
    }
}
