//! Verdicts that hold whatever the scenario.

use throttlesim::measure::{Outcome, Verdict};
use throttlesim::report::Length;
use throttlesim::report::compare::report;
use throttlesim::scenario::{Document, Model};
use throttlesim::sim;
use throttlesim::study::capacity::{Ladder, capacity};
use throttlesim::study::{Comparison, Trial};

use super::{for_scenarios, model, outside_rayon};

/// A client that shares nothing with the rest of the scenario, so that a change to it touches nobody else.
fn with_client(text: &str, seed: u64, harm: &str) -> String {
    let arrival = ["poisson = 40", "closed = 4, think = '20ms'", "every = '30ms'"][seed as usize % 3];
    let objective = ["", "objective.p99 = '500ms'", "objective.p50 = '5ms'", "objective.max_failed = '50%'"];
    let steps = "{ wait.exponential = '20ms' }";
    let (key, step) = if harm.starts_with('{') { ("", harm) } else { (harm, "") };
    let objective = objective[seed as usize / 3 % 4];
    format!(
        "{text}\n[workload.client.task.t]\narrival = {{ {arrival} }}\nsteps = [{steps}, {step}]\n{objective}\n{key}"
    )
}

fn runs(model: &Model) -> Vec<Outcome> {
    (1..=4).map(|seed| sim::run(model, seed)).collect()
}

fn compare(before: &Model, after: &Model) -> Comparison {
    Comparison::of(&[before, after].map(|model| Trial { name: "side".into(), model, runs: runs(model) }))
}

#[test]
fn slowing_or_failing_a_client_is_never_better_and_never_passes_once_it_breaks_an_objective() {
    for_scenarios(5, |text, seed| {
        let harms = [
            "{ wait = '1ms' }",
            "{ wait = '2s' }",
            "{ wait = '3s', chance = 0.03 }",
            "timeout = '70ms'",
            "timeout = '5ms'",
            "workers = 1",
        ];
        let harm = harms[(seed / 5 % 7) as usize % harms.len()];
        let comparison = compare(&model(&with_client(text, seed, "")), &model(&with_client(text, seed, harm)));
        assert!(!report(&comparison, Length::Brief).markdown().contains("BETTER"), "{harm}");
        let variant = &comparison.variants[0];
        let misses = |result: &Outcome| result.misses.iter().any(|miss| miss.subject == "client.t");
        if misses(&variant.side.result.mean) && !misses(&comparison.baseline.result.mean) {
            assert!(variant.is_regression() && !variant.passes(), "{harm}");
        }
    });
}

#[test]
fn a_config_is_no_regression_of_itself() {
    for_scenarios(5, |text, _| {
        let model = model(text);
        let comparison = compare(&model, &model);
        let variant = &comparison.variants[0];
        assert_eq!(variant.is_regression(), variant.side.result.mean.is_stopped());
        assert!(variant.passes() || 2 * variant.side.result.runs_missed >= variant.side.result.runs);
    });
}

#[test]
fn capacitys_answer_is_met_by_run() {
    const KEY: &str = "workload.client.task.t.arrival.poisson";
    let answered = std::sync::atomic::AtomicUsize::new(0);
    for_scenarios(15, |text, seed| {
        // The rest of a random scenario nearly always misses, so only the client is judged.
        let text = with_client(text, seed, "workers = 2");
        let mut document = Document::from_text("random.toml", &text, None).unwrap();
        for workload in model(&text).workloads.iter().filter(|workload| workload.name != "client") {
            document.set(&format!("workload.{}.objective=none", workload.name)).unwrap();
        }
        let ladder = Ladder::parse(&format!("{KEY}=1..400"), &document).unwrap();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let found = outside_rayon(|| pool.install(|| capacity(&document, &ladder, None, 4, &()).unwrap()));
        if let Some(value) = found.value {
            document.set(&format!("{KEY}={value}")).unwrap();
            assert!(runs(&document.resolve().unwrap()).iter().all(|run| run.verdict == Verdict::Met), "{value}");
            answered.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        }
    });
    assert!(answered.into_inner() >= 5);
}
