//! Which tasks held the seats of a level, or of the whole server.

use serde::Serialize;

use crate::measure::{Outcome, TaskOutcome, share};
use crate::model::TaskId;

/// Holders are named down to this share of the seats.
const LEAST_HOLDING: f64 = 0.1;
const MAX_HOLDERS: usize = 3;

/// A task, and its share of the seats that were in use.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holder {
    pub task: String,
    pub share: f64,
}

/// The seats that each task held, as means over the window.
pub(super) struct Holdings<'a> {
    outcome: &'a Outcome,
    seats: Vec<(TaskId, f64)>,
    total: f64,
}

impl<'a> Holdings<'a> {
    pub(super) fn of_server(outcome: &'a Outcome) -> Self {
        let seats: Vec<_> = outcome.tasks.values().map(|task| task.seats_in_use).enumerate().collect();
        Self { outcome, total: seats.iter().map(|(_, seats)| seats).sum(), seats }
    }

    /// A task's seats are not counted by level. So one that uses several levels gets the least that it must have held
    /// here: what its other levels cannot account for, or what the level's other tasks cannot.
    pub(super) fn of_level(outcome: &'a Outcome, level: &String) -> Self {
        let users: Vec<_> =
            outcome.tasks.values().enumerate().filter(|(_, task)| task.levels.contains(level)).collect();
        let total = outcome.levels[level].seats_in_use;
        let of_users: f64 = users.iter().map(|(_, task)| task.seats_in_use).sum();
        let held_here = |task: &TaskOutcome| {
            let others = task.levels.iter().filter(|&other| other != level);
            let elsewhere: f64 = others.map(|other| outcome.levels[other].seats_in_use).sum();
            let left_by_other_tasks = total - (of_users - task.seats_in_use);
            (task.seats_in_use - elsewhere).max(left_by_other_tasks.min(task.seats_in_use)).max(0.0)
        };
        let seats: Vec<_> = users.into_iter().map(|(id, task)| (id, held_here(task))).collect();
        // A task's `levels` leave out those that only its warm-up used, so the sum can be too high.
        Self { outcome, total: total.max(seats.iter().map(|(_, seats)| seats).sum()), seats }
    }

    /// Takes the other tasks' seats out of the total too, as if those tasks had not run.
    pub(super) fn among(mut self, keep: impl Fn(TaskId) -> bool) -> Self {
        self.total -= self.seats.extract_if(.., |(id, _)| !keep(*id)).map(|(_, seats)| seats).sum::<f64>();
        self
    }

    /// The suspects that held the most, the largest first.
    pub(super) fn largest(&self, is_suspect: impl Fn(TaskId) -> bool) -> Vec<Holder> {
        // Rounding keeps the error of `among`'s subtraction from turning all seats into nearly all.
        let shares = self.seats.iter().map(|&(id, seats)| (id, (share(seats, self.total) * 1e6).round() / 1e6));
        let mut large: Vec<_> = shares.filter(|&(id, share)| share >= LEAST_HOLDING && is_suspect(id)).collect();
        large.sort_by(|a, b| b.1.total_cmp(&a.1));
        let holder = |(id, share)| Some(Holder { task: self.outcome.tasks.get_index(id)?.0.clone(), share });
        large.into_iter().take(MAX_HOLDERS).filter_map(holder).collect()
    }
}
