//! Leader election and a node's heartbeats.

use super::{Record, run};
use crate::engine::{Nanos, Time};
use crate::model::{LeaderElection, LeaseCalls, Model, NodeLease, Role};
use crate::sim::fixture::{self, A_POD, request};
use crate::sim::protocol::Answer;

fn calls() -> LeaseCalls {
    LeaseCalls { get: request("GET", A_POD, 0.0), update: request("PUT", A_POD, 0.0) }
}

/// Two replicas with client-go's usual times.
fn election() -> Model {
    let [lease_duration, renew_deadline, retry_period] = [15, 10, 2].map(Nanos::secs);
    let election = LeaderElection { calls: calls(), lease_duration, renew_deadline, retry_period };
    let mut model = fixture::model([Role::LeaderElection(election)]);
    model.workloads[0].replicas = 2;
    model
}

fn times_of(record: &Record, replica: u32, method: &str) -> Vec<f64> {
    record.seen.iter().filter(|seen| (seen.replica, seen.method) == (replica, method)).map(|seen| seen.at).collect()
}

#[test]
fn a_leader_renews_every_period_while_a_standby_only_reads() {
    let record = run(&election(), 60.0, |_| Some(Answer::Ok));
    assert_eq!([(0, "PUT"), (0, "GET"), (1, "PUT")].map(|(who, what)| times_of(&record, who, what).len()), [30, 0, 0]);
    let reads = times_of(&record, 1, "GET");
    assert!(reads.len() > 12 && reads.windows(2).all(|pair| (2.0..4.4).contains(&(pair[1] - pair[0]))));
    assert_eq!(record.tallies.leases[0].lost.0, 0.0);
}

#[test]
fn a_leader_that_is_cut_off_exits_at_its_deadline_and_the_standby_waits_out_the_lease() {
    let record = run(&election(), 90.0, |seen| (seen.replica == 1 || seen.at < 20.0).then_some(Answer::Ok));
    let last_renewal = times_of(&record, 0, "PUT")[9];
    let lost_at = record.tallies.leases[0].first_lost_at_s.unwrap();
    assert!((lost_at - last_renewal - 12.0).abs() < 1e-6, "one period, and then the deadline");
    assert_eq!(record.tallies.workloads[0].restarts, 1);
    let takeover = times_of(&record, 1, "PUT")[0] - last_renewal;
    assert!((15.0..15.0 + 2.0 * 4.4).contains(&takeover), "{takeover}");
}

#[test]
fn of_two_replicas_that_start_together_only_one_leads() {
    let mut model = election();
    model.workloads[0].start = Some(Time::ZERO);
    let record = run(&model, 59.0, |_| Some(Answer::Ok));
    let later_writes = |replica| times_of(&record, replica, "PUT").into_iter().filter(|&at| at > 0.0).count();
    assert_eq!([0, 1].map(later_writes), [29, 0]);
}

#[test]
fn a_node_tries_five_updates_and_then_reads_with_a_back_off_until_it_is_not_ready() {
    let lease = NodeLease { calls: calls(), interval: Nanos::secs(10), grace: Nanos::secs(50) };
    let mut model = fixture::model([Role::NodeLease(lease)]);
    model.workloads[0].start = Some(Time::ZERO);
    let record = run(&model, 60.0, |_| Some(Answer::Error));
    assert_eq!(times_of(&record, 0, "PUT"), [0.0; 5]);
    assert_eq!(times_of(&record, 0, "GET")[..8], [0.0, 0.2, 0.6, 1.4, 3.0, 6.2, 12.6, 19.6]);
    assert_eq!(record.tallies.leases[0].first_lost_at_s, Some(50.0));
}
