//! What a result leans on, and where it is weak.

use super::Evidence;
use crate::engine::Nanos;
use crate::etcd::EtcdSpec;
use crate::measure::{Cause, Outcome, TaskOutcome};
use crate::model::cost::CostTable;
use crate::model::{Arrival, Model, Role};
use crate::source::listed;

const SAMPLES_FOR_P99: f64 = 100.0;
/// A term is named once it makes up this share of a workload's CPU.
const NOTICEABLE: f64 = 0.005;

/// Adds the APF objects that the user gave and no request reached.
pub(super) fn unused_input(model: &Model, evidence: &Evidence) -> Vec<String> {
    let (mut notes, server) = (model.unused_input.clone(), &model.apiserver);
    if evidence.stop.is_some() {
        return notes;
    }
    let is_matched = |name: &str| evidence.routes.iter().any(|(schema, _)| schema == name);
    let unmatched = server.given.schemas.iter().filter(|name| !is_matched(name));
    let (dangling, unmatched): (Vec<_>, Vec<_>) = unmatched
        .filter_map(|name| server.objects.schema(name))
        .partition(|it| server.objects.level(&it.level).is_none());
    notes.extend(dangling.iter().map(|schema| {
        format!(
            "The apiserver ignores FlowSchema `{}`, because its level `{}` does not exist.",
            schema.name, schema.level
        )
    }));
    notes.extend(listed(unmatched.iter().map(|schema| format!("`{}`", schema.name))).map(|names| {
        format!("No simulated request reached FlowSchema {names}. `throttlesim classify` shows where a request goes, and why.")
    }));
    let is_explained = |name: &String| unmatched.iter().any(|schema| schema.level == *name);
    let idle = server.given.levels.iter().filter(|name| {
        server.objects.level(name).is_some()
            && !is_explained(name)
            && !evidence.routes.iter().any(|(_, level)| level == *name)
    });
    notes.extend(listed(idle.map(|name| format!("`{name}`"))).map(|names| {
        format!("No simulated request reached priority level {names}, so only the seats that it takes or lends had an effect.")
    }));
    notes
}

pub(super) fn assumptions(model: &Model, outcome: &Outcome, evidence: &Evidence) -> Vec<String> {
    let mut assumptions = model.assumptions.clone();
    if evidence.uses_built_in_costs && model.apiserver.cost_error == CostTable::BUILT_IN.error {
        assumptions.push("The requests' costs are built-in estimates. `import` fits them to your own cluster.".into());
    }
    if outcome.etcd.calls.0 > 0.0 && model.etcd == EtcdSpec::default() {
        assumptions.push(
            "etcd has three members with fast SSDs, in one data centre. To use your own, set `etcd.sync`.".into(),
        );
    }
    if outcome.tasks.values().any(waits_for_server_cpu) {
        assumptions.push(
            "The apiserver was short of CPU. The model of the delays that this causes was tested only at GOMAXPROCS 1 and 2."
                .into(),
        );
    }
    let surplus = model
        .workloads
        .iter()
        .zip(&evidence.cpu)
        .filter(|(_, cpu)| cpu.surplus_cpu > Nanos::ZERO && cpu.surplus_cpu >= cpu.used.scaled(NOTICEABLE));
    assumptions.extend(listed(surplus.map(|(workload, _)| &workload.name)).map(|names| {
        format!("GOMAXPROCS is above the CPU limit of {names}, and the spare threads are assumed to waste CPU. The size of that waste (`surplus_thread_cpu`) comes from published benchmarks.")
    }));
    assumptions
}

pub(super) fn warnings(model: &Model, outcome: &Outcome, evidence: &Evidence) -> Vec<String> {
    let those = |test: &dyn Fn(usize, &TaskOutcome) -> bool| {
        listed(outcome.tasks.iter().enumerate().filter(|(id, (_, task))| test(*id, task)).map(|(_, (name, _))| name))
    };
    let has_steps = |id: usize| matches!(model.tasks[id].role, Role::Steps(_));
    let recurs = |id: usize| !matches!(model.tasks[id].arrival(), Some(Arrival::Once { .. } | Arrival::Trace(_)));
    let few = those(&|id, task| {
        has_steps(id) && recurs(id) && task.has_objective && (1.0..SAMPLES_FOR_P99).contains(&task.ok.0)
    });
    let growing =
        those(&|id, task| !task.has_objective && evidence.tasks[id].growing_backlog(model.duration).is_some());
    let unfinished = those(&|_, task| task.unfinished.0 > 0.0 && evidence.stop.is_none());
    let idle = those(&|id, task| has_steps(id) && task.started.0 == 0.0 && evidence.stop.is_none());
    let warnings = [
        few.map(|names| format!("The p99 of {names} is only the slowest of fewer than 100 operations. Lengthen `duration`.")),
        growing.map(|names| format!("The backlog of {names} was still growing, so a longer run would show a higher latency.")),
        unfinished
            .map(|names| format!("The percentiles of {names} leave out the operations that had not finished when the run ended. Lengthen `drain`.")),
        idle.map(|names| {
            format!("No operation of {names} arrived in the measured window. Check `arrival`, `start` and `duration`.")
        }),
    ];
    model.poor_fits.iter().cloned().chain(warnings.into_iter().flatten()).collect()
}

/// Whether the task's successes, or its failures, spent a tenth of their time waiting for the server's CPU.
fn waits_for_server_cpu(task: &TaskOutcome) -> bool {
    // Requests that arrive together wait a little even on an idle server.
    const NOTICEABLE_MS: f64 = 10.0;
    let of_ok = [task.server_ms.run_queue, task.server_ms.cfs_throttled].into_iter().flatten().sum::<f64>();
    let of_failed =
        [Cause::ServerRunQueue, Cause::ServerCfsThrottled].iter().filter_map(|cause| task.failed_ms.get(cause));
    of_ok > NOTICEABLE_MS.max(0.1 * task.latency_ms.mean.unwrap_or_default())
        || of_failed.sum::<f64>() > NOTICEABLE_MS.max(0.1 * task.failed_ms.values().sum::<f64>())
}
