//! Calls, workers, batches and work queues.

use super::run;
use crate::engine::Nanos;
use crate::measure::Cause;
use crate::model::{Action, Arrival, Batch, Bucket, Job, Model, Role, WorkQueue};
use crate::sim::fixture::{self, A_POD, request};
use crate::sim::protocol::Answer;

/// This many operations arrive at time 0, and each makes one call.
fn job(method: &'static str, count: u32) -> Job {
    fixture::job(Some(Arrival::Once { count }), [Action::Api(request(method, A_POD, 0.0))])
}

fn model(job: Job) -> Model {
    fixture::model([Role::Steps(job)])
}

#[test]
fn a_client_retries_a_429_after_exactly_the_time_it_was_told() {
    let mut model = model(job("GET", 1));
    model.workloads[0].clients[0].retries = 2;
    let mut record = run(&model, 99.0, |_| Some(Answer::TooManyRequests { retry_after_s: 4 }));
    assert_eq!(record.times(), [0.0, 4.0, 8.0]);
    assert_eq!(record.tallies.tasks[0].outcome().rejected.0, 1.0);
}

#[test]
fn only_a_read_is_retried_after_a_reset() {
    for (method, expected) in [("GET", &[0.0, 1.0][..]), ("PUT", &[0.0])] {
        let mut model = model(job(method, 1));
        model.workloads[0].clients[0].retries = 1;
        assert_eq!(run(&model, 99.0, |_| Some(Answer::Reset)).times(), expected);
    }
}

#[test]
fn the_limiter_spaces_calls_and_fails_those_that_would_miss_their_deadline() {
    let mut model = model(Job { timeout: Some(Nanos::millis(1_200)), ..job("GET", 5) });
    model.workloads[0].clients[0].limiter = Some(Bucket { qps: 2.0, burst: 2 });
    let mut record = run(&model, 99.0, |_| Some(Answer::Ok));
    assert_eq!(record.times(), [0.0, 0.0, 0.5, 1.0]);
    assert_eq!(record.tallies.tasks[0].outcome().timed_out.0, 1.0);
}

#[test]
fn a_client_that_times_out_cancels_its_request_and_frees_its_worker() {
    let mut model = model(Job { workers: Some(1), ..job("GET", 2) });
    model.workloads[0].clients[0].timeout = Some(Nanos::secs(3));
    let mut record = run(&model, 99.0, |_| None);
    assert_eq!((record.times(), &record.cancelled_at[..]), (vec![0.0, 3.0], &[3.0, 6.0][..]));
    let failed_ms = record.tallies.tasks[0].outcome().failed_ms;
    assert_eq!(failed_ms, [(Cause::WorkerQueue, 1_500.0), (Cause::ApfQueue, 3_000.0)].into());
}

#[test]
fn a_batch_starts_when_it_is_full_or_has_been_quiet() {
    let batch = Batch { quiet: Some(Nanos::secs(2)), max_age: None, max_items: Some(3) };
    let mut record = run(&model(Job { batch: Some(batch), ..job("GET", 5) }), 99.0, |_| Some(Answer::Ok));
    assert_eq!(record.times(), [0.0, 2.0]);
    assert_eq!(record.tallies.tasks[0].outcome().merged.0, 3.0);
}

#[test]
fn a_failed_key_comes_back_after_a_doubling_pause() {
    let model = model(Job { queue: Some(WorkQueue { keys: 1, requeue: true }), ..job("GET", 1) });
    let mut record = run(&model, 99.0, |seen| Some(if seen.at < 0.03 { Answer::Error } else { Answer::Ok }));
    assert_eq!(record.times(), [0.0, 0.005, 0.015, 0.035]);
    assert_eq!(record.tallies.tasks[0].outcome().latency_ms.max, Some(35.0));
}
