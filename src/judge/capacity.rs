//! Judges what can run out beside seats and CPU: memory, and the room in etcd.

use super::{Evidence, Findings, above, at_most};
use crate::engine::Nanos;
use crate::kube::Resource;
use crate::measure::{Count, MemoryOutcome, MissKind, Outcome};
use crate::model::{Arrival, Model};
use crate::units::{bytes, counted};

/// The apiserver compacts every five minutes, up to where etcd was five minutes before. So an old version of an object
/// stays for up to this long.
const KEPT_FOR: Nanos = Nanos::secs(600);
/// A real peak can be this many times the simulated one.
pub(crate) const MEMORY_MARGIN: f64 = 2.0;

pub(super) fn judge(model: &Model, outcome: &mut Outcome, evidence: &Evidence, findings: &mut Findings) {
    for (name, memory) in containers(outcome) {
        let Some(Count(limit)) = memory.memory_limit_bytes else { continue };
        findings.add(at_most(MissKind::Memory, name, memory.oom_kills.0, 0.0), || {
            format!(
                "it passed its memory limit of {}, and was killed {}",
                bytes(limit),
                counted(memory.oom_kills.0, "time")
            )
        });
    }
    if outcome.apiserver.instances.iter().all(|instance| instance.attempts.0 == 0.0) {
        return;
    }
    let (stored, old, quota) = (stored_bytes(model), old_versions(model, evidence), model.etcd.quota as f64);
    outcome.etcd.database_bytes = Count((stored + old).round());
    findings.add(at_most(MissKind::EtcdQuota, "etcd", stored + old, quota), || {
        format!(
            "its database would reach {}, and then refuse all writes (`etcd.quota`: {}). The objects take {}, and ten \
             minutes of their old versions take {}",
            above(stored + old, quota, bytes),
            bytes(quota),
            bytes(stored),
            bytes(old)
        )
    });
    let largest = model.etcd.max_object as f64;
    for resource in model.resources.iter().filter(|resource| resource.size as f64 > largest) {
        let (name, size) = (Resource::word(&resource.group, &resource.name), resource.size as f64);
        findings.add(at_most(MissKind::ObjectSize, &name, size, largest), || {
            format!("etcd stores no object of {} (`etcd.max_object`: {})", above(size, largest, bytes), bytes(largest))
        });
    }
}

/// The peaks that a real container might not survive, although the simulated one did.
pub(super) fn warnings(outcome: &Outcome) -> impl Iterator<Item = String> {
    containers(outcome).filter_map(|(name, memory)| {
        let (peak, limit) = (memory.peak_memory_bytes.0, memory.memory_limit_bytes?.0);
        (memory.oom_kills.0 == 0.0 && MEMORY_MARGIN * peak > limit).then(|| {
            format!(
                "The memory of {name} peaked at {} of its limit of {}. A real peak can be twice the simulated one, so leave more room.",
                bytes(peak),
                bytes(limit)
            )
        })
    })
}

fn containers(outcome: &Outcome) -> impl Iterator<Item = (&str, MemoryOutcome)> {
    let workloads = outcome.workloads.iter().filter_map(|(name, workload)| Some((name.as_str(), workload.memory?)));
    [("apiserver", outcome.apiserver.memory)].into_iter().chain(workloads)
}

fn stored_bytes(model: &Model) -> f64 {
    model.resources.iter().map(|resource| resource.count as f64 * resource.size as f64).sum()
}

/// A task that repeats is taken to write at the same rate outside the window. A burst counts only as it is.
fn old_versions(model: &Model, evidence: &Evidence) -> f64 {
    let windows = KEPT_FOR.as_secs() / model.duration.as_secs();
    let of_task = |(id, written): (usize, &f64)| {
        let is_burst = matches!(model.tasks[id].arrival(), Some(Arrival::Once { .. }));
        written * if is_burst { windows.min(1.0) } else { windows }
    };
    evidence.written_bytes.iter().enumerate().map(of_task).sum()
}
