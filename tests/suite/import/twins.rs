//! From what an operator has of one real run to what each client really got after a change.

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;
use tempfile::TempDir;
use throttlesim::import::{Imported, Inputs};
use throttlesim::measure::{Outcome, TaskOutcome};
use throttlesim::scenario::Document;
use throttlesim::sim;
use throttlesim::source::Existing;
use throttlesim::study::readings;
use throttlesim::units::{millis, number, percent};

use super::{imported, scenario};
use crate::support::{assert_fresh, assert_near, assert_section_fresh, project};

const ERRORS: &str = "tests/data/recorded/twins/errors.md";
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

/// One figure of one client in one run.
#[derive(Clone)]
struct Compared {
    /// Family, run and client.
    subject: String,
    /// Indexes [`FIGURES`].
    figure: usize,
    real: f64,
    predicted: f64,
}

impl Compared {
    fn label(&self) -> String {
        format!("{} {}", self.subject, FIGURES[self.figure])
    }

    fn error(&self) -> f64 {
        let (low, high) = (self.real.min(self.predicted), self.real.max(self.predicted));
        match self.figure {
            0 => (high + 1.0) / (low + 1.0) - 1.0,
            1 => high - low,
            _ => (high + SLACK_MS) / (low + SLACK_MS) - 1.0,
        }
    }

    fn show(&self, value: f64) -> String {
        [number(value), percent(value), millis(Some(value)), millis(Some(value))][self.figure].clone()
    }
}

fn family(name: &str) -> PathBuf {
    project("tests/data/recorded/twins").join(name)
}

fn read_json(path: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// The document lasts as long as the folder.
fn twin(name: &str) -> (Document, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let scenario = import(&family(name)).save(folder.path(), Existing::Refuse).unwrap().scenario;
    (Document::load(scenario).unwrap(), folder)
}

fn compare(name: &str) -> Vec<Compared> {
    let ((twin, _folder), truth) = (twin(name), read_json(&family(name).join("family.json")));
    let (runs, mut all) = (truth["runs"].as_object().unwrap(), Vec::new());
    for (label, run) in runs {
        let mut document = twin.clone();
        run["apply"].as_str().inspect(|file| document.apply_path(family(name).join(file)).unwrap());
        for (key, value) in run["set"].as_object().into_iter().flatten() {
            document.set(&format!("{key}={value}")).unwrap();
        }
        let model = document.resolve().unwrap();
        let outcomes: Vec<_> = (1..=SEEDS).into_par_iter().map(|seed| sim::run(&model, seed)).collect();
        for (client, real) in run["clients"].as_object().unwrap() {
            let reacts = runs.values().any(|other| other["clients"][client]["attempts"] != real["attempts"]);
            for (figure, pair) in of_client(client, real, &outcomes).into_iter().enumerate() {
                let subject = format!("{name}, {label}: {client}");
                let compared = pair.map(|(real, predicted)| Compared { subject, figure, real, predicted });
                all.extend(compared.filter(|_| figure > 0 || reacts));
            }
        }
    }
    all
}

/// Each real figure and its prediction. None where the real run has too few samples, or nothing happened on either side.
fn of_client(client: &str, real: &Value, outcomes: &[Outcome]) -> [Option<(f64, f64)>; 4] {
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
    let attempts = |tasks: &[&TaskOutcome]| tasks.iter().map(|task| task.attempts.0).sum::<f64>();
    let refused = predict(&|tasks| tasks.iter().map(|task| task.throttled.0).sum::<f64>() / attempts(tasks).max(1.0));
    let really_refused = real("throttled") / real("attempts");
    let latency = |key, samples, read: fn(&TaskOutcome) -> Option<f64>| {
        (real("ok") >= samples).then(|| (real(key), predict(&|tasks| read(tasks[0]).unwrap_or(0.0))))
    };
    [
        Some((real("attempts"), predict(&attempts))),
        (refused.max(really_refused) >= 0.01).then_some((really_refused, refused)),
        latency("p50_ms", 20.0, |task| task.latency_ms.p50),
        latency("p99_ms", 100.0, |task| task.latency_ms.p99),
    ]
}

/// The median and the 90th percentile of each figure's errors.
fn spreads(all: &[Compared]) -> [[f64; 2]; 4] {
    std::array::from_fn(|figure| {
        let errors: Vec<_> = all.iter().filter(|it| it.figure == figure).map(Compared::error).collect();
        [0.5, 0.9].map(|share| quantile(errors.clone(), share))
    })
}

fn table(rows: &[(&str, &[Compared])]) -> String {
    let row = |(title, all): &(&str, &[Compared])| {
        let cells = spreads(all).map(|[median, p90]| format!("{} / {}", percent(median), percent(p90)));
        format!("| {title} | {} |\n", cells.join(" | "))
    };
    format!("\n| | {} |\n|---|--:|--:|--:|--:|\n{}", FIGURES.join(" | "), String::from_iter(rows.iter().map(row)))
}

fn every_figure<'a>(all: impl IntoIterator<Item = &'a Compared>) -> String {
    let row = |it: &Compared| {
        format!("| {} | {} | {} | {} |\n", it.label(), it.show(it.real), it.show(it.predicted), percent(it.error()))
    };
    format!(
        "\n| Family, run and client | Real | Predicted | Error |\n|---|--:|--:|--:|\n{}",
        String::from_iter(all.into_iter().map(row))
    )
}

/// Each limit is about a fifth above today's error.
#[test]
fn an_import_predicts_what_clients_get_after_a_change() {
    let seats = ["calm", "pausing", "webhook-burst"].into_iter().flat_map(compare).collect::<Vec<_>>();
    let cpu = ["flood", "freed", "growth", "paged-lists"].into_iter().flat_map(compare).collect::<Vec<_>>();
    assert_section_fresh(
        "docs/validation.md",
        "twins",
        &table(&[("Seats run out", &seats), ("The CPU runs out", &cpu)]),
    );
    assert_section_fresh(ERRORS, "developed", &every_figure(seats.iter().chain(&cpu)));
    let limits = [
        (&seats, [[0.033, 0.08], [0.032, 0.125], [0.03, 0.37], [0.24, 0.75]]),
        (&cpu, [[0.072, 0.48], [0.021, 0.021], [0.16, 0.65], [0.2, 0.75]]),
    ];
    for (all, limits) in limits {
        let (found, limits) = (spreads(all).concat(), limits.concat());
        assert!(found.iter().zip(&limits).all(|(error, limit)| error <= limit), "{found:?} against {limits:?}");
    }
}

/// Each family's first prediction is filled in while it is empty, and never touched again.
#[test]
fn families_that_were_predicted_blind_have_not_become_much_worse() {
    let (mut first, mut now) = (Vec::new(), Vec::new());
    for name in ["tenants", "borrowers", "small-server"] {
        let (file, compared) = (family(name).join("first-prediction.json"), compare(name));
        if read_json(&file) == serde_json::json!({}) {
            let figures: Value = compared.iter().map(|it| (it.label(), (it.predicted * 1e4).round() / 1e4)).collect();
            assert_fresh(file.to_str().unwrap(), &format!("{figures:#}\n"));
        }
        let stored = read_json(&file);
        first.extend(
            compared.iter().filter_map(|it| Some(Compared { predicted: stored[it.label()].as_f64()?, ..it.clone() })),
        );
        now.extend(compared);
    }
    assert_section_fresh(ERRORS, "blind", &every_figure(&first));
    assert_section_fresh("docs/validation.md", "blind-twins", &table(&[("First prediction", &first), ("Today", &now)]));
    let [_, refused, _, p99] = spreads(&first);
    let headline = format!(
        "\nWe imported real runs from an audit log and two scrapes, changed each scenario,\n\
         and compared it with a real run of that change. On three families of runs that were predicted before their results were read,\n\
         the median error of a client's p99 was **{}**, and one error in ten was above {}. The share of 429s was off by a median of {:.1} points.\n",
        percent(p99[0]),
        percent(p99[1]),
        100.0 * refused[0],
    );
    assert_section_fresh("README.md", "headline-twins", &headline);
    let mean = |all: &[Compared]| all.iter().map(|it| it.error().min(3.0)).sum::<f64>() / all.len() as f64;
    assert!(mean(&now) <= 1.25 * mean(&first) + 0.02, "from {} to {}", mean(&first), mean(&now));
}

#[test]
fn every_change_to_the_server_acts_on_imported_requests() {
    let (twin, _folder) = twin("webhook-burst");
    let run = |assignment: &str| {
        let mut document = twin.clone();
        document.set(assignment).unwrap();
        let outcome = sim::run(&document.resolve().unwrap(), 1);
        assert_eq!(outcome.unused_input, [""; 0]);
        outcome
    };
    let (today, leases) = (run("seed=1"), |run: &Outcome| run.tasks["nodes.patch-leases"].clone());
    assert_near(
        run("apiserver.speed=0.4").apiserver.cpu.cpu_cores_used,
        2.0 * today.apiserver.cpu.cpu_cores_used,
        0.15,
    );
    assert!(leases(&run("etcd.sync=50ms")).latency_ms.p50.unwrap() > leases(&today).latency_ms.p50.unwrap() + 50.0);
    let doubled = run("cluster.nodes=40");
    assert_near(leases(&doubled).started.0, 2.0 * leases(&today).started.0, 0.02);
    assert_eq!(doubled.tasks.len(), today.tasks.len());
    // The real server used 0.11 cores, and had 348 to 393 MB resident.
    assert_near(today.apiserver.cpu.cpu_cores_used, 0.112, 0.15);
    assert_near(today.apiserver.memory.rest_memory_bytes.0, 370e6, 0.25);
    assert!(run("apiserver.cpu.limit=50m").misses.iter().any(|miss| miss.subject.starts_with("nodes.")));
}

#[test]
fn the_borrowing_timer_is_found_where_it_mattered() {
    for name in ["calm", "pausing"] {
        let real = read_json(&family(name).join("cases/recorded.json"))["first_adjust_s"].as_f64().unwrap();
        let found = twin(name).0.resolve().unwrap().apiserver.first_adjustment.unwrap();
        assert!((found.as_secs() - real).abs() <= 1.0, "{name}: {found}");
    }
}

#[test]
fn a_second_reading_that_fits_is_kept_and_a_change_shows_its_effect() {
    let (mut twin, _folder) = twin("paged-lists");
    twin.apply_path(family("paged-lists").join("cases/confined.yaml")).unwrap();
    let model = twin.resolve().unwrap();
    let others = readings(&twin, &model, &()).unwrap();
    let unshared = others.iter().find(|reading| reading.about.contains("however many it asks for")).unwrap();
    let [kept, other] = [&model, &unshared.model].map(|model| sim::run(model, 1).tasks["inventory.list-pods"].ok.0);
    assert!(kept > 1.4 * other, "{kept} and {other}");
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
