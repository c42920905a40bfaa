//! Time-outs, webhooks and instances that fail, and runs that cannot go on.

use throttlesim::measure::MissKind;
use throttlesim::scenario::Document;
use throttlesim::sim::Simulation;

use super::{assert_exact, assert_near, get, level_of, outcome, task};
use crate::support::simulate;

#[test]
fn a_504_frees_the_seat_and_counts_against_the_slo() {
    let run = outcome(&format!("arrival = {{ once = 1 }}\nsteps = [{}]\n{}", get("'80s'"), level_of(1, "")));
    assert_eq!((run.tasks["app.main"].timed_out.0, run.sli[0].met), (1.0, false));
    assert_exact(run.tasks["app.main"].failed_ms.values().sum::<f64>(), 60_000.0);
    assert_exact(run.levels["workload-low"].seats_in_use, 0.6);
}

#[test]
fn a_write_gives_up_after_34_s() {
    for timeout in ["60s", "5m"] {
        let run = outcome(&format!(
            "arrival = {{ once = 1 }}\nsteps = [{{ api = 'create pods', cost = {{ wait = '50s' }} }}]
            [apiserver]\nrequest_timeout = '{timeout}'"
        ));
        assert_eq!(run.tasks["app.main"].timed_out.0, 1.0);
        assert_exact(run.levels["workload-low"].seats_in_use, 0.34);
    }
}

#[test]
fn a_long_request_timeout_lets_a_request_wait_for_a_minute() {
    let main = task(&format!(
        "arrival = {{ once = 2 }}\nclient.retries = 0\nsteps = [{}]\n{}",
        get("'80s'"),
        level_of(1, "").replace("[apiserver]", "[apiserver]\nrequest_timeout = '5m'")
    ));
    assert_eq!((main.ok.0, main.rejected.0), (1.0, 1.0));
    assert_exact(main.failed_ms.values().sum::<f64>(), 60_000.0);
}

#[test]
fn an_instance_that_is_down_uses_no_cpu() {
    let used = |change: &str| {
        let run = outcome(&format!(
            "steps = [{{ api = 'get pods' }}]\narrival = {{ once = 1 }}\n[resource.pods]\ncount = 0\n{change}"
        ));
        run.apiserver.cpu.cpu_cores_used
    };
    assert_near(used("[[change]]\nat = '10s'\nrestart_apiserver = 0\ndown = '50s'"), used("") / 2.0, 0.01);
}

#[test]
fn a_webhook_that_times_out_fails_the_write_unless_it_may_be_ignored() {
    let write = |policy: &str| {
        task(&format!(
            "arrival = {{ once = 1 }}\nsteps = [{{ api = 'create pods', cost = {{ wait = '1s' }} }}]
            [workload.hook.task.admit]\nsteps = [{{ wait = '20s' }}]
            [webhook.slow]\ncall = 'hook.admit'\nwrites = ['create pods']\nfailure_policy = '{policy}'"
        ))
    };
    assert_eq!(write("Fail").errored.0, 1.0);
    assert_near(write("Ignore").server_ms.webhook, 10_000.0, 0.001);
}

#[test]
fn when_its_instance_is_lost_a_read_is_sent_again_and_a_write_fails() {
    let main = |verb: &str| {
        task(&format!(
            "arrival = {{ once = 1 }}\nsteps = [{{ api = '{verb} pods', cost = {{ wait = '2s' }} }}]
            [workload.app]\nreplicas = 2\n[apiserver]\nreplicas = 2\n[[change]]\nat = '1s'\nlose_apiserver = 0"
        ))
    };
    assert_eq!((main("get").attempts.0, main("get").latency_ms.max), (3.0, Some(4000.0)));
    assert_eq!((main("update").ok.0, main("update").errored.0), (1.0, 1.0));
}

#[test]
fn clients_follow_the_weights_and_goaway_refills_a_restarted_instance() {
    let share_of_first = |server: &str, change: &str| {
        let load = format!("arrival = {{ poisson = 5 }}\nsteps = [{}]\n[workload.app]\nreplicas = 40", get("'1ms'"));
        let run = outcome(&format!("{load}\n[apiserver]\nreplicas = 2\n{server}\n{change}"));
        run.apiserver.instances[0].attempts.0 / run.tasks["app.main"].attempts.0
    };
    let restart = "[[change]]\nat = '0s'\nrestart_apiserver = 0\ndown = '5s'";
    assert_near(share_of_first("weights = [3, 1]", ""), 0.75, 0.02);
    assert_eq!(share_of_first("", restart), 0.0);
    assert_near(share_of_first("goaway_chance = 0.02", restart), 0.43, 0.15);
}

#[test]
fn a_ramp_and_a_scale_change_the_load() {
    let started = |change: &str| {
        task(&format!("arrival = {{ poisson = 100 }}\nsteps = [{{ wait = '1ms' }}]\n[[change]]\n{change}")).started.0
    };
    assert_near(started("at = '50s'\nramp = 'app.main'\nto = 300\nover = '50s'"), 15_000.0, 0.03);
    assert_near(started("at = '50s'\nscale = 'app'\nreplicas = 3"), 20_000.0, 0.03);
}

#[test]
fn a_lower_cpu_limit_throttles_from_then_on() {
    let change = "[[change]]\nat = '50s'\ncpu_limit = 'app'\nlimit = '500m'";
    let run =
        outcome(&format!("arrival = {{ closed = 1 }}\nsteps = [{{ cpu = '50ms' }}]\n[workload.app.cpu]\n{change}"));
    assert_near(run.workloads["app"].cpu.cpu_cores_used, 0.75, 0.02);
}

#[test]
fn a_run_that_is_cut_short_keeps_its_figures_and_says_why() {
    let text = "[workload.app.task.main]\narrival = { poisson = 1000 }\nsteps = [{ wait = '1ms' }]";
    let model = Document::from_text("long.toml", &format!("warmup = '0s'\n{text}"), None).unwrap().resolve().unwrap();
    let run = Simulation::new(&model, 1).stop_after(100_000).run();
    assert_eq!(run.misses[0].objective, MissKind::Stopped);
    assert!((10_000.0..100_000.0).contains(&run.tasks["app.main"].ok.0));
}

#[test]
fn scaling_down_takes_its_time() {
    let change = "[[change]]\nat = '0s'\nscale = 'app'\nreplicas = 0\nover = '100s'";
    let main = task(&format!(
        "arrival = {{ every = '1s' }}\nsteps = [{{ wait = '1ms' }}]\n[workload.app]\nreplicas = 10\n{change}"
    ));
    assert_eq!(main.started.0, 450.0);
}

#[test]
fn a_task_that_has_been_stuck_since_the_warmup_misses() {
    let run = simulate("[workload.app.task.main]\narrival = { closed = 2 }\nsteps = [{ wait = '1h' }]");
    assert_eq!(run.misses[0].objective, MissKind::Starved);
}
