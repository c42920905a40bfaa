//! A task's objective: its own keys, then its workload's, then the defaults of its role.

use crate::engine::Nanos;
use crate::model::{Job, Objective, Role};
use crate::scenario::format::{self, Goal};
use crate::scenario::tree::At;

const MAX_WAIT: Nanos = Nanos::secs(10);
/// controller-runtime gives up on a cache that has not synced for this long.
const MAX_UNSYNCED: Nanos = Nanos::secs(120);

pub(super) fn resolve(own: At<Goal>, of_workload: At<Goal>, role: &Role) -> Option<Objective> {
    let nearest = written_or(own, of_workload).0.0?;
    let shared = of_workload.0.0.unwrap_or_default();
    let percentile = |key: fn(&format::Objective) -> _| written_or(key(&nearest), key(&shared));
    let keys: [fn(&format::Objective) -> _; 4] = [|it| it.p50, |it| it.p90, |it| it.p99, |it| it.p999];
    let [p50, p90, p99, p999] = keys.map(|key| percentile(key).0.map(|most| most.0));
    let default_wait = match role {
        _ if p99.or(p999).is_some() => None,
        // A batch keeps its arrivals waiting on purpose.
        Role::Steps(Job { batch: Some(batch), .. }) => {
            Some(MAX_WAIT + batch.max_age.max(batch.quiet).unwrap_or_default())
        }
        Role::Steps(_) => Some(MAX_WAIT),
        Role::Informer(_) => Some(MAX_UNSYNCED),
        Role::LeaderElection(_) | Role::NodeLease(_) => None,
    };
    Some(Objective {
        p50,
        p90,
        p99,
        p999,
        max_failed: written_or(nearest.max_failed, shared.max_failed).0,
        max_throttled: written_or(nearest.max_throttled, shared.max_throttled).0,
        max_lost: written_or(nearest.max_lost, shared.max_lost).0,
        max_wait: nearest.max_wait.or(shared.max_wait).map_or(default_wait, |most| most.0.map(|most| most.0)),
        is_written: own.is_written() || of_workload.is_written(),
    })
}

fn written_or<T>(own: At<T>, shared: At<T>) -> T {
    if own.is_written() { own.value } else { shared.value }
}
