//! The kernel, the scheduler and the collector together, in virtual time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::engine::{Dist, Nanos, StreamKey, Time};

fn at(millis: i64) -> Time {
    Time::ZERO + Nanos::millis(millis)
}

fn job(millis: i64) -> Job {
    Job { work: Nanos::millis(millis), alloc: 0 }
}

/// A container without overhead, so that arithmetic is exact.
fn exact(node_cores: u32, procs: u32, limit_millicores: Option<u32>) -> CpuSpec {
    CpuSpec {
        node_cores,
        limit_millicores,
        gomaxprocs: Gomaxprocs::Fixed(procs),
        overhead: false,
        ..CpuSpec::default()
    }
}

/// Ticks every millisecond, so that whole milliseconds of quota leave no debt.
fn fine_ticks(spec: CpuSpec) -> CpuSpec {
    CpuSpec { tick: Nanos::millis(1), ..spec }
}

fn process(spec: CpuSpec) -> Process {
    Process::new(&spec, Phases::default(), Time::ZERO)
}

/// A hand-off that waits this many mean polls, and the mean time in the queue.
fn luck(exponential: f64) -> Luck {
    Luck { exponential, uniform: 0.5 }
}

fn server(spec: CpuSpec) -> SharedCpu {
    SharedCpu::new(&spec, Phases::default(), Time::ZERO)
}

/// Runs a process until `end`. Each goroutine exits after one job.
fn run_until(process: &mut Process, end: Time) -> Vec<(Time, Done)> {
    let mut ended = Vec::new();
    while let now = process.next_deadline()
        && now <= end
        && now != Time::NEVER
    {
        while let Some(done) = process.poll(now) {
            process.exit(now, done.goroutine);
            ended.push((now, done));
        }
    }
    ended
}

fn serve_until(server: &mut SharedCpu, end: Time) -> Vec<(Time, SharedDone)> {
    let mut ended = Vec::new();
    while let now = server.next_deadline()
        && now <= end
        && now != Time::NEVER
    {
        ended.extend(std::iter::from_fn(|| server.poll(now)).map(|done| (now, done)));
    }
    ended
}

fn millis(duration: Nanos) -> i64 {
    duration.as_millis().round() as i64
}

/// Who ended, and in which millisecond.
fn finish(process: &mut Process) -> Vec<(u32, i64)> {
    run_until(process, Time::NEVER).iter().map(|(now, done)| (done.owner, millis(*now - Time::ZERO))).collect()
}

#[test]
fn one_thread_is_throttled_below_one_core() {
    let mut process = process(fine_ticks(exact(2, 1, Some(400))));
    process.wake(at(1), 0, job(50), Wake::Request);
    let [(end, done)] = run_until(&mut process, Time::NEVER)[..] else { panic!("one job") };
    assert_eq!([end - at(1), done.cpu, done.throttled].map(millis), [109, 50, 59]);
    let stats = process.stats(at(1_000));
    assert_eq!((stats.nr_periods, stats.nr_throttled), (3, 1));
}

#[test]
fn eight_busy_threads_under_limit_four_stall_for_half_of_each_period() {
    let mut process = process(exact(8, 8, Some(4_000)));
    process.record_spans(SpanRecorder::new(at(1_000)..at(2_000), at(1_000)..at(2_000)));
    (0..8).for_each(|owner| _ = process.wake(Time::ZERO, owner, job(60_000), Wake::Request));
    run_until(&mut process, at(10_000));
    let stats = process.stats(at(10_000));
    assert_eq!((stats.nr_periods, stats.nr_throttled), (100, 100));
    assert!((stats.throttled_time.as_secs() / 8.0 - 5.0).abs() < 0.01, "{stats:?}");
    let stalls: Vec<_> = process.take_spans().into_iter().filter(|span| span.throttled).collect();
    assert_eq!(stalls.len(), 80);
    assert!(stalls.iter().all(|span| (44..=56).contains(&millis(span.to - span.from))), "{stalls:?}");
}

#[test]
fn debt_from_many_cores_lasts_several_periods() {
    let mut process =
        Process::new(&exact(64, 64, Some(1_000)), Phases { tick: Nanos::millis(3), ..Phases::default() }, at(0));
    process.record_spans(SpanRecorder::new(at(0)..at(5_000), at(0)..at(5_000)));
    (0..64).for_each(|owner| _ = process.wake(Time::ZERO, owner, job(60_000), Wake::Request));
    run_until(&mut process, at(5_000));
    assert!(process.take_spans().iter().any(|span| span.to - span.from > Nanos::millis(190)));
}

#[test]
fn a_burst_absorbs_a_spike() {
    let end = |burst| {
        let mut process = process(fine_ticks(CpuSpec { burst, ..exact(2, 2, Some(500)) }));
        process.wake(at(0), 0, job(80), Wake::Request);
        finish(&mut process)[0].1
    };
    assert_eq!([Nanos::ZERO, Nanos::millis(50)].map(end), [130, 80]);
}

#[test]
fn slack_from_idle_cpus_ends_a_stall_before_the_boundary() {
    let mut process = process(fine_ticks(exact(4, 4, Some(200))));
    process.wake(at(0), 0, job(7), Wake::Request);
    (1..4).for_each(|owner| _ = process.wake(at(4), owner, job(2), Wake::Request));
    assert_eq!(finish(&mut process).last(), Some(&(0, 13)));
    assert_eq!(process.stats(at(1_000)).nr_throttled, 0);
}

#[test]
fn a_queued_goroutine_is_throttled_with_the_process() {
    let mut process = process(fine_ticks(exact(2, 1, Some(50))));
    let goroutines = [6, 0].map(|work| process.wake(at(0), 0, job(work), Wake::Request));
    run_until(&mut process, at(50));
    let so_far = goroutines.map(|goroutine| process.so_far(at(50), goroutine));
    assert_eq!(so_far.map(|spent| [spent.cpu, spent.throttled].map(millis)), [[5, 45], [0, 45]]);
    let ended = run_until(&mut process, Time::NEVER);
    assert_eq!(ended.iter().map(|(_, done)| millis(done.throttled)).collect::<Vec<_>>(), [95, 95]);
}

#[test]
fn sysmon_lets_a_request_past_a_long_goroutine() {
    let mut process = process(exact(2, 1, None));
    process.wake(at(0), 0, job(100), Wake::Request);
    process.wake(at(1), 1, job(1), Wake::Request);
    assert_eq!(finish(&mut process), [(1, 15), (0, 101)]);
}

#[test]
fn a_thread_beyond_the_cores_waits_for_a_tick() {
    let mut process = process(exact(2, 8, None));
    (0..2).for_each(|owner| _ = process.wake(at(0), owner, job(30), Wake::Request));
    process.wake(at(1), 2, job(1), Wake::Request);
    assert_eq!(finish(&mut process).iter().map(|&(_, end)| end).collect::<Vec<_>>(), [5, 30, 31]);
}

#[test]
fn children_spread_over_idle_ps() {
    let mut process = process(exact(4, 4, None));
    process.wake(at(0), 0, job(1), Wake::Request);
    let parent = process.poll(at(1)).expect("the parent's job is over").goroutine;
    (1..=8).for_each(|owner| _ = process.wake(at(1), owner, job(2), Wake::Spawn));
    process.exit(at(1), parent);
    assert_eq!(finish(&mut process).last().map(|&(_, end)| end), Some(5));
}

#[test]
fn only_go_1_25_follows_a_resize_before_a_restart() {
    for (gomaxprocs, after_resize) in [(Gomaxprocs::Go125, 6), (Gomaxprocs::Limit, 2)] {
        let mut process = process(CpuSpec { gomaxprocs, ..exact(8, 0, Some(2_000)) });
        process.wake(at(0), 0, job(50), Wake::Request);
        process.set_limit(at(10), Some(6_000));
        assert_eq!(process.procs(), after_resize);
        process.restart(at(20));
        let after_restart = (process.procs(), process.next_deadline(), process.stats(at(90)).used);
        assert_eq!(after_restart, (6, Time::NEVER, Nanos::millis(20)));
    }
}

#[test]
fn idle_ps_turn_a_collection_into_a_burst_that_throttles() {
    let gc =
        Some(GcSpec { live_heap: 100 << 20, gogc: Some(100), gomemlimit: None, cycle_cpu: Some(Nanos::millis(120)) });
    let [few, many] = [1, 8].map(|procs| {
        let mut process = process(CpuSpec { gc, ..exact(8, procs, Some(1_100)) });
        process.wake(at(0), 0, Job { alloc: 90 << 20, ..job(1) }, Wake::Request);
        finish(&mut process);
        process.stats(at(1_000))
    });
    assert_eq!([few, many].map(|stats| (stats.gc_cycles, millis(stats.used))), [(1, 121); 2]);
    assert_eq!((few.nr_throttled, many.nr_throttled), (0, 1));
}

#[test]
fn a_goroutine_that_allocates_past_the_goal_finishes_the_marking() {
    let gc =
        Some(GcSpec { live_heap: 100 << 20, gogc: Some(100), gomemlimit: None, cycle_cpu: Some(Nanos::millis(100)) });
    let mut process = process(CpuSpec { gc, ..exact(1, 1, None) });
    process.wake(at(0), 0, Job { alloc: 90 << 20, ..job(0) }, Wake::Request);
    run_until(&mut process, at(10));
    process.wake(at(10), 1, Job { alloc: 20 << 20, ..job(0) }, Wake::Request);
    let [(_, done)] = run_until(&mut process, Time::NEVER)[..] else { panic!("one job is left") };
    // All but the first 10 ms of the marking, and 10 MiB of fresh pages.
    assert_eq!(millis(done.cpu), 90 + 31);
}

#[test]
fn a_program_that_allocates_little_is_still_collected_every_two_minutes() {
    let cycles = [Some(100), None].map(|gogc| {
        let gc = Some(GcSpec { live_heap: 100 << 20, gogc, gomemlimit: Some(1 << 30), cycle_cpu: None });
        let mut process = process(CpuSpec { gc, ..exact(1, 1, None) });
        for second in 0..400 {
            process.wake(at(1_000 * second), 0, Job { alloc: 100, ..job(1) }, Wake::Request);
            finish(&mut process);
        }
        process.stats(at(400_000)).gc_cycles
    });
    assert_eq!(cycles, [3, 0]);
}

fn busy_neighbour(request_millicores: u32, limit_millicores: Option<u32>) -> [Neighbour; 1] {
    [Neighbour { request_millicores: Some(request_millicores), limit_millicores, threads: 2, spells: None }]
}

#[test]
fn both_models_get_the_share_of_a_full_node_that_their_request_gives_them() {
    // Beside 1000m on two cores, one thread shares one CPU with half of that. A limited neighbour leaves the rest.
    for (threads, request, neighbour, cores) in [
        (1, 200, busy_neighbour(1_000, None), 204.0 / 716.0),
        (2, 250, busy_neighbour(1_000, None), 0.4),
        (8, 1_000, busy_neighbour(1_000, None), 1.0),
        (2, 250, busy_neighbour(500, Some(500)), 1.5),
    ] {
        let spec = CpuSpec { request_millicores: Some(request), ..exact(2, threads, None) };
        let mut process = process(spec).beside(&neighbour, StreamKey::seed(1));
        let mut server = server(spec).beside(&neighbour, StreamKey::seed(1));
        for owner in 0..threads {
            process.wake(at(0), owner, job(100_000), Wake::Request);
            server.run(at(0), owner, Nanos::secs(100), Pace::Brief);
        }
        run_until(&mut process, at(10_000));
        serve_until(&mut server, at(10_000));
        for used in [process.stats(at(10_000)).used, server.stats(at(10_000)).used] {
            assert!((used.as_secs() / 10.0 / cores - 1.0).abs() < 0.05, "{threads} threads at {request}m: {used}");
        }
    }
}

#[test]
fn a_neighbour_that_leaves_cores_idle_delays_nobody() {
    let mut process = process(exact(4, 2, None)).beside(&busy_neighbour(1_000, None), StreamKey::seed(1));
    (0..2).for_each(|owner| _ = process.wake(at(0), owner, job(50), Wake::Request));
    assert_eq!(finish(&mut process).iter().map(|ended| ended.1).collect::<Vec<_>>(), [50, 50]);
}

#[test]
fn the_server_shares_its_cores_evenly() {
    let mut server = server(exact(2, 2, None));
    for (owner, work) in [(0, 10), (1, 30), (2, 30), (3, 30)] {
        server.run(at(0), owner, Nanos::millis(work), Pace::Brief);
    }
    let ends: Vec<_> = serve_until(&mut server, Time::NEVER).iter().map(|&(end, _)| end).collect();
    assert_eq!(ends, [20, 50, 50, 50].map(at));
}

#[test]
fn the_idle_server_uses_quota_but_no_more_than_there_is() {
    for (limit, used) in [(None, 250), (Some(500), 250), (Some(10), 100)] {
        let mut server = server(exact(2, 2, limit));
        server.set_idle_cores(Time::ZERO, 0.025);
        assert_eq!((server.next_deadline(), millis(server.stats(at(10_000)).used)), (Time::NEVER, used));
    }
}

#[test]
fn the_servers_collector_takes_cpu_from_its_requests() {
    let gc =
        Some(GcSpec { live_heap: 100 << 20, gogc: Some(100), gomemlimit: None, cycle_cpu: Some(Nanos::millis(20)) });
    let mut server = server(CpuSpec { gc, ..exact(1, 1, None) });
    (0..5).for_each(|_| server.allocate(at(0), 50 << 20));
    server.run(at(0), 0, Nanos::millis(10), Pace::Brief);
    assert_eq!(serve_until(&mut server, Time::NEVER)[0].0, at(30));
    let stats = server.stats(at(1_000));
    assert_eq!((stats.gc_cycles, millis(stats.used)), (2, 2 * 20 + 10));
}

#[test]
fn a_hand_off_waits_behind_others_until_a_p_is_free() {
    let mut server = server(exact(1, 1, None));
    assert_eq!(server.hand_off(at(0), 9, || unreachable!()), None);
    server.background(at(0), Nanos::millis(40));
    server.hand_off(at(0), 1, || luck(1.0));
    server.hand_off(at(0), 2, || luck(2.0));
    server.hand_off(at(0), 3, || luck(9.0));
    let ended: Vec<_> = serve_until(&mut server, Time::NEVER).iter().map(|&(end, done)| (done.owner, end)).collect();
    assert_eq!(ended, [(1, at(8)), (2, at(16) + Nanos::millis(2).scaled(0.15 + 0.85 * 2.0)), (3, at(40))]);
}

#[test]
fn a_hand_off_waits_for_each_busy_connection_and_longer_for_work_that_does_not_yield() {
    let wait_beside = |paces: &[Pace]| {
        let mut server = server(exact(1, 1, None));
        paces.iter().for_each(|&pace| _ = server.run(at(0), 0, Nanos::secs(1), pace));
        server.hand_off(at(0), 1, || luck(1.0));
        server.next_deadline() - at(8)
    };
    let [first, second] = [0, 1].map(|connection| Pace::Streaming { connection });
    assert_eq!(wait_beside(&[first; 8]), wait_beside(&[first]));
    assert!(wait_beside(&[first, second]) > wait_beside(&[first]).scaled(1.99));
    assert!(wait_beside(&[Pace::Unyielding; 2]) > wait_beside(&[first, second]) * 3);
}

#[derive(Clone, Debug)]
enum Action {
    Wake(Job, Wake),
    Cancel(prop::sample::Index),
}

fn containers() -> impl Strategy<Value = CpuSpec> {
    let gc = prop::option::of(Just(GcSpec { live_heap: 8 << 20, gogc: Some(100), gomemlimit: None, cycle_cpu: None }));
    (1..6u32, 1..10u32, prop::option::of(50..4_000u32), 1..120i64, 0..50i64, any::<bool>(), gc).prop_map(
        |(cores, procs, limit, period, burst, overhead, gc)| CpuSpec {
            period: Nanos::millis(period),
            burst: Nanos::millis(burst),
            request_millicores: Some(500),
            overhead,
            gc,
            ..exact(cores, procs, limit)
        },
    )
}

/// Half of the containers are alone.
fn neighbours() -> impl Strategy<Value = Vec<Neighbour>> {
    let spell = || (1..50i64).prop_map(|mean| Dist::Exponential { mean: Nanos::millis(mean) });
    let parts =
        (prop::option::of(1..900u32), prop::option::of(900..2_000u32), 1..6u32, prop::option::of((spell(), spell())));
    let neighbour = parts.prop_map(|(request_millicores, limit_millicores, threads, spells)| Neighbour {
        request_millicores,
        limit_millicores,
        threads,
        spells,
    });
    prop_oneof![Just(Vec::new()), prop::collection::vec(neighbour, 1..4)]
}

/// Actions, each after a pause.
fn scripts() -> impl Strategy<Value = Vec<(Nanos, Action)>> {
    let span = || prop_oneof![Just(0), 0..3_000_000i64, 0..40_000_000i64].prop_map(Nanos);
    let cause = prop::sample::select(&[Wake::Request, Wake::Network, Wake::Timer, Wake::Spawn]);
    let wake = (span(), 0..3u64 << 20, cause).prop_map(|(work, alloc, cause)| Action::Wake(Job { work, alloc }, cause));
    prop::collection::vec(
        (span(), prop_oneof![5 => wake, 1 => any::<prop::sample::Index>().prop_map(Action::Cancel)]),
        1..120,
    )
}

/// The most CPU that a container can have used by `now`. Each core can be in debt by a tick and some overhead.
fn allowance(spec: &CpuSpec, now: Time) -> Nanos {
    let periods = (now - Time::ZERO).0 / spec.period.0 + 1;
    let debt = (spec.tick + Nanos::millis(2)) * spec.node_cores.into();
    spec.quota().map_or(Nanos::MAX, |quota| quota * periods + spec.burst + debt)
}

/// Plays a script on a [`Process`] or a [`SharedCpu`]. `step` runs it up to a time, and returns the time, owner, CPU
/// and stall of what ended; `act` starts a job for an owner or, without one, cancels the owner's.
fn check_conservation<M>(
    (machine, spec): (&mut M, &CpuSpec),
    script: &[(Nanos, Action)],
    step: impl Fn(&mut M, Time) -> Vec<(Time, u32, Nanos, Nanos)>,
    mut act: impl FnMut(&mut M, Time, u32, Option<(Job, Wake)>),
    stats: impl Fn(&mut M, Time) -> CpuStats,
) {
    let (mut now, mut pending, mut booked) = (Time(-1), Vec::<(u32, Time)>::new(), Nanos::ZERO);
    let idle = (Nanos::secs(200), None);
    for (owner, (pause, action)) in (0..).zip(script.iter().map(|(pause, action)| (*pause, Some(action))).chain([idle]))
    {
        now = now.max(Time::ZERO) + pause;
        for (end, owner, cpu, throttled) in step(machine, now) {
            let (_, began) = pending.remove(pending.iter().position(|job| job.0 == owner).expect("a pending job"));
            assert!(
                throttled >= Nanos::ZERO && cpu + throttled <= end - began,
                "{cpu} + {throttled} > {}",
                end - began
            );
            booked += cpu;
        }
        let CpuStats { used, nr_periods, nr_throttled, .. } = stats(machine, now);
        assert!(booked <= used && used <= allowance(spec, now) && nr_throttled <= nr_periods, "{booked}, {used}");
        match action {
            Some(&Action::Wake(job, cause)) => {
                pending.push((owner, now));
                act(machine, now, owner, Some((job, cause)));
            }
            Some(Action::Cancel(which)) if !pending.is_empty() => {
                act(machine, now, pending.remove(which.index(pending.len())).0, None);
            }
            _ => {}
        }
    }
    assert_eq!(pending, []);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_process_conserves_jobs_time_and_quota(spec in containers(), neighbours in neighbours(), script in scripts()) {
        let mut handles = std::collections::BTreeMap::new();
        check_conservation(
            (&mut process(spec).beside(&neighbours, StreamKey::seed(1)), &spec),
            &script,
            |process, end| run_until(process, end).iter().map(|(now, done)| (*now, done.owner, done.cpu, done.throttled)).collect(),
            |process, now, owner, job| match job {
                Some((job, cause)) => _ = handles.insert(owner, process.wake(now, owner, job, cause)),
                None => process.cancel(now, handles[&owner]),
            },
            Process::stats,
        );
    }

    #[test]
    fn the_server_conserves_jobs_time_and_quota(spec in containers(), neighbours in neighbours(), script in scripts()) {
        let mut handles = std::collections::BTreeMap::new();
        check_conservation(
            (&mut server(spec).beside(&neighbours, StreamKey::seed(1)), &spec),
            &script,
            |server, end| serve_until(server, end).iter().map(|(now, done)| (*now, done.owner, done.cpu, done.throttled)).collect(),
            |server, now, owner, job| match job {
                Some((job, cause)) => {
                    let hand_off = if cause == Wake::Network { server.hand_off(now, owner, || luck(0.5)) } else { None };
                    handles.insert(owner, hand_off.unwrap_or_else(|| server.run(now, owner, job.work, Pace::Brief)));
                }
                None => server.cancel(now, handles[&owner]),
            },
            SharedCpu::stats,
        );
    }
}
