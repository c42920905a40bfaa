//! An informer's lists, watches and back-off.

use super::{Bench, Record, run};
use crate::engine::{Id, Nanos, Time};
use crate::model::{Action, Arrival, Informer, Model, Role};
use crate::sim::fixture::{self, A_POD, PODS, at, request};
use crate::sim::ids::InstanceId;
use crate::sim::plan::Plan;
use crate::sim::protocol::{Answer, Clients};

const STREAM: &str = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
const FIRST_LIST: &str = "resourceVersion=0&limit=500";
const RELIST: &str = "resourceVersion=1";
const WATCH: &str = "watch=true&resourceVersion=1";

/// It watches 1,200 pods.
fn informer() -> Informer {
    Informer {
        list: request("GET", PODS, 0.0),
        copies: 1,
        watch_list: false,
        paged: false,
        per_item: Nanos::ZERO,
        min_watch_timeout: Nanos::secs(300),
    }
}

fn starting_cold(roles: impl IntoIterator<Item = Role>) -> Model {
    let mut model = fixture::model(roles);
    model.workloads[0].start = Some(Time::ZERO);
    model
}

fn queries(record: &Record) -> Vec<&str> {
    record.seen.iter().map(|seen| seen.query.as_str()).collect()
}

#[test]
fn an_informer_lists_once_and_then_renews_its_watch_every_five_to_ten_minutes() {
    let record = run(&starting_cold([Role::Informer(informer())]), 3_000.0, |_| Some(Answer::Ok));
    assert_eq!(queries(&record)[0], FIRST_LIST);
    assert!(record.seen.len() >= 6 && queries(&record)[1..].iter().all(|&query| query == WATCH));
    assert!(record.times()[1..].windows(2).all(|pair| (300.0..600.0).contains(&(pair[1] - pair[0]))));
}

#[test]
fn a_paged_informer_asks_for_500_objects_at_a_time() {
    let model = starting_cold([Role::Informer(Informer { paged: true, ..informer() })]);
    let next = "limit=500&continue=next";
    assert_eq!(queries(&run(&model, 9.0, |_| Some(Answer::Ok))), ["limit=500", next, next, WATCH]);
}

#[test]
fn a_streaming_list_stays_open_as_the_watch_and_a_failed_one_falls_back_to_a_list() {
    let model = starting_cold([Role::Informer(Informer { watch_list: true, ..informer() })]);
    assert_eq!(queries(&run(&model, 9.0, |_| Some(Answer::Ok))), [STREAM]);
    let record = run(&model, 9.0, |seen| Some(if seen.query == STREAM { Answer::Error } else { Answer::Ok }));
    assert_eq!(queries(&record), [STREAM, FIRST_LIST, WATCH]);
}

#[test]
fn a_failing_informer_backs_off_from_under_two_seconds_to_under_a_minute() {
    let mut model = starting_cold([Role::Informer(informer())]);
    model.workloads[0].clients[0].version = "1.35".parse().unwrap();
    let record = run(&model, 900.0, |_| Some(Answer::Error));
    assert!(record.seen.len() > 15);
    for (pair, doublings) in record.times().windows(2).zip(0..) {
        let base = (0.8 * 2f64.powi(doublings)).min(30.0);
        assert!((base..2.0 * base).contains(&(pair[1] - pair[0])), "{pair:?}");
    }
    assert_eq!(record.tallies.informers[0].stale, 1);
}

#[test]
fn a_broken_watch_resumes_if_the_server_has_the_history_and_relists_if_not() {
    let model = fixture::model([Role::Informer(informer())]);
    let plan = Plan::new(&model);
    for (history_from, expected) in [(0.0, &[WATCH][..]), (1.5, &[WATCH, RELIST, WATCH])] {
        let mut bench = Bench::new(&plan, &|_| Some(Answer::Ok));
        bench.run_until(1.0);
        bench.server.history_from = at(history_from);
        bench.workloads.instance_lost(InstanceId::new(0), &mut bench.server, &mut bench.cx);
        bench.run_until(9.0);
        assert_eq!(queries(&bench.finish()), expected);
    }
}

#[test]
fn a_replicas_operations_wait_until_its_informer_has_decoded_its_list() {
    let work = fixture::job(Some(Arrival::Once { count: 1 }), [Action::Api(request("PUT", A_POD, 0.0))]);
    let slow = Informer { per_item: Nanos::millis(5), min_watch_timeout: Nanos::secs(300), ..informer() };
    let record = run(&starting_cold([Role::Informer(slow), Role::Steps(work)]), 9.0, |_| Some(Answer::Ok));
    assert_eq!(record.seen.iter().find(|seen| seen.method == "PUT").map(|seen| seen.at), Some(6.0));
    assert_eq!(record.tallies.informers[0].longest, Nanos::secs(6));
}
