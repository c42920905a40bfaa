//! What each kind of step, and each distribution, does to an operation.

use throttlesim::measure::TaskOutcome;

use super::{assert_exact, assert_near, get, level_of, outcome, task};

const DB: &str = "[workload.db.task.query]\nsteps = [{ wait = '30ms' }]";

fn once(steps: &str, tables: &str) -> TaskOutcome {
    task(&format!("arrival = {{ once = 1 }}\nsteps = [{steps}]\n{tables}"))
}

fn often(steps: &str) -> TaskOutcome {
    task(&format!("arrival = {{ poisson = 500 }}\nsteps = [{steps}]"))
}

fn cpu(keys: &str) -> String {
    format!("[workload.app.cpu]\noverhead = false\nperiod_phase = '0s'\ntick_phase = '0s'\n{keys}")
}

#[test]
fn steps_add_up_and_cpu_is_a_delay_without_a_cpu_table() {
    let main = once("{ cpu = '5ms' }, { steps = [{ wait = '10ms' }, { cpu = '1ms' }], times = 3 }", "");
    assert_exact(main.breakdown_ms.cpu, 8.0);
    assert_exact(main.breakdown_ms.wait, 30.0);
    assert_exact(main.latency_ms.mean, 38.0);
}

#[test]
fn chance_runs_a_step_that_share_of_the_time() {
    assert_near(often("{ wait = '100ms', chance = 0.25 }").latency_ms.mean, 25.0, 0.03);
}

#[test]
fn distributions_have_the_stated_quantiles() {
    for (distribution, p50, p99) in [
        ("{ exponential = '10ms' }", 10.0 * 2f64.ln(), 10.0 * 100f64.ln()),
        ("{ uniform = ['10ms', '20ms'] }", 15.0, 19.9),
        ("{ lognormal = { p50 = '10ms', p99 = '80ms' } }", 10.0, 80.0),
        ("{ empirical = ['1ms', '7ms', '7ms', '50ms'] }", 7.0, 50.0),
    ] {
        let latency = often(&format!("{{ wait = {distribution} }}")).latency_ms;
        assert_near(latency.p50, p50, 0.03);
        assert_near(latency.p99, p99, 0.05);
    }
}

#[test]
fn copies_of_a_step_draw_their_own_times() {
    // The largest of four exponential times has a mean of 1 + 1/2 + 1/3 + 1/4.
    let main = often("{ parallel = [{ wait = { exponential = '12ms' } }], times = 4 }");
    assert_near(main.latency_ms.mean, 25.0, 0.02);
}

#[test]
fn parallel_reports_its_critical_path() {
    let main = once("{ parallel = [{ cpu = '10ms' }, { wait = '40ms' }] }", "");
    assert_exact(main.breakdown_ms.wait, 40.0);
    assert_exact(main.breakdown_ms.cpu, 0.0);
}

#[test]
fn max_concurrent_runs_branches_in_waves() {
    let main = once("{ parallel = [{ wait = '10ms' }], times = 7, max_concurrent = 3 }", "");
    assert_exact(main.latency_ms.mean, 30.0);
}

#[test]
fn branches_share_gomaxprocs() {
    let latency = |procs: u32| {
        once("{ parallel = [{ cpu = '2ms' }], times = 8 }", &cpu(&format!("gomaxprocs = {procs}"))).latency_ms.mean
    };
    assert_near(latency(1), 16.0, 0.01);
    assert_near(latency(4), 4.0, 0.01);
}

#[test]
fn work_beyond_the_quota_waits_for_the_next_period_unless_burst_covers_it() {
    let throttled = |keys: &str| once("{ cpu = '60ms' }", &cpu(keys)).breakdown_ms.cfs_throttled;
    assert_near(throttled("limit = '400m'"), 60.0, 0.07);
    assert_near(throttled("limit = '200m'\nperiod = '200ms'"), 160.0, 0.03);
    assert_exact(throttled("limit = '400m'\nburst = '40ms'"), 0.0);
}

#[test]
fn gomaxprocs_rules_follow_the_limit() {
    for (rule, procs) in [("node", 8.0), ("limit", 2.0), ("downward-api", 3.0), ("go1.25", 3.0)] {
        let tables = cpu(&format!("node_cores = 8\nlimit = 2.5\ngomaxprocs = '{rule}'"));
        let run = outcome(&format!("arrival = {{ once = 1 }}\nsteps = [{{ cpu = '1ms' }}]\n{tables}"));
        assert_eq!(run.workloads["app"].cpu.gomaxprocs.unwrap().0, procs, "{rule}");
    }
}

#[test]
fn allocation_costs_collections_and_a_higher_gogc_saves_some() {
    let collector_cores = |gogc: u32| {
        let tables = cpu(&format!("gc = {{ live_heap = '100MB', gogc = {gogc}, cycle_cpu = '100ms' }}"));
        let run =
            outcome(&format!("arrival = {{ every = '10ms' }}\nsteps = [{{ cpu = '1ms', alloc = '1MB' }}]\n{tables}"));
        run.workloads["app"].cpu.cpu_cores_used - 0.1
    };
    assert!(collector_cores(100) >= 0.1);
    assert_near(collector_cores(400), collector_cores(100) / 4.0, 0.2);
}

#[test]
fn per_item_counts_the_objects_of_the_last_list() {
    let steps = "{ api = 'list pods', returns = 200 }, { cpu = '1ms', per_item = '100us' }";
    assert_exact(once(steps, "").breakdown_ms.cpu, 21.0);
}

#[test]
fn call_waits_and_takes_on_the_callees_causes_but_send_does_not() {
    assert_exact(once("{ call = 'db.query' }", DB).breakdown_ms.wait, 30.0);
    let run = outcome(&format!("arrival = {{ once = 1 }}\nsteps = [{{ send = 'db.query' }}, {{ cpu = '1ms' }}]\n{DB}"));
    assert_exact(run.tasks["app.main"].latency_ms.mean, 1.0);
    assert_eq!(run.tasks["db.query"].ok.0, 1.0);
}

#[test]
fn a_call_that_times_out_fails_the_operation() {
    assert_eq!(once("{ call = 'db.query', timeout = '10ms' }", DB).timed_out.0, 1.0);
}

#[test]
fn a_sticky_caller_uses_one_replica() {
    let latency = |balance: &str| {
        let steps = format!("{{ parallel = [{{ call = 'db.query', balance = '{balance}' }}], times = 100 }}");
        once(&steps, &format!("{DB}\nworkers = 1\n[workload.db]\nreplicas = 10")).latency_ms.mean
    };
    assert_exact(latency("sticky"), 3000.0);
    assert!(latency("random").unwrap() < 750.0);
}

#[test]
fn a_failed_call_skips_the_remaining_steps() {
    let steps = format!("steps = [{}, {{ send = 'db.query' }}]", get("'1s'"));
    let level = level_of(2, "limit_response = 'Reject'");
    let run = outcome(&format!("arrival = {{ once = 5 }}\nclient = {{ retries = 0 }}\n{steps}\n{DB}\n{level}"));
    assert_eq!((run.tasks["app.main"].rejected.0, run.tasks["db.query"].started.0), (3.0, 2.0));
}
