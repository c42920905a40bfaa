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
    assert_eq!(status(&format!("{MY_APP} --strict --allow uncapped-level,no-cluster-scope")), 0);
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
