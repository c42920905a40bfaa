//! The tallies of a finished run, as its result.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{CpuTally, InstanceTally};
use crate::cpu::CpuStats;
use crate::engine::{Nanos, Time};
use crate::measure::objectives::{self, CallTimes, percent};
use crate::measure::sli::{ALLOWED_SLOW_SHARE, last_scrape};
use crate::measure::{
    ApiserverOutcome, CpuOutcome, FORMAT, Failure, InformerOutcome, InstanceOutcome, Miss, MissKind, Outcome, SliRow,
    TaskOutcome, Verdict, WorkloadOutcome, share,
};
use crate::model::Role;
use crate::sim::plan::Instruction;
use crate::sim::server::Instance;
use crate::sim::world::World;

impl World<'_> {
    pub fn outcome(mut self) -> Outcome {
        let model = self.plan.model;
        self.close_books();
        let mut misses: Vec<_> = self.stop_miss().into_iter().collect();
        let mut sites_of = vec![Vec::new(); model.tasks.len()];
        self.plan.sites.iter().enumerate().for_each(|(id, site)| sites_of[site.task].push(id));
        let task =
            |(id, sites): (usize, &Vec<usize>)| (model.tasks[id].name.clone(), self.task(id, sites, &mut misses));
        let tasks = sites_of.iter().enumerate().map(task).collect();
        let (sli, apiserver) = (self.sli(&mut misses), self.apiserver(&mut misses));
        misses.sort_by_key(|miss| miss.objective);
        let observed = (self.meters.end - Time::ZERO).0 as f64 * self.instances.len() as f64;
        let names = self.instances[0].apf.levels().iter().map(|level| level.spec.name.clone());
        let levels = names.zip(self.meters.levels.iter_mut().map(|level| level.outcome(observed))).collect();
        let mut outcome = Outcome {
            format: FORMAT,
            title: model.title.clone(),
            seed: self.seed,
            duration_s: model.duration.as_secs(),
            verdict: if misses.is_empty() { Verdict::Met } else { Verdict::Missed },
            misses,
            tasks,
            workloads: (0..model.workloads.len())
                .map(|id| (model.workloads[id].name.clone(), self.workload(id)))
                .collect(),
            apiserver,
            levels,
            sli,
            assumptions: Vec::new(),
            warnings: Vec::new(),
            detail: self.detail(),
        };
        outcome.assumptions = self.assumptions(&outcome);
        outcome.warnings = self.warnings(&outcome);
        outcome
    }

    /// Counts whatever is still going on.
    fn close_books(&mut self) {
        let now = self.now();
        self.meters.book_successes();
        self.close_window();
        self.close_requests();
        self.close_observer();
        for route in self.routes.iter() {
            let task = &mut self.meters.tasks[route.task as usize];
            task.attempts += u64::from(route.attempts);
            let Some(level) = route.level else { continue };
            let tally = &mut self.meters.levels[level.index()];
            tally.waits.record_zeros(route.unqueued);
            tally.seat_time += route.seat_time;
            task.seat_time += route.seat_time;
            if route.attempts > 0 {
                *task.attempts_by_level.entry(level).or_default() += u64::from(route.attempts);
            }
        }
        (0..self.replicas.len() as u32).for_each(|replica| self.retire_node(replica));
        for id in self.operations().collect::<Vec<_>>() {
            let mut unfinished = self.fibers[id];
            unfinished.spent = self.spent_so_far(id);
            self.meters.end(&unfinished, now, Err(Failure::Unfinished));
        }
        self.fibers.slots().for_each(|id| self.end_call(id));
    }

    fn stop_miss(&self) -> Option<Miss> {
        let when =
            if self.now() < Time::ZERO { "in the warm-up".into() } else { format!("at {:.0} s", self.now().as_secs()) };
        let message = format!("it stopped {when} because {}", self.stopped.as_ref()?);
        Some(Miss { objective: MissKind::Stopped, subject: "the run".into(), observed: None, limit: None, message })
    }

    fn task(&mut self, id: usize, sites: &[usize], misses: &mut Vec<Miss>) -> TaskOutcome {
        let (task, meters) = (&self.plan.model.tasks[id], &mut self.meters);
        let mut calls = BTreeMap::<usize, CallTimes>::new();
        for &site in sites {
            if let Some(key) = self.plan.sites[site].sli {
                let (call, threshold) = (self.plan.sli_keys[key].to_string(), self.plan.sites[site].threshold);
                let times = calls.entry(key).or_insert(CallTimes { call, threshold, calls: 0, slow: 0 });
                times.calls += meters.sites[site].calls;
                times.slow += meters.sites[site].slow;
            }
        }
        let mut levels: Vec<_> = meters.tasks[id].attempts_by_level.clone().into_iter().collect();
        levels.sort_by_key(|&(_, attempts)| Reverse(attempts));
        let informer = &meters.informers[id];
        let looks_up = self.plan.tasks[id].program.iter().any(|step| matches!(step, Instruction::LookUp { .. }));
        let outcome = TaskOutcome {
            levels: levels.into_iter().map(|(level, _)| self.instances[0].apf.level(level).spec.name.clone()).collect(),
            seats_in_use: share(
                meters.tasks[id].seat_time,
                (meters.end - Time::ZERO).0 as f64 * self.instances.len() as f64,
            ),
            has_objective: task.objective.is_some(),
            informer: matches!(task.role, Role::Informer(_)).then(|| InformerOutcome {
                syncs: informer.syncs.into(),
                all_synced_after_s: (informer.stale == 0).then(|| informer.longest.as_secs()),
                unsynced: informer.stale.into(),
            }),
            lease: matches!(task.role, Role::LeaderElection(_) | Role::NodeLease(_)).then_some(meters.leases[id]),
            cache: looks_up.then_some(meters.caches[id]),
            ..meters.tasks[id].outcome()
        };
        if let Some(objective) = &task.objective {
            let calls: Vec<_> = calls.into_values().collect();
            misses.extend(objectives::misses(&task.name, objective, &outcome, &mut meters.tasks[id], &calls));
        }
        outcome
    }

    fn sli(&self, misses: &mut Vec<Miss>) -> Vec<SliRow> {
        let end = last_scrape(self.now());
        let series: BTreeMap<_, _> = self.plan.sli_keys.iter().zip(&self.meters.sli).collect();
        let mut rows = Vec::new();
        for (key, series) in series.into_iter().filter(|(_, series)| series.calls() > 0) {
            let row = series.row(key, end);
            if !row.met {
                let (slow, threshold) = (series.worst_slow_share(end), Nanos::from_secs(row.threshold_s));
                misses.push(Miss {
                    objective: MissKind::Slo,
                    subject: key.to_string(),
                    observed: Some(slow),
                    limit: Some(ALLOWED_SLOW_SHARE),
                    message: format!("{} took over {threshold} in the worst five minutes", percent(slow)),
                });
            }
            rows.push(row);
        }
        rows
    }

    fn cpu(&self, tally: &CpuTally) -> CpuOutcome {
        CpuOutcome {
            gomaxprocs: tally.procs.map(|procs| u64::from(procs).into()),
            limit_cores: tally.millicores.map(|millicores| f64::from(millicores) / 1e3),
            cpu_cores_used: share(tally.stats.used.as_secs(), self.meters.end.as_secs()),
            nr_periods: tally.stats.nr_periods.into(),
            nr_throttled: tally.stats.nr_throttled.into(),
            throttled_s: tally.stats.throttled_time.as_secs(),
        }
    }

    fn workload(&self, id: usize) -> WorkloadOutcome {
        let tally = &self.meters.workload_cpu[id];
        let mut cpu = self.cpu(tally);
        cpu.cpu_cores_used += share(self.meters.plain_cpu_s[id], self.meters.end.as_secs());
        WorkloadOutcome { replicas: u64::from(tally.replicas).into(), restarts: self.meters.restarts[id].into(), cpu }
    }

    fn apiserver(&self, misses: &mut Vec<Miss>) -> ApiserverOutcome {
        let tallies = &self.meters.instances;
        let peak = tallies.iter().map(|tally| tally.peak_list_bytes).max().unwrap_or(0);
        if let Some(limit) = self.plan.model.apiserver.max_list_bytes.filter(|&limit| peak > limit) {
            let [peak, limit] = [peak, limit].map(|bytes| bytes as f64);
            misses.push(Miss {
                objective: MissKind::MaxListBytes,
                subject: "apiserver".into(),
                observed: Some(peak),
                limit: Some(limit),
                message: format!("it had {:.1} MB of lists in flight (allowed: {:.1} MB)", peak / 1e6, limit / 1e6),
            });
        }
        let stats = tallies.iter().fold(Default::default(), |sum: CpuStats, tally| sum + tally.cpu.stats);
        let instance = |(tally, instance): (&InstanceTally, &Instance)| InstanceOutcome {
            cpu: self.cpu(&tally.cpu),
            attempts: instance.attempts.into(),
            rejected: tally.rejected.into(),
            peak_list_bytes: tally.peak_list_bytes.into(),
        };
        ApiserverOutcome {
            cpu: self.cpu(&CpuTally { stats, ..tallies[0].cpu }),
            peak_list_bytes: peak.into(),
            instances: tallies.iter().zip(&self.instances).map(instance).collect(),
        }
    }
}
