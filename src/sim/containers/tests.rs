use super::*;
use crate::cpu::{Job, Wake};
use crate::model::Model;
use crate::sim::context::Context;
use crate::sim::fixture::{self, at};

const APP: ContainerRef = ContainerRef::Workload(0);

/// One replica on one core, whose CFS periods begin at time 0.
fn model() -> Model {
    let mut model = fixture::model([]);
    let (period_phase, tick_phase) = (Some(Nanos::ZERO), Some(Nanos::ZERO));
    model.workloads[0].cpu =
        Some(CpuSpec { node_cores: 1, overhead: false, period_phase, tick_phase, ..CpuSpec::default() });
    model
}

/// Gives the replica a job of one second.
fn start_job(cx: &mut Context) -> ContainerId {
    let container = cx.containers.members(APP).at(0);
    cx.process(container, |process, now| process.wake(now, 0, Job { work: Nanos::secs(1), alloc: 0 }, Wake::Timer));
    container
}

/// When jobs ended, in seconds.
fn ends(cx: &mut Context) -> Vec<f64> {
    let mut ends = Vec::new();
    fixture::run_until(99.0, cx, |event, cx| {
        let Event::Cpu(container) = event else { panic!("{event:?} is not for a CPU") };
        if cx.containers.begin_poll(container, &cx.agenda).is_some() {
            while let Some(done) = cx.process(container, Process::poll) {
                ends.push(cx.now().as_secs());
                cx.process(container, |process, now| process.exit(now, done.goroutine));
            }
            cx.containers.end_poll(container, &mut cx.agenda);
        }
    });
    ends
}

#[test]
fn a_container_sets_its_own_alarm_and_follows_a_new_limit() {
    let model = model();
    for (limit, expected) in [(None, 1.0..1.01), (Some(250), 3.8..4.1)] {
        let mut cx = fixture::context(&Plan::new(&model));
        start_job(&mut cx);
        cx.containers.set_limit(APP, limit, &mut cx.agenda);
        let ends = ends(&mut cx);
        assert!(ends.len() == 1 && expected.contains(&ends[0]), "{ends:?}");
        assert_eq!(cx.containers.limit(APP), limit);
    }
}

#[test]
fn a_stopped_container_drops_its_jobs_and_keeps_its_counters() {
    let mut cx = fixture::context(&Plan::new(&model()));
    let container = start_job(&mut cx);
    cx.containers.stop(container, at(0.05));
    assert!(ends(&mut cx).is_empty());
    assert!((0.049..=0.05).contains(&cx.containers.peek(container, cx.now()).used.as_secs()));
}

#[test]
fn only_the_last_start_that_was_planned_happens() {
    let mut cx = fixture::context(&Plan::new(&model()));
    let (container, mut starts) = (cx.containers.members(APP).at(0), Vec::new());
    [5.0, 9.0, 7.0].into_iter().for_each(|secs| cx.containers.start_at(container, at(secs), &mut cx.agenda));
    fixture::run_until(99.0, &mut cx, |_, cx| {
        starts.extend(cx.containers.on_start(container, &cx.agenda).map(|owner| (owner, cx.now())));
    });
    assert_eq!(starts, [(Owner::Replica(ReplicaId::new(0)), at(7.0))]);
}
