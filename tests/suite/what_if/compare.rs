use serde_json::json;
use throttlesim::scenario::Document;
use throttlesim::study::{Comparison, Effect, Figure, Trial};

use super::{Desk, ONE_WORKER};

#[test]
fn a_config_does_not_differ_from_itself() {
    let desk = Desk::with("extends = 'list-flood'\nduration = '20s'\nwarmup = '5s'");
    let variant = &desk.json("compare s.toml s.toml --runs 3")["variants"][0];
    let figures =
        variant["differences"].as_object().unwrap().values().flat_map(|task| task.as_object().unwrap().values());
    assert_eq!(
        figures.filter(|figure| figure["effect"] == "same" && figure["interval"] == json!([0.0, 0.0])).count(),
        13
    );
    assert!(desk.text("compare s.toml --runs 2").starts_with("NO DIFFERENCE: every figure is the same"));
}

#[test]
fn isolation_helps_the_neighbours_at_the_floods_cost() {
    let variant = &Desk::with("").json("compare list-flood list-flood-isolated")["variants"][0];
    assert_eq!(variant["gains"], json!(["operator.reconcile", "dashboard.show"]));
    assert_eq!((&variant["pays"], &variant["newly_missed"]), (&json!(["flood.list"]), &json!([])));
}

#[test]
fn check_judges_the_variant_and_not_the_baseline() {
    let desk = Desk::with(ONE_WORKER);
    let rate = |flag: &str, rate: u32| format!("--{flag} workload.app.task.work.arrival.poisson={rate}");
    let status = |before, after, more: &str| {
        desk.status(&format!("compare s.toml {} {} --check{more}", rate("base-set", before), rate("set", after)))
    };
    assert_eq!([status(20, 30, ""), status(20, 150, ""), status(150, 20, ""), status(150, 140, "")], [0, 1, 0, 1]);
    let lenient =
        [(20, 150), (150, 140), (150, 200)].map(|(before, after)| status(before, after, " --only-regressions"));
    assert_eq!(lenient, [1, 0, 1]);
}

#[test]
fn of_many_tasks_the_text_shows_those_that_pay_and_the_report_shows_all() {
    let task = |n| format!("workload.app.task.t{n} = {{ arrival.poisson = 5, steps = [{{ wait = '10ms' }}] }}\n");
    let desk = Desk::with(&String::from_iter((1..=30).map(task)));
    let set = |n| format!(" --set workload.app.task.t{n}.steps.0.wait={}ms", if n == 30 { 50 } else { 2 });
    let text = desk.text(&format!("compare s.toml --runs 3 --report r.html{}", String::from_iter((1..=30).map(set))));
    let first_row = text.lines().skip_while(|line| !line.starts_with("task ")).nth(1).unwrap();
    assert!(
        first_row.starts_with("app.t30 ") && text.contains("24 more tasks") && !text.contains("\napp.t20 "),
        "{text}"
    );
    assert!(std::fs::read_to_string(desk.0.path().join("r.html")).unwrap().contains(">app.t20</t"));
}

#[test]
fn a_verdict_that_flips_with_no_real_difference_says_so() {
    let text = Desk::with(ONE_WORKER).text("compare s.toml --set workload.app.task.work.objective.p99=20ms");
    assert!(
        text.starts_with("WORSE: it misses an objective that was met, though no client's figures differ"),
        "{text}"
    );
}

#[test]
fn bad_input_is_refused_before_any_run() {
    let desk = Desk::with(ONE_WORKER);
    desk.refuses("compare s.toml --set workload.app.replica=2", "replicas");
    desk.refuses("compare s.toml s.toml -f -", "only once");
}

/// `tasks` clients that each wait for an exponential time with this mean.
fn waiting(tasks: usize, steps: &str) -> Document {
    let task = |index| format!("[workload.app.task.t{index}]\narrival = {{ poisson = 200 }}\nsteps = [{steps}]\n");
    let text = format!("duration = '1s'\nwarmup = '0s'\n{}", (0..tasks).map(task).collect::<String>());
    Document::from_text("waiting", &text, None).unwrap()
}

/// Independent comparisons, of five runs each.
fn comparisons(count: u64, sides: [Document; 2]) -> impl Iterator<Item = Comparison> {
    let models = sides.map(|document| document.resolve().unwrap());
    (0..count).map(move |index| {
        let runs = |model| (0..5).map(|run| throttlesim::sim::run(model, 5 * index + run)).collect();
        Comparison::of(&models.each_ref().map(|model| Trial { name: String::new(), model, runs: runs(model) }))
    })
}

#[test]
fn intervals_cover_the_truth_95_times_in_100() {
    // The median of an exponential time is its mean times ln 2, and that of a uniform one is its middle.
    let sides = [
        waiting(1, "{ wait = { exponential = '10ms' } }"),
        waiting(1, "{ wait = '0s' }, { wait = { uniform = ['0s', '30ms'] } }"),
    ];
    let (before, after) = (10.0 * 2f64.ln(), 15.0);
    let covers = |interval: Option<(f64, f64)>, truth| {
        u32::from(interval.is_some_and(|(low, high)| low <= truth && truth <= high))
    };
    let mut covered = [0, 0];
    for comparison in comparisons(400, sides) {
        let median = comparison.variants[0].differences["app.t0"][&Figure::P50Ms];
        covered[0] += covers(median.interval, after - before);
        covered[1] += covers(median.ratio_interval, after / before);
    }
    // Three standard deviations of a binomial count on either side of 380.
    assert!(covered.iter().all(|count| (367..=393).contains(count)), "{covered:?} of 400");
}

#[test]
fn many_figures_do_not_multiply_false_alarms() {
    // The same times from other draws: every difference is noise.
    let step = "{ wait = { exponential = '10ms' } }";
    let sides = [waiting(10, step), waiting(10, &format!("{{ wait = {{ exponential = '1ns' }} }}, {step}"))];
    let (mut called, mut by_intervals_alone) = (0, 0);
    for comparison in comparisons(60, sides) {
        let all = || comparison.variants[0].differences.values().flat_map(|figures| figures.values());
        called += u32::from(all().any(|one| !matches!(one.effect, Effect::Same | Effect::WithinNoise)));
        by_intervals_alone +=
            u32::from(all().filter_map(|one| one.interval).any(|(low, high)| low > 0.0 || high < 0.0));
    }
    // 3 are expected, with a standard deviation of 1.7; and 38 by the intervals alone.
    assert!(called <= 8 && by_intervals_alone >= 25, "{called} and {by_intervals_alone} of 60");
}
