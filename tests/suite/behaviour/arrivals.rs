//! When operations start, and how many run at once.

use super::{assert_exact, assert_near, outcome, task};
use crate::support::simulate;

const STEP: &str = "steps = [{ wait = '100ms' }]";

#[test]
fn a_poisson_rate_is_per_replica() {
    let main = task(&format!("arrival = {{ poisson = 100 }}\n{STEP}\n[workload.app]\nreplicas = 4"));
    assert_near(main.started.0, 40_000.0, 0.02);
}

#[test]
fn every_brings_a_batch_from_start_until_stop() {
    let main = task(&format!("arrival = {{ every = '10s', batch = 3 }}\nstart = '15s'\nstop = '50s'\n{STEP}"));
    assert_eq!(main.started.0, 12.0);
}

#[test]
fn replicas_fire_together_only_when_given_a_start() {
    let queued = |start: &str| {
        let tables = "[workload.app]\nreplicas = 10\n[workload.db.task.query]\nworkers = 1\nsteps = [{ wait = '1ms' }]";
        let main =
            task(&format!("arrival = {{ every = '10s' }}\n{start}\nsteps = [{{ call = 'db.query' }}]\n{tables}"));
        main.breakdown_ms.worker_queue
    };
    assert_exact(queued("start = '1s'"), 4.5);
    assert_exact(queued(""), 0.0);
}

#[test]
fn once_fires_at_time_zero_and_workers_take_turns() {
    let main = task(&format!("arrival = {{ once = 6 }}\nworkers = 2\n{STEP}"));
    assert_eq!(main.ok.0, 6.0);
    assert_exact(main.breakdown_ms.worker_queue, 100.0);
    assert_exact(main.latency_ms.max, 300.0);
}

#[test]
fn a_closed_loop_waits_for_each_answer_and_then_thinks() {
    let main = task(&format!("arrival = {{ closed = 5, think = '400ms' }}\nstart = '0s'\n{STEP}"));
    assert_eq!(main.started.0, 1000.0);
    assert_exact(main.latency_ms.mean, 100.0);
}

#[test]
fn a_trace_gives_times_replicas_and_durations() {
    let trace = r#""at_ms,replica,work\n0,0,30\n0,1,50\n10,0,30\n""#;
    let main = task(&format!(
        "arrival = {{ trace = {trace} }}\nworkers = 1\nsteps = [{{ wait = {{ column = 'work' }} }}]\n\
         [workload.app]\nreplicas = 2"
    ));
    assert_exact(main.latency_ms.mean, (30.0 + 50.0 + 50.0) / 3.0);
}

#[test]
fn a_workload_starts_its_replicas_evenly_over_the_spread() {
    let workload = "[workload.app]\nreplicas = 10\nstart = '50s'\nspread = '100s'";
    let started = task(&format!("arrival = {{ once = 1 }}\n{STEP}\n{workload}")).started.0;
    assert_eq!(started, 5.0);
}

#[test]
fn a_timeout_counts_from_arrival() {
    let main = task(&format!("arrival = {{ once = 5 }}\nworkers = 1\ntimeout = '250ms'\n{STEP}"));
    assert_eq!((main.ok.0, main.timed_out.0), (2.0, 3.0));
}

#[test]
fn the_warmup_builds_a_backlog_but_is_not_counted() {
    let run = simulate(
        "duration = '10s'\nwarmup = '10s'\n[workload.app.task.main]\n\
         arrival = { every = '1s' }\nworkers = 1\nsteps = [{ wait = '2s' }]",
    );
    assert_eq!(run.tasks["app.main"].ok.0, 10.0);
    assert_exact(run.tasks["app.main"].breakdown_ms.worker_queue, 14_500.0);
}

#[test]
fn what_outlasts_the_drain_is_unfinished() {
    let main = task("arrival = { once = 4 }\nworkers = 1\nsteps = [{ wait = '100s' }]");
    assert_eq!((main.ok.0, main.unfinished.0), (2.0, 2.0));
}

#[test]
fn another_workload_leaves_the_load_unchanged_and_another_seed_does_not() {
    let load = "arrival = { poisson = 10 }\nsteps = [{ wait = { exponential = '1s' } }]";
    let alone = task(load);
    assert_eq!(outcome(&format!("{load}\n[workload.aaa.task.other]\n{load}")).tasks["app.main"], alone);
    let reseeded = simulate(&format!("seed = 2\nduration = '100s'\nwarmup = '0s'\n[workload.app.task.main]\n{load}"));
    assert_ne!(reseeded.tasks["app.main"], alone);
}

/// Hundreds of tasks have their successes booked in batches.
#[test]
fn a_task_has_the_same_figures_among_hundreds_of_others() {
    let among = |tasks: u32| {
        let keys =
            "arrival = { poisson = 5 }\nsteps = [{ api = 'get pods', cost = { wait = { exponential = '5ms' } } }]";
        let tables: String = (0..tasks).map(|task| format!("[workload.w{task}.task.own]\n{keys}\n")).collect();
        crate::support::simulate(&format!("duration = '10s'\nwarmup = '1s'\n{tables}")).tasks
    };
    let (few, many) = (among(100), among(300));
    assert!(many.values().all(|task| task.ok.0 > 0.0 && task.ok == task.started));
    for (name, task) in &few {
        let other = &many[name];
        assert_eq!((task.ok, task.attempts, task.latency_ms), (other.ok, other.attempts, other.latency_ms), "{name}");
        assert_eq!(task.slowest_ms, other.slowest_ms, "{name}");
    }
}
