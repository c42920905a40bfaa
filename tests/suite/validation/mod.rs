//! Replays the recordings of a real kube-apiserver and a real kernel, and fails if the simulator's error grows.
//!
//! `UPDATE=1 cargo test validation` regenerates the published figures.

mod apiserver_figures;
mod apiserver_scenario;
mod capacity_figures;
mod capacity_scenario;
mod cfs;
mod client_figures;
mod client_scenario;
mod costs;
mod page;
mod plot;
mod range;
mod recording;
mod score;
mod services;
mod suites;

use serde_json::Value;
use statrs::statistics::Statistics;

use self::recording::Recording;
use self::score::Metric;
use self::suites::{FIRST_PREDICTION, RESULTS, Suite};
use crate::support::{assert_fresh, assert_section_fresh};

/// `worst_case` bounds the mean error of every single case, since a missing mechanism may show in only one.
fn assert_within_limits(suite: &Suite, worst_case: f64) {
    assert!(!suite.cases.is_empty(), "{} has no case", suite.title);
    for &(metric, median, p90) in suite.limits {
        let figure = format!("{}: {}", suite.title, metric.name());
        let spread = suite.spread(metric).unwrap_or_else(|| panic!("{figure} has a limit, but no data"));
        assert!(spread.median <= median && spread.p90 <= p90, "{figure} errs by {spread:?}, over ({median}, {p90})");
    }
    for case in &suite.cases {
        let error = case.mean_error();
        assert!(error <= worst_case, "{}: the mean error is {error}, over {worst_case}", case.name);
    }
}

#[test]
fn apf_under_load() {
    assert_within_limits(&RESULTS.apf, 0.08);
}

#[test]
fn go_under_a_quota() {
    assert_within_limits(&RESULTS.cfs, 0.43);
}

#[test]
fn very_short_requests() {
    assert_within_limits(&RESULTS.short_requests, 0.6);
}

#[test]
fn go_beside_neighbours() {
    assert_within_limits(&RESULTS.neighbours, 0.6);
}

#[test]
fn go_with_little_or_no_headroom() {
    assert_within_limits(&RESULTS.gomemlimit, 0.9);
}

#[test]
fn real_servers_from_their_dashboards() {
    assert_within_limits(&RESULTS.services, 0.9);
}

#[test]
fn blind_advice_met_its_target_with_at_most_twice_the_least_limit_that_does() {
    assert!(RESULTS.blind_services.cases.len() >= 2);
    for case in &RESULTS.blind_services.cases {
        let trials = services::Trial::all(case);
        let holds = |trial: &&services::Trial| 10 * trial.met() >= 9 * trial.p99s_ms.len();
        let (advised, least) =
            (trials.iter().find(|trial| trial.is_advised).unwrap(), trials.iter().find(holds).unwrap());
        assert!(advised.p99s_ms.len() >= 10 && holds(&advised), "{}", case.name);
        assert!(!holds(&&trials[0]) && advised.limit_millicores <= 2.0 * least.limit_millicores, "{}", case.name);
    }
}

/// A service is predicted from its first run, before the others are recorded.
#[test]
fn first_advice_is_stored() {
    let is_due = |it: &Recording| {
        std::fs::read_to_string(it.folder.join(FIRST_PREDICTION)).is_ok_and(|text| text.trim() == "{}")
    };
    Recording::all("services").iter().filter(|it| is_due(it)).for_each(services::store_first_prediction);
}

#[test]
fn an_apiserver_short_of_cpu() {
    assert_within_limits(&RESULTS.server_cpu, 0.40);
}

#[test]
fn an_apiserver_short_of_cpu_from_built_in_costs() {
    assert_within_limits(&RESULTS.built_in, 0.44);
}

#[test]
fn an_apiserver_on_two_cores_from_built_in_costs() {
    assert_within_limits(&RESULTS.built_in_two_cores, 5.8);
}

#[test]
fn small_requests_beside_lists() {
    assert_within_limits(&RESULTS.fitted_mixes, 0.6);
    assert_within_limits(&RESULTS.other_mixes, 0.85);
}

#[test]
fn real_clients_take_the_predicted_times_and_send_the_predicted_requests() {
    assert_within_limits(&RESULTS.clients, 0.1);
    for (case, figure) in RESULTS.clients.scored() {
        let is_close = match figure.metric {
            Metric::Time => figure.error() <= 0.25,
            // A recording ends at any phase of a periodic call.
            Metric::Count => figure.error() <= 0.15 || (figure.predicted - figure.measured).abs() <= 1.0,
            _ => figure.error() <= 0.36,
        };
        assert!(is_close, "{}: {figure:?}", case.name);
    }
}

#[test]
fn real_objects_memory_and_etcd() {
    assert_within_limits(&RESULTS.request_cpu, 0.25);
    assert_within_limits(&RESULTS.memory, 0.7);
    assert_within_limits(&RESULTS.etcd, 0.2);
}

#[test]
fn a_server_is_killed_as_often_as_the_real_one_was() {
    for name in ["oom-loop", "oom-saved"] {
        let kills = RESULTS.at_capacity.case(name).scored().find(|figure| figure.subject == "kills").unwrap();
        assert_eq!(kills.predicted, kills.measured, "{name}");
    }
}

#[test]
fn no_case_has_become_much_worse_than_its_first_prediction() {
    assert!(!RESULTS.blind.cases.is_empty());
    for case in RESULTS.blind.cases.iter().chain(&RESULTS.at_capacity.cases) {
        let (first, now) = (case.scored().filter_map(|figure| case.first_error(figure)).mean(), case.mean_error());
        assert!(now <= 1.25 * first + 0.02, "{}: the mean error has grown from {first} to {now}", case.name);
    }
}

#[test]
fn built_in_costs_are_within_a_factor_of_two_and_close_where_they_were_fitted() {
    assert_within_limits(&RESULTS.costs, 0.72);
    let fitted = RESULTS.costs.case("cpu-calibration");
    assert!(fitted.scored().all(|figure| figure.error() <= 0.15), "{:#?}", fitted.figures);
}

/// Fills in each empty first prediction. One that is filled in is never touched again.
#[test]
fn first_predictions_are_stored() {
    for case in [&RESULTS.blind, &RESULTS.costs, &RESULTS.other_mixes, &RESULTS.clients, &RESULTS.at_capacity]
        .iter()
        .flat_map(|suite| &suite.cases)
    {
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
}

#[test]
fn the_readmes_headline_is_fresh() {
    assert_section_fresh("README.md", "headline-error", &page::headline(&RESULTS));
}
