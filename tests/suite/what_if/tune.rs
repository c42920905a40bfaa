use serde_json::{Value, json};

use super::{Desk, ONE_WORKER};

/// Tunes `s.toml`, and checks the answer as a user would: through `run`, on seeds that `tune` never saw.
fn repaired(desk: &Desk, flags: &str) -> Value {
    let answer = desk.json(&format!("tune s.toml --runs 6{flags}"));
    assert_eq!(answer["finding"], "repaired", "{}", answer["diagnosis"]);
    let seeds = |seeds: &Value| seeds.as_array().unwrap().clone();
    assert!(seeds(&answer["comparison"]["seeds"]).iter().all(|seed| !seeds(&answer["search_seeds"]).contains(seed)));
    desk.write("fix.yaml", answer["yaml"].as_str().unwrap());
    let set: String = seeds(&answer["set"]).iter().map(|it| format!(" --set {}", it.as_str().unwrap())).collect();
    let manifests = if answer["apf_objects"] == "" { "" } else { " -f fix.yaml" };
    let check = "run s.toml --seed 1000 --runs 2 --check";
    assert_eq!([desk.status(check), desk.status(&format!("{check}{manifests}{set}"))], [1, 0]);
    assert!(!answer["yaml"].as_str().unwrap().contains("exempt"));
    assert!(manifests.is_empty() || desk.status("lint -f fix.yaml --strict") == 0);
    answer
}

fn built_in(name: &str) -> Desk {
    Desk::with(&format!("extends = '{name}'"))
}

#[test]
fn a_flood_is_confined() {
    let desk = built_in("list-flood");
    let answer = repaired(&desk, "");
    assert!(answer["changes"][1].as_str().unwrap().contains("`monitoring/flood`"), "{}", answer["changes"]);
    assert_eq!(answer["set"], json!([]));
}

#[test]
fn a_fix_that_lint_would_warn_of_is_passed_over() {
    repaired(&built_in("lessons/green-sli"), "");
}

#[test]
fn a_lease_gets_a_schema_and_nothing_else_changes() {
    let answer = repaired(&built_in("lost-lease"), "");
    let [change] = &answer["changes"].as_array().unwrap()[..] else { panic!("{}", answer["changes"]) };
    assert!(change.as_str().unwrap().ends_with("to level `leader-election`"));
}

#[test]
fn a_request_is_raised_beside_busy_neighbours() {
    let desk = Desk::with(
        "duration = '20s'
        workload.app.cpu = { node_cores = 2, request = '250m', gomaxprocs = 1, neighbours = [{ request = 1 }] }
        workload.app.task.serve = { arrival = { poisson = 130 }, steps = [{ cpu = '2ms' }], objective = { p99 = '18ms' } }",
    );
    let answer = repaired(&desk, "");
    assert!(answer["set"][0].as_str().unwrap().starts_with("workload.app.cpu.request="), "{}", answer["set"]);
    assert!(answer["commands"][0].as_str().unwrap().contains(r#""requests":{"cpu""#));
    assert!(desk.text("run s.toml").contains("short of CPU on a node that it shares"));
    let least = desk.json("capacity s.toml --vary workload.app.cpu.request --runs 2");
    assert!(least["find"] == "smallest" && least["value"].as_str().unwrap().ends_with('m'), "{}", least["value"]);
}

#[test]
fn gomaxprocs_comes_down_to_the_limit() {
    let answer = repaired(&built_in("gomaxprocs-node"), "");
    assert_eq!(answer["set"], json!(["workload.app.cpu.gomaxprocs=4"]));
    assert!(answer["commands"][0].as_str().unwrap().contains("patch deployment/app"));
}

#[test]
fn one_accounts_lists_are_kept_apart_from_its_writes_whatever_its_name() {
    let desk = Desk::with(
        r#"
        duration = "20s"
        warmup = "10s"
        apiserver = { max_requests_inflight = 40, max_mutating_requests_inflight = 20 }
        [workload.App_X.task]
        scan = { arrival = { closed = 200 }, steps = [{ api = "list secrets", cost = { wait = "1s" } }], objective = "none" }
        write = { arrival = { poisson = 10 }, steps = [{ api = "update configmaps" }], objective = { p99 = "50ms" } }
        "#,
    );
    assert!(repaired(&desk, "")["changes"][0].as_str().unwrap().starts_with("New level `app-x-"));
}

#[test]
fn two_faults_get_two_remedies() {
    let desk = Desk::with(&format!("extends = 'list-flood'\n{}", SHORT_OF_CPU.replace("1s", "20s")));
    let answer = repaired(&desk, "");
    assert_eq!((answer["changes"].as_array().unwrap().len(), answer["set"].as_array().unwrap().len()), (3, 1));
}

/// It needs 600m.
const SHORT_OF_CPU: &str = r#"
duration = "20s"
warmup = "1s"
[workload.web]
cpu = { node_cores = 8, limit = "250m", gomaxprocs = 1, overhead = false }
task.serve = { arrival = { every = "10ms" }, steps = [{ cpu = "5.5ms" }], objective = { p99 = "10ms" } }
"#;

#[test]
fn a_limit_is_raised_no_further_than_needed_and_written_into_its_deployment() {
    let desk = Desk::with(SHORT_OF_CPU);
    desk.write(
        "web.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, resourceVersion: '7'}, status: {replicas: 1},
          spec: {template: {spec: {containers: [{name: proxy}, {name: go, args: ['yes', '010'], resources: {limits: {cpu: 250m, memory: 1Gi}}}]}}}}",
    );
    desk.refuses("tune s.toml --workload web=web.yaml", "proxy, go");
    desk.refuses("tune s.toml --workload wbe=web.yaml", "`web`");
    let answer = repaired(&desk, " --workload web/go=web.yaml");
    assert_eq!((&answer["set"], &answer["commands"]), (&json!(["workload.web.cpu.limit=600m"]), &json!([])));
    let written: Value = serde_saphyr::from_str(answer["yaml"].as_str().unwrap()).unwrap();
    let go =
        json!({ "name": "go", "args": ["yes", "010"], "resources": { "limits": { "cpu": "600m", "memory": "1Gi" } } });
    let spec = json!({ "template": { "spec": { "containers": [{ "name": "proxy" }, go] } } });
    assert_eq!(
        written,
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web" }, "spec": spec })
    );
    assert_eq!(desk.json("tune s.toml --only apf --runs 2")["finding"], "nothing_helps");
}

#[test]
fn an_edited_default_level_is_kept_from_being_reverted() {
    // A hundred users with no group in common cannot be given a schema, so only their level can change.
    let desk = Desk::with(
        r#"
        duration = "10s"
        warmup = "0s"
        [workload.users]
        replicas = 100
        user = "user-{i}"
        task.get = { arrival = { once = 1 }, steps = [{ api = "get pods", cost = { wait = "100ms" } }], objective = { p99 = "150ms" } }
        "#,
    );
    let yaml = repaired(&desk, "")["yaml"].as_str().unwrap().to_string();
    let level: Value = serde_saphyr::from_str(&yaml).unwrap();
    assert_eq!(
        level["metadata"],
        json!({ "name": "global-default", "annotations": { "apf.kubernetes.io/autoupdate-spec": "false" } })
    );
}

#[test]
fn server_flags_change_only_if_allowed() {
    let desk = Desk::with(
        r#"
        duration = "20s"
        warmup = "20s"
        drain = "10s"
        apiserver = { max_requests_inflight = 10, max_mutating_requests_inflight = 5 }
        [workload.app.task.get]
        arrival = { closed = 25 }
        steps = [{ api = "get pods", cost = { wait = "500ms" } }]
        objective = { p90 = "550ms" }
        "#,
    );
    let without = desk.json("tune s.toml --runs 2");
    assert!(without["finding"] != "repaired" && without["set"] == json!([]), "{}", without["changes"]);
    assert!(repaired(&desk, " --allow-server-flags")["set"][0].as_str().unwrap().starts_with("apiserver.max_requests"));
}

#[test]
fn a_green_sli_is_not_bought_by_starving_a_client_with_an_objective() {
    // The SLI holds only if few of these calls run at once, and then few get done.
    let scenario = |objective: &str| {
        format!(
            r#"
            duration = "10s"
            warmup = "0s"
            drain = "20s"
            apiserver = {{ max_list_bytes = "40MB" }}
            resource.pods = {{ count = 1000, size = "8kB" }}
            [workload.app.task.list]
            arrival = {{ closed = 20 }}
            steps = [{{ api = "list pods", query = "resourceVersion=0", cost = {{ wait = "200ms" }} }}]
            {objective}
            [level.workload-low]
            lendable_percent = 0
            "#
        )
    };
    repaired(&Desk::with(&scenario("objective = 'none'")), "");
    let answer = Desk::with(&scenario("")).json("tune s.toml --runs 2");
    assert_ne!(answer["finding"], "repaired", "{}", answer["changes"]);
    assert!(answer["hints"][0].as_str().unwrap().contains("app.list, which may not be starved"));
}

#[test]
fn when_nothing_is_needed_or_nothing_helps_no_object_is_written() {
    let desk = Desk::with(ONE_WORKER);
    let slow = "tune s.toml --set workload.app.task.work.steps.0.wait=200ms";
    for (arguments, verdict, status) in [("tune s.toml", "NOTHING TO CHANGE", 0), (slow, "NOTHING HELPS", 1)] {
        assert!(desk.text(arguments).starts_with(verdict));
        assert!(desk.text(&format!("{arguments} -o yaml")).lines().all(|line| line.starts_with('#')));
        assert_eq!(desk.status(&format!("{arguments} --check")), status);
    }
}
