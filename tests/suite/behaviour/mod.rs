//! Small scenarios whose results can be worked out by hand or from queueing theory.

mod apiserver;
mod arrivals;
mod capacity;
mod client;
mod growth;
mod inboxes;
mod incidents;
mod informers;
mod leases;
mod objectives;
mod probes;
mod steps;
mod theory;

use throttlesim::measure::{Ending, MissKind, Outcome, TaskOutcome, Verdict};
use throttlesim::scenario::Document;

use crate::support::{assert_near, simulate, with_exchanges};

/// Runs for 100 s from an idle start. `keys` belong to the task `app.main`, and further tables may follow them.
fn outcome(keys: &str) -> Outcome {
    outcome_over("100s", keys)
}

fn outcome_over(duration: &str, keys: &str) -> Outcome {
    simulate(&format!("duration = '{duration}'\nwarmup = '0s'\n[workload.app.task.main]\n{keys}"))
}

/// The task `app.main` of [`outcome`].
fn task(keys: &str) -> TaskOutcome {
    outcome(keys).tasks["app.main"].clone()
}

/// One HTTP exchange.
struct Seen {
    verb: String,
    replica: u32,
    sent_s: f64,
    ended_s: f64,
    seats: u32,
    served: bool,
    answered: bool,
}

/// A scenario's result, and all of its exchanges in the order in which they ended.
fn exchanges(scenario: &str) -> (Outcome, Vec<Seen>) {
    let model = Document::from_text("test.toml", scenario, None).unwrap().resolve().unwrap();
    with_exchanges(&model, 1, |exchange| Seen {
        verb: exchange.request.verb.clone(),
        replica: exchange.replica,
        sent_s: exchange.arrived.as_secs(),
        ended_s: exchange.ended.as_secs(),
        seats: exchange.seats,
        served: exchange.ending == Ending::Served,
        answered: exchange.answered,
    })
}

fn missed(outcome: &Outcome) -> Vec<MissKind> {
    assert_eq!(outcome.verdict == Verdict::Missed, !outcome.misses.is_empty());
    outcome.misses.iter().map(|miss| miss.objective).collect()
}

/// A call that holds one seat for `wait` and uses no CPU.
fn get(wait: &str) -> String {
    format!("{{ api = 'get pods', namespace = 'default', name = 'a', cost = {{ wait = {wait} }} }}")
}

/// Tables that give the service accounts' level exactly `seats` seats, and further `keys`.
fn level_of(seats: u32, keys: &str) -> String {
    // The other default levels have 145 shares, so each share is worth one seat.
    format!(
        "[apiserver]\nmax_requests_inflight = 145\nmax_mutating_requests_inflight = {seats}\n\
         [level.workload-low]\nshares = {seats}\nlendable_percent = 0\nborrowing_limit_percent = 0\n{keys}\n"
    )
}

#[track_caller]
fn assert_exact(actual: impl Into<Option<f64>>, expected: f64) {
    assert_near(actual, expected, 1e-6);
}
