//! How each client fared, with the culprit and its victims first.

use std::cmp::Reverse;

use serde::Serialize;

use crate::measure::{Outcome, Verdict, main_cause};
use crate::model::TaskId;
use crate::report::diagnosis::Explained;
use crate::report::format::cause_name;
use crate::units::{ABSENT, millis, percent};

/// A culprit holds more than this share of the seats that another task waits for. A bare majority singles out nobody.
const CULPRITS_SHARE: f64 = 2.0 / 3.0;

#[derive(Serialize)]
pub(super) struct Standing {
    verdict: Verdict,
    misses: Vec<String>,
    why: Vec<String>,
    unused_input: Vec<String>,
    pub clients: Vec<Client>,
}

#[derive(Serialize)]
pub(super) struct Client {
    pub task: TaskId,
    name: String,
    pub is_culprit: bool,
    pub is_missed: bool,
    has_objective: bool,
    /// Busiest first.
    pub levels: Vec<String>,
    /// p50, p99, failed and 429s.
    figures: [String; 4],
    /// Of its worst hundredth: the failures if they are that many, or else the slowest.
    main_cause: &'static str,
}

impl Standing {
    pub(super) fn new(outcome: &Outcome, diagnosis: &[Explained]) -> Self {
        let harms_another = |name: &String| {
            diagnosis.iter().map(|one| &one.diagnosis).any(|one| {
                one.bottleneck.holders().iter().any(|holder| holder.task == *name && holder.share > CULPRITS_SHARE)
                    && one.subjects.iter().any(|subject| subject != name)
            })
        };
        let clients = outcome.tasks.iter().enumerate().map(|(id, (name, task))| Client {
            task: id,
            name: name.clone(),
            is_culprit: harms_another(name),
            is_missed: outcome.misses.iter().any(|miss| miss.subject == *name),
            has_objective: task.has_objective,
            levels: task.levels.clone(),
            figures: [
                millis(task.latency_ms.p50),
                millis(task.latency_ms.p99),
                percent((task.started.0 > 0.0).then(|| task.failed_share())),
                percent((task.attempts.0 > 0.0).then(|| task.throttled_share())),
            ],
            main_cause: main_cause(if task.failed_share() > 0.01 { &task.failed_ms } else { &task.slowest_ms })
                .map_or(ABSENT, |(cause, _)| cause_name(cause)),
        });
        let mut clients: Vec<_> = clients.collect();
        // A culprit that has been tamed is still the busiest, and so stays near the top.
        let millis_of_seats = |client: &Client| (outcome.tasks[client.task].seats_in_use * 1e3) as u64;
        clients.sort_by_key(|client| Reverse((client.is_culprit, client.is_missed, millis_of_seats(client))));
        Self {
            verdict: outcome.verdict,
            misses: outcome.misses.iter().map(ToString::to_string).collect(),
            why: diagnosis.iter().map(|one| one.explanation.clone()).collect(),
            unused_input: outcome.unused_input.clone(),
            clients,
        }
    }
}
