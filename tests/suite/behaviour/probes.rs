//! The kubelet's probes, and a container's memory limit.

use throttlesim::measure::{MissKind, Outcome};

use crate::support::simulate;

/// A replica with these further keys, and a client that calls it ten times a second.
fn probed(tables: &str) -> Outcome {
    simulate(&format!(
        "duration = '5m'
        warmup = '0s'
        workload.client.task.call = {{ arrival = {{ every = '100ms' }}, steps = [{{ call = 'app.serve' }}] }}
        [workload.app]
        task.serve.steps = [{{ wait = '1ms' }}]
        {tables}"
    ))
}

fn tripped(outcome: &Outcome, task: &str) -> f64 {
    outcome.tasks[task].probe.unwrap().tripped.0
}

#[test]
fn three_time_outs_in_a_row_restart_a_throttled_container() {
    let outcome = probed(
        "cpu = { node_cores = 8, limit = 1, gomaxprocs = 'node' }
        task.fan = { arrival = { once = 600 }, start = '10s', steps = [{ cpu = '100ms' }], objective = 'none' }
        task.healthz = { probe = { kind = 'liveness' }, arrival = { every = '20s' } }",
    );
    assert!(outcome.workloads["app"].restarts.0 >= 1.0);
    assert_eq!(outcome.misses[0].objective, MissKind::Probe);
}

#[test]
fn the_back_off_doubles_with_each_kill() {
    // Each life lasts 21 to 31 s, and is followed by 10, 20, 40, 80 and 160 s.
    let outcome = probed("task.healthz = { probe = { kind = 'liveness' }, steps = [{ wait = '2s' }] }");
    assert_eq!([tripped(&outcome, "app.healthz"), outcome.tasks["app.healthz"].timed_out.0], [5.0, 15.0]);
}

#[test]
fn a_probe_waits_for_the_one_before_it() {
    let outcome =
        probed("task.readyz = { probe = { kind = 'readiness' }, timeout = '30s', steps = [{ wait = '1m' }] }");
    assert_eq!(outcome.tasks["app.readyz"].started.0, 10.0);
}

#[test]
fn single_failures_do_no_harm_and_load_does_not_multiply_probes() {
    let outcome = probed(
        "load = 5
        task.healthz = { probe = { kind = 'liveness', failure_threshold = 9 }, steps = [{ wait = '2s', chance = 0.3 }] }",
    );
    assert!(outcome.tasks["app.healthz"].timed_out.0 > 2.0 && outcome.misses.is_empty(), "{:?}", outcome.misses);
    assert_eq!(outcome.tasks["app.healthz"].started.0, 30.0);
}

#[test]
fn an_unready_replica_takes_no_calls_and_is_not_restarted() {
    let outcome = probed("task.readyz = { probe = { kind = 'readiness' }, steps = [{ wait = '2s' }] }");
    assert_eq!([tripped(&outcome, "app.readyz"), outcome.workloads["app"].restarts.0], [1.0, 0.0]);
    assert!((210.0..=310.0).contains(&outcome.tasks["client.call"].ok.0));
}

#[test]
fn a_startup_probe_holds_the_liveness_probe_back_until_the_cache_is_filled() {
    let slow_start = "start = '0s'
        informer.pods = { returns = 1000, per_item = '60ms' }
        task.healthz.probe = { kind = 'liveness', needs_sync = true }";
    let with_startup = |failures| {
        probed(&format!("{slow_start}\ntask.started.probe = {{ kind = 'startup', failure_threshold = {failures} }}"))
    };
    assert!(tripped(&probed(slow_start), "app.healthz") >= 4.0);
    let (patient, hasty) = (with_startup(10), with_startup(2));
    assert_eq!([patient.workloads["app"].restarts.0, patient.tasks["app.started"].ok.0], [0.0, 1.0]);
    assert!(tripped(&hasty, "app.started") >= 4.0 && hasty.tasks["app.healthz"].started.0 == 0.0);
}

#[test]
fn an_informers_first_list_kills_a_client_whose_cache_would_not_fit() {
    let kills = |limit: &str| {
        let scenario = format!(
            "resource.pods = {{ count = 20000, size = '8kB' }}
            workload.app = {{ start = '0s', informer.pods = {{}}, memory = {{ limit = '{limit}' }} }}"
        );
        simulate(&scenario).workloads["app"].memory.unwrap().oom_kills.0
    };
    assert!(kills("256Mi") >= 2.0 && kills("4Gi") == 0.0);
}
