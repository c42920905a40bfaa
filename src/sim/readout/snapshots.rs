//! The state of the servers and containers, as an observer is shown it.

use crate::engine::Time;
use crate::measure::{Container, Snapshot};
use crate::model::{ContainerRef, Model};
use crate::sim::apiserver::Apiserver;
use crate::sim::context::Context;
use crate::sim::workloads::Workloads;

/// `at` is the time that the observer asked for.
pub(in crate::sim) fn snapshot<'s>(
    model: &'s Model,
    apiserver: &'s Apiserver,
    workloads: &Workloads,
    cx: &'s Context,
    at: Time,
    is_last: bool,
) -> Snapshot<'s> {
    let mut containers = Vec::new();
    let mut add = |of, workload, count: u32| {
        let Some(cpu) = cx.containers.spec(of) else { return };
        for (id, replica) in cx.containers.members(of).iter().zip(0..count) {
            let (stats, process) = (cx.containers.peek(id, cx.now()), cx.containers.peek_process(id));
            containers.push(Container { workload, replica, cpu, stats, process });
        }
    };
    add(ContainerRef::Apiserver, None, model.apiserver.weights.len() as u32);
    for (id, workload) in model.workloads.iter().enumerate() {
        add(ContainerRef::Workload(id), Some(workload.name.as_str()), workloads.size(id));
    }
    let (servers, occupants) = (apiserver.controllers().collect(), apiserver.occupants(cx.now()));
    Snapshot { at, is_last, servers, occupants, containers }
}
