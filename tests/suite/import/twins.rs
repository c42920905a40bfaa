//! From what an operator has of one real run to what each client really got after a change.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;
use throttlesim::import::{Imported, Inputs};
use throttlesim::measure::{Outcome, TaskOutcome};
use throttlesim::scenario::Document;
use throttlesim::sim;
use throttlesim::source::Existing;
use throttlesim::units::percent;

use super::{imported, scenario};
use crate::support::{assert_section_fresh, project};

const SEEDS: u64 = 9;
const SLACK_MS: f64 = 20.0;
const FIGURES: [&str; 4] = ["requests", "429 share", "p50", "p99"];

fn import(family: &Path) -> Imported {
    let files = fs::read_dir(family).unwrap().map(|entry| entry.unwrap().path());
    imported(&Inputs {
        audit: vec![family.join("audit.log.gz")],
        metrics: ["before", "after"].map(|when| family.join(format!("metrics-{when}.txt.gz"))).into(),
        manifests: files.filter(|file| file.file_name().unwrap().to_str().unwrap().starts_with("apf.")).collect(),
        ..Inputs::default()
    })
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(share * (values.len() - 1) as f64).round() as usize]
}

/// Each error in a family, with the index of its figure.
fn errors(name: &str) -> Vec<(usize, f64)> {
    let (family, folder) = (project("tests/data/recorded/twins").join(name), tempfile::tempdir().unwrap());
    let scenario = import(&family).save(folder.path(), Existing::Refuse).unwrap().scenario;
    let truth: Value = serde_json::from_str(&fs::read_to_string(family.join("family.json")).unwrap()).unwrap();
    let (runs, mut errors) = (truth["runs"].as_object().unwrap(), Vec::new());
    for run in runs.values() {
        let mut document = Document::load(&scenario).unwrap();
        run["apply"].as_str().inspect(|file| document.apply_path(family.join(file)).unwrap());
        for (key, value) in run["set"].as_object().into_iter().flatten() {
            document.set(&format!("{key}={value}")).unwrap();
        }
        let model = document.resolve().unwrap();
        let outcomes: Vec<_> = (1..=SEEDS).into_par_iter().map(|seed| sim::run(&model, seed)).collect();
        for (client, real) in run["clients"].as_object().unwrap() {
            let reacts = runs.values().any(|other| other["clients"][client]["attempts"] != real["attempts"]);
            let each = of_client(client, real, &outcomes).into_iter().enumerate();
            errors.extend(each.filter_map(|(figure, error)| Some((figure, error.filter(|_| figure > 0 || reacts)?))));
        }
    }
    errors
}

/// None where the real run has too few samples, or nothing happened on either side.
fn of_client(client: &str, real: &Value, outcomes: &[Outcome]) -> [Option<f64>; 4] {
    let predict = |read: &dyn Fn(&[&TaskOutcome]) -> f64| {
        let of_run = |run: &Outcome| {
            let own = run.tasks.iter().filter(|(name, _)| name.split('.').next() == Some(client));
            let mut own: Vec<_> = own.map(|(_, task)| task).collect();
            own.sort_by(|a, b| b.ok.0.total_cmp(&a.ok.0));
            read(&own)
        };
        quantile(outcomes.iter().map(of_run).collect(), 0.5)
    };
    let real = |key: &str| real[key].as_f64().unwrap_or(0.0);
    let ratio = |a: f64, b: f64, slack: f64| (a.max(b) + slack) / (a.min(b) + slack) - 1.0;
    let attempts = |tasks: &[&TaskOutcome]| tasks.iter().map(|task| task.attempts.0).sum::<f64>();
    let refused = predict(&|tasks| tasks.iter().map(|task| task.throttled.0).sum::<f64>() / attempts(tasks).max(1.0));
    let really_refused = real("throttled") / real("attempts");
    let latency = |key, samples, read: fn(&TaskOutcome) -> Option<f64>| {
        (real("ok") >= samples).then(|| ratio(real(key), predict(&|tasks| read(tasks[0]).unwrap_or(0.0)), SLACK_MS))
    };
    [
        Some(ratio(real("attempts"), predict(&attempts), 1.0)),
        (refused.max(really_refused) >= 0.01).then_some((refused - really_refused).abs()),
        latency("p50_ms", 20.0, |task| task.latency_ms.p50),
        latency("p99_ms", 100.0, |task| task.latency_ms.p99),
    ]
}

/// The limits are for the median error of each figure, and for its 90th percentile. Each is about a fifth above today's.
#[test]
fn an_import_predicts_what_clients_get_after_a_change() {
    let groups = [
        (
            "Seats",
            &["calm", "pausing", "webhook-burst"][..],
            [(0.033, 0.08), (0.032, 0.125), (0.096, 0.45), (0.28, 0.78)],
        ),
        (
            "CPU",
            &["flood", "freed", "growth", "paged-lists"],
            [(0.072, 0.48), (0.021, 0.021), (0.39, 1.58), (0.49, 1.01)],
        ),
    ];
    let mut table = format!("\n| What runs out | {} |\n|---|--:|--:|--:|--:|\n", FIGURES.join(" | "));
    for (title, families, limits) in groups {
        let errors: Vec<_> = families.iter().flat_map(|family| errors(family)).collect();
        write!(table, "| {title} |").unwrap();
        for (figure, limits) in limits.into_iter().enumerate() {
            let own: Vec<_> = errors.iter().filter(|error| error.0 == figure).map(|error| error.1).collect();
            let [median, p90] = [0.5, 0.9].map(|share| quantile(own.clone(), share));
            assert!(median <= limits.0 && p90 <= limits.1, "{title}, {}: {median} and {p90}", FIGURES[figure]);
            write!(table, " {} / {} |", percent(median), percent(p90)).unwrap();
        }
        table.push('\n');
    }
    assert_section_fresh("docs/validation.md", "twins", &table);
}

#[test]
fn an_open_loop_behind_a_full_queue_is_read_with_its_retries_and_its_patience() {
    let scenario = scenario(&import(&project("tests/data/recorded/twins/webhook-burst")));
    let tasks = Vec::from_iter(scenario["workload"]["runner"]["task"].as_table().unwrap().values());
    assert!(tasks.len() == 1 && tasks[0]["arrival"].get("trace").is_some());
    assert_eq!((tasks[0]["client"]["retries"].as_integer(), tasks[0]["timeout"].as_str()), (Some(10), Some("30s")));
}

#[test]
fn a_closed_loop_of_paged_lists_is_one_operation_of_three_calls() {
    let scenario = scenario(&import(&project("tests/data/recorded/twins/paged-lists")));
    let task = &scenario["workload"]["inventory"]["task"]["list-pods"];
    assert_eq!(
        [&task["arrival"]["closed"], &task["steps"][1]["times"]].map(toml::Value::as_integer),
        [Some(24), Some(2)]
    );
}
