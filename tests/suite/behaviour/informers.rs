//! Informers, and the tasks that their watches drive.

use super::{Seen, assert_exact, assert_near, exchanges};
use crate::support::simulate;

fn verbs(all: &[Seen]) -> Vec<&str> {
    all.iter().map(|exchange| exchange.verb.as_str()).collect()
}

fn cold_start(version: &str, keys: &str) -> Vec<Seen> {
    let tables = format!("apiserver.version = '{version}'\nresource.pods.count = 1200");
    exchanges(&format!("duration = '1m'\n{tables}\n[workload.app]\nstart = '0s'\ninformer.pods = {{ {keys} }}")).1
}

#[test]
fn a_cold_informer_lists_pages_or_streams_and_then_watches() {
    assert_eq!(verbs(&cold_start("1.34", "")), ["list", "watch"]);
    assert_eq!(verbs(&cold_start("1.34", "paged = true")), ["list", "list", "list", "watch"]);
    assert_eq!(verbs(&cold_start("1.35", "")), ["watch"]);
    assert_eq!(verbs(&cold_start("1.33", "watch_list = true")), ["list", "watch"]);
}

#[test]
fn a_running_informer_renews_its_watch_every_450_s_and_never_lists() {
    let run = simulate("duration = '15m'\nwarmup = '0s'\n[workload.app]\nreplicas = 2000\ninformer.pods = {}");
    assert_near(run.tasks["app.pods"].attempts.0, 4000.0, 0.03);
    assert_eq!((run.tasks["app.pods"].informer.unwrap().syncs.0, run.sli.len()), (0.0, 0));
}

#[test]
fn all_have_synced_when_the_last_to_start_has_listed_and_decoded() {
    let run = simulate(
        "resource.pods.count = 1000
        [workload.app]
        replicas = 4
        start = '5s'
        spread = '8s'
        informer.pods = { per_item = '1ms', cost = { wait = '2s' } }
        task.main = { arrival = { once = 1 }, steps = [{ wait = '1s' }] }",
    );
    assert_exact(run.tasks["app.pods"].informer.unwrap().all_synced_after_s, 6.0 + 2.0 + 1.0);
    assert_exact(run.tasks["app.main"].breakdown_ms.worker_queue, 3000.0);
}

#[test]
fn informers_relist_after_a_restart_but_not_when_they_move_to_a_running_instance() {
    let syncs = |instances| {
        let change = "[[change]]\nat = '10s'\nrestart_apiserver = 0";
        let run = simulate(&format!(
            "apiserver.replicas = {instances}\n[workload.app]\nreplicas = 10\ninformer.pods = {{}}\n{change}"
        ));
        run.tasks["app.pods"].informer.unwrap().syncs.0
    };
    assert_eq!([syncs(1), syncs(2)], [10.0, 0.0]);
}

#[test]
fn a_failing_list_backs_off_from_under_two_seconds_to_under_a_minute() {
    let (_, all) = exchanges(
        "duration = '5m'\napiserver = { version = '1.34', request_timeout = '1s' }
        workload.app = { start = '0s', informer.pods = { cost = { wait = '2s' } } }",
    );
    for (pair, base) in all.windows(2).zip([0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30.0, 30.0]) {
        let slept = pair[1].sent_s - pair[0].sent_s - 1.0;
        assert!((base..2.0 * base).contains(&slept), "{slept} s after a base of {base}");
    }
    assert!(all.len() > 8);
}

const WRITER: &str = "duration = '100s'\nwarmup = '0s'
    [workload.writer.task.edit]
    arrival = { every = '1s' }
    start = '0s'
    steps = [{ api = 'update pods', namespace = 'a', cost = { wait = '1ms' } }]";

#[test]
fn open_watches_widen_writes() {
    let watchers =
        "[workload.app]\nreplicas = 45\ninformer.pods = {}\ninformer.other = { resource = 'pods', namespace = 'b' }";
    let (_, all) = exchanges(&format!("{WRITER}\n{watchers}"));
    assert!(all.iter().filter(|exchange| exchange.verb == "update").all(|exchange| exchange.seats == 5));
}

#[test]
fn a_write_reaches_the_replicas_whose_informers_select_it() {
    let started = |informer: &str, writes: &str| {
        let task =
            format!("task.react = {{ arrival = {{ watch = 'pods'{writes} }}, steps = [{{ api = 'patch pods' }}] }}");
        simulate(&format!("{WRITER}\n[workload.app]\nreplicas = 3\ninformer.pods = {{ {informer} }}\n{task}")).tasks["app.react"].started.0
    };
    assert_eq!(started("", ""), 300.0);
    assert_eq!(started("query = 'fieldSelector=spec.nodeName=node-{i}'", ""), 100.0);
    assert_eq!(started("namespace = 'b'", ""), 0.0);
    assert_eq!(started("", ", writes = ['create pods']"), 0.0);
}

#[test]
fn a_write_reaches_the_leader_whatever_its_informer_selects() {
    let app = "[workload.app]\nreplicas = 3\nleader_election = {}\ninformer.pods = { name = 'one' }";
    let task = "task.react = { arrival = { watch = 'pods' }, steps = [{ cpu = '1ms' }] }";
    assert_eq!(simulate(&format!("{WRITER}\n{app}\n{task}")).tasks["app.react"].started.0, 100.0);
}

#[test]
fn a_restart_during_a_sync_is_no_failure_of_the_informer() {
    let run = simulate(
        "workload.app = { start = '0s', informer.pods = { per_item = '5ms' } }\n[[change]]\nat = '3s'\nrestart = 'app'",
    );
    assert_eq!((run.tasks["app.pods"].failed(), run.misses.len()), (0.0, 0));
}
