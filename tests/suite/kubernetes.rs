//! The rules of kube-apiserver and client-go around APF, each against the value that was measured or read upstream.

use throttlesim::measure::{MissKind, Outcome, TaskOutcome, Verdict};
use throttlesim::sim;

use crate::support::{assert_near, load, project, simulate};

fn run(name: &str, overrides: &[&str]) -> Outcome {
    let file = project(format!("tests/data/kubernetes/{name}.toml"));
    sim::run(&load(file.to_str().unwrap(), overrides), 1)
}

fn task(name: &str, overrides: &[&str], task: &str) -> TaskOutcome {
    run(name, overrides).tasks[task].clone()
}

fn p50(name: &str, overrides: &[&str], of: &str) -> f64 {
    task(name, overrides, of).latency_ms.p50.unwrap()
}

#[test]
fn a_consistent_list_waits_for_the_cache_only_while_etcd_is_written_elsewhere() {
    let p50 = |overrides: &[&str]| p50("consistent", overrides, "app.list");
    // The recording `consistent-lists` has these rates, and took 31.7 ms. A busy machine took 49 ms.
    assert_near(p50(&[]), 31.7, 0.1);
    // These bounds are that busy machine's.
    assert!(p50(&["workload.app.task.list.steps.0.query=resourceVersion=0"]) < 4.0);
    assert!(p50(&["workload.others.replicas=0"]) < 2.7);
    assert!(p50(&["workload.app.task.list.arrival.poisson=5"]) < 11.0);
    assert!(p50(&["workload.others.task.renew.steps.0.api=patch configmaps"]) < 4.0);
    assert!(p50(&["apiserver.version=1.30"]) < 4.0);
}

#[test]
fn a_list_stops_at_its_deadline_or_with_its_client_only_from_1_33() {
    let cpu_of_each = |overrides: &[&str]| 2.0 * (run("overdue", overrides).apiserver.cpu.cpu_cores_used);
    assert_near(cpu_of_each(&[]), 0.3, 0.05);
    assert_near(cpu_of_each(&["apiserver.version=1.32"]), 1.4, 0.05);
    let leaves = ["workload.app.task.list.steps.0.query=resourceVersion=0", "workload.app.task.list.timeout=300ms"];
    assert_near(cpu_of_each(&leaves), 0.3, 0.05);
    assert_near(cpu_of_each(&[leaves[0], leaves[1], "apiserver.version=1.32"]), 1.4, 0.05);
}

#[test]
fn a_write_frees_its_seats_at_its_deadline() {
    assert_near(task("deadline", &[], "app.create").seats_in_use, 40.0, 0.05);
}

#[test]
fn validating_webhooks_run_side_by_side_and_mutating_ones_in_turn() {
    let validating = ["webhook.a.kind=validating", "webhook.b.kind=validating", "webhook.c.kind=validating"];
    let in_server = |overrides: &[&str]| task("hooks", overrides, "app.create").breakdown_ms.server;
    assert_near(in_server(&validating), 311.0, 0.05);
    assert_near(in_server(&[]), 916.0, 0.05);
    assert_near(in_server(&validating[..2]), 600.0, 0.05);
}

#[test]
fn a_patch_or_an_apply_is_admitted_as_an_update() {
    for api in ["patch", "apply"].map(|verb| format!("workload.app.task.nudge.steps.0.api={verb} deployments")) {
        assert_near(p50("webhook-update-misses-patch", &[&api], "app.nudge"), 502.0, 0.01);
    }
}

#[test]
fn a_streaming_list_holds_its_seats_until_its_client_has_read_all_but_the_last_of_it() {
    let seconds_in_seats = |overrides: &[&str]| 60.0 * task("stream", overrides, "agent.secrets").seats_in_use / 10.0;
    // 4 MiB of the 12 MB fit in the client's buffer, and decoding all of them takes 6 s.
    assert_near(seconds_in_seats(&[]), 6.0 * (1.0 - 4.19 / 12.0), 0.02);
    let reads = ["workload.agent.informer.secrets.per_item=0s", "workload.agent.client.read_rate=1MB"];
    assert_near(seconds_in_seats(&reads), 12.0 - 4.19, 0.02);
    assert!(seconds_in_seats(&reads[..1]) < 0.5);
    let list =
        task("stream", &[reads[0], reads[1], "workload.agent.informer.secrets.watch_list=false"], "agent.secrets");
    assert_near(list.latency_ms.max, 12_000.0, 0.02);
}

#[test]
fn a_flood_of_429s_takes_the_servers_cpu() {
    let flooded = run("rejections", &[]);
    assert!(flooded.apiserver.cpu.cpu_cores_used > 1.9);
    assert!(flooded.misses.iter().any(|miss| miss.subject == "probe.livez"));
    assert_eq!(run("rejections", &["workload.flood.task.get.arrival.poisson=2000"]).verdict, Verdict::Met);
}

/// A server that stores 96 MB is back at 10 s. A client lists a hundred times a second.
fn after_a_restart(server: &str) -> Outcome {
    simulate(&format!(
        "duration = '20s'\nwarmup = '0s'\nresource.pods = {{ count = 12000, size = '8kB' }}\n[apiserver]\n{server}\n\
         [workload.app]\nclient.retries = 0\ntask.list.arrival.every = '10ms'\n\
         task.list.steps = [{{ api = 'list pods', query = 'resourceVersion=1', cost.wait = '1ms' }}]\n\
         [[change]]\nat = '5s'\nrestart_apiserver = 0\ndown = '5s'"
    ))
}

#[test]
fn a_restarted_server_refuses_lists_until_its_cache_is_full() {
    assert_near(after_a_restart("").tasks["app.list"].throttled.0 / 100.0, 1.7, 0.02);
    let old = &after_a_restart("version = '1.30'\nmax_requests_inflight = 100000").tasks["app.list"];
    assert_eq!(old.throttled.0, 0.0);
    assert_near(old.latency_ms.max, 1_700.0, 0.02);
}

#[test]
fn a_restarted_server_gets_clients_only_once_it_is_ready() {
    let served_by_first = |start: &str| {
        let run = simulate(&format!(
            "duration = '20s'\nwarmup = '0s'\nresource.pods = {{ count = 12000, size = '8kB' }}\napiserver.replicas = 2\n\
             [workload.app]\nreplicas = 20\nstart = '{start}'\ntask.get = {{ arrival.once = 1, steps = [{{ api = 'get pods' }}] }}\n\
             [[change]]\nat = '5s'\nrestart_apiserver = 0\ndown = '5s'"
        ));
        run.apiserver.instances[0].attempts.0
    };
    assert_eq!(served_by_first("12.8s"), 0.0);
    assert!(served_by_first("13s") > 0.0);
}

#[test]
fn a_graceful_shutdown_finishes_the_writes_that_a_kill_loses() {
    let failed = |grace: &str| {
        let run = simulate(&format!(
            "duration = '20s'\napiserver.replicas = 2\n[workload.app]\nreplicas = 20\n\
             task.put = {{ arrival.poisson = 2, steps = [{{ api = 'update pods', cost.wait = '900ms' }}] }}\n\
             [[change]]\nat = '5s'\nrestart_apiserver = 0\n{grace}"
        ));
        run.tasks["app.put"].failed()
    };
    assert!(failed("") > 5.0);
    assert_eq!(failed("grace = '2s'"), 0.0);
}

#[test]
fn a_watcher_that_cannot_keep_up_lists_again() {
    let syncs = |read_rate: &str| {
        let run = simulate(&format!(
            "resource.configmaps = {{ count = 10, size = '100kB' }}\n\
             workload.writer.task.put = {{ arrival.poisson = 10, steps = [{{ api = 'update configmaps' }}] }}\n\
             workload.reader = {{ client.read_rate = '{read_rate}', informer.configmaps = {{}} }}"
        ));
        run.tasks["reader.configmaps"].informer.unwrap().syncs.0
    };
    // At half the rate of the writes, it falls 75 s behind every 75 s.
    assert_near(syncs("500kB"), 600.0 / 75.0, 0.15);
    assert_eq!(syncs("2MB"), 0.0);
}

#[test]
fn without_a_rate_a_clientset_has_a_bucket_for_each_api_group() {
    assert_eq!(run("groups", &[]).verdict, Verdict::Met);
    assert_eq!(run("groups", &["workload.app.client.qps=5"]).verdict, Verdict::Missed);
    assert_eq!(run("groups", &["workload.app.task.deployments.steps.0.api=get secrets"]).verdict, Verdict::Missed);
}

#[test]
fn a_lease_that_shares_the_limiter_is_lost_behind_its_backlog() {
    let loses = |overrides: &[&str]| {
        run("lease-shares-limiter", overrides).misses.iter().any(|miss| miss.objective == MissKind::Lease)
    };
    assert!(loses(&["workload.op.leader_election.shares_limiter=true"]) && !loses(&[]));
}

#[test]
fn a_clientsets_list_does_not_send_the_clients_timeout() {
    assert_eq!(run("list-timeout", &[]).verdict, Verdict::Met);
    let gets = task("list-timeout", &["workload.app.task.list.steps.0.api=get configmaps"], "app.list");
    assert_near(gets.failed_share(), 0.5, 0.05);
}

#[test]
fn a_node_pauses_after_two_rounds_of_five_updates() {
    let lease = task("node-lease", &[], "kubelet.node_lease");
    assert_eq!(lease.attempts.0, (5.0 + 1.0 + 5.0) * lease.started.0);
    assert!((1_000.0..2_000.0).contains(&lease.attempts.0));
}

#[test]
fn from_1_36_a_reflectors_back_off_starts_afresh_every_two_minutes() {
    let tries = |overrides: &[&str]| task("backoff", overrides, "agent.pods").attempts.0 / 200.0;
    assert_near(tries(&[]), 34.0, 0.1);
    assert_near(tries(&["workload.agent.client.version=1.35"]), 18.0, 0.15);
}

#[test]
fn controller_runtime_has_dropped_its_limiter_and_then_its_shared_retry_bucket() {
    let attempts = |version: &str| {
        task("requeue", &[&format!("workload.operator.client.version={version}")], "operator.reconcile").attempts.0
    };
    assert_near(attempts("1.35"), 34_000.0, 0.05);
    assert_near(attempts("1.34"), 6_299.0, 0.05);
    let limited = ["workload.operator.client.version=1.32", "webhook.down.failure_policy=Ignore"];
    assert_near(task("requeue", &limited, "operator.reconcile").latency_ms.max, 1e3 * (2_000.0 - 30.0) / 20.0, 0.01);
}

#[test]
fn a_handler_that_ignores_its_callers_going_builds_a_backlog() {
    let longest =
        |overrides: &[&str]| task("handler-ignores-cancel", overrides, "policy.admit").latency_ms.max.unwrap();
    assert!(longest(&[]) <= 10_000.0);
    let ignores = "workload.policy.task.admit.ignores_cancel=true";
    // Six calls a second meet a limiter of five, so the wait grows by a fifth of the time that passes.
    assert_near(longest(&[ignores]), 1e3 * 360.0 / 5.0, 0.3);
    assert_near(longest(&[ignores, "duration=10m", "drain=10m"]), 1e3 * 660.0 / 5.0, 0.3);
}

#[test]
fn a_negative_qps_is_no_limiter() {
    let unlimited = task("qps-minus-one", &["workload.op.client.preset=client-go"], "op.t");
    assert_eq!(unlimited.breakdown_ms.client_limiter, Some(0.0));
}
