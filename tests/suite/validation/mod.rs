//! Replays the recordings of a real kube-apiserver and a real kernel, and fails if the simulator's error grows.
//!
//! `UPDATE=1 cargo test validation` regenerates the published figures.

mod apiserver_figures;
mod apiserver_scenario;
mod cfs;
mod costs;
mod page;
mod plot;
mod recording;
mod score;
mod suites;

use serde_json::Value;

use self::suites::{FIRST_PREDICTION, RESULTS, Suite};
use crate::support::{assert_fresh, assert_section_fresh};

fn assert_within_targets(suite: &Suite) {
    assert!(!suite.cases.is_empty(), "{} has no case", suite.title);
    for &(metric, median, p90) in suite.targets {
        let spread = suite.spread(metric).map(|spread| (spread.median, spread.p90));
        let within = spread.is_none_or(|spread| spread.0 <= median && spread.1 <= p90);
        assert!(within, "{}: the error of {} is {spread:?}, over ({median}, {p90})", suite.title, metric.name());
    }
    for case in &suite.cases {
        let error = case.mean_error();
        assert!(error <= suite.worst_case, "{}: the mean error is {error}, over {}", case.name, suite.worst_case);
    }
}

#[test]
fn apf_under_load() {
    assert_within_targets(&RESULTS.apf);
}

#[test]
fn go_under_a_quota() {
    assert_within_targets(&RESULTS.cfs);
}

#[test]
fn an_apiserver_short_of_cpu() {
    assert_within_targets(&RESULTS.server_cpu);
}

#[test]
fn an_apiserver_short_of_cpu_from_built_in_costs() {
    assert_within_targets(&RESULTS.built_in);
}

#[test]
fn cases_predicted_blind() {
    assert_within_targets(&RESULTS.blind);
}

#[test]
fn built_in_costs_match_the_baselines() {
    assert_within_targets(&RESULTS.costs);
}

/// Fills in each empty first prediction. One that is filled in is never touched again.
#[test]
fn first_predictions_are_stored() {
    for case in RESULTS.blind.cases.iter().chain(&RESULTS.costs.cases) {
        if case.first.as_ref().is_some_and(|first| first.is_empty()) {
            let rounded = |value: f64| Value::from((value * 1e4).round() / 1e4);
            let figures: Value =
                case.figures.iter().map(|figure| (figure.label(), rounded(figure.predicted))).collect();
            assert_fresh(case.folder.join(FIRST_PREDICTION).to_str().unwrap(), &format!("{figures:#}\n"));
        }
    }
}

#[test]
fn published_figures_are_fresh() {
    for (marker, table) in page::tables(&RESULTS) {
        assert_section_fresh("docs/validation.md", marker, &table);
    }
    assert_fresh("plots/validation.svg", &plot::scatter(&RESULTS));
    assert_section_fresh("README.md", "headline-error", &page::headline(&RESULTS));
}
