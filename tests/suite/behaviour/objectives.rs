//! What makes a run miss its objectives.

use throttlesim::measure::{Cause, MissKind};

use super::{get, level_of, missed, outcome, outcome_over};

#[test]
fn offering_22_calls_a_second_to_a_limiter_of_20_misses() {
    let offering = |rate: u32| {
        let client = "client = { qps = 20, burst = 30 }";
        missed(&outcome_over("10m", &format!("arrival = {{ poisson = {rate} }}\n{client}\nsteps = [{}]", get("'5ms'"))))
    };
    assert!(offering(22).contains(&MissKind::Backlog));
    assert_eq!(offering(15), []);
}

#[test]
fn rejections_that_retries_hide_miss() {
    let level = level_of(5, "limit_response = 'Reject'");
    let run = outcome(&format!("arrival = {{ poisson = 20 }}\nsteps = [{}]\n{level}", get("'100ms'")));
    assert_eq!(run.tasks["app.main"].failed(), 0.0);
    assert!(run.sli.iter().all(|row| row.met));
    assert!(missed(&run).contains(&MissKind::MaxThrottled));
}

#[test]
fn a_task_without_an_objective_may_fail() {
    let with = |objective: &str| {
        missed(&outcome(&format!(
            "arrival = {{ poisson = 100 }}\ntimeout = '1s'\nsteps = [{{ wait = '2s', chance = 0.05 }}]\n{objective}"
        )))
    };
    assert_eq!(with(""), [MissKind::MaxFailed]);
    assert_eq!(with("objective = 'none'"), []);
    assert_eq!(with("objective = { max_failed = 0.1, p90 = '1s' }"), []);
    assert_eq!(with("objective = { max_failed = 0.1, p99 = '1h' }"), [MissKind::P99], "a failure is infinitely slow");
}

#[test]
fn each_percentile_has_its_own_limit() {
    let run = outcome(
        "arrival = { poisson = 100 }\nsteps = [{ wait = { uniform = ['0s', '100ms'] } }]\n\
         objective = { p50 = '55ms', p90 = '85ms', p99 = '100ms', p999 = '95ms' }",
    );
    assert_eq!(missed(&run), [MissKind::P90, MissKind::P999]);
}

#[test]
fn slow_calls_miss_the_slo_of_their_scope() {
    let with =
        |slo: &str| missed(&outcome(&format!("arrival = {{ poisson = 5 }}\nsteps = [{}]\n{slo}", get("'1500ms'"))));
    assert_eq!(with("[slo]\ncluster = '1m'"), [MissKind::CallLatency, MissKind::Slo]);
    assert_eq!(with("[slo]\nresource = '2s'"), []);
}

#[test]
fn a_task_that_finishes_nothing_misses() {
    assert!(missed(&outcome("arrival = { once = 1 }\nsteps = [{ wait = '1h' }]")).contains(&MissKind::Starved));
}

#[test]
fn the_apiserver_is_called_short_of_cpu_only_if_clients_wait_for_it() {
    let is_short = |name: &str| {
        let run = crate::support::simulate(&format!("extends = '{name}'\nduration = '30s'"));
        run.assumptions.iter().any(|assumption| assumption.contains("short of CPU"))
    };
    assert_eq!(["cluster-100", "list-flood"].map(is_short), [false, true]);
}

#[test]
fn a_miss_gives_the_figure_of_the_tables_and_never_reads_as_its_limit() {
    let message = |work: &str| {
        let task = format!("arrival = {{ every = '1s' }}, steps = [{{ wait = '{work}' }}], objective.p99 = '100ms'");
        crate::support::simulate(&format!("workload.app.task.t = {{ {task} }}")).misses[0].message.clone()
    };
    assert!(message("123.44ms").contains("was 123ms (allowed: 100ms)"));
    assert!(message("100.01ms").contains("was just over 100ms (allowed: 100ms)"));
    let outcome = throttlesim::sim::run(&crate::support::load("lessons/green-sli", &[]), 1);
    let miss = outcome.misses.iter().find(|miss| miss.objective == MissKind::MaxFailed).unwrap();
    assert!(miss.message.starts_with(&throttlesim::units::percent(outcome.tasks[&miss.subject].failed_share())));
}

#[test]
fn the_time_of_a_429_is_a_refusal_and_not_a_wait_for_etcd() {
    let outcome = throttlesim::sim::run(&crate::support::load("lessons/green-sli", &[]), 1);
    let rejected = outcome.tasks.values().find(|task| task.rejected.0 > 0.0).unwrap();
    assert_eq!(rejected.failed_ms.keys().collect::<Vec<_>>(), [&Cause::ServerCpu, &Cause::Refusal]);
}
