//! The course says what its scenarios show. The output on its pages is checked with that of the other docs.

use std::collections::BTreeSet;
use std::fs;

use throttlesim::measure::{Cause, Outcome, Verdict, main_cause};
use throttlesim::scenario::Example;
use throttlesim::sim::Simulation;

use crate::support::{load, p99, project};

/// A lesson must be small enough for `serve` to redraw at once.
const MOST_EVENTS: u64 = 1_000_000;

fn run(lesson: &str, overrides: &[&str]) -> Outcome {
    let model = load(&format!("lessons/{lesson}"), overrides);
    let outcome = Simulation::new(&model, 1).stop_after(MOST_EVENTS).run();
    assert!(outcome.misses.iter().all(|miss| miss.subject != "the run"), "{lesson} is too large");
    outcome
}

fn missing(outcome: &Outcome) -> Vec<&str> {
    outcome.misses.iter().map(|miss| &*miss.subject).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The numbers in a text, without their units. One that ends a name, as in p99, is none.
fn figures(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '.' && c != ',');
    let numbers = words.filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    numbers.map(|word| word.trim_end_matches(|c: char| !c.is_ascii_digit()).replace(',', "")).collect()
}

#[test]
fn each_figure_in_a_lesson_is_in_its_output_its_arithmetic_or_its_scenario() {
    let lessons = Example::names().filter_map(|name| Some((name.strip_prefix("lessons/")?, Example::find(name)?.text)));
    for ((lesson, scenario), number) in lessons.zip(1..) {
        let page = fs::read_to_string(project(format!("docs/lessons/{number}-{lesson}.md"))).unwrap();
        let parts: Vec<_> = page.split("```").collect();
        let known = figures(&(parts.iter().skip(1).step_by(2).copied().collect::<String>() + scenario));
        let lines = parts.iter().step_by(2).flat_map(|prose| prose.lines());
        let prose: Vec<_> = lines.filter(|line| !line.starts_with("# ") && !line.starts_with("Next: ")).collect();
        let quoted = figures(&prose.join("\n").split('`').step_by(2).collect::<String>());
        // An HTTP status and a version of Go.
        let unfounded: Vec<_> =
            quoted.difference(&known).filter(|it| !["429", "1.25"].contains(&it.as_str())).collect();
        assert!(quoted.len() > 2 && unfounded.is_empty(), "{lesson}: {unfounded:?}");
    }
}

#[test]
fn a_new_level_halves_the_seats_and_twice_the_shares_do_not_restore_them() {
    let limits = |overrides| run("shares", overrides).levels["workload-low"].limit_seats.map(|it| [it.min.0, it.max.0]);
    assert_eq!(limits(&[]), Some([123.0, 245.0]));
    assert_eq!(limits(&["level.workload-low.shares=200"]).unwrap()[0], 204.0);
}

#[test]
fn time_fills_a_level_and_rate_does_not() {
    assert_eq!(missing(&run("qps", &[])), ["app.slow"]);
    assert!(run("qps", &["workload.app.task.fast.steps.0.cost.wait=25ms"]).tasks["app.fast"].throttled.0 > 0.0);
}

#[test]
fn a_rush_waits_for_the_adjustment_unless_nothing_was_lent() {
    assert_eq!(missing(&run("borrowing", &[])), ["app.first-10s"]);
    let kept = run("borrowing", &["level.workload-low.lendable_percent=0"]);
    assert!(kept.verdict == Verdict::Met && kept.levels["workload-low"].limit_seats.unwrap().max.0 > 300.0);
}

#[test]
fn only_a_covered_hand_suffers() {
    assert_eq!(missing(&run("sharding", &[])), ["backup.get"]);
    assert_eq!(run("sharding", &["level.global-default.queues=64"]).verdict, Verdict::Met);
    assert_eq!(missing(&run("sharding", &["level.global-default.hand_size=8"])).len(), 4);
}

#[test]
fn a_wide_list_queues_until_it_is_paged() {
    let wait = |query: &str| {
        let outcome = run("wide-lists", &[&format!("workload.lister.task.large.steps.0.{query}")]);
        outcome.levels["workload-low"].wait_ms.mean.unwrap()
    };
    assert!(["query=labelSelector=a=b", "namespace=shop"].map(wait).iter().all(|&ms| ms > 100.0));
    assert_eq!(wait("query=limit=25"), 0.0);
}

#[test]
fn a_queue_absorbs_bursts_and_not_overload() {
    let bursts = run("queue-or-reject", &[]);
    assert!(bursts.tasks.values().all(|task| task.failed() == 0.0));
    assert!(p99(&bursts, "queued.get") < 500.0 && p99(&bursts, "rejected.get") > 2000.0);
    let overrides = ["queued", "rejected"]
        .map(|name| ["task.get.arrival={poisson=250}", "client.retries=0"].map(|key| format!("workload.{name}.{key}")));
    let overload = run("queue-or-reject", &overrides.as_flattened().iter().map(String::as_str).collect::<Vec<_>>());
    assert!(p99(&overload, "queued.get") > 5.0 * p99(&overload, "rejected.get"));
    assert!(
        0.0 < overload.tasks["queued.get"].failed()
            && overload.tasks["queued.get"].failed() < overload.tasks["rejected.get"].failed()
    );
}

#[test]
fn the_sli_is_the_same_for_starved_and_for_happy_clients() {
    let (starved, happy) = (run("green-sli", &[]), run("green-sli", &["level.workload-low.shares=2"]));
    assert_eq!((missing(&starved), happy.verdict), (vec!["app.get"], Verdict::Met));
    assert!((starved.sli[0].p99_s.unwrap() - happy.sli[0].p99_s.unwrap()).abs() < 1e-9);
}

#[test]
fn fewer_threads_win_only_when_bursts_exceed_the_quota() {
    let (two, small) = ("workload.app.cpu.gomaxprocs=2", "workload.app.task.reconcile.arrival.batch=40");
    let eight = run("idle-pod", &[]);
    assert!(eight.workloads["app"].cpu.cpu_cores_used < 0.4);
    assert_eq!(main_cause(&eight.tasks["app.serve"].slowest_ms).unwrap().0, Cause::CfsThrottled);
    assert!(p99(&eight, "app.serve") > 2.0 * p99(&run("idle-pod", &[two]), "app.serve"));
    let (eight, two) = (run("idle-pod", &[small]), run("idle-pod", &[small, two]));
    assert!(["app.reconcile", "app.serve"].iter().all(|task| p99(&two, task) > 2.0 * p99(&eight, task)));
}
