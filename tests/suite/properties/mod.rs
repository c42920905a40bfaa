//! What holds for every scenario, tried on random ones. `SCENARIOS=100000` tries more, and `FIRST=N` starts at a seed.
//! `KEEP=FOLDER` saves them there.
//!
//! The simulator's own debug assertions add to these: time never runs backwards, each operation's causes add up to its
//! latency, and APF's seats are those of the requests that exist.

mod explanations;
mod generate;

use std::fs;
use std::panic::catch_unwind;
use std::path::PathBuf;

use rayon::prelude::*;
use throttlesim::measure::{Outcome, Recording};
use throttlesim::scenario::{Document, Model};
use throttlesim::sim::{self, Simulation};
use throttlesim::study;

fn model(text: &str) -> Model {
    let resolved = Document::from_text("random.toml", text, None).and_then(|document| document.resolve());
    resolved.unwrap_or_else(|problem| panic!("{}", problem.render(false)))
}

fn json(outcome: &Outcome) -> String {
    serde_json::to_string(outcome).unwrap()
}

/// A worker that waits for another pool takes up further scenarios meanwhile, until its stack overflows.
fn outside_rayon<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// Tries one in `stride` of the scenarios.
fn for_scenarios(stride: usize, check: impl Fn(&str, u64) + Sync + std::panic::RefUnwindSafe) {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = setting("FIRST", 0);
    let seeds: Vec<u64> = (first..first + setting("SCENARIOS", 600)).step_by(stride).collect();
    if let Some(folder) = std::env::var_os("KEEP").map(PathBuf::from) {
        seeds
            .iter()
            .for_each(|&seed| fs::write(folder.join(format!("{seed}.toml")), generate::scenario(seed)).unwrap());
    }
    let fails = |&seed: &u64| catch_unwind(|| check(&generate::scenario(seed), seed)).is_err();
    if let Some(seed) = seeds.into_par_iter().find_first(fails) {
        panic!("scenario {seed} fails:\n{}", generate::scenario(seed));
    }
}

#[test]
fn operations_attempts_and_quota_are_conserved() {
    for_scenarios(1, |text, seed| {
        let model = model(text);
        let outcome = sim::run(&model, seed);
        for (name, task) in &outcome.tasks {
            assert_eq!(task.started.0, task.ok.0 + task.merged.0 + task.failed(), "{name}");
            let (mean, causes) = (task.latency_ms.mean.unwrap_or(0.0), task.causes().values().sum::<f64>());
            assert!((causes - mean).abs() <= 1e-9 * mean, "{name}: {causes} of {mean} ms is explained");
            let latency = task.latency_ms;
            assert!([latency.p50, latency.p90, latency.p99, latency.p999, latency.max].is_sorted(), "{name}");
        }
        let sent: f64 = outcome.tasks.values().map(|task| task.attempts.0).sum();
        let received: f64 = outcome.apiserver.instances.iter().map(|instance| instance.attempts.0).sum();
        let decided: f64 = outcome.levels.values().map(|level| level.dispatched.0 + level.rejected.total()).sum();
        let rejected: f64 = outcome.levels.values().map(|level| level.rejected.total()).sum();
        assert!([decided, received, sent].is_sorted());
        assert!(outcome.tasks.values().map(|task| task.throttled.0).sum::<f64>() <= rejected);
        if model.changes.is_empty() {
            for (workload, result) in model.workloads.iter().zip(outcome.workloads.values()) {
                let Some((cpu, limit)) = workload.cpu.zip(result.cpu.limit_cores) else { continue };
                // One period's quota to begin with, and on each core a slice in hand and a tick of debt.
                let slack =
                    2.0 * limit * cpu.period.as_secs() + f64::from(cpu.node_cores) * (0.005 + cpu.tick.as_secs());
                let allowed = (limit + slack / outcome.duration_s) * result.replicas.0;
                assert!(result.cpu.cpu_cores_used <= allowed, "{} used {:?}", workload.name, result.cpu);
                assert!(result.cpu.nr_throttled <= result.cpu.nr_periods);
            }
        }
    });
}

#[test]
fn a_seed_gives_the_same_bytes_on_any_threads_and_whatever_is_recorded() {
    let pools = [1, 2].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let pools = std::panic::AssertUnwindSafe(pools);
    for_scenarios(10, |text, seed| {
        let model = model(text);
        let runs = || study::replicate(&model, &[seed, seed + 1], Recording::default(), &|_| {});
        let [one, two] =
            pools.each_ref().map(|pool| outside_rayon(|| pool.install(runs)).iter().map(json).collect::<Vec<_>>());
        assert_eq!(one, two);
        let recording = Recording::PLOTS;
        assert_eq!(json(&Simulation::new(&model, seed).record(recording).run()), one[0]);
    });
}

#[test]
fn an_unrelated_workload_changes_nobody_elses_draws() {
    const BYSTANDER: &str = r#"
        [workload.bystander]
        cpu = { limit = "1" }
        task.own = { arrival = { poisson = 20 }, steps = [{ cpu = { exponential = "1ms" } }] }
    "#;
    for_scenarios(5, |text, seed| {
        let alone = sim::run(&model(text), seed);
        let beside = sim::run(&model(&text.replacen("[workload.", &format!("{BYSTANDER}\n[workload."), 1)), seed);
        for (name, task) in &alone.tasks {
            let other = &beside.tasks[name];
            assert_eq!(
                (task.started, task.attempts, task.latency_ms),
                (other.started, other.attempts, other.latency_ms)
            );
        }
    });
}
