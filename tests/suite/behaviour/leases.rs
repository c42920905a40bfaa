//! Leader election and node heartbeats.

use throttlesim::measure::{MissKind, Verdict};

use super::{assert_exact, assert_near, exchanges};
use crate::support::simulate;

/// From 20 s on, service accounts' calls go to a level that never gets a seat.
const STARVED: &str = "[[change]]\nat = '20s'\napply = ['''
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: workload-low}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Queue, queuing: {}}}
''']";

/// Measured on kube-controller-manager 1.34.3, in seconds after the last good renewal.
#[test]
fn a_starved_leader_makes_the_attempts_of_a_real_one_and_loses_its_lease_after_12_s() {
    let scenario = "duration = '35s'\ndrain = '0s'\n[workload.app]\nleader_election = { cost = { wait = '1us' } }";
    let (run, all) = exchanges(&format!("{scenario}\n{STARVED}"));
    let renewed = all.iter().rfind(|exchange| exchange.served).unwrap().ended_s;
    let since = |time: f64| ((time - renewed) * 100.0).round() / 100.0;
    let attempts: Vec<_> = all.iter().filter(|exchange| !exchange.served).collect();
    let schedule: Vec<_> =
        attempts.iter().map(|it| (it.verb.as_str(), since(it.sent_s), since(it.ended_s), it.answered)).collect();
    assert_eq!(
        schedule,
        [
            ("update", 2.0, 3.25, true),
            ("update", 4.25, 5.5, true),
            ("update", 6.5, 7.0, false),
            ("get", 7.0, 8.25, true),
            ("get", 9.25, 10.5, true),
            ("get", 11.5, 12.0, false),
        ]
    );
    assert_exact(run.tasks["app.leader_election"].lease.unwrap().first_lost_at_s, renewed + 12.0);
    assert_eq!((run.misses[0].objective, run.workloads["app"].restarts.0), (MissKind::Lease, 1.0));
}

#[test]
fn up_to_1_29_a_leader_reads_its_lease_before_each_renewal() {
    let attempts = |version| {
        let run = simulate(&format!("apiserver.version = '{version}'\nworkload.app.leader_election = {{}}"));
        run.tasks["app.leader_election"].attempts.0 / run.tasks["app.leader_election"].started.0
    };
    assert_eq!([attempts("1.29"), attempts("1.30")], [2.0, 1.0]);
}

#[test]
fn only_the_leader_works_and_a_standby_takes_over_15_to_24_s_after_its_last_renewal() {
    let (run, all) = exchanges(
        "duration = '60s'
        [workload.app]
        replicas = 2
        restart_delay = '1m'
        leader_election = {}
        task.main = { arrival = { every = '100ms' }, steps = [{ api = 'get pods' }] }
        [[change]]
        at = '10s'
        roll = 'app'
        over = '1h'",
    );
    let of = |replica, verb: &'static str| all.iter().filter(move |it| it.replica == replica && it.verb == verb);
    let gap = of(1, "update").next().unwrap().sent_s - of(0, "update").next_back().unwrap().sent_s;
    assert!((15.0..24.0).contains(&gap), "{gap}");
    assert_near(run.tasks["app.main"].started.0, 10.0 * (60.0 - gap + 1.0), 0.04);
    assert_eq!(run.tasks["app.leader_election"].lease.unwrap().lost.0, 0.0);
}

#[test]
fn nodes_turn_not_ready_when_the_server_is_down_for_longer_than_the_grace_period() {
    let lost = |down| {
        let nodes =
            "[workload.node]\nreplicas = 20\nuser = 'system:node:{i}'\ngroups = ['system:nodes']\nnode_lease = {}";
        let run = simulate(&format!(
            "duration = '3m'\n{nodes}\n[[change]]\nat = '10s'\nrestart_apiserver = 0\ndown = '{down}'"
        ));
        (run.tasks["node.node_lease"].lease.unwrap().lost.0, run.verdict)
    };
    assert_eq!([lost("30s"), lost("55s")], [(0.0, Verdict::Met), (20.0, Verdict::Missed)]);
}

#[test]
fn a_leader_that_was_overtaken_steps_down() {
    for seed in 1..=8 {
        let run = simulate(&format!(
            "seed = {seed}
            [workload.app]
            replicas = 10
            leader_election = {{ renew_deadline = '14s', retry_period = '11s' }}
            task.main = {{ arrival = {{ every = '1s' }}, steps = [{{ cpu = '1ms' }}] }}
            [[change]]\nat = '10s'\nrestart_apiserver = 0\ndown = '5s'"
        ));
        assert!(run.tasks["app.main"].started.0 < 630.0, "seed {seed}");
    }
}
