use serde_json::{Value, json};

use super::{Desk, ONE_WORKER};

fn first(desk: &Desk, arguments: &str) -> Value {
    desk.json(&format!("run {arguments}"))["diagnosis"][0].clone()
}

#[test]
fn the_built_in_faults_are_named() {
    let desk = Desk::with(ONE_WORKER);
    let flood = first(&desk, "list-flood");
    assert_eq!(
        [&flood["bottleneck"]["level"], &flood["bottleneck"]["holders"][0]["task"]],
        ["workload-low", "flood.list"]
    );
    assert_eq!(flood["next"], "throttlesim tune list-flood");
    let lease = first(&desk, "lost-lease");
    assert_eq!(
        [&lease["subjects"][0], &lease["bottleneck"]["holders"][0]["task"]],
        ["operator.leader_election", "operator.resync"]
    );
    let threads = first(&desk, "gomaxprocs-node --set duration=20s");
    assert_eq!([&threads["evidence"]["cause"], &threads["bottleneck"]["workload"]], ["cfs_throttled", "app"]);
    assert_eq!(desk.json("run s.toml")["diagnosis"], json!([]));
}

#[test]
fn the_cause_behind_a_symptom_is_found() {
    let task = "[workload.app.task.work]\narrival = { poisson = 50 }\nobjective = { p99 = '20ms' }";
    let callee = "[workload.db]\ncpu = { limit = '300m' }\ntask.query.steps = [{ cpu = '5ms' }]";
    for (keys, kind, (field, value)) in [
        ("steps = [{ wait = '30ms' }]".into(), "work", ("kind", "work")),
        ("workers = 1\nsteps = [{ wait = '19ms' }]".into(), "workers", ("key", "workload.app.task.work.workers")),
        // Its workers are all waiting for the limiter.
        (
            "workers = 2\nclient = { qps = 40, burst = 1 }\nsteps = [{ api = 'get pods' }]".into(),
            "limiter",
            ("key", "workload.app.task.work.client.qps"),
        ),
        (format!("steps = [{{ call = 'db.query' }}]\n{callee}"), "container", ("workload", "db")),
        (
            "workers = 1\nbatch = { max_age = '1s' }\nsteps = [{ wait = '1ms' }]".into(),
            "batching",
            ("task", "app.work"),
        ),
        ("shed = { qps = 5 }\nsteps = [{ wait = '1ms' }]".into(), "shedding", ("kind", "shedding")),
        (
            "steps = [{ api = 'get pods', cost = { cpu = '19ms' } }]\n[apiserver.cpu]\nnode_cores = 1".into(),
            "server_cpu",
            ("kind", "server_cpu"),
        ),
        (
            "steps = [{ api = 'create pods' }]\n[[change]]\nat = '5s'\nrestart_apiserver = 0\ndown = '5s'".into(),
            "outage",
            ("kind", "outage"),
        ),
    ] {
        let found = first(&Desk::with(&format!("duration = '20s'\nwarmup = '1s'\n{task}\n{keys}")), "s.toml");
        assert_eq!([&found["bottleneck"]["kind"], &found["bottleneck"][field]], [kind, value], "{found}");
    }
}

#[test]
fn a_slow_webhook_is_named_when_it_is_what_fills_the_seats() {
    let found = first(&Desk::with(""), "slow-webhook");
    let stall = &found["bottleneck"]["stall"];
    assert_eq!([&found["bottleneck"]["kind"], &stall["cause"]], ["level", "server_webhook"]);
    assert_eq!([&stall["container"]["workload"], &stall["container"]["throttled"]], [&json!("policy"), &json!(true)]);
    assert_eq!(first(&Desk::with(""), "lessons/shares")["bottleneck"]["stall"], Value::Null);
}

#[test]
fn only_tasks_that_were_active_with_the_victim_are_said_to_hold_its_seats() {
    for (lesson, only) in [("lessons/borrowing", "app.first-10s"), ("lessons/qps", "app.slow")] {
        let holders = &first(&Desk::with(""), lesson)["bottleneck"]["holders"];
        assert_eq!((&holders[0]["task"], &holders[1]), (&json!(only), &Value::Null), "{lesson}");
    }
}

#[test]
fn an_apiserver_that_is_mostly_idle_is_not_called_overloaded() {
    let scenario = "duration = '20s'\napiserver.cpu.node_cores = 2\n[workload.app.task.get]\nobjective.p99 = '50ms'\n\
                    steps = [{ api = 'get pods', cost.cpu = '10ms' }]";
    let said = |arrival: &str| {
        let found = first(&Desk::with(&format!("{scenario}\narrival = {arrival}")), "s.toml");
        assert_eq!(found["bottleneck"]["kind"], "server_cpu");
        found["explanation"].as_str().unwrap().contains("more work than the apiserver has CPU for")
    };
    assert_eq!(["{ every = '1s', batch = 40 }", "{ closed = 40 }"].map(said), [false, true]);
}

#[test]
fn a_lease_that_runs_out_while_its_holder_is_down_is_not_blamed_on_quick_renewals() {
    let scenario = "duration = '3m'\nworkload.nodes = { restart_delay = '70s', node_lease = {} }\n\
                    change = [{ at = '20s', restart = 'nodes' }]";
    assert_eq!(first(&Desk::with(scenario), "s.toml")["bottleneck"]["kind"], "restarts");
}

#[cfg(unix)]
#[test]
fn the_next_command_runs_as_printed() {
    let desk = Desk::with("");
    desk.write("it's$mine.toml", &ONE_WORKER.replace("10ms", "60ms"));
    let next = first(&desk, "it's$mine.toml --set title=a;b")["next"].as_str().unwrap().to_string();
    let script = next.replacen("throttlesim", "\"$0\"", 1);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_throttlesim")]).current_dir(desk.0.path());
    assert!(super::succeeded(shell.output().unwrap()).contains("met at 2 of 4 points"), "{next}");
}
