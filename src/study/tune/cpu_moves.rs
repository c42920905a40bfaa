//! Steps to try on CPU requests, limits and GOMAXPROCS, and on the apiserver's flags.

use super::change::{Container, Edit, LEAST_REQUEST, round_limit};
use super::{Move, Situation};
use crate::cpu::CpuSpec;
use crate::measure::Cause;

/// The containers that are tried in one round.
const MAX_CONTAINERS: usize = 4;

impl Situation<'_> {
    /// For the workloads whose tasks lose most to throttling, or to waiting for a thread.
    pub(super) fn workload_moves(&self) -> Vec<Move> {
        let mut lost = vec![0.0; self.model.workloads.len()];
        for (task, outcome) in self.model.tasks.iter().zip(self.run.tasks.values()) {
            let causes = outcome.slowest_ms.iter().chain(&outcome.failed_ms);
            let delays = causes.filter(|(cause, _)| matches!(cause, Cause::CfsThrottled | Cause::RunQueue));
            lost[task.workload] += delays.map(|(_, ms)| ms).sum::<f64>();
        }
        let pairs = self.today.workloads.iter().zip(&self.model.workloads).zip(lost).filter(|(_, lost)| *lost > 0.0);
        let mut short: Vec<_> =
            pairs.filter_map(|((today, now), lost)| Some((now, today.cpu?, now.cpu?, lost))).collect();
        short.sort_by(|a, b| b.3.total_cmp(&a.3));
        let moves = short.iter().take(MAX_CONTAINERS);
        moves
            .flat_map(|(workload, today, now, _)| {
                container_moves(
                    &Container::Workload(workload.name.clone()),
                    today,
                    now,
                    !workload.neighbours.is_empty(),
                )
            })
            .collect()
    }

    pub(super) fn server_moves(&self) -> Vec<Move> {
        let (today, now) = (&self.today.apiserver, &self.model.apiserver);
        let seats = [now.seats * 2, now.seats * 4, now.seats / 2, now.seats / 4, now.seats / 10];
        let mut moves: Vec<_> = seats.map(|to| vec![Edit::Seats { from: today.seats, to }]).into();
        moves.extend(container_moves(&Container::Apiserver, &today.cpu, &now.cpu, !now.neighbours.is_empty()));
        moves
    }
}

fn container_moves(container: &Container, today: &CpuSpec, now: &CpuSpec, has_neighbours: bool) -> Vec<Move> {
    let request = |to| Edit::Request { container: container.clone(), from: today.request_millicores, to };
    let threads = |to: u32| Edit::Gomaxprocs {
        container: container.clone(),
        from: today.procs(),
        to: to.clamp(1, now.node_cores),
    };
    let mut counts = vec![now.procs() / 2, now.procs() * 2, now.node_cores];
    let mut moves = Vec::new();
    if let Some((from, limit)) = today.limit_millicores.zip(now.limit_millicores) {
        counts.extend([limit / 1000, limit.div_ceil(1000), limit / 1000 + 2]);
        let raised = [5, 6, 8, 16, 32].map(|quarters| round_limit(limit * quarters / 4));
        for to in raised.into_iter().filter(|&to| to < 1000 * now.node_cores).map(Some).chain([None]) {
            let mut edits = vec![Edit::Limit { container: container.clone(), from, to }];
            // A request that is not written would go with the limit.
            edits.extend((has_neighbours && to.or(now.request_millicores).is_none()).then(|| request(limit)));
            // Unless GOMAXPROCS follows the limit by itself, it is also tried at the new limit.
            let matching = to.map_or(now.node_cores, |to| to / 1000);
            if now.procs() == (CpuSpec { limit_millicores: to, ..*now }).procs() {
                moves.push([edits.clone(), vec![threads(matching)]].concat());
            }
            moves.push(edits);
        }
    }
    if has_neighbours {
        let present = now.request_millicores.or(now.limit_millicores).unwrap_or(0).max(LEAST_REQUEST);
        for to in [3, 4, 8, 16, 32].map(|halves| round_limit(present * halves / 2)) {
            // Kubernetes refuses a request above the limit.
            let from = today.limit_millicores.filter(|_| now.limit_millicores.is_some_and(|limit| limit < to));
            let limit = from.map(|from| Edit::Limit { container: container.clone(), from, to: Some(to) });
            moves.extend((to < 1000 * now.node_cores).then(|| limit.into_iter().chain([request(to)]).collect()));
        }
    }
    moves.extend(counts.into_iter().map(|count| vec![threads(count)]));
    moves
}
