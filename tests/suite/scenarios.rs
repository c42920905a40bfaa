//! Each built-in scenario shows the effect that it is there for.

use throttlesim::measure::{Cause, MissKind, Outcome, Verdict, main_cause};
use throttlesim::scenario::{Document, EXAMPLES};
use throttlesim::sim;

use crate::support::{assert_near, load, p99, throttlesim};

fn run_seed(name: &str, overrides: &[&str], seed: u64) -> Outcome {
    sim::run(&load(name, overrides), seed)
}

fn run(name: &str, overrides: &[&str]) -> Outcome {
    run_seed(name, overrides, 1)
}

fn met(name: &str, overrides: &[&str]) -> Outcome {
    let outcome = run(name, overrides);
    assert_eq!(outcome.verdict, Verdict::Met, "{name} {overrides:?}: {:#?}", outcome.misses);
    outcome
}

fn misses(outcome: &Outcome, subject: &str, objective: MissKind) -> bool {
    outcome.misses.iter().any(|miss| miss.subject == subject && miss.objective == objective)
}

fn slowest_cause(outcome: &Outcome, task: &str) -> Cause {
    main_cause(&outcome.tasks[task].slowest_ms).unwrap().0
}

#[test]
fn each_problem_is_missed_and_its_fix_is_met_whatever_the_seed() {
    let pairs = [
        ("list-flood", "operator.reconcile", MissKind::P99, "list-flood-isolated"),
        ("gomaxprocs-node", "app.serve", MissKind::P99, "gomaxprocs-limit"),
        ("probe-loop", "operator.healthz", MissKind::Probe, "probe-loop-saved"),
        ("lost-lease", "operator.leader_election", MissKind::Lease, "lost-lease-saved"),
        ("daemonset-storm", "operator.reconcile", MissKind::P99, "daemonset-storm-isolated"),
        ("oom-loop", "apiserver", MissKind::Memory, "oom-loop-saved"),
        ("custom-lists", "apiserver", MissKind::Memory, "custom-lists-cached"),
    ];
    for ((problem, subject, objective, fix), seed) in pairs.into_iter().flat_map(|pair| [1, 2, 3].map(|n| (pair, n))) {
        assert!(misses(&run_seed(problem, &[], seed), subject, objective), "{problem}, seed {seed}");
        assert_eq!(run_seed(fix, &[], seed).misses, [], "{fix}, seed {seed}");
    }
}

#[test]
fn a_flood_delays_its_neighbours_while_the_sli_is_met() {
    let (flooded, isolated) = (run("list-flood", &[]), run("list-flood-isolated", &[]));
    assert!(flooded.sli.iter().all(|row| row.met));
    assert!(p99(&flooded, "dashboard.show") > 5.0 * p99(&isolated, "dashboard.show"));
    assert_eq!(slowest_cause(&flooded, "operator.reconcile"), Cause::ApfQueue);
    assert!(isolated.levels["flood"].rejected.queue_full.0 > 0.0);
}

#[test]
fn each_way_to_confine_an_account_catches_it() {
    let ways = [
        ("confine-reads", "flood-reads"),
        ("confine-namespace", "monitoring"),
        ("confine-kube-system", "flood"),
        ("confine-existing-level", "catch-all"),
    ];
    for (name, level) in ways {
        assert_eq!(met(name, &[]).tasks["flood.list"].levels, [level]);
    }
    assert_eq!(run("confine-reads", &[]).tasks["flood.report"].levels, ["workload-low"]);
    // The usual schema misses an account in kube-system.
    let moved = run("list-flood-isolated", &["workload.flood.service_account=kube-system/flood"]);
    assert_eq!(moved.tasks["flood.list"].levels, ["workload-high"]);
}

#[test]
fn too_many_threads_are_throttled_and_a_higher_limit_helps_too() {
    let (node, limit) = (run("gomaxprocs-node", &[]), run("gomaxprocs-limit", &[]));
    assert_eq!(slowest_cause(&node, "app.serve"), Cause::CfsThrottled);
    assert!(node.workloads["app"].cpu.throttled_s > 10.0 * limit.workloads["app"].cpu.throttled_s);
    met("gomaxprocs-node", &["workload.app.cpu.limit=8"]);
}

#[test]
fn an_operator_that_loses_its_lease_restarts_and_lists_again() {
    let (lost, saved) = (run("lost-lease", &[]), run("lost-lease-saved", &[]));
    assert_eq!(lost.tasks["operator.leader_election"].levels, ["workload-low"]);
    assert!(lost.workloads["operator"].restarts.0 >= 1.0);
    assert!(lost.tasks["operator.secrets"].informer.unwrap().syncs.0 >= 1.0);
    assert_eq!(saved.tasks["operator.leader_election"].levels, ["leader-election"]);
    assert_eq!(saved.workloads["operator"].restarts.0, 0.0);
}

#[test]
fn a_level_of_its_own_bounds_a_daemonsets_bytes_and_it_still_syncs() {
    let (storm, isolated) = (run("daemonset-storm", &[]), run("daemonset-storm-isolated", &[]));
    assert!(misses(&storm, "apiserver", MissKind::MaxListBytes));
    assert!(storm.apiserver.peak_list_bytes.0 > 5.0 * isolated.apiserver.peak_list_bytes.0);
    assert_eq!(isolated.tasks["agent.pods"].informer.unwrap().unsynced.0, 0.0);
}

#[test]
fn a_throttled_webhook_holds_seats_that_others_need() {
    let slow = run("slow-webhook", &[]);
    assert!(misses(&slow, "operator.reconcile", MissKind::P99) && slow.sli.iter().all(|row| row.met));
    assert_eq!(slowest_cause(&slow, "operator.reconcile"), Cause::ApfQueue);
    met("slow-webhook", &["workload.policy.cpu.limit=none"]);
}

#[test]
fn pricing_lists_by_size_trades_memory_for_queueing() {
    let (old, new) = (run("upgrade-1.33", &[]), met("upgrade-1.35", &[]));
    assert!(misses(&old, "apiserver", MissKind::MaxListBytes));
    assert!(old.apiserver.peak_list_bytes.0 > 5.0 * new.apiserver.peak_list_bytes.0);
    assert_eq!(slowest_cause(&new, "gitops.releases"), Cause::ApfQueue);
}

#[test]
fn a_pod_start_passes_through_every_component_in_its_own_level() {
    let cluster = met("cluster-100", &[]);
    let created = cluster.tasks["controller-manager.create-pod"].ok.0;
    assert_near(created, 2.0 * 600.0, 0.1);
    for (task, level) in
        [("scheduler.bind", "workload-high"), ("kubelet.start-pod", "system"), ("operator.label", "workload-low")]
    {
        assert_near(cluster.tasks[task].ok.0, created, 0.01);
        assert_eq!(cluster.tasks[task].levels, [level]);
    }
    assert_near(cluster.tasks["kubelet.node_lease"].attempts.0, 100.0 * 600.0 / 10.2, 0.02);
    assert_eq!(cluster.tasks["kubelet.node_lease"].levels, ["node-high"]);
}

/// A node's lease, its status, and the tokens of its 30 pods.
const NODE_REQUESTS_PER_SECOND: f64 = 1.0 / 10.2 + 1.0 / 300.0 + 30.0 / 2_886.0;
/// Those of the kubelet, kube-proxy and the network agent, and one for each pod's ConfigMap.
const NODE_WATCHES: f64 = 5.0 + 3.0 + 4.0 + 30.0;
/// A watch is renewed after 5 to 10 minutes, and that of a ConfigMap after 30 to 60.
const NODE_RENEWALS_PER_SECOND: f64 = 12.0 / 450.0 + 30.0 / 2_700.0;
/// An idle node's requests and renewed watches.
const NODE_ATTEMPTS_PER_SECOND: f64 = NODE_REQUESTS_PER_SECOND + NODE_RENEWALS_PER_SECOND;

#[test]
fn five_thousand_nodes_send_what_their_nodes_and_pod_starts_add_up_to() {
    let cluster = met("cluster-5000", &["duration=30s", "warmup=10s"]);
    let pod_starts = cluster.tasks["controller-manager.create-pod"].ok.0;
    // Three standard deviations of a Poisson count.
    assert_near(pod_starts, 50.0 * 30.0, 0.08);
    let syncs = cluster.tasks["addon-gitops.sync"].attempts.0;
    let expected = 5_000.0 * NODE_ATTEMPTS_PER_SECOND * 30.0 + 22.0 * pod_starts + syncs;
    assert_near(cluster.apiserver.instances[0].attempts.0, expected, 0.01);
}

#[test]
fn two_hundred_pods_at_20_qps_take_eight_and_a_half_seconds() {
    let burst = ["workload.controller-manager.task.create-pod.arrival={ once = 200 }", "duration=20s"];
    let last = run("cluster-100", &burst).tasks["controller-manager.create-pod"].latency_ms.max.unwrap();
    assert_near(last, 1_000.0 * (200.0 - 30.0) / 20.0, 0.01);
}

#[test]
fn the_survivors_share_a_lost_apiservers_clients() {
    let outcome = run("apiserver-lost", &[]);
    assert_eq!(outcome.tasks["kubelet.node_lease"].lease.unwrap().lost.0, 0.0);

    // Without pod starts, nearly all requests come from the 600 nodes, of which each instance has 200 at first.
    let gone = ["dns", "monitoring", "autoscaler", "gitops"].map(|name| format!("workload.addon-{name}.replicas=0"));
    let idle = run("apiserver-lost", &[&gone[0], &gone[1], &gone[2], &gone[3], "cluster.pod_churn=0"]);
    let [first, second, lost] = [0, 1, 2].map(|index| idle.apiserver.instances[index].attempts.0);
    let before_the_loss = 200.0 * NODE_ATTEMPTS_PER_SECOND * 60.0;
    assert_near(lost, before_the_loss, 0.06);
    // The nodes that move open each watch once, and renew none in the four minutes that are left.
    let of_moved_nodes = 200.0 * (NODE_WATCHES + NODE_REQUESTS_PER_SECOND * 240.0);
    let of_own_nodes = 400.0 * NODE_ATTEMPTS_PER_SECOND * 300.0;
    let of_two_elections = 2.0 * 300.0 / 2.0;
    let sent_again: f64 = idle.tasks.values().map(|task| task.throttled.0).sum();
    assert_near(first + second, of_own_nodes + of_moved_nodes + of_two_elections + sent_again, 0.01);
    // Each of the 200 picks a survivor at random.
    assert_near(first, second, 0.1);
}

#[test]
fn a_restart_recovers_unless_there_are_too_many_seats() {
    let (recovers, stuck) = (met("apiserver-restart", &[]), run("apiserver-restart-stuck", &[]));
    let [recovered, never] = [&recovers, &stuck].map(|outcome| outcome.tasks["agent.pods"].informer.unwrap());
    assert!(recovered.all_synced_after_s.unwrap() > 20.0 && recovered.unsynced.0 == 0.0);
    assert!(never.all_synced_after_s.is_none() && never.unsynced.0 > 500.0);
    assert!(stuck.apiserver.cpu.cpu_cores_used > 3.5);
    let newer = run("apiserver-restart-stuck", &["apiserver.version=1.33"]);
    assert_eq!(newer.tasks["agent.pods"].informer.unwrap().unsynced.0, 0.0);
}

#[test]
fn pilot_converges_in_the_debounce_plus_the_pushes_over_the_limit() {
    for cores in [2.0, 4.0] {
        let pilot = met("istio-pilot", &[&format!("workload.istiod.cpu.limit={cores}"), "duration=1m"]);
        assert_near(pilot.tasks["istiod.push"].latency_ms.max.unwrap(), 100.0 + 2_000.0 * 3.0 / cores, 0.03);
    }
}

#[test]
fn mixers_miss_ratio_follows_the_lifetime_or_the_uses_of_an_entry() {
    let miss_ratio = |uses: u32| {
        let uses = format!("workload.sidecar.task.request.steps.0.cache.uses={uses}");
        let cache =
            met("istio-mixer", &[&uses, "workload.sidecar.replicas=20"]).tasks["sidecar.request"].cache.unwrap();
        cache.misses.0 / (cache.hits.0 + cache.misses.0)
    };
    // Each key is asked for 50 / 20 times a second, and an entry lasts 5 s.
    assert_near(miss_ratio(1_000), 1.0 / (1.0 + 2.5 * 5.0), 0.03);
    assert_near(miss_ratio(4), 1.0 / (1.0 + 4.0), 0.03);
}

#[test]
fn mixer_sheds_reports_that_it_cannot_keep_up_with() {
    let with_shed = |shed: &str| {
        let shed = format!("workload.telemetry.task.report.shed={shed}");
        run("istio-mixer", &["workload.telemetry.cpu.limit=2", "duration=5s", "warmup=2s", "drain=5s", &shed])
    };
    let (starved, unprotected) = (with_shed("{ always_admit = 20 }"), with_shed("none"));
    // Three cores' worth of reports meet a limit of two.
    assert!(starved.tasks["telemetry.report"].failed_share() > 1.0 / 3.0);
    assert!(p99(&starved, "telemetry.report") < p99(&unprotected, "telemetry.report") / 2.0);
    assert_eq!(starved.tasks["sidecar.request"].failed(), 0.0);
}

#[test]
fn examples_are_listed_and_print_as_files_that_load() {
    let listed: serde_json::Value = serde_json::from_str(&throttlesim(["examples", "-o", "json"]).1).unwrap();
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(listed.as_array().unwrap().len(), EXAMPLES.len());
    for entry in listed.as_array().unwrap() {
        let name = entry["name"].as_str().unwrap();
        let file = folder.path().join(name.replace('/', "-") + ".toml");
        std::fs::write(&file, throttlesim(["examples", name]).1).unwrap();
        assert_eq!(Document::load(file).unwrap().resolve().unwrap().title.as_deref(), entry["title"].as_str());
    }
    assert_eq!(throttlesim(["examples", "list-flod"]).0, 2);
}

#[test]
fn a_crash_loop_sustains_itself() {
    let looping = run("oom-loop", &[]);
    assert!(
        looping.apiserver.memory.oom_kills.0 >= 5.0 && looping.tasks["agent.pods"].informer.unwrap().unsynced.0 > 0.0
    );
}

#[test]
fn slow_disks_cost_the_leaders_their_leases_although_they_have_seats() {
    let [short, long] = ["slow-disk", "slow-disk-survived"].map(|name| run(name, &[]));
    assert_eq!(
        [&short, &long].map(|outcome| misses(outcome, "scheduler.leader_election", MissKind::Lease)),
        [true, false]
    );
    assert_eq!(short.levels["leader-election"].wait_ms.p99, Some(0.0));
    let report = throttlesim(["run", "slow-disk"]).1.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(report.contains("No priority level can help"));
}
