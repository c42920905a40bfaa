//! Queues with exact answers.

use super::{assert_near, get, level_of, outcome_over};

const SERVERS: u32 = 10;
const SERVICE: &str = "{ exponential = '100ms' }";
const SERVICE_MS: f64 = 100.0;
const ERLANGS: f64 = 7.0;
const ARRIVAL: &str = "arrival = { poisson = 70 }";
const DURATION: &str = "2h";

/// The share of arrivals that find every server busy, when such arrivals are lost.
fn erlang_b() -> f64 {
    (1..=SERVERS).fold(1.0, |blocked, servers| ERLANGS * blocked / (f64::from(servers) + ERLANGS * blocked))
}

/// The mean wait when they queue instead, from Erlang's C formula.
fn mean_wait_ms() -> f64 {
    let spare = f64::from(SERVERS) - ERLANGS;
    let queued = f64::from(SERVERS) * erlang_b() / (spare + ERLANGS * erlang_b());
    queued * SERVICE_MS / spare
}

#[test]
fn workers_are_an_m_m_c_queue() {
    let run = outcome_over(DURATION, &format!("{ARRIVAL}\nworkers = {SERVERS}\nsteps = [{{ wait = {SERVICE} }}]"));
    assert_near(run.tasks["app.main"].breakdown_ms.worker_queue, mean_wait_ms(), 0.05);
}

#[test]
fn a_level_with_one_queue_is_an_m_m_c_queue() {
    let level = level_of(SERVERS, "queues = 1\nhand_size = 1\nqueue_length_limit = 1000");
    let run = outcome_over(DURATION, &format!("{ARRIVAL}\nsteps = [{}]\n{level}", get(SERVICE)));
    let level = &run.levels["workload-low"];
    assert_near(level.wait_ms.mean, mean_wait_ms(), 0.05);
    assert_near(level.seats_in_use, ERLANGS, 0.01);
}

#[test]
fn a_reject_level_is_an_m_m_c_c_queue_whatever_the_service_times() {
    let level = level_of(SERVERS, "limit_response = 'Reject'");
    for service in [SERVICE, "'100ms'"] {
        let keys = format!("{ARRIVAL}\nclient = {{ retries = 0 }}\nsteps = [{}]\n{level}", get(service));
        assert_near(outcome_over(DURATION, &keys).tasks["app.main"].failed_share(), erlang_b(), 0.03);
    }
}

#[test]
fn one_p_with_constant_work_is_an_m_d_1_queue() {
    let cpu = "[workload.app.cpu]\ngomaxprocs = 1\noverhead = false";
    let run = outcome_over("1h", &format!("arrival = {{ poisson = 60 }}\nsteps = [{{ cpu = '5ms' }}]\n{cpu}"));
    // Pollaczek and Khinchine. Go's order of service is not first come, first served, which leaves the mean alone.
    let load = 0.3;
    assert_near(run.tasks["app.main"].breakdown_ms.run_queue, load * 5.0 / (2.0 * (1.0 - load)), 0.04);
}

#[test]
fn eight_busy_threads_under_a_limit_of_four_stall_for_half_of_each_period() {
    let cpu = "[workload.app.cpu]\nnode_cores = 8\nlimit = 4\ngomaxprocs = 'node'\noverhead = false";
    let run = outcome_over("1m", &format!("arrival = {{ closed = 8 }}\nsteps = [{{ cpu = '1s' }}]\n{cpu}"));
    assert_near(run.tasks["app.main"].breakdown_ms.cfs_throttled, 1000.0, 0.02);
    assert_near(run.workloads["app"].cpu.cpu_cores_used, 4.0, 0.01);
    assert_near(run.workloads["app"].cpu.throttled_share(), 1.0, 0.01);
}
