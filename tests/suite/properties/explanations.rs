//! No explanation contradicts the run that it explains.

use throttlesim::measure::{Cause, MissKind, Outcome, TaskOutcome};
use throttlesim::report::diagnosis::explain;
use throttlesim::scenario::{Arrival, ChangeAction, Job, Model, Role};
use throttlesim::sim;
use throttlesim::study::{Bottleneck, Diagnosis, Holder, Operations, Summary, diagnose};

use super::{for_scenarios, model};

const WORK: [Cause; 5] = [Cause::Cpu, Cause::Wait, Cause::ServerCpu, Cause::ServerWait, Cause::Transfer];

struct Run<'a> {
    model: &'a Model,
    outcome: &'a Outcome,
}

impl Run<'_> {
    fn job(&self, name: &str) -> Option<&Job> {
        let task = self.model.tasks.iter().find(|task| task.name == name)?;
        if let Role::Steps(job) = &task.role { Some(job) } else { None }
    }

    /// The outcomes of a subject and of the tasks that it calls. A call of the SLO has none.
    fn tree(&self, subject: &str) -> Vec<&TaskOutcome> {
        let ids = self.outcome.tasks.get_index_of(subject).into_iter().flat_map(|id| self.model.call_tree(id));
        ids.map(|id| &self.outcome.tasks[id]).collect()
    }

    fn check_holders(&self, victim: &str, holders: &[Holder]) {
        assert!(
            holders.iter().map(|holder| holder.share).sum::<f64>() <= 1.0 + 2e-6,
            "more than all seats, beyond their rounding"
        );
        let stop =
            self.job(victim).filter(|job| !matches!(job.arrival, Some(Arrival::Once { .. }))).and_then(|job| job.stop);
        for holder in holders {
            assert!(self.outcome.tasks[&holder.task].seats_in_use > 0.0);
            let start = self.job(&holder.task).and_then(|job| job.start);
            assert!(start.zip(stop).is_none_or(|(start, stop)| start < stop), "{} began too late", holder.task);
        }
    }

    fn check_bottleneck(&self, subject: &str, bottleneck: &Bottleneck) {
        let tree = self.tree(subject);
        match bottleneck {
            Bottleneck::Level { level: name, rejected, holders, stall } => {
                let level = &self.outcome.levels[name];
                assert!(tree.iter().any(|task| task.levels.contains(name)) && level.limit_seats.is_some());
                let still_waiting = tree.iter().any(|task| task.failed_ms.contains_key(&Cause::ApfQueue));
                assert!(*rejected > 0.0 || level.wait_ms.mean > Some(0.0) || still_waiting, "nothing waited");
                assert!(holders.iter().all(|holder| self.outcome.tasks[&holder.task].levels.contains(name)));
                self.check_holders(subject, holders);
                let is_wait = |cause| match cause {
                    Cause::ServerWait => self.outcome.etcd.longest_ms > Some(25.0),
                    _ => !WORK.contains(&cause) || cause == Cause::Transfer,
                };
                assert!(stall.as_ref().is_none_or(|stall| is_wait(stall.cause) && !holders.is_empty()));
            }
            Bottleneck::ServerCpu { holders, .. } => self.check_holders(subject, holders),
            Bottleneck::Container { throttled, cpu, .. } => assert!(!throttled || cpu.nr_throttled.0 > 0.0),
            Bottleneck::Workers { task, workers, .. } => assert_eq!(self.job(task).unwrap().workers, Some(*workers)),
            Bottleneck::Batching { task } => assert!(self.job(task).unwrap().batch.is_some()),
            Bottleneck::Shedding { task } => assert!(self.job(task).unwrap().shed.is_some()),
            Bottleneck::Outage { .. } => {
                assert!(self.model.changes.iter().any(|it| matches!(it.action, ChangeAction::StopApiserver { .. })));
                assert!(tree.iter().any(|task| task.attempts.0 > 0.0), "it never called the apiserver");
            }
            Bottleneck::Restarts { restarts, .. } => assert!(*restarts > 0.0),
            Bottleneck::Memory { memory, .. } => assert!(memory.oom_kills.0 > 0.0),
            Bottleneck::Etcd { etcd } => {
                assert!(etcd.longest_ms > Some(25.0) && tree.iter().any(|it| it.attempts.0 > 0.0) || tree.is_empty())
            }
            Bottleneck::Stopped => assert!(self.outcome.is_stopped()),
            Bottleneck::Unfinished => assert!(tree[0].unfinished.0 > 0.0),
            _ => {}
        }
    }

    fn check(&self, diagnosis: &Diagnosis, words: &str) {
        diagnosis.subjects.iter().for_each(|subject| self.check_bottleneck(subject, &diagnosis.bottleneck));
        if let Some(evidence) = diagnosis.evidence {
            let task = &self.outcome.tasks[&diagnosis.subjects[0]];
            let has_failed = evidence.operations == Operations::Failed;
            assert!(if has_failed { task.failed() > 0.0 } else { task.ok.0 > 0.0 });
            assert!(evidence.share > 0.1 && evidence.share <= 1.0);
            if diagnosis.bottleneck == Bottleneck::Work {
                assert!(WORK.contains(&evidence.cause), "a wait was called work");
                let lost = task.lease.filter(|lease| lease.lost.0 > 0.0 && !has_failed);
                assert!(lost.is_none_or(|lease| task.latency_ms.max > Some(0.1 * lease.longest_gap_s * 1e3)));
                assert!(!has_failed || 2.0 * (task.errored.0.max(task.rejected.0)) <= task.failed());
            }
        }
        if words.contains("more work than the apiserver has CPU for") {
            let spec = self.model.apiserver.cpu;
            let threads = f64::from(spec.procs().min(spec.node_cores));
            let cores = spec.limit_millicores.map_or(threads, |limit| threads.min(f64::from(limit) / 1e3));
            assert!(self.outcome.apiserver.instances.iter().any(|it| it.cpu.cpu_cores_used > 0.75 * cores));
        }
        for nonsense in [" 0 requests", " 0% of", " 0 times", "NaN", "limit of -"] {
            assert!(!words.contains(nonsense));
        }
    }
}

#[test]
fn each_claim_agrees_with_the_figures_of_one_run_and_of_a_mean() {
    for_scenarios(1, |text, seed| {
        // The generator writes no objective, and never starts a task after another has stopped.
        let text = text.replace(".task.t0]\n", ".task.t0]\nobjective.p99 = '30ms'\n");
        let text = text.replace("start = \"1s\"\nsteps", "start = \"4.5s\"\nsteps");
        let model = model(&text);
        let runs: Vec<_> = (0..if seed % 5 == 0 { 3 } else { 1 }).map(|run| sim::run(&model, seed + run)).collect();
        let outcome = &Summary::without_intervals(&runs).mean;
        let explained = explain(&diagnose(&model, outcome), None);
        for miss in outcome
            .misses
            .iter()
            .filter(|miss| miss.objective != MissKind::Idle && outcome.tasks.contains_key(&miss.subject))
        {
            let explains = explained.iter().filter(|it| it.diagnosis.subjects.contains(&miss.subject));
            assert_eq!(explains.count(), 1, "{miss}");
        }
        for one in &explained {
            println!("{seed}: {}", one.explanation);
            Run { model: &model, outcome }.check(&one.diagnosis, &one.explanation);
        }
    });
}
