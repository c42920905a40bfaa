//! A client that suffers misses, though nobody wrote an objective for it.

use serde_json::Value;

use super::Desk;

const LIMITED: &str = r#"
[workload.op]
client = { preset = "client-go" }
[workload.op.task.reconcile]
arrival = { poisson = 50 }
queue = { keys = 250 }
workers = 2
steps = [{ api = "get pods" }, { api = "update pods" }]
"#;

fn missed(result: &Value) -> Vec<&str> {
    result["misses"].as_array().unwrap().iter().map(|miss| miss["objective"].as_str().unwrap()).collect()
}

#[test]
fn a_long_wait_for_the_clients_own_limiter_misses_unless_it_is_allowed() {
    let desk = Desk::with(LIMITED);
    let result = desk.json("run s.toml");
    assert_eq!((missed(&result), &result["diagnosis"][0]["bottleneck"]["kind"]), (vec!["max_wait"], &"limiter".into()));
    for (set, status) in [
        ("workload.op.task.reconcile.objective.max_wait=1m", 1),
        ("workload.op.task.reconcile.objective.max_wait=none", 0),
        ("workload.op.task.reconcile.objective.p99=5m", 0),
        ("workload.op.objective.max_wait=5m", 0),
        ("workload.op.objective=none", 0),
        ("workload.op.objective.max_wait=5m --set workload.op.task.reconcile.objective.max_failed=2%", 0),
        ("workload.op.objective=none --set workload.op.task.reconcile.objective.max_failed=2%", 1),
    ] {
        assert_eq!(desk.status(&format!("run s.toml --check --set {set}")), status, "{set}");
    }
}

#[test]
fn capacity_finds_the_rate_that_the_limiter_allows() {
    let found = Desk::with(LIMITED).json("capacity s.toml --vary workload.op.task.reconcile.arrival.poisson");
    let rate: f64 = found["value"].as_str().unwrap().parse().unwrap();
    assert!(found["find"] == "largest" && (2.2..2.7).contains(&rate), "{rate}");
}

#[test]
fn an_informer_without_a_cache_for_minutes_misses() {
    let desk = Desk::with(
        "duration = '6m'\n[workload.op]\ninformer.pods = { objective.max_failed = '100%' }
        [[change]]\nat = '10s'\nrestart_apiserver = 0\ndown = '3m'",
    );
    assert!(missed(&desk.json("run s.toml")).contains(&"max_wait"));
    assert!(!missed(&desk.json("run s.toml --set change.0.down=20s")).contains(&"max_wait"));
}

#[test]
fn one_percent_over_any_capacity_misses_and_five_percent_under_it_does_not() {
    for bounded in [
        "cpu = { node_cores = 8, limit = '1', gomaxprocs = 1, overhead = false }\ntask.t.steps = [{ cpu = '10ms' }]",
        "task.t.workers = 2\ntask.t.steps = [{ wait = '20ms' }]",
        "client.qps = 100\ntask.t.steps = [{ api = 'get pods' }]",
    ] {
        let desk = Desk::with(&format!("duration = '5m'\n[workload.app]\n{bounded}\ntask.t.arrival.poisson = 101"));
        assert_eq!(desk.json("run s.toml --runs 20")["runs_missed"], 20, "{bounded}");
        let under = desk.json("run s.toml --runs 20 --set workload.app.task.t.arrival.poisson=95");
        assert!(!missed(&under).iter().any(|kind| ["demand", "backlog"].contains(kind)), "{bounded}");
    }
}

#[test]
fn a_task_that_cannot_back_up_has_no_growing_backlog() {
    let desk = Desk::with("[workload.app.task.job]\narrival = { poisson = 10 }\nsteps = [{ wait = '20s' }]");
    assert_eq!(desk.json("run s.toml --runs 200")["runs_missed"], 0);
}

#[test]
fn nothing_simulated_is_no_pass() {
    let desk = Desk::with(super::ONE_WORKER);
    for set in ["task.work.arrival.poisson=0", "replicas=0", "task.work.start=1h"] {
        assert_eq!(missed(&desk.json(&format!("run s.toml --set workload.app.{set}"))), ["idle"], "{set}");
    }
    let found = desk.json("capacity s.toml --vary workload.app.task.work.arrival.poisson=0,10,20,200 --runs 2");
    assert!(found["value"] == "20" && found["monotonic"] == true, "{found}");
}

#[test]
fn a_closed_loop_starts_at_its_steady_rate() {
    // Each client has a cycle of 10 s.
    for (think, wait) in [("{ exponential = '10s' }", "1ms"), ("{ uniform = ['0s', '20s'] }", "1ms"), ("'2s'", "8s")] {
        let desk = Desk::with(&format!(
            "duration = '2s'\nwarmup = '0s'\n[workload.app.task.t]
            arrival = {{ closed = 10000, think = {think} }}\nsteps = [{{ wait = '{wait}' }}]"
        ));
        for warmup in ["0s", "8s"] {
            let started = desk.json(&format!("run s.toml --set warmup={warmup}"))["tasks"]["app.t"]["started"].as_f64();
            crate::support::assert_near(started, 2_000.0, 0.08);
        }
    }
}

#[test]
fn many_clients_that_pause_need_the_cpu_of_the_same_rate() {
    let desk = Desk::with("");
    let advice = |load: &str| {
        let text = desk.text(&format!("cpu {load} --cpu 2ms --node-cores 8 --limit 3 --runs 2"));
        text.split(':').next().unwrap().to_owned()
    };
    assert_eq!(advice("--clients 10000 --think 10s"), advice("--rate 1000"));
}
