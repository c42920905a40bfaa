//! What holds for every scenario, tried on random ones. `SCENARIOS=100000` tries more, and `FIRST=N` starts at a seed.
//! `KEEP=FOLDER` saves them there.
//!
//! The simulator's own debug assertions add to these: time never runs backwards, each operation's causes add up to its
//! latency, and APF's seats are those of the requests that exist.

mod explanations;
mod gates;
mod generate;
mod pinned;
mod resources;

use std::collections::BTreeMap;
use std::fs;
use std::panic::catch_unwind;
use std::path::PathBuf;

use rayon::prelude::*;
use throttlesim::measure::{Cause, Ending, Exchange, Observer, Outcome, Recording, TaskOutcome};
use throttlesim::scenario::{ChangeAction, ContainerRef, Document, Model};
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
        let mut exchanges = Exchanges::default();
        let outcome = Simulation::new(&model, seed).observe(&mut exchanges).run();
        for (name, task) in &outcome.tasks {
            assert_eq!(task.started.0, task.ok.0 + task.merged.0 + task.failed(), "{name}");
            let (mean, causes) = (task.latency_ms.mean.unwrap_or(0.0), task.causes().values().sum::<f64>());
            assert!((causes - mean).abs() <= 1e-9 * mean, "{name}: {causes} of {mean} ms is explained");
            let latency = task.latency_ms;
            assert!([latency.p50, latency.p90, latency.p99, latency.p999, latency.max].is_sorted(), "{name}");
        }
        exchanges.assert_counted_in(&outcome, &model);
        assert_within_quota(&outcome, &model);
    });
}

/// The window's exchanges, as the observer is shown them one by one.
#[derive(Default)]
struct Exchanges {
    /// By instance: those that it read.
    read: BTreeMap<u32, f64>,
    /// By level.
    dispatched: BTreeMap<String, f64>,
    rejected: BTreeMap<String, f64>,
    /// By task: the 429s that reached it.
    throttled: BTreeMap<String, f64>,
}

impl Observer for Exchanges {
    fn wants_exchanges(&self) -> bool {
        true
    }

    fn exchange(&mut self, exchange: &Exchange) {
        let Some(flow) = exchange.flow.filter(|_| exchange.in_window) else { return };
        let is_rejected = matches!(exchange.ending, Ending::Rejected(_));
        *self.read.entry(exchange.instance).or_default() += 1.0;
        *self.dispatched.entry(flow.level.clone()).or_default() += f64::from(exchange.dispatched.is_some());
        *self.rejected.entry(flow.level.clone()).or_default() += f64::from(is_rejected);
        *self.throttled.entry(exchange.task.name.clone()).or_default() +=
            f64::from(exchange.status() == Some(429) && exchange.answered);
    }
}

impl Exchanges {
    fn assert_counted_in(&self, outcome: &Outcome, model: &Model) {
        let count = |counts: &BTreeMap<String, f64>, name| counts.get(name).copied().unwrap_or(0.0);
        for (instance, number) in outcome.apiserver.instances.iter().zip(0..) {
            assert_eq!(instance.attempts.0, self.read.get(&number).copied().unwrap_or(0.0));
        }
        for (name, level) in &outcome.levels {
            assert_eq!(
                (level.dispatched.0, level.rejected.total()),
                (count(&self.dispatched, name), count(&self.rejected, name))
            );
        }
        outcome
            .tasks
            .iter()
            .for_each(|(name, task)| assert_eq!(task.throttled.0, count(&self.throttled, name), "{name}"));
        // An attempt goes unread only if no server is up, or if it ends while a busy server has yet to notice it.
        let (sent, read) = (outcome.tasks.values().map(|task| task.attempts.0).sum::<f64>(), self.read.values().sum());
        let stops = model.changes.iter().any(|change| matches!(change.action, ChangeAction::StopApiserver { .. }));
        let stops = stops || outcome.apiserver.memory.oom_kills.0 > 0.0;
        let hands_off = |task: &TaskOutcome| {
            let causes = [task.causes(), task.failed_ms.clone()];
            causes
                .iter()
                .flat_map(BTreeMap::keys)
                .any(|cause| matches!(cause, Cause::ServerRunQueue | Cause::ServerCfsThrottled))
        };
        assert!(
            sent == read || sent > read && (stops || outcome.tasks.values().any(hands_off)),
            "{sent} sent, {read} read"
        );
    }
}

/// No workload uses more CPU than its highest limit allows its most replicas.
fn assert_within_quota(outcome: &Outcome, model: &Model) {
    for (id, (workload, result)) in model.workloads.iter().zip(outcome.workloads.values()).enumerate() {
        let Some((cpu, mut millicores)) = workload.cpu.and_then(|cpu| Some((cpu, cpu.limit_millicores?))) else {
            continue;
        };
        let (mut replicas, mut fresh_quotas) = (workload.replicas, 1.0 + result.restarts.0);
        for change in &model.changes {
            match change.action {
                ChangeAction::Scale { workload, replicas: to, .. } if workload == id => replicas = replicas.max(to),
                ChangeAction::CpuLimit { of, millicores: to } if of == ContainerRef::Workload(id) => {
                    millicores = millicores.max(to.unwrap());
                }
                _ => continue,
            }
            fresh_quotas += 1.0;
        }
        // A process begins with one period's quota, and on each core it may have a slice in hand and a tick of debt.
        let limit = f64::from(millicores) / 1e3;
        let slack = 2.0 * limit * cpu.period.as_secs() + f64::from(cpu.node_cores) * (0.005 + cpu.tick.as_secs());
        let allowed = (limit + fresh_quotas * slack / outcome.duration_s) * f64::from(replicas);
        assert!(result.cpu.cpu_cores_used <= allowed, "{} used {:?}", workload.name, result.cpu);
        assert!(result.cpu.nr_throttled <= result.cpu.nr_periods);
    }
}

#[test]
fn a_seed_gives_the_same_bytes_on_any_threads_and_whatever_is_recorded() {
    let pools = [1, 2].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let pools = std::panic::AssertUnwindSafe(pools);
    for_scenarios(10, |text, seed| {
        let model = model(text);
        let runs = || study::replicate(&model, &[seed, seed + 1], Recording::default(), &());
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
