//! client-go: the token bucket, retries and time-outs.

use super::{assert_exact, assert_near, get, level_of, outcome, task};

#[test]
fn the_last_of_a_burst_leaves_when_the_bucket_has_refilled_for_it() {
    let main =
        task(&format!("arrival = {{ once = 30 }}\nclient = {{ qps = 5, burst = 10 }}\nsteps = [{}]", get("'1ms'")));
    assert_exact(main.latency_ms.max, 4001.0);
    assert_exact(main.breakdown_ms.client_limiter, (1..=20).sum::<u32>() as f64 * 200.0 / 30.0);
}

#[test]
fn tasks_share_their_workloads_bucket_unless_they_have_a_client() {
    let limited = |own_client: &str| {
        let load = format!("arrival = {{ once = 10 }}\nsteps = [{}]", get("'1ms'"));
        task(&format!(
            "start = '1ms'\n{own_client}\n{load}\n[workload.app.task.first]\n{load}\n[workload.app.client]\nqps = 1\nburst = 10"
        ))
        .breakdown_ms
        .client_limiter
    };
    assert_exact(limited(""), 5499.0);
    assert_exact(limited("client = { qps = 1, burst = 10 }"), 0.0);
}

#[test]
fn a_rejected_call_comes_back_after_retry_after() {
    let level = level_of(1, "limit_response = 'Reject'");
    let main = task(&format!("arrival = {{ once = 2 }}\nsteps = [{}]\n{level}", get("'100ms'")));
    assert_eq!((main.ok.0, main.attempts.0, main.throttled.0), (2.0, 3.0, 1.0));
    assert_near(main.breakdown_ms.retry_backoff, 500.0, 0.001);
}

#[test]
fn a_call_fails_once_its_retries_are_used_up() {
    let level = level_of(1, "limit_response = 'Reject'");
    let main =
        task(&format!("arrival = {{ once = 2 }}\nclient = {{ retries = 2 }}\nsteps = [{}]\n{level}", get("'50s'")));
    assert_eq!((main.rejected.0, main.attempts.0), (1.0, 4.0));
}

#[test]
fn a_clients_timeout_shortens_the_queue_wait_but_a_tasks_does_not() {
    let second_call = |keys: &str| {
        let run = outcome(&format!("arrival = {{ once = 2 }}\n{keys}\nsteps = [{}]\n{}", get("'3s'"), level_of(1, "")));
        (run.levels["workload-low"].rejected.time_out.0, run.tasks["app.main"].ok.0)
    };
    assert_eq!(second_call("client = { timeout = '8s', retries = 0 }"), (1.0, 1.0));
    assert_eq!(second_call("timeout = '8s'"), (0.0, 2.0));
}

#[test]
fn an_abandoned_call_frees_its_seat() {
    let main = task(&format!(
        "arrival = {{ once = 1 }}\nstart = '1s'\nsteps = [{}]\n\
         [workload.app.task.impatient]\narrival = {{ once = 1 }}\ntimeout = '3s'\nsteps = [{}]\n{}",
        get("'1ms'"),
        get("'50s'"),
        level_of(1, "")
    ));
    assert_exact(main.breakdown_ms.apf_queue, 2000.0);
}

#[test]
fn protobuf_lists_cost_the_server_less() {
    let cpu = |encoding: &str| {
        let keys =
            "arrival = { every = '1s' }\nsteps = [{ api = 'list pods' }]\n[resource.pods]\ncount = 1000\nsize = '3kB'";
        task(&format!("client = {{ encoding = '{encoding}' }}\n{keys}")).server_ms.cpu.unwrap()
    };
    assert!(cpu("protobuf") < 0.9 * cpu("json"));
}
