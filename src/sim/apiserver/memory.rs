//! What an instance keeps in memory: at rest, and for the lists that it is answering.

use super::Apiserver;
use super::instances::Instance;
use super::request::Request;
use super::stages::Progress;
use crate::apf::ADJUSTMENT_PERIOD;
use crate::cpu::Rest;
use crate::engine::{Nanos, Time};
use crate::model::footprint::{CONNECTION, WATCH};
use crate::sim::context::Context;
use crate::sim::ids::InstanceId;
use crate::sim::plan::{ListLoad, Stage};
use crate::sim::protocol::Clients;

/// From the start of the server's process until it takes connections.
const START_UP: Nanos = Nanos::millis(800);

impl<'a> Apiserver<'a> {
    /// The memory at rest changes slowly, so it is worked out only from time to time.
    pub(super) fn weigh_rest(&self, id: InstanceId, cx: &mut Context) {
        let (model, instance) = (self.plan.model, &self.instances[id]);
        if instance.up_since.is_none() {
            return;
        }
        let seconds = (cx.now() - Time::ZERO + model.warmup).max(ADJUSTMENT_PERIOD).as_secs();
        let written = model.resources.iter().zip(&self.writes);
        let instances_up = self.instances.iter().filter(|instance| instance.up_since.is_some()).count();
        let rest = Rest {
            history: written.map(|(resource, &writes)| resource.history_bytes(writes as f64 / seconds)).sum(),
            watches: WATCH * f64::from(instance.open_watches) + CONNECTION * self.connections / instances_up as f64,
            ..self.uncalled
        };
        cx.change_heap(instance.container, |heap| heap.set_rest(rest));
    }

    /// The instance has passed its memory limit, and the kubelet keeps it down for this long.
    pub(crate) fn on_kill(&mut self, id: InstanceId, down: Nanos, clients: &mut impl Clients<'a>, cx: &mut Context) {
        cx.meters.server_killed(id);
        self.stop_instance(id, Some(down + START_UP), clients, cx);
    }
}

impl Request<'_> {
    #[inline(never)]
    pub(super) fn hold(&self, list: &ListLoad, instance: &mut Instance, cx: &mut Context) -> Option<Progress> {
        instance.list_bytes = instance.list_bytes.wrapping_add(list.bytes);
        cx.meters.note_list_bytes(self.attempt.instance, instance.list_bytes);
        cx.change_heap(instance.container, |heap| heap.take(list.memory));
        None
    }

    /// Gives back what its list held, if it got that far.
    #[inline(always)]
    pub(super) fn let_go(&self, instance: &mut Instance, cx: &mut Context) {
        let site = self.attempt.site;
        if self.stages_begun > site.holds_from
            && let Stage::Hold(list) = &site.stages[site.holds_from]
        {
            std::hint::cold_path();
            instance.list_bytes = instance.list_bytes.wrapping_sub(list.bytes);
            cx.change_heap(instance.container, |heap| heap.give_back(list.memory));
        }
    }
}
