//! The manifest reader, against what kube-apiserver accepted, refused and stored.

use serde_json::{Value, json};
use throttlesim::kube::{CpuField, GomaxprocsVariable, LevelKind, Manifests, Objects, PriorityLevel, Queuing, Version};
use throttlesim::source::{Result, Source};

use crate::support::project;

const LEVEL: &str = "\
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: batch
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    limitResponse:
      type: Reject
";

fn version(text: &str) -> Version {
    text.parse().unwrap()
}

fn parse(text: &str, release: &str) -> Result<Objects> {
    Objects::parse(&Source::new("apf.yaml", text), version(release))
}

#[test]
fn verdicts_and_defaults_match_the_servers() {
    let cases = Source::read(project("tests/data/manifests/validation.jsonl")).unwrap();
    for line in cases.text().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let stored = Objects::from_json(&case["manifest"], version("1.34")).ok().map(|objects| {
            let mut manifests = objects
                .levels()
                .map(PriorityLevel::to_manifest)
                .chain(objects.schemas().map(|schema| schema.to_manifest()));
            manifests.next().unwrap()["spec"].take()
        });
        assert_eq!(stored.as_ref(), case.get("stored_spec"), "{}", case["case"]);
    }
    assert_eq!(cases.text().lines().count(), 63);
}

#[test]
fn the_default_objects_are_those_of_fresh_servers() {
    for release in ["1.29.4", "1.33.4", "1.34.3"] {
        let dump = project(format!("tests/data/manifests/defaults-{release}.yaml.gz"));
        assert_eq!(Objects::read(&[dump], version(release)).unwrap(), Objects::defaults(version(release)));
    }
}

#[test]
fn printed_objects_read_back_and_edited_defaults_are_pinned() {
    let mut objects = Objects::defaults(Version::OLDEST);
    assert!(!objects.to_yaml().contains("autoupdate"));
    for name in ["workload-low", "no", "010", "1e3", "y", "0x1f", "null", "2001-01-01"] {
        objects.apply_level(PriorityLevel {
            borrowing_limit_percent: Some(0),
            ..PriorityLevel::new(name, 7, LevelKind::Reject)
        });
    }
    let read = parse(&objects.to_yaml(), "1.29").unwrap();
    assert_eq!(read, objects);
    assert_eq!(
        read.level("workload-low").unwrap().origin.annotation("apf.kubernetes.io/autoupdate-spec"),
        Some("false")
    );
}

#[test]
fn every_wrapping_gives_the_same_object() {
    let expected = parse(LEVEL, "1.37").unwrap();
    let manifest = expected.levels().next().unwrap().to_manifest();
    let bare = json!({ "metadata": manifest["metadata"], "spec": manifest["spec"], "status": {} });
    for text in [
        format!("# Source: chart\n---\n---\napiVersion: v1\nkind: Service\nspec: {{a: 1, a: 2}}\n---\n{LEVEL}...\n"),
        LEVEL.replace('\n', "\r\n"),
        json!({ "apiVersion": "v1", "kind": "List", "items": [manifest] }).to_string(),
        json!({ "apiVersion": manifest["apiVersion"], "kind": "PriorityLevelConfigurationList", "items": [bare] })
            .to_string(),
        format!("{manifest}\n{manifest:#}"),
        format!("---\n{manifest:#}").replace("\"Reject\"", "\"Reject\",").replace("\"spec\"", "spec"),
    ] {
        assert_eq!(parse(&text, "1.37").unwrap(), expected, "{text}");
    }
}

#[test]
fn a_folders_manifests_apply_in_order_of_name() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("b.yml", &*LEVEL.replace('5', "6")), ("a.yaml", LEVEL), ("empty.yaml", ""), ("README.md", "a: [")]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(Objects::read(&[folder.path()], Version::NEWEST).unwrap().level("batch").unwrap().shares, 6);
}

#[test]
fn zero_shares_and_v1beta3_depend_on_the_release() {
    let shares = |text: &str, release| parse(text, release).ok().map(|objects| objects.level("batch").unwrap().shares);
    let (zero, beta) = (LEVEL.replace('5', "0"), LEVEL.replace('5', "0").replace("/v1", "/v1beta3"));
    assert_eq!([shares(&zero, "1.29"), shares(&zero, "1.30")], [None, Some(0)]);
    assert_eq!([shares(&beta, "1.31"), shares(&beta, "1.32")], [Some(30), None]);
}

#[test]
fn mistakes_are_refused_at_their_line() {
    let refusals = [
        LEVEL.replace("Shares", "Share"),
        LEVEL.replace("/v1", "/v1beta2").replace("nominal", "assured"),
        LEVEL.replace("kind: PriorityLevel", "kind: PriorityLvl"),
        LEVEL.replace("flowcontrol.apiserver.k8s.io/", ""),
        LEVEL.replace("batch", "no"),
        LEVEL.replace("batch", "batch\n  namespace: 7\n  labels: {Example.com/a: b}"),
        LEVEL.replace("batch", "{{ .Release.Name }}"),
        LEVEL.replace('5', "\"5\""),
        LEVEL.replace("  type: Limited", "\ttype: Limited"),
        LEVEL.replace("Reject", "Queue\n      queuing: {queues: 4}"),
        LEVEL.replace("type: Limited", "type:\u{a0}Limited"),
        LEVEL.repeat(2),
        "apiVersion: v1\nkind: Service".into(),
        "replicaCount: 1".into(),
        String::new(),
    ];
    insta::assert_snapshot!(refusals.map(|text| parse(&text, "1.37").unwrap_err().to_string()).join("\n\n"));
}

#[test]
fn an_edited_level_is_held_to_the_servers_rules() {
    let valid = |name, queues, hand_size| {
        let kind = LevelKind::Queue(Queuing { queues, hand_size, ..Queuing::default() });
        PriorityLevel::new(name, 5, kind).validate(Version::NEWEST).is_ok()
    };
    assert!(valid("batch", 8, 3));
    assert!(!valid("batch", 0, 3) && !valid("batch", 2, 3) && !valid("catch-all", 8, 3) && !valid("exempt", 8, 3));
}

#[test]
fn a_real_dump_of_deployments_gives_limits_and_gomaxprocs() {
    let manifests = Manifests::read(&[project("tests/data/manifests/deployments.yaml.gz")], Version::NEWEST).unwrap();
    let lines = manifests.workloads.iter().flat_map(|pods| {
        pods.containers.iter().map(move |container| {
            let (limit, procs) = (container.limit_millicores, &container.gomaxprocs);
            format!(
                "{}/{} x{:?} as {}: {limit:?}, {procs:?}\n",
                pods.name, container.name, pods.replicas, pods.service_account
            )
        })
    });
    insta::assert_snapshot!(lines.collect::<String>());
}

#[test]
fn gomaxprocs_is_followed_through_variables_and_config_maps() {
    let read = |container: &str| {
        let pod = format!("{{name: c, resources: {{limits: {{cpu: 1.5}}}}, {container}}}");
        let text = format!(
            "{{apiVersion: batch/v1, kind: CronJob, spec: {{jobTemplate: {{spec: {{template: {{spec: {{containers: [{pod}]}}}}}}}}}}}}\n---\n\
             {{apiVersion: v1, kind: ConfigMap, metadata: {{name: tuning}}, data: {{MAXPROCS: '3'}}}}"
        );
        Manifests::parse(&Source::new("", text), Version::NEWEST).unwrap().workloads[0].containers[0].gomaxprocs.clone()
    };
    let three = Some(GomaxprocsVariable::Number(3));
    assert_eq!(read("envFrom: [{prefix: GO, configMapRef: {name: tuning}}]"), three);
    assert_eq!(read("env: [{name: GOMAXPROCS, valueFrom: {configMapKeyRef: {name: tuning, key: MAXPROCS}}}]"), three);
    assert_eq!(read("env: [{name: GOMAXPROCS, value: '9'}, {name: GOMAXPROCS, value: '3'}]"), three);
    assert_eq!(read("env: [{name: GOMAXPROCS, value: 500m}]"), Some(GomaxprocsVariable::Ignored("500m".into())));
    assert_eq!(
        read(
            "env: [{name: CPUS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}, {name: GOMAXPROCS, value: $(CPUS)}]"
        ),
        Some(GomaxprocsVariable::Downward {
            field: CpuField::Request,
            millicores: Some(1500),
            divisor_millicores: 1000
        })
    );
    assert_eq!(read("envFrom: [{configMapRef: {name: tuning}}]"), None);
}
