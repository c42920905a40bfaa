//! Work queues, batches and load shedding.

use throttlesim::measure::MissKind;

use super::{assert_exact, assert_near, level_of, outcome, task};
use crate::support::simulate;

#[test]
fn events_for_a_busy_key_merge_into_one_more_pass_that_is_as_old_as_the_first() {
    let main =
        task("arrival = { trace = \"at_ms\\n0\\n100\\n200\\n300\" }\nqueue = { keys = 1 }\nsteps = [{ wait = '1s' }]");
    assert_eq!((main.ok.0, main.merged.0), (2.0, 2.0));
    assert_exact(main.latency_ms.max, 1900.0);
}

#[test]
fn a_failed_key_comes_back_after_a_doubling_back_off() {
    let call = "{ api = 'get pods', cost = { wait = '1s' } }";
    let keys = format!("arrival = {{ once = 1 }}\nclient = {{ retries = 0 }}\nsteps = [{call}]");
    let level = level_of(1, "limit_response = 'Reject'");
    let main =
        task(&format!("start = '1ms'\nqueue = {{ keys = 1 }}\n{keys}\n[workload.app.task.first]\n{keys}\n{level}"));
    // 5 ms, doubled seven times, adds up to the first sum above the second that the seat is taken.
    assert_eq!((main.ok.0, main.attempts.0), (1.0, 9.0));
    assert_exact(main.breakdown_ms.retry_backoff, 1275.0);
}

#[test]
fn a_batch_closes_when_it_is_quiet_old_or_full() {
    let batches = |batch: &str| {
        let steps = "steps = [{ cpu = '0s', per_item = '1ms' }]";
        let main = task(&format!(
            "arrival = {{ every = '100ms' }}\nstart = '0s'\nstop = '1s'\nbatch = {{ {batch} }}\n{steps}"
        ));
        (main.ok.0, main.latency_ms.max.unwrap())
    };
    assert_eq!(batches("quiet = '150ms'"), (1.0, 1060.0));
    assert_eq!(batches("quiet = '150ms', max_age = '450ms'"), (2.0, 455.0));
    assert_eq!(batches("max_age = '10s', max_items = 2"), (5.0, 102.0));
}

#[test]
fn enqueued_keys_keep_the_time_of_their_cause() {
    let run = outcome(
        "arrival = { once = 1 }
        steps = [{ wait = '1s' }, { enqueue = 'push', keys = 10 }]
        [workload.app.task.push]
        queue = { keys = 10 }
        workers = 2
        steps = [{ wait = '100ms' }]",
    );
    assert_exact(run.tasks["app.push"].latency_ms.max, 1500.0);
    assert_exact(run.tasks["app.push"].breakdown_ms.wait, 1100.0);
}

#[test]
fn a_rate_gate_admits_its_rate_and_refuses_the_rest() {
    let main = task("arrival = { poisson = 100 }\nshed = { qps = 25, max_wait = '1s' }\nsteps = [{ wait = '1ms' }]");
    assert_near(main.ok.0, 2525.0, 0.01);
    assert!(main.latency_ms.max < Some(1001.1) && main.rejected.0 > 7000.0);
}

#[test]
fn a_batch_or_a_key_still_waits_for_its_token() {
    for inbox in ["batch = { max_items = 1, max_age = '1s' }", "queue = { keys = 1 }"] {
        let shed = "shed = { qps = 1, max_wait = '10s' }";
        let main = task(&format!(
            "arrival = {{ every = '50ms' }}\nstart = '0s'\nstop = '60ms'\n{inbox}\n{shed}\nsteps = [{{ wait = '100ms' }}]"
        ));
        assert_eq!((main.ok.0, main.latency_ms.max), (2.0, Some(1050.0)), "{inbox}");
    }
}

#[test]
fn merged_arrivals_do_not_hide_that_batches_fail() {
    let call = "{ api = 'update pods', cost = { wait = '300ms' }, chance = 0.5 }";
    let main = task(&format!(
        "arrival = {{ poisson = 200 }}\nbatch = {{ max_age = '1s' }}\nclient = {{ timeout = '200ms' }}\nsteps = [{call}]"
    ));
    assert_near(main.failed_share(), 0.5, 0.3);
}

#[test]
fn work_that_joins_an_operation_from_the_warmup_shares_its_fate() {
    let run = simulate(
        "[workload.app.task.main]\narrival = { poisson = 50 }\nbatch = { quiet = '1s' }\nsteps = [{ wait = '1ms' }]",
    );
    assert_eq!((run.tasks["app.main"].unfinished.0, run.misses[0].objective), (1.0, MissKind::Starved));
}

#[test]
fn a_requeued_operation_draws_afresh() {
    let main = task(
        "arrival = { poisson = 5 }\nqueue = { keys = 100 }\nsteps = [{ call = 'app.serve', timeout = '200ms' }]
        [workload.app.task.serve]\nsteps = [{ wait = { exponential = '100ms' } }]",
    );
    assert!(main.failed() == 0.0 && main.breakdown_ms.retry_backoff > Some(0.0));
}

#[test]
fn a_merge_keeps_the_older_cause_whichever_came_first() {
    let run = outcome(
        "arrival = { once = 1 }\nsteps = [{ wait = '5s' }, { enqueue = 'push' }]
        [workload.app.task.quick]\narrival = { once = 1 }\nstart = '4s'\nsteps = [{ enqueue = 'push' }]
        [workload.app.task.push]\nbatch = { max_age = '2s' }\nsteps = [{ wait = '1ms' }]",
    );
    assert_exact(run.tasks["app.push"].latency_ms.max, 6001.0);
}
