//! Steps to try on CPU limits and GOMAXPROCS, and on the apiserver's flags.

use super::change::{Container, Edit, round_limit};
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
            pairs.filter_map(|((today, now), lost)| Some((&now.name, today.cpu?, now.cpu?, lost))).collect();
        short.sort_by(|a, b| b.3.total_cmp(&a.3));
        let moves = short.iter().take(MAX_CONTAINERS);
        moves
            .flat_map(|(name, today, now, _)| container_moves(&Container::Workload(name.to_string()), today, now))
            .collect()
    }

    pub(super) fn server_moves(&self) -> Vec<Move> {
        let (today, now) = (&self.today.apiserver, &self.model.apiserver);
        let seats = [now.seats * 2, now.seats * 4, now.seats / 2, now.seats / 4, now.seats / 10];
        let mut moves: Vec<_> = seats.map(|to| vec![Edit::Seats { from: today.seats, to }]).into();
        moves.extend(container_moves(&Container::Apiserver, &today.cpu, &now.cpu));
        moves
    }
}

fn container_moves(container: &Container, today: &CpuSpec, now: &CpuSpec) -> Vec<Move> {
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
            let limit = Edit::Limit { container: container.clone(), from, to };
            // Unless GOMAXPROCS follows the limit by itself, it is also tried at the new limit.
            let matching = to.map_or(now.node_cores, |to| to / 1000);
            if now.procs() == (CpuSpec { limit_millicores: to, ..*now }).procs() {
                moves.push(vec![limit.clone(), threads(matching)]);
            }
            moves.push(vec![limit]);
        }
    }
    moves.extend(counts.into_iter().map(|count| vec![threads(count)]));
    moves
}
