//! What is recorded only for plots: timelines, and the CPUs' lanes.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::apf::{LevelId, Reason, Status};
use crate::cpu::{CpuSpec, LaneSpan, LaneState};
use crate::engine::{Nanos, StreamKey, Time};
use crate::measure::{Detail, Failure, Lane, Lanes, LevelPoint, Samples, TaskPoint, Timelines};
use crate::model::Model;
use crate::sim::workload::draw_phases;
use crate::sim::world::{Event, World};

const MOST_BINS: i64 = 240;
const BINS_IN_A_TASK_BIN: usize = 4;
/// Levels are sampled this often in a bin, at random times, so that no periodic load can hide between the samples.
const SAMPLES_IN_A_BIN: u32 = 16;
/// Lanes are recorded over this many periods from the middle of the window, and the most throttled few are kept.
const PERIODS_RECORDED: i64 = 100;
const PERIODS_SHOWN: i64 = 4;

pub struct PlotData {
    step: Nanos,
    bins: usize,
    /// By level or task, and then by bin.
    levels: Vec<Vec<LevelPoint>>,
    tasks: Vec<Vec<(Samples<256>, u64)>>,
}

impl PlotData {
    pub fn new(model: &Model) -> Self {
        let round_steps = (3..18).flat_map(|power| [1, 2, 5].map(|digit| Nanos(digit * 10i64.pow(power))));
        let step = round_steps.into_iter().find(|&step| step * MOST_BINS >= model.duration).unwrap_or(model.duration);
        let bins = ((model.duration.0 + step.0 - 1) / step.0).max(1) as usize;
        Self { step, bins, levels: Vec::new(), tasks: vec![Vec::new(); model.tasks.len()] }
    }

    fn bin(&self, at: Time) -> usize {
        ((at.0.max(0) / self.step.0) as usize).min(self.bins - 1)
    }

    fn level(&mut self, level: usize, bin: usize) -> &mut LevelPoint {
        if self.levels.len() <= level {
            self.levels.resize(level + 1, vec![LevelPoint::default(); self.bins]);
        }
        &mut self.levels[level][bin]
    }

    #[inline(never)]
    pub fn note_operation(&mut self, task: usize, arrived: Time, latency: Result<Nanos, Failure>) {
        let bin = self.bin(arrived) / BINS_IN_A_TASK_BIN;
        self.tasks[task].resize_with(self.bins.div_ceil(BINS_IN_A_TASK_BIN), Default::default);
        let (latencies, failed) = &mut self.tasks[task][bin];
        match latency {
            Ok(latency) => latencies.record(latency),
            Err(_) => *failed += 1,
        }
    }

    pub fn note_rejection(&mut self, level: LevelId, reason: Reason, now: Time) {
        self.level(level.index(), self.bin(now)).rejected.add(reason);
    }
}

impl World<'_> {
    pub fn start_plots(&mut self) {
        if self.meters.plots.is_none() {
            return;
        }
        self.schedule_sample(0);
        let model = self.plan.model;
        let stretch = |spec: &CpuSpec| {
            let from = Time::ZERO + model.duration / 2;
            (
                from - (model.duration / 2).min(spec.period * (PERIODS_RECORDED / 2)),
                from + spec.period * (PERIODS_RECORDED / 2),
            )
        };
        for (workload, fleet) in model.workloads.iter().zip(&self.fleets).filter(|(_, fleet)| fleet.room > 0) {
            if let (Some(spec), Some(process)) =
                (&workload.cpu, &mut self.replicas[fleet.first_replica as usize].process)
            {
                let (from, to) = stretch(spec);
                process.record_lanes(from, to);
            }
        }
        let (from, to) = stretch(&model.apiserver.cpu);
        self.instances[0].cpu.record_lanes(from, to);
    }

    fn schedule_sample(&mut self, number: u32) {
        let Some(plots) = &self.meters.plots else { return };
        let bin = i64::from(number / SAMPLES_IN_A_BIN);
        let (start, end) = (plots.step * bin, (plots.step * (bin + 1)).min(self.plan.model.duration));
        let within = f64::from(number % SAMPLES_IN_A_BIN) + StreamKey::seed(number.into()).unit();
        if start < end {
            let at = Time::ZERO + start + (end - start).scaled(within / f64::from(SAMPLES_IN_A_BIN));
            self.agenda.schedule(at, Event::Sample(number));
        }
    }

    pub fn on_sample(&mut self, number: u32) {
        let Some(plots) = &mut self.meters.plots else { return };
        let weight = 1.0 / f64::from(SAMPLES_IN_A_BIN);
        let share = |seats: u32| f64::from(seats) * weight;
        for instance in self.instances.iter().filter(|instance| instance.up_since.is_some()) {
            for (id, level) in instance.apf.levels().iter().enumerate().filter(|(_, it)| it.status != Status::Removed) {
                let point = plots.level(id, (number / SAMPLES_IN_A_BIN) as usize);
                point.nominal_seats += share(level.limits.nominal);
                point.limit_seats += share(level.queues.limit());
                point.seats_in_use += share(level.queues.seats_in_use());
                point.demand_seats += level.queues.demand().seats() as f64 * weight;
                point.waiting += share(level.queues.waiting());
            }
        }
        self.schedule_sample(number + 1);
    }

    pub fn detail(&mut self) -> Detail {
        let Some(plots) = self.meters.plots.take() else { return Detail::default() };
        let task_names = || self.plan.model.tasks.iter().map(|task| task.name.clone());
        let level_names = self.instances[0].apf.levels().iter().map(|level| level.spec.name.clone());
        let points = |mut bins: Vec<(Samples<256>, u64)>| {
            bins.resize_with(plots.bins.div_ceil(BINS_IN_A_TASK_BIN), Default::default);
            let point = |(mut latencies, failed): (Samples<256>, u64)| TaskPoint {
                failed,
                p50_ms: latencies.quantile_ms(0.5),
                p99_ms: latencies.quantile_ms(0.99),
            };
            bins.into_iter().map(point).collect()
        };
        let timelines = Timelines {
            step: plots.step,
            task_step: plots.step * BINS_IN_A_TASK_BIN as i64,
            tasks: task_names().zip(plots.tasks.into_iter().map(points)).collect(),
            levels: level_names.zip(plots.levels).collect(),
        };
        let distributions = task_names().zip(self.meters.tasks.iter_mut().map(|task| task.distribution())).collect();
        Detail { timelines, distributions, lanes: self.lanes(), flows: self.routes.flows() }
    }

    fn lanes(&mut self) -> IndexMap<String, Lanes> {
        let (model, mut lanes) = (self.plan.model, IndexMap::new());
        for (id, workload) in model.workloads.iter().enumerate() {
            let Some(spec) = workload.cpu.filter(|_| self.meters.workload_cpu[id].millicores.is_some()) else {
                continue;
            };
            let (key, first) = (self.replica_key(id, 0), self.fleets[id].replicas().next());
            if let Some(process) = first.and_then(|replica| self.replicas[replica as usize].process.as_mut()) {
                lanes.insert(workload.name.clone(), most_throttled(process.take_lanes(), &spec, key));
            }
        }
        if self.meters.server_millicores.is_some() {
            let spans = self.instances[0].cpu.take_lanes();
            lanes.insert("apiserver".into(), most_throttled(spans, &model.apiserver.cpu, self.instance_key(0)));
        }
        lanes
    }
}

/// The few periods in a row with the most throttling, or failing that, with the most work.
fn most_throttled(spans: Vec<LaneSpan>, spec: &CpuSpec, key: StreamKey) -> Lanes {
    let origin = Time::ZERO + draw_phases(spec, key).period;
    let period_of = |span: &LaneSpan| (span.from - origin).0.div_euclid(spec.period.0);
    let mut busy = BTreeMap::<i64, (Nanos, Nanos)>::new();
    for span in &spans {
        for first in period_of(span) - PERIODS_SHOWN + 1..=period_of(span) {
            let (throttled, running) = busy.entry(first).or_default();
            *(if span.state == LaneState::Throttled { throttled } else { running }) += span.to - span.from;
        }
    }
    // A stretch that begins before the recording would show idle time that was not.
    let recorded_from = spans.iter().map(period_of).min().map_or(0, |first| first + 1);
    let best =
        busy.range(recorded_from..).rev().max_by_key(|&(_, time)| time).map_or(recorded_from - 1, |(&first, _)| first);
    let boundaries: Vec<_> = (best..=best + PERIODS_SHOWN).map(|period| origin + spec.period * period).collect();
    let (from, to) = (boundaries[0], boundaries[PERIODS_SHOWN as usize]);
    let lane = |span: &LaneSpan| Lane {
        cpu: span.cpu,
        from: span.from.max(from),
        to: span.to.min(to),
        throttled: span.state == LaneState::Throttled,
    };
    Lanes { from, to, boundaries, spans: spans.iter().map(lane).filter(|lane| lane.from < lane.to).collect() }
}
