//! The course says what its scenarios show. The output on its pages is checked with that of the other docs.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use throttlesim::measure::{Cause, Outcome, Verdict, main_cause};
use throttlesim::page::site::{self, Backend};
use throttlesim::scenario::Example;
use throttlesim::sim::Simulation;

use crate::page::ask;
use crate::support::{load, p99, project};

/// A lesson must be small enough for its page to redraw at once.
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

/// Each numbered page's name and Markdown, and the figures that the site makes of it.
fn course() -> Vec<(String, String, Vec<Value>)> {
    let lesson = |path: String| {
        let (_, html) = site::file(&path, Backend::Server).unwrap();
        let specs = html.split("application/json\">").skip(1).map(|rest| rest.split_once("</script>").unwrap().0);
        let figures = specs.map(|spec| serde_json::from_str(spec).unwrap()).collect();
        let markdown = fs::read_to_string(project("docs/lessons").join(path.replace(".html", ".md"))).unwrap();
        (path, markdown, figures)
    };
    site::paths().into_iter().filter(|path| path.starts_with(|c: char| c.is_ascii_digit())).map(lesson).collect()
}

/// The text of a built-in scenario, and of those that it extends.
fn scenario_text(name: &str) -> String {
    let text = Example::find(name).unwrap().text;
    let base = text.strip_prefix("extends = \"").map(|rest| scenario_text(rest.split_once('"').unwrap().0));
    base.unwrap_or_default() + text
}

#[test]
fn each_number_in_a_lesson_is_in_its_output_its_arithmetic_or_its_scenario() {
    let mut unfounded = Vec::new();
    for (name, page, specs) in course() {
        let parts: Vec<_> = page.split("```").collect();
        let scenarios = specs.iter().map(|spec| scenario_text(spec["scenario"].as_str().unwrap()) + &spec.to_string());
        let known =
            figures(&parts.iter().skip(1).step_by(2).map(|&it| it.to_owned()).chain(scenarios).collect::<String>());
        let prose = parts.iter().step_by(2).copied().collect::<String>();
        let outside_specs = prose.split("<!--").map(|piece| piece.split_once("-->").map_or(piece, |(_, rest)| rest));
        let lines = outside_specs.flat_map(str::lines).filter(|line| !line.starts_with("# "));
        let words = lines.flat_map(|line| line.split("](").next()).collect::<Vec<_>>().join("\n");
        let quoted = figures(&words.split('`').step_by(2).collect::<String>());
        assert!(!quoted.is_empty(), "{name}");
        // An HTTP status, and a version of Go.
        let new = quoted.difference(&known).filter(|it| !["429", "1.25"].contains(&it.as_str()));
        unfounded.extend(new.map(|number| format!("{name}: {number}")));
    }
    assert_eq!(unfounded, [""; 0]);
}

/// A figure's setup at each position of its controls, or only at their `start`.
fn positions(figure: &Value, only_start: bool) -> Vec<Value> {
    let settings = figure.get("set").cloned().unwrap_or(json!({}));
    let manifests = figure["manifests"].as_str().unwrap_or_default();
    let mut all = vec![json!({"scenario": figure["scenario"], "settings": settings, "manifests": manifests})];
    for control in figure["controls"].as_array().into_iter().flatten() {
        let stops = control["stops"].as_array().unwrap();
        assert!(stops.contains(&control["start"]), "{control}");
        let stops = stops.iter().filter(|&stop| !only_start || *stop == control["start"]);
        let keys = || control["also"].as_array().into_iter().flatten().chain([&control["key"]]);
        let moved = |stop: &Value, mut setup: Value| {
            keys().for_each(|key| setup["settings"][key.as_str().unwrap()] = stop.clone());
            setup
        };
        all = stops.flat_map(|stop| all.iter().map(move |setup| moved(stop, setup.clone()))).collect();
    }
    all
}

#[test]
fn every_figure_works_at_every_position_of_its_controls() {
    for (name, _, figures) in course() {
        for (figure, setup) in figures.iter().flat_map(|it| positions(it, false).into_iter().map(move |at| (it, at))) {
            let show = figure.get("show").cloned().unwrap_or(json!([]));
            let answer = ask(json!({"ask": "watch", "setup": setup, "scene": figure["scene"], "show": show}));
            let parts = ["<figure", "<table"].map(|tag| answer["html"].as_str().unwrap().matches(tag).count());
            assert_eq!(parts[0] + parts[1], show.as_array().unwrap().len(), "{name}: {setup}");
            let unused = answer["standing"]["unused_input"].to_string();
            assert!(setup["settings"].as_object().unwrap().keys().all(|key| !unused.contains(key)), "{name}: {unused}");
            assert!(figure["controls"].as_array().map_or(0, Vec::len) <= 2, "{name}");
        }
    }
}

/// Where the goal has an editor, the solution is the page's last YAML.
#[test]
fn each_lesson_ends_with_a_goal_that_starts_missed_and_can_be_reached_whatever_the_seed() {
    let always = |verdict: &str, mut setup: Value| {
        (1..=20).all(|seed| {
            setup["settings"]["seed"] = seed.to_string().into();
            ask(json!({"ask": "watch", "setup": setup}))["standing"]["verdict"] == verdict
        })
    };
    let mut faults = Vec::new();
    for (name, page, mut figures) in course() {
        let mut goal = figures.pop().filter(|figure| figure["goal"] == true).unwrap_or_else(|| panic!("{name}"));
        faults.extend((!always("missed", positions(&goal, true).remove(0))).then(|| format!("{name} starts met")));
        if let Some(manifests) = goal.get_mut("manifests") {
            *manifests = page.rsplit_once("```yaml\n").unwrap().1.split_once("```").unwrap().0.into();
        }
        let is_reachable = positions(&goal, false).into_iter().any(|setup| always("met", setup));
        faults.extend((!is_reachable).then(|| format!("{name} has no solution")));
    }
    assert_eq!(faults, [""; 0]);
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
    for queues in ["level.global-default.queues=7", "level.global-default.queues=64"] {
        assert_eq!(run("sharding", &[queues]).verdict, Verdict::Met);
    }
    assert_eq!(missing(&run("sharding", &["level.global-default.hand_size=8"])).len(), 4);
}

#[test]
fn a_wide_list_queues_until_it_is_paged() {
    let wait = |query: &str| {
        let outcome = run("wide-lists", &[&format!("workload.lister.task.large.steps.0.{query}")]);
        outcome.levels["workload-low"].wait_ms.mean.unwrap()
    };
    assert!(["query=labelSelector=a=b", "namespace=shop", "query=limit=500"].map(wait).iter().all(|&ms| ms > 100.0));
    assert_eq!(wait("query=limit=25"), 0.0);
}

#[test]
fn a_queue_absorbs_bursts_and_not_overload() {
    let bursts = run("queue-or-reject", &[]);
    assert!(bursts.tasks.values().all(|task| task.failed() == 0.0));
    assert!(p99(&bursts, "queued.get") < 500.0 && p99(&bursts, "rejected.get") > 2000.0);
    let overload = run("overload", &[]);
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

#[test]
fn a_storm_outlasts_its_burst_unless_the_queue_is_short_or_the_workers_few() {
    let storm = run("retry-storm", &[]);
    assert!(p99(&storm, "controller.sync") > 5.0 * p99(&storm, "burst.get"));
    for cure in ["level.workload-low.queue_length_limit=20", "workload.controller.task.sync.workers=20"] {
        assert_eq!(run("retry-storm", &[cure]).verdict, Verdict::Met);
    }
}

#[test]
fn a_smaller_level_can_admit_more_lists() {
    let kills = |setting| run("memory", &[setting]).apiserver.memory.oom_kills.0;
    assert!(kills("level.workload-low.shares=2") > 0.0);
    assert_eq!(["level.workload-low.shares=5", "apiserver.version=1.33"].map(kills), [0.0; 2]);
}
