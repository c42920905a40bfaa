//! What `tune` writes for `kubectl`. `tests/rigs/patches` applies the same to a real apiserver.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use throttlesim::kube::{LevelKind, Objects, PriorityLevel, Version};
use throttlesim::report::tune::Manifests;
use throttlesim::source::Source;
use throttlesim::study::tune::{Change, Container, CpuChange, Edit, WorkloadManifest};

use super::Desk;
use crate::support::load;

/// It needs 600m.
const SHORT_OF_CPU: &str = r#"
duration = "10s"
warmup = "1s"
[workload.app]
cpu = { node_cores = 8, limit = "250m", gomaxprocs = 1, overhead = false }
task.serve = { arrival = { every = "10ms" }, steps = [{ cpu = "5.5ms" }], objective = { p99 = "10ms" } }
"#;
const TUNE: &str = "tune s.toml --runs 2 --workload app=app.yaml";

fn deployment(pod: Value) -> Value {
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "app" }, "spec": { "template": { "spec": pod } } })
}

/// A Deployment whose one container has this limit and these variables.
fn limited(limit: &str, env: Value) -> Value {
    deployment(json!({ "containers": [{ "name": "app", "resources": { "limits": { "cpu": limit } }, "env": env }] }))
}

fn literal(procs: &str) -> Value {
    json!({ "name": "GOMAXPROCS", "value": procs })
}

fn downward(resource: &str) -> Value {
    json!({ "name": "GOMAXPROCS", "valueFrom": { "resourceFieldRef": { "resource": resource } } })
}

fn desk_with(object: &Value) -> Desk {
    let desk = Desk::with(SHORT_OF_CPU);
    desk.write("app.yaml", &serde_saphyr::to_string(object).unwrap());
    desk
}

fn manifest(object: &Value, container: &str) -> WorkloadManifest {
    WorkloadManifest::parse(&Source::new("app.json", object.to_string()), Some(container), Version::default()).unwrap()
}

fn limit(to: Option<u32>) -> Edit {
    Edit::Limit { container: Container::Workload("app".into()), from: 4000, to }
}

fn gomaxprocs(workload: &str, to: u32) -> Edit {
    Edit::Gomaxprocs { container: Container::Workload(workload.into()), from: 8, to }
}

/// What is written for a change that is made by hand, since a search cannot be told what to find. `known` gives the
/// containers of the workloads `app` and `proxy`.
fn written(edits: &[Edit], known: &[(&str, &Value)]) -> (Vec<Value>, Manifests) {
    let mut model = load("gomaxprocs-node", &[]);
    model.workloads.push(model.workloads[0].clone());
    model.workloads[1].name = "proxy".into();
    let known: BTreeMap<_, _> = known.iter().map(|&(name, object)| (name.into(), manifest(object, name))).collect();
    let manifests = Manifests::new(&Change::default().with(edits.to_vec()), &model, &known);
    (serde_saphyr::from_str_multiple(&manifests.yaml).unwrap(), manifests)
}

fn pod(object: &Value) -> &Value {
    &object["spec"]["template"]["spec"]
}

#[test]
fn a_manifest_with_another_limit_is_refused_and_the_remedy_works() {
    let desk = desk_with(&limited("100m", json!([])));
    desk.refuses(TUNE, "the CPU limit of container `app` is 100m here, but 250m in the scenario");
    desk.refuses(TUNE, "app.yaml:12:");
    desk.refuses(TUNE, "`--set workload.app.cpu.limit=100m`");
    let answer = desk.json(&format!("{TUNE} --set workload.app.cpu.limit=100m"));
    let object: Value = serde_saphyr::from_str(answer["yaml"].as_str().unwrap()).unwrap();
    let limit = pod(&object)["containers"][0]["resources"]["limits"]["cpu"].as_str().unwrap();
    assert_eq!(answer["finding"], "repaired");
    assert_eq!(answer["set"], json!([format!("workload.app.cpu.limit={limit}")]));

    desk_with(&deployment(json!({ "containers": [{ "name": "app" }] }))).refuses(TUNE, "cpu.limit=none`");
}

#[test]
fn gomaxprocs_must_agree_at_every_limit_that_may_be_tried() {
    let remedy = |object: &Value, rule: &str| {
        let model = load("gomaxprocs-node", &[&format!("workload.app.cpu.gomaxprocs={rule}")]);
        let found = manifest(object, "app").disagreements(&model.workloads[0].cpu.unwrap());
        found.into_iter().map(|it| format!("{}={}", it.remedy.0, it.remedy.1)).collect::<String>()
    };
    let from_secret = json!({ "name": "GOMAXPROCS", "valueFrom": { "secretKeyRef": { "name": "s", "key": "k" } } });
    let mut from_proxy = downward("limits.cpu");
    from_proxy["valueFrom"]["resourceFieldRef"]["containerName"] = "proxy".into();
    // The limit is 4, and the node has 8 cores.
    for (variable, rule, expected) in [
        (literal("8"), "8", ""),
        (literal("8"), "node", ""),
        (literal("2"), "node", "gomaxprocs=2"),
        (literal("4"), "go1.25", "gomaxprocs=4"),
        (literal("auto"), "go1.25", ""),
        (downward("limits.cpu"), "downward-api", ""),
        (downward("limits.cpu"), "4", "gomaxprocs=downward-api"),
        (downward("requests.cpu"), "downward-api", "gomaxprocs=4"),
        (from_proxy, "downward-api", "gomaxprocs=4"),
        (from_secret, "3", ""),
    ] {
        let mut object = limited("4", json!([variable]));
        let proxy = json!({ "name": "proxy", "resources": { "limits": { "cpu": 4 } } });
        object["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().push(proxy);
        assert_eq!(remedy(&object, rule), expected, "{variable} against {rule}");
    }
}

#[test]
fn gomaxprocs_is_read_from_a_config_map_in_the_same_file() {
    let mut object = limited("250m", json!([]));
    object["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{ "configMapRef": { "name": "go" } }]);
    let map =
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "go" }, "data": { "GOMAXPROCS": "6" } });
    let desk = desk_with(&json!({ "apiVersion": "v1", "kind": "List", "items": [map, object] }));
    desk.refuses(TUNE, "`--set workload.app.cpu.gomaxprocs=6`");

    let unread = desk_with(&object).text(&format!("{TUNE} -o yaml"));
    assert!(unread.contains("Check that container `app` will run with 1."), "{unread}");
}

#[test]
fn what_cannot_be_written_is_refused() {
    desk_with(&limited("250m", json!([literal("2"), literal("1")]))).refuses(TUNE, "GOMAXPROCS is set twice");

    let mut job = limited("250m", json!([]));
    job["apiVersion"] = "batch/v1".into();
    job["kind"] = "Job".into();
    desk_with(&job).refuses(TUNE, "for another kind, leave out `--workload`");

    let shared = json!({ "resources": { "limits": { "cpu": "250m" } }, "containers": [{ "name": "app" }] });
    desk_with(&deployment(shared)).refuses(TUNE, "the whole pod has a lower limit");

    let requesting = json!({ "name": "app", "resources": { "requests": { "cpu": 2 }, "limits": { "cpu": 4 } } });
    let requesting = manifest(&deployment(json!({ "containers": [requesting] })), "app");
    let takes =
        |limit| requesting.check_takes(CpuChange { request: None, limit: Some(limit), gomaxprocs: None }).is_ok();
    assert_eq!([Some(1999), Some(2000), None].map(takes), [false, true, true]);
}

#[test]
fn a_workload_or_a_container_is_given_once() {
    let desk = desk_with(&limited("250m", json!([])));
    desk.refuses(&format!("{TUNE} --workload app/app=app.yaml"), "given twice for `app`");

    desk.write(
        "s.toml",
        &format!("{SHORT_OF_CPU}[workload.b.task.t]\narrival = {{ poisson = 1 }}\nsteps = [{{ wait = '1ms' }}]"),
    );
    desk.refuses(&format!("{TUNE} --workload b=app.yaml"), "is given for two workloads");
    desk.write("other.yaml", &limited("1", json!([])).to_string());
    desk.refuses(&format!("{TUNE} --workload b=other.yaml"), "two different manifests of Deployment `app`");
}

#[test]
fn a_manifest_that_gets_no_edit_is_named() {
    let desk = desk_with(&limited("250m", json!([])));
    let is_named = |flags: &str| {
        let output = desk.command(&format!("{TUNE}{flags}")).output().unwrap();
        String::from_utf8(output.stderr).unwrap().contains("`--workload` has no effect for `app`")
    };
    assert_eq!(
        ["", " --only apf", " --set workload.app.task.serve.steps.0.cpu=1ms"].map(is_named),
        [false, true, true]
    );
}

#[test]
fn a_removed_limit_is_null_and_leaves_the_request_as_it_was() {
    let resources = |object: &Value, to| {
        let (objects, manifests) = written(&[limit(to)], &[("app", object)]);
        assert_eq!(manifests.yaml.contains("without `--server-side`"), to.is_none());
        pod(&objects[0])["containers"][0]["resources"].clone()
    };
    let mut object = limited("4", json!([]));
    assert_eq!(resources(&object, None), json!({ "limits": { "cpu": null }, "requests": { "cpu": "4" } }));
    assert_eq!(resources(&object, Some(6000)), json!({ "limits": { "cpu": "6" } }));
    object["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = json!({ "cpu": "1" });
    assert_eq!(resources(&object, None), json!({ "limits": { "cpu": null }, "requests": { "cpu": "1" } }));

    let reads_request = limited("4", json!([downward("requests.cpu")]));
    assert_eq!(resources(&reads_request, Some(6000)), json!({ "limits": { "cpu": "6" }, "requests": { "cpu": "4" } }));
}

#[test]
fn a_container_and_its_native_sidecar_are_edited_in_one_object() {
    let with = |proxy: Value, app: Value| {
        deployment(json!({
            "initContainers": [{ "name": "setup" }, { "name": "proxy", "restartPolicy": "Always", "env": [proxy] }],
            "containers": [{ "name": "app", "env": [app] }],
        }))
    };
    let object = with(literal("8"), downward("limits.cpu"));
    let (objects, _) =
        written(&[gomaxprocs("app", 4), gomaxprocs("proxy", 2)], &[("app", &object), ("proxy", &object)]);
    assert_eq!(objects, [with(literal("2"), json!({ "name": "GOMAXPROCS", "value": "4", "valueFrom": null }))]);
    desk_with(&object).refuses("tune s.toml --workload app/setup=app.yaml", "This has: app, proxy");
}

#[test]
fn a_command_names_its_container_and_cannot_add_one() {
    let env = json!([{ "name": "GOMAXPROCS", "$patch": "delete" }, literal("4")]);
    for (edits, container) in [
        (vec![limit(Some(6000))], json!({ "name": "app", "resources": { "limits": { "cpu": "6" } } })),
        (vec![gomaxprocs("app", 4)], json!({ "name": "app", "env": env })),
        (
            vec![limit(None), gomaxprocs("app", 4)],
            json!({ "name": "app", "resources": { "limits": { "cpu": null } }, "env": env }),
        ),
    ] {
        // The container has no image, so the server refuses the patch unless one of this name exists.
        let patch = json!({ "spec": { "template": { "spec": { "containers": [container] } } } });
        assert_eq!(written(&edits, &[]).1.commands, [format!("kubectl -n default patch deployment/app -p '{patch}'")]);
    }
}

#[test]
fn an_edited_level_loses_what_the_edit_drops_and_nothing_else() {
    let today = "{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration,
        metadata: {name: workload-low, labels: {team: a}, annotations: {owner: b, apf.kubernetes.io/autoupdate-spec: 'true',
            kubectl.kubernetes.io/last-applied-configuration: '{}'}},
        spec: {type: Limited, limited: {nominalConcurrencyShares: 5, borrowingLimitPercent: 0, limitResponse: {type: Queue, queuing: {}}}}}";
    let today = Objects::parse(&Source::new("apf.yaml", format!("---\n{today}")), Version::default()).unwrap();
    let from = today.level("workload-low").unwrap();
    let to = PriorityLevel { kind: LevelKind::Reject, borrowing_limit_percent: None, ..from.clone() };
    let (objects, manifests) = written(&[Edit::Level { from: Some(from.clone()), to: to.clone() }], &[]);
    let annotations = json!({ "apf.kubernetes.io/autoupdate-spec": "false", "owner": "b" });
    assert_eq!(
        objects[0]["metadata"],
        json!({ "name": "workload-low", "labels": { "team": "a" }, "annotations": annotations })
    );
    let limited = &objects[0]["spec"]["limited"];
    assert_eq!(limited.get("borrowingLimitPercent"), Some(&Value::Null));
    assert_eq!(limited["limitResponse"], json!({ "type": "Reject", "queuing": null }));
    let read_back = Objects::parse(&Source::new("fix.yaml", manifests.yaml), Version::default()).unwrap();
    assert_eq!(read_back.level("workload-low"), Some(&to));
}
