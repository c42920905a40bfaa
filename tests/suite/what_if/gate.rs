//! What `compare --check` lets through.

use super::Desk;

const LEVEL: &str = "apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: flood}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 5, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
";
const SCHEMA: &str = "apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: flood}
spec:
  priorityLevelConfiguration: {name: flood}
  matchingPrecedence: 8900
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: monitoring, name: flood}}]
    resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true}]
";

/// `old.yaml` protects the flood's neighbours, and `dump.yaml` is the same as a cluster would give it.
fn protected() -> Desk {
    let desk = Desk::with("extends = 'list-flood'\nduration = '40s'");
    let old = format!("{LEVEL}---\n{SCHEMA}");
    desk.write("dump.yaml", &old.replace("metadata: {name: flood}", "metadata: {name: flood, uid: a1}"));
    desk.write("old.yaml", &old);
    desk.write("level.yaml", LEVEL);
    desk.write("other.yaml", &LEVEL.replace("flood", "other"));
    desk
}

#[test]
fn lost_throughput_fails_though_every_objective_is_met() {
    let desk = Desk::with(
        "duration = '1m'\n[workload.app]\ncpu = { node_cores = 8, limit = '4' }
        task.serve = { arrival = { closed = 8 }, steps = [{ cpu = '20ms' }] }",
    );
    assert_eq!(desk.status("run s.toml --check --set workload.app.cpu.limit=1"), 0);
    for (change, status) in [("cpu.limit=10m", 1), ("cpu.limit=1", 1), ("cpu.limit=3900m", 0), ("replicas=2", 0)] {
        for flag in ["", " --only-regressions"] {
            assert_eq!(
                desk.status(&format!("compare s.toml --check{flag} --set workload.app.{change}")),
                status,
                "{change}"
            );
        }
    }
}

#[test]
fn fewer_failures_do_not_hide_a_latency_and_more_do_not_flatter_it() {
    let desk = Desk::with(
        "[workload.app.task.serve]\narrival = { poisson = 20 }\ntimeout = '500ms'\nobjective = { p99 = '400ms' }
        steps = [{ wait = { exponential = '100ms' } }, { wait = '1ms' }]",
    );
    let task = "--set workload.app.task.serve";
    for change in [format!("{task}.timeout=none {task}.steps.1.wait=20s"), format!("{task}.timeout=200ms")] {
        assert!(desk.text(&format!("compare s.toml {change}")).starts_with("WORSE"), "{change}");
        assert_eq!(desk.status(&format!("compare s.toml {change} --check --only-regressions")), 1);
    }
}

#[test]
fn every_kind_of_miss_that_grows_is_a_regression() {
    let put = "duration = '2m'\n[workload.app.task.put]\narrival = { poisson = 10 }\n";
    let slow = "steps = [{ api = 'update pods', cost = { wait = { lognormal = { p50 = '100ms', p99 = '3s' } } } }]";
    let lists = "steps = [{ api = 'list pods' }]\n[apiserver]\nmax_list_bytes = '1kB'\n[resource.pods]\ncount = 100";
    for (scenario, change) in [
        (format!("{put}objective = 'none'\n{slow}"), "workload.app.task.put.steps.0.cost.wait=20s"),
        (format!("{put}{lists}"), "resource.pods.count=300"),
        (format!("{put}workers = 1\nsteps = [{{ wait = '110ms' }}]"), "workload.app.task.put.arrival.poisson=12"),
        (
            format!("{put}timeout = '1s'\nsteps = [{{ wait.exponential = '1s' }}]"),
            "workload.app.task.put.timeout=500ms",
        ),
    ] {
        let (desk, gate) = (Desk::with(&scenario), "compare s.toml --check --only-regressions");
        let statuses = ["run s.toml --check", gate, &format!("{gate} --set {change}")].map(|it| desk.status(it));
        assert_eq!(statuses, [1, 0, 1], "{change}");
    }
}

#[test]
fn a_change_that_does_nothing_passes_beside_a_rare_miss() {
    let desk = Desk::with(
        "duration = '1m'\n[workload.app.task.renew]\narrival = { every = '2s' }
        steps = [{ api = 'update leases', cost = { wait = { lognormal = { p50 = '10ms', p99 = '700ms' } } } }]",
    );
    let missed = desk.json("run s.toml --runs 20")["runs_missed"].as_u64().unwrap();
    assert!((1..10).contains(&missed), "{missed}");
    assert_eq!(desk.status("compare s.toml --runs 20 --check --set level.workload-low.shares=101"), 0);
}

#[test]
fn a_deletion_fails_and_an_addition_to_a_dump_passes() {
    let desk = protected();
    for (flags, status) in [
        ("--base old.yaml -f level.yaml", 1),
        ("--base old.yaml -f level.yaml --prune=false", 0),
        ("--base old.yaml -f old.yaml -f other.yaml", 0),
        ("--base dump.yaml -f other.yaml", 0),
        ("--base dump.yaml -f other.yaml --prune", 1),
    ] {
        assert_eq!(desk.status(&format!("compare s.toml --runs 3 --check {flags}")), status, "{flags}");
    }
    assert!(desk.text("compare s.toml --runs 3 --base old.yaml -f level.yaml").contains("Deleted: FlowSchema `flood`"));
}

#[test]
fn a_gate_that_cannot_tell_a_deletion_from_an_addition_stops() {
    let desk = protected();
    for files in ["--base old.yaml -f other.yaml", "--base dump.yaml -f level.yaml"] {
        for why in ["FlowSchema `flood`", "--prune"] {
            desk.refuses(&format!("compare s.toml --check {files}"), why);
        }
    }
}

#[test]
fn manifests_win_over_base_set_and_set_wins_over_both() {
    let desk = protected();
    desk.write("big.yaml", &format!("{}---\n{SCHEMA}", LEVEL.replace("Shares: 5", "Shares: 100")));
    let seats = |flags: &str| {
        let sides =
            desk.json(&format!("compare s.toml --runs 1 --base old.yaml --base-set level.flood.shares=2 {flags}"));
        [&sides["baseline"], &sides["variants"][0]].map(|it| it["result"]["levels"]["flood"]["nominal_seats"].as_u64())
    };
    assert_eq!(seats("-f big.yaml"), [Some(5), Some(174)]);
    assert_eq!(seats("-f big.yaml --set level.flood.shares=5"), [Some(5), Some(12)]);
}

#[test]
fn an_edit_that_the_server_would_undo_gains_nothing() {
    let desk = Desk::with("extends = 'lessons/shares'");
    for (annotations, headline) in [
        ("{apf.kubernetes.io/autoupdate-spec: 'true'}", "NO DIFFERENCE"),
        ("{}", "NO DIFFERENCE"),
        ("{apf.kubernetes.io/autoupdate-spec: 'false'}", "BETTER"),
    ] {
        let level = LEVEL.replace("flood}", &format!("workload-low, annotations: {annotations}}}"));
        desk.write("edit.yaml", &level.replace("Shares: 5", "Shares: 4000").replace("Reject", "Queue, queuing: {}"));
        let said = desk.text("compare s.toml -f edit.yaml --runs 4");
        assert!(said.contains(headline) && said.contains("autoupdate-spec") == (headline != "BETTER"), "{said}");
    }
}

#[test]
fn objects_that_change_nothing_are_named() {
    let desk = protected();
    let unused = |manifests: String| {
        desk.write("f.yaml", &manifests);
        desk.json("run s.toml -f f.yaml")["unused_input"].to_string()
    };
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\nspec: {}";
    assert_eq!(unused(format!("{LEVEL}---\n{SCHEMA}")), "[]");
    assert!(unused(format!("{LEVEL}---\n{SCHEMA}---\n{deployment}")).contains("Deployment `app`"));
    assert!(unused(SCHEMA.into()).contains("its level `flood` does not exist"));
    assert!(
        unused(format!("{LEVEL}---\n{}", SCHEMA.replace("monitoring", "elsewhere"))).contains("FlowSchema `flood`")
    );
    assert!(unused(LEVEL.into()).contains("priority level `flood`"));
}
