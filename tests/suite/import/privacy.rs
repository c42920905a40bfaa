//! What `import` keeps of a log's names and paths.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use throttlesim::import::Inputs;

use super::{backtest, event, imported, lines, logs, scenario, text};
use crate::support::throttlesim;

/// Each matches on one name: a user, a group, and the start of a path.
const SCHEMAS: &str = r#"
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: named}
spec:
  priorityLevelConfiguration: {name: workload-high}
  rules:
    - subjects: [{kind: User, user: {name: ops@example.com}}, {kind: User, user: {name: user-a}}, {kind: Group, group: {name: oncall}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"]}]
    - subjects: [{kind: Group, group: {name: "*"}}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/hooks/*, /other/hidden]}]
"#;

/// Forty requests from each sender. Whatever must not be written holds `secret`.
fn log() -> String {
    let senders = [
        ("secret.one@example.com", "secret-team", ""),
        ("secret.two@example.com", "oncall", ""),
        ("arn:aws:sts::1:assumed-role/dev/secret", "", ""),
        ("system:bootstrap:secret", "system:bootstrappers", ""),
        ("system:bootstrap:secretb", "system:bootstrappers", ""),
        ("system:node:secret", "system:nodes", ""),
        ("secret-1", "", ""),
        ("secret-2", "", ""),
        ("secret-3", "", ""),
        ("ops@example.com", "", ""),
        ("system:kube-proxy", "", "/apis/apps/v1"),
        ("system:serviceaccount:ci:runner", "", "/hooks/secret/x"),
        ("system:serviceaccount:ci:runner", "", "/other/secret"),
        ("system:serviceaccount:ci:runner", "", "/healthz/secret"),
    ];
    let request = |(user, group, path): (&str, &str, &str), at: f64| {
        let mut request = event(user, "get", "pods", "a", at, 3.0);
        request["user"]["groups"] = json!(Vec::from_iter(Some(group).filter(|group| !group.is_empty())));
        if !path.is_empty() {
            request["requestURI"] = path.into();
            request.as_object_mut().unwrap().remove("objectRef");
        }
        request
    };
    let times = (0..40 * senders.len()).map(|index| index as f64 * 17.0);
    lines(&senders.into_iter().cycle().zip(times).map(|(sender, at)| request(sender, at)).collect::<Vec<Value>>())
}

#[test]
fn replacing_names_changes_neither_flows_nor_levels() {
    let (inputs, folder) = logs(&[log()]);
    let inputs = Inputs { manifests: vec![folder.path().join("apf.yaml")], ..inputs };
    fs::write(&inputs.manifests[0], SCHEMAS).unwrap();
    let [hidden, kept] = [false, true].map(|keep_names| imported(&Inputs { keep_names, ..inputs.clone() }));
    assert!(!format!("{hidden:?}").contains("secret"), "{hidden:?}");
    for needed in [
        "ops@example.com",
        "oncall",
        "get /hooks/hidden",
        "get /apis/apps/v1",
        "workload.runner",
        "workload.kube-proxy",
    ] {
        assert!(text(&hidden).contains(needed), "{needed}: {}", text(&hidden));
    }
    assert!(["secret.one@example.com", "secret-team", "/hooks/secret/x"].iter().all(|name| text(&kept).contains(name)));

    let [hidden_users, kept_users] = [&hidden, &kept].map(|imported| {
        let workloads = scenario(imported)["workload"].as_table().unwrap().clone();
        let user =
            |workload: &toml::Value| workload.get("user").or(workload.get("service_account")).unwrap().to_string();
        workloads.values().map(user).collect::<BTreeSet<_>>().len()
    });
    assert_eq!([hidden_users, kept_users], [10, 10]);
    let [hidden_levels, kept_levels] = [hidden, kept].map(|imported| {
        let levels = backtest(imported).levels.into_iter();
        levels.map(|(name, level)| (name, level.predicted.requests)).collect::<Vec<_>>()
    });
    assert_eq!(hidden_levels, kept_levels);
    assert!(hidden_levels.contains(&("workload-high".into(), 120.0)), "{hidden_levels:?}");
}

#[test]
fn the_report_names_nobody_and_says_how_to_keep_names() {
    let (inputs, folder) = logs(&[log()]);
    let out = folder.path().join("out");
    let arguments = ["import", "--audit", inputs.audit[0].to_str().unwrap(), "--out", out.to_str().unwrap(), "--force"];
    let (status, report, warnings) = throttlesim(arguments);
    let written = || fs::read_to_string(out.join("scenario.toml")).unwrap();
    assert!(status == 0 && report.contains("--keep-names"), "{report}{warnings}");
    assert!([report, warnings, written()].iter().all(|text| !text.contains("secret") && !text.contains('@')));
    assert_eq!(throttlesim(arguments.into_iter().chain(["--keep-names"])).0, 0);
    assert!(written().contains("secret.one@example.com"));
    assert!(throttlesim(arguments).2.contains("perhaps with real names"));
}
