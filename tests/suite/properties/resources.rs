//! Memory, etcd, nodes, probes and `load`. Each test changes one thing in a random scenario, and knows what must follow.

use throttlesim::engine::StreamKey;
use throttlesim::measure::{MemoryOutcome, MissKind, Outcome};
use throttlesim::scenario::{ChangeAction, Document};
use throttlesim::sim;

use super::{for_scenarios, model};
use crate::support::assert_near;

/// A run of a scenario, after these `--set`s.
fn run<S: AsRef<str>>(text: &str, seed: u64, settings: impl IntoIterator<Item = S>) -> Outcome {
    let mut document = Document::from_text("random.toml", text, None).unwrap();
    settings.into_iter().for_each(|setting| document.set(setting.as_ref()).unwrap());
    sim::run(&document.resolve().unwrap_or_else(|problem| panic!("{}", problem.render(false))), seed)
}

/// One of the options, by a seed and the number of the choice.
fn pick<T: Copy>(seed: u64, choice: u64, options: &[T]) -> T {
    options[StreamKey::seed(seed).child(1 + choice).below(options.len() as u32) as usize]
}

fn misses(outcome: &Outcome, kind: MissKind, subject: &str) -> bool {
    outcome.misses.iter().any(|miss| miss.objective == kind && miss.subject == subject)
}

fn assert_memory_adds_up(outcome: &Outcome, name: &str, memory: &MemoryOutcome) {
    let (peak, parts) = (memory.peak_memory_bytes.0, memory.peak_memory_parts);
    let parts = [parts.program, parts.objects, parts.history, parts.watches, parts.lists, parts.garbage];
    // Each part is rounded to a byte.
    assert!(parts.iter().all(|&part| part >= 0.0) && (parts.iter().sum::<f64>() - peak).abs() <= 4.0, "{memory:?}");
    assert!(memory.rest_memory_bytes.0 <= peak, "{memory:?}");
    let is_over = memory.memory_limit_bytes.is_some_and(|limit| peak > limit.0);
    assert_eq!([memory.oom_kills.0 > 0.0, misses(outcome, MissKind::Memory, name)], [is_over; 2], "{name}: {memory:?}");
}

#[test]
fn memory_adds_up_and_a_container_is_killed_only_above_its_limit() {
    for_scenarios(3, |text, seed| {
        let runtime = ["gogc=100", "gogc=25", "gomemlimit='12MB'", "gogc='off',gomemlimit='30MB'"];
        let (runtime, limit) = (pick(seed, 0, &runtime), pick(seed, 1, &["45MB", "60MB", "1GB"]));
        let outcome = run(text, seed, [format!("workload.w0.memory={{{runtime},limit='{limit}'}}")]);
        assert_memory_adds_up(&outcome, "apiserver", &outcome.apiserver.memory);
        for (name, workload) in &outcome.workloads {
            workload.memory.iter().for_each(|memory| assert_memory_adds_up(&outcome, name, memory));
        }
    });
}

#[test]
fn every_memory_limit_above_the_peak_gives_one_result_and_one_below_it_kills() {
    for_scenarios(10, |text, seed| {
        let limited = |limit: String| run(text, seed, [format!("apiserver.memory.limit={limit}")]);
        // Having any limit gives a list one more stage, and so other draws for its hand-offs.
        let free = limited("1Ti".into());
        let peak = free.apiserver.memory.peak_memory_bytes.0;
        assert_eq!(limited((peak + 1.0).to_string()).tasks, free.tasks);
        assert!(limited((peak - 1.0).to_string()).apiserver.memory.oom_kills.0 > 0.0);
    });
}

#[test]
fn no_write_is_quicker_than_etcds_disk_and_its_network() {
    const WRITER: &str = "workload.writer={user='root',groups=['system:masters'],\
                          task.put={arrival={every='1s'},steps=[{api='create secrets'}]}}";
    for_scenarios(5, |text, seed| {
        if model(text).changes.iter().any(|change| matches!(change.action, ChangeAction::EtcdSync { .. })) {
            return;
        }
        let (sync_ms, trip_ms) = (pick(seed, 0, &[1, 30, 500, 8_000]), pick(seed, 1, &[0, 2, 80]));
        let (bandwidth, size) = pick(seed, 2, &[(200_000_000, 1_000), (100_000, 20_000)]);
        let settings = [
            WRITER.into(),
            format!("resource.secrets={{count=1,size={size}}}"),
            format!("etcd.sync={sync_ms}ms"),
            format!("etcd.round_trip={trip_ms}ms"),
            format!("etcd.bandwidth={bandwidth}"),
        ];
        let outcome = run(text, seed, settings);
        let (etcd, writer) = (outcome.etcd, &outcome.tasks["writer.put"]);
        let least_ms = f64::from(sync_ms + trip_ms) + 1e3 * f64::from(size) / f64::from(bandwidth);
        assert!(writer.latency_ms.p50.is_none_or(|median| median >= least_ms), "{least_ms} ms: {writer:?}");
        assert!(sync_ms < 7_000 || writer.ok.0 == 0.0, "etcd gives up after 7 s: {writer:?}");
        assert!(writer.ok <= etcd.calls && etcd.mean_ms <= etcd.longest_ms.map(|ms| ms + 1e-6), "{etcd:?}");
    });
}

#[test]
fn etcds_quota_is_missed_just_when_the_database_is_larger() {
    for_scenarios(10, |text, seed| {
        let quota = pick(seed, 0, &[1e5, 3e6, 3e7]);
        let outcome = run(text, seed, [format!("etcd.quota={quota}")]);
        assert_eq!(misses(&outcome, MissKind::EtcdQuota, "etcd"), outcome.etcd.database_bytes.0 > quota);
    });
}

#[test]
fn a_cpu_request_changes_nothing_without_neighbours() {
    for_scenarios(10, |text, seed| {
        let alone = ["apiserver", "workload.w0"].map(|owner| format!("{owner}.cpu.neighbours=none"));
        let requesting = |request| {
            let requests = ["apiserver", "workload.w0"].map(|owner| format!("{owner}.cpu.request={request}"));
            run(text, seed, alone.iter().chain(&requests)).tasks
        };
        assert_eq!(requesting("1m"), requesting("50m"));
    });
}

#[test]
fn a_full_node_is_shared_by_the_requests() {
    for_scenarios(20, |_, seed| {
        let cores = pick(seed, 0, &[1, 2, 4]);
        let [own, other] = [1, 2].map(|choice| pick(seed, choice, &[100, 250, 500, 1_000]));
        let text = format!(
            "duration = '10s'\n[workload.app]\n\
             cpu = {{ node_cores = {cores}, request = '{own}m', neighbours = [{{ request = '{other}m' }}] }}\n\
             task.spin = {{ arrival = {{ closed = 16 }}, steps = [{{ cpu = '20ms' }}] }}"
        );
        let share = f64::from(own) / f64::from(own + other);
        assert_near(sim::run(&model(&text), seed).workloads["app"].cpu.cpu_cores_used, share * f64::from(cores), 0.1);
    });
}

#[test]
fn a_probe_that_always_fails_trips_at_its_threshold_and_one_that_never_does_changes_nothing() {
    for_scenarios(10, |text, seed| {
        let kind = pick(seed, 0, &["liveness", "startup"]);
        let (delay, period, threshold) = (pick(seed, 1, &[0, 3]), pick(seed, 2, &[2, 5]), pick(seed, 3, &[1, 2, 4]));
        let probed = |answer| {
            let app = "workload.app={start='0s',task.work={arrival={poisson=5},steps=[{wait='1s'}]}}".into();
            let probe = format!(
                "workload.app.task.probe={{probe={{kind='{kind}',initial_delay='{delay}s',\
                 failure_threshold={threshold}}},arrival={{every='{period}s'}},steps=[{{wait='{answer}'}}]}}"
            );
            let settings = ["duration=30s".into(), app, probe];
            (run(text, seed, &settings[..2]), run(text, seed, &settings))
        };
        let (without, healthy) = probed("1ms");
        assert!(without.tasks.iter().all(|(name, task)| *task == healthy.tasks[name]));
        assert_eq!(healthy.tasks["app.probe"].probe.unwrap().tripped.0, 0.0);

        let (_, hung) = probed("1h");
        // The first probe comes within one period of the delay, and each fails at its time-out of 1 s.
        let earliest = f64::from(delay + (threshold - 1) * period + 1);
        let tripped = hung.tasks["app.probe"].probe.unwrap().first_tripped_at_s.unwrap();
        assert!((earliest..=earliest + f64::from(period)).contains(&tripped), "{tripped} s, not from {earliest} s");
        assert!(misses(&hung, MissKind::Probe, "app.probe") && hung.workloads["app"].restarts.0 > 0.0);
    });
}

#[test]
fn load_is_the_same_wherever_it_is_written() {
    for_scenarios(10, |text, seed| {
        let model = model(text);
        let everywhere = |load: f64| {
            let of_workloads = model.workloads.iter().filter(|it| it.name != "hook");
            of_workloads.map(move |it| format!("workload.{}.load={load}", it.name))
        };
        let sends = |name: &&String| [".t0", ".t1", ".replay"].iter().any(|task| name.ends_with(task));
        let senders = model.tasks.iter().map(|task| &task.name).filter(sends);
        let load = pick(seed, 0, &[0.25, 2.0]);
        let of_tasks = senders.map(|name| format!("workload.{}.load={load}", name.replace('.', ".task.")));
        let expected = run(text, seed, [format!("load={load}")]).tasks;
        assert_eq!(run(text, seed, everywhere(load / 4.0).chain(["load=4".into()])).tasks, expected);
        assert_eq!(run(text, seed, of_tasks.chain(["load=1".into()])).tasks, expected);
    });
}

#[test]
fn load_multiplies_arrivals_of_every_kind() {
    let trace = String::from_iter((0..600).map(|row| format!("{}\\n", row * 97)));
    let trace = format!("trace = \"at_ms\\n{trace}\"");
    for_scenarios(10, |_, seed| {
        let kinds = ["poisson = 100", "every = '50ms'", "every = '1s', batch = 8", "once = 40", "closed = 8", &trace];
        let (arrival, load) = (pick(seed, 0, &kinds), pick(seed, 1, &[0.5, 1.5, 3.0]));
        let text = format!(
            "duration = '60s'\n[workload.app.task.t]\narrival = {{ {arrival} }}\nsteps = [{{ wait = '100ms' }}]"
        );
        let started = |load| run(&text, seed, [format!("load={load}")]).tasks["app.t"].started.0;
        // The fewest are 300 of the trace's rows, kept at random. This is over three standard deviations of those.
        assert_near(started(load), load * started(1.0), 0.15);
    });
}
