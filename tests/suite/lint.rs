//! `lint`.

use std::collections::BTreeSet;

use serde_json::Value;
use throttlesim::kube::Version;
use throttlesim::lint::RULES;

use crate::support::{assert_section_fresh, throttlesim};

const MY_APP: &str = "tests/data/explain/my-app.yaml";

fn lint(arguments: &str) -> (i32, String) {
    let (status, stdout, _) = throttlesim(format!("lint {arguments}").split(' '));
    (status, stdout)
}

fn findings(arguments: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(&lint(&format!("{arguments} -o json")).1).unwrap()["findings"]
        .as_array()
        .unwrap()
        .clone()
}

/// The findings on some manifests, but for the advice that any new level draws.
fn findings_on(manifests: &str, flags: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("manifests.yaml");
    std::fs::write(&file, manifests).unwrap();
    findings(format!("{} --allow diluted-levels {flags}", file.display()).trim_end())
}

/// Each finding's severity and code.
#[track_caller]
fn assert_finds(manifests: &str, flags: &str, expected: &[&str]) {
    let found = findings_on(manifests, flags);
    let label = |one: &Value| format!("{} {}", one["severity"].as_str().unwrap(), one["code"].as_str().unwrap());
    assert_eq!(found.iter().map(label).collect::<Vec<_>>(), expected, "{manifests}\n{found:#?}");
}

fn level(limited: &str) -> String {
    let head = "apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: mine}";
    format!("---\n{{{head}, spec: {{type: Limited, limited: {{{limited}}}}}}}\n")
}

/// A schema for one service account, with these `resourceRules`.
fn schema(namespace: &str, level: &str, entries: &str) -> String {
    let head = "apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: mine}";
    let subject = format!("{{kind: ServiceAccount, serviceAccount: {{namespace: {namespace}, name: app}}}}");
    let rules = format!("[{{subjects: [{subject}], resourceRules: [{entries}]}}]");
    format!("---\n{{{head}, spec: {{priorityLevelConfiguration: {{name: {level}}}, rules: {rules}}}}}\n")
}

fn anywhere(verbs: &str, resources: &str) -> String {
    format!("{{verbs: [{verbs}], apiGroups: ['*'], resources: [{resources}], namespaces: ['*'], clusterScope: true}}")
}

fn pod(metadata: &str, container: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: web, {metadata}}}, spec: {{containers: [{{name: web, {container}}}]}}}}\n"
    )
}

#[test]
fn a_rule_on_lists_must_match_the_watches_that_informers_list_with() {
    for resources in ["'*'", "pods", "nodes"] {
        let lists = schema("net", "catch-all", &anywhere("list", resources));
        assert_finds(&lists, "--kube-version 1.35", &["warning list-without-watch"]);
        assert_finds(&lists, "--kube-version 1.34", &["advice list-without-watch"]);
    }
    let apart = [anywhere("list", "pods"), anywhere("watch", "'*'")].join(", ");
    assert_finds(&schema("net", "catch-all", &apart), "", &[]);
    assert_finds(&schema("net", "workload-low", &anywhere("list", "pods")), "", &[]);
}

#[test]
fn a_level_that_may_protect_its_clients_draws_advice_with_both_readings() {
    let found =
        findings_on(&level("nominalConcurrencyShares: 40, lendablePercent: 0, limitResponse: {type: Reject}"), "");
    let [finding] = &found[..] else { panic!("{found:?}") };
    assert_eq!([&finding["severity"], &finding["code"]], ["advice", "uncapped-level"]);
    assert!(["to confine", "to protect"].iter().all(|reading| finding["fix"].as_str().unwrap().contains(reading)));
}

#[test]
fn a_narrow_level_is_a_mistake_only_if_it_takes_lists_and_borrows_freely() {
    let narrow = |cap: &str, verbs: &str| {
        let limited = format!("nominalConcurrencyShares: 2, {cap} limitResponse: {{type: Queue, queuing: {{}}}}");
        level(&limited) + &schema("ci", "mine", &anywhere(verbs, "'*'"))
    };
    assert_finds(&narrow("", "'*'"), "--allow uncapped-level", &["warning narrow-level"]);
    assert_finds(&narrow("borrowingLimitPercent: 0,", "'*'"), "", &["advice narrow-level"]);
    assert_finds(&narrow("borrowingLimitPercent: 0,", "create"), "", &[]);
}

#[test]
fn a_missing_level_is_a_mistake_only_if_no_other_file_can_hold_it() {
    let dangling = schema("ci", "elsewhere", &anywhere("'*'", "'*'"));
    let unused = level("limitResponse: {type: Reject}");
    assert_finds(&dangling, "", &["advice missing-level"]);
    assert_finds(&dangling, "--base tests/data/manifests/defaults-1.34.3.yaml.gz", &["warning missing-level"]);
    assert_finds(&(dangling + &unused), "", &["warning missing-level"]);
    let invalid = level("limitResponse: {type: Drop}") + &schema("ci", "mine", &anywhere("'*'", "'*'"));
    assert_finds(&invalid, "", &["error invalid-manifest"]);
}

#[test]
fn a_schema_draws_one_finding_however_many_entries_share_its_mistake() {
    let entry = |resource: &str, namespace: &str| {
        format!("{{verbs: [get, list, watch], apiGroups: [''], resources: [{resource}], namespaces: ['{namespace}']}}")
    };
    let entries = [entry("pods", "*"), entry("secrets", "*")].join(", ");
    assert_finds(&schema("ci", "catch-all", &entries), "", &["warning no-cluster-scope"]);
    assert_finds(&schema("ci", "catch-all", &entry("pods", "ci")), "", &[]);
}

#[test]
fn an_exemption_is_named_for_what_it_is() {
    let found = findings_on(&schema("auth", "exempt", &anywhere("create", "tokenreviews")), "");
    let message = found[0]["message"].as_str().unwrap();
    assert!(
        message.contains("exempts `create` requests on `tokenreviews` from service account `auth/app`"),
        "{message}"
    );
    assert_eq!(found[0]["severity"], "advice");
    let everything = anywhere("'*'", "'*'");
    assert_finds(&schema("auth", "exempt", &everything), "", &["warning exempt-workload"]);
    // A default schema comes first, so nothing is exempt. Where it leads to the same level, nothing is lost.
    assert_finds(&schema("kube-system", "exempt", &everything), "", &["warning shadowed-rule"]);
    assert_finds(&schema("kube-system", "workload-high", &everything), "", &[]);
}

#[test]
fn a_fractional_limit_matters_only_where_a_lasting_program_rounds_it() {
    let downward = "env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]";
    let limit = |cpu: &str, rest: &str| format!("resources: {{limits: {{cpu: {cpu}}}}}, {rest}");
    let flags = "--node-cores 2";
    assert_finds(&pod("", &limit("1500m", "")), flags, &["advice fractional-limit"]);
    assert_finds(&pod("", &limit("300m", "env: [{name: GOGC, value: '50'}]")), flags, &["advice fractional-limit"]);
    for quiet in [
        pod("", &limit("300m", downward)),
        pod("", &limit("1500m", downward)),
        pod("", &limit("300m", "")),
        pod("annotations: {helm.sh/hook: test}", &limit("1500m", "")),
        pod("annotations: {argocd.argoproj.io/hook: PreSync}", &limit("1500m", "")),
    ] {
        assert_finds(&quiet, "", &[]);
    }
}

#[test]
fn gomemlimit_is_read_as_go_reads_it() {
    let from = |resource: &str| format!("valueFrom: {{resourceFieldRef: {{resource: {resource}}}}}");
    for (limit, value, expected) in [
        ("512Mi", "value: 513MiB".into(), &["warning gomemlimit-above-limit"][..]),
        ("512M", "value: 512MiB".into(), &["warning gomemlimit-above-limit"]),
        ("1288490188800m", "value: 2GiB".into(), &["warning gomemlimit-above-limit"]),
        ("512Mi", "value: 400Mi".into(), &["error gomemlimit-malformed"]),
        ("512Mi", "value: 400MB".into(), &["error gomemlimit-malformed"]),
        ("2Gi", "value: 1.5GiB".into(), &["error gomemlimit-malformed"]),
        ("512Mi", "value: '400'".into(), &["warning gomemlimit-too-low"]),
        ("512Mi", from("limits.memory, divisor: 1Mi"), &["warning gomemlimit-too-low"]),
        ("null", from("requests.memory"), &["warning gomemlimit-too-low"]),
        ("null", from("limits.memory"), &[]),
        ("512Mi", from("limits.memory, divisor: '0'"), &[]),
        ("512Mi", "value: 512MiB".into(), &[]),
        ("512Mi", "value: 'off'".into(), &[]),
        ("512Mi", "value: '$(MEGABYTES)MiB'".into(), &[]),
    ] {
        let container = format!(
            "resources: {{requests: {{cpu: 1}}, limits: {{memory: {limit}}}}}, env: [{{name: GOMEMLIMIT, {value}}}]"
        );
        assert_finds(&pod("", &container), "", expected);
    }
}

#[test]
fn only_a_kube_apiserver_must_keep_apf_on() {
    let off = "--enable-priority-and-fairness=false";
    for (container, expected) in [
        (format!("image: 'registry.k8s.io/kube-apiserver:v1.34.0', args: [{off}]"), &["warning apf-disabled"][..]),
        (format!("command: [sh, -c, 'exec kube-apiserver {off} --v=2']"), &["warning apf-disabled"]),
        (format!("command: [kube-apiserver, {off}, --enable-priority-and-fairness=true]"), &[]),
        (format!("image: metrics-server, args: [{off}]"), &[]),
    ] {
        assert_finds(&pod("", &container), "", expected);
    }
}

#[test]
fn what_kustomize_must_build_first_gets_a_hint() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let lint_of = |name: &str| throttlesim(["lint", "-f", folder.path().join(name).to_str().unwrap()]);
    let assert_hint = |name: &str| {
        let (status, _, error) = lint_of(name);
        assert!(status == 2 && error.contains("`kubectl kustomize"), "{error}");
    };
    write("pod.yaml", &pod("", ""));
    write("kustomization.yaml", "resources: [pod.yaml]");
    assert_eq!(lint_of("").0, 0);
    for kustomization in ["resources: [pod.yaml, ../base]", "patches: [{path: pod.yaml}]"] {
        write("kustomization.yaml", kustomization);
        assert_hint("");
    }
    for patch in [
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}",
        "[{op: replace, path: /spec/replicas, value: 2}]",
    ] {
        write("patch.yaml", patch);
        assert_hint("patch.yaml");
    }
}

#[test]
fn every_rule_finds_its_mistake() {
    let found = ["yaml", "toml"].map(|kind| findings(&format!("tests/data/lint/mistakes.{kind}"))).concat();
    let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_string();
    let codes: BTreeSet<_> = found.iter().map(|finding| text(finding, "code")).collect();
    assert_eq!(codes, RULES.iter().map(|rule| rule.code.into()).collect());
    let lines = found.iter().map(|one| {
        format!("{} {}: {}\n    {}\n", one["line"], text(one, "code"), text(one, "message"), text(one, "fix"))
    });
    insta::assert_snapshot!(lines.collect::<String>());
}

#[test]
fn what_is_right_is_clean() {
    assert_eq!(findings("tests/data/lint/clean.yaml").len(), 0);
    for version in Version::all() {
        let dump = if version.has_legacy_schemas() { "1.33.4" } else { "1.34.3" };
        let arguments =
            format!("tests/data/manifests/defaults-{dump}.yaml.gz --kube-version {version} --max-requests-inflight 1");
        assert_eq!(findings(&arguments).len(), 0);
    }
}

#[test]
fn the_status_tells_findings_from_bad_input() {
    let status = |arguments: &str| lint(arguments).0;
    assert_eq!(status(MY_APP), 0);
    assert_eq!(status(&format!("{MY_APP} --strict")), 1);
    assert_eq!(status(&format!("{MY_APP} --strict --allow no-cluster-scope")), 0);
    assert_eq!(status(&format!("--base {MY_APP} --strict")), 0);
    assert_eq!(["tests/data/lint/mistakes.yaml", "upgrade-1.33"].map(status), [1, 0]);
    assert_eq!(["-f README.md", "missing.yaml", "--explain nothing", "--allow nothing"].map(status), [2; 4]);
}

#[test]
fn users_text_cannot_start_a_workflow_command() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a,b.yaml");
    let manifest = std::fs::read_to_string(crate::support::project(MY_APP)).unwrap();
    std::fs::write(&file, manifest.replace("[pods]", r#"["100%*\n::error::x"]"#)).unwrap();
    let (_, commands, _) = throttlesim(["lint", "-o", "github", file.to_str().unwrap()]);
    assert!(commands.lines().all(|line| line.contains("a%2Cb.yaml,line=")), "{commands}");
    assert!(commands.contains("line=29,col=23,title=unmatchable-resource::`100%25*%0A::error::x`"), "{commands}");
}

#[test]
fn the_manual_lists_the_rules_and_shows_real_output() {
    let rows = RULES.iter().map(|rule| format!("| `{}` | {} | {} |\n", rule.code, rule.severity, rule.summary));
    assert_section_fresh(
        "docs/lint.md",
        "rules",
        &format!("\n| Code | Severity | Finds |\n|---|---|---|\n{}", rows.collect::<String>()),
    );
    let example = lint(&format!("{MY_APP} --allow diluted-levels")).1.replace(MY_APP, "my-app.yaml");
    assert_section_fresh("docs/lint.md", "example", &format!("\n```text\n{example}```\n"));
    assert!(RULES.iter().all(|rule| lint(&format!("--explain {}", rule.code)).1.contains(&rule.why[..20])));
}
