//! How levels, tasks and memory fare over time. It is recorded only for plots.

use crate::apf::{Level, LevelId, Reason, Status};
use crate::cpu::Heap;
use crate::engine::{IdVec, Nanos, StreamKey, Time};
use crate::measure::{Failure, LevelPoint, MemoryPoint, Samples, TaskPoint, Timelines};
use crate::model::{Model, TaskId};
use crate::sim::ids::InstanceId;

const MOST_BINS: i64 = 240;
const BINS_IN_A_TASK_BIN: usize = 4;
/// Levels are sampled this often in a bin, at random times, so that no periodic load can hide between the samples.
const SAMPLES_IN_A_BIN: usize = 16;

pub(in crate::sim) struct TimelineMeter {
    duration: Nanos,
    step: Nanos,
    bins: usize,
    samples_taken: usize,
    /// By level or task, and then by bin.
    levels: Vec<Vec<LevelPoint>>,
    tasks: Vec<Vec<TaskBin>>,
    /// By instance: the bins up to that of its last change, and the memory since that change.
    memory: IdVec<InstanceId, (Vec<MemoryPoint>, MemoryPoint)>,
}

#[derive(Clone, Default)]
struct TaskBin {
    latencies: Samples<256>,
    failed: u64,
}

impl TimelineMeter {
    pub(super) fn new(model: &Model) -> Self {
        let duration = model.duration;
        let round_steps = (3..18).flat_map(|power| [1, 2, 5].map(|digit| Nanos(digit * 10i64.pow(power))));
        let step = round_steps.into_iter().find(|&step| step * MOST_BINS >= duration).unwrap_or(duration);
        let bins = (duration - Nanos(1)).whole_steps(step) + 1;
        let memory = model.apiserver.weights.iter().map(|_| Default::default()).collect();
        Self {
            duration,
            step,
            bins,
            memory,
            samples_taken: 0,
            levels: Vec::new(),
            tasks: vec![Vec::new(); model.tasks.len()],
        }
    }

    fn bin(&self, at: Time) -> usize {
        (at - Time::ZERO).whole_steps(self.step).min(self.bins - 1)
    }

    fn level(&mut self, level: usize, bin: usize) -> &mut LevelPoint {
        if self.levels.len() <= level {
            self.levels.resize(level + 1, vec![LevelPoint::default(); self.bins]);
        }
        &mut self.levels[level][bin]
    }

    #[inline(never)]
    pub(super) fn note_operation(&mut self, task: TaskId, arrived: Time, latency: Result<Nanos, Failure>) {
        let bin = self.bin(arrived) / BINS_IN_A_TASK_BIN;
        self.tasks[task].resize_with(self.bins.div_ceil(BINS_IN_A_TASK_BIN), Default::default);
        let bin = &mut self.tasks[task][bin];
        match latency {
            Ok(latency) => bin.latencies.record(latency),
            Err(_) => bin.failed += 1,
        }
    }

    pub(super) fn note_rejection(&mut self, level: LevelId, reason: Reason, now: Time) {
        self.level(level.index(), self.bin(now)).rejected.add(reason);
    }

    pub(super) fn note_memory(&mut self, instance: InstanceId, heap: &Heap, now: Time) {
        let point = MemoryPoint { resident: heap.resident(), live: heap.live() };
        let bin = (Time::ZERO..Time::ZERO + self.duration).contains(&now).then(|| self.bin(now));
        let (bins, since) = &mut self.memory[instance];
        if let Some(bin) = bin {
            bins.resize(bin + 1, *since);
            bins[bin] =
                MemoryPoint { resident: bins[bin].resident.max(point.resident), live: bins[bin].live.max(point.live) };
        }
        if now < Time::ZERO + self.duration {
            *since = point;
        }
    }

    /// When the next sample of the levels is due. None after the last one.
    pub(crate) fn next_sample(&self) -> Option<Time> {
        let bin = (self.samples_taken / SAMPLES_IN_A_BIN) as i64;
        let (start, end) = (self.step * bin, (self.step * (bin + 1)).min(self.duration));
        let within = (self.samples_taken % SAMPLES_IN_A_BIN) as f64 + StreamKey::seed(self.samples_taken as u64).unit();
        (start < end).then(|| Time::ZERO + start + (end - start).scaled(within / SAMPLES_IN_A_BIN as f64))
    }

    /// Takes that sample, from the levels of each instance that is up.
    pub(crate) fn sample<'a>(&mut self, instances: impl Iterator<Item = &'a [Level]>) {
        let weight = 1.0 / SAMPLES_IN_A_BIN as f64;
        let share = |seats: u32| f64::from(seats) * weight;
        let levels = instances.flat_map(|levels| levels.iter().enumerate());
        for (id, level) in levels.filter(|(_, level)| level.status != Status::Removed) {
            let point = self.level(id, self.samples_taken / SAMPLES_IN_A_BIN);
            point.nominal_seats += share(level.limits.nominal);
            point.limit_seats += share(level.queues.limit());
            point.seats_in_use += share(level.queues.seats_in_use());
            point.demand_seats += level.queues.demand().seats() as f64 * weight;
            point.waiting += share(level.queues.waiting());
        }
        self.samples_taken += 1;
    }

    /// The names must be in the order of the tasks' and the levels' ids.
    pub(crate) fn finish(self, tasks: impl Iterator<Item = String>, levels: impl Iterator<Item = String>) -> Timelines {
        let points = |mut bins: Vec<TaskBin>| {
            bins.resize_with(self.bins.div_ceil(BINS_IN_A_TASK_BIN), Default::default);
            let point = |TaskBin { mut latencies, failed }| TaskPoint {
                failed,
                p50_ms: latencies.quantile_ms(0.5),
                p99_ms: latencies.quantile_ms(0.99),
            };
            bins.into_iter().map(point).collect()
        };
        Timelines {
            step: self.step,
            task_step: self.step * BINS_IN_A_TASK_BIN as i64,
            tasks: tasks.zip(self.tasks.into_iter().map(points)).collect(),
            levels: levels.zip(self.levels).collect(),
            memory: self
                .memory
                .iter()
                .map(|(bins, last)| [&bins[..], &vec![*last; self.bins - bins.len()]].concat())
                .collect(),
        }
    }
}
