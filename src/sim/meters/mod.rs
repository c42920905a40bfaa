//! What is counted during a run, and the result that is made from it.

mod audit;
mod doubts;
mod observed;
mod plots;
mod summary;
mod window;

use self::plots::PlotData;
use super::plan::Plan;
use super::server::Request;
use super::workload::Fiber;
use super::world::NONE;
use crate::apf::{LevelId, Reason, Seats};
use crate::cpu::CpuStats;
use crate::engine::{Nanos, Time};
use crate::measure::sli::SliSeries;
use crate::measure::{CacheOutcome, Failure, LeaseOutcome, LevelTally, Recording, Spent, TaskTally};

const BOOKED_TOGETHER: usize = 32;

pub struct Meters {
    pub in_window: bool,
    window_closed: bool,
    end: Time,
    /// The window's operations, and the requests that outlive them, that have yet to end.
    pub unsettled: u64,
    wants_exchanges: bool,
    /// Successes that are still to be added to their tasks.
    unbooked: Vec<(usize, Nanos, Spent)>,

    // By task.
    pub tasks: Vec<TaskTally>,
    pub informers: Vec<InformerTally>,
    pub leases: Vec<LeaseOutcome>,
    pub caches: Vec<CacheOutcome>,
    // By workload.
    pub restarts: Vec<u64>,
    pub plain_cpu_s: Vec<f64>,
    workload_cpu: Vec<CpuTally>,

    pub sites: Vec<SiteTally>,
    pub levels: Vec<LevelTally>,
    /// As the plan's `sli_keys`.
    pub sli: Vec<SliSeries>,
    pub instances: Vec<InstanceTally>,
    pub server_millicores: Option<u32>,
    plots: Option<Box<PlotData>>,
}

#[derive(Clone, Default)]
pub struct SiteTally {
    pub calls: u64,
    pub slow: u64,
}

#[derive(Clone, Default)]
pub struct InstanceTally {
    rejected: u64,
    peak_list_bytes: u64,
    cpu: CpuTally,
}

/// A container's or a workload's counters. When the window has closed, they are its own alone.
#[derive(Clone, Default)]
struct CpuTally {
    stats: CpuStats,
    /// The rest is as of the end of the window.
    replicas: u32,
    procs: Option<u32>,
    millicores: Option<u32>,
}

#[derive(Clone, Default)]
pub struct InformerTally {
    pub syncs: u64,
    stale: u64,
    stale_since: Time,
    longest: Nanos,
}

impl InformerTally {
    /// One informer's cache falls behind, or catches up.
    pub fn note(&mut self, stale: bool, at: Time) {
        if stale && self.stale == 0 {
            self.stale_since = at;
        }
        self.stale = if stale { self.stale + 1 } else { self.stale - 1 };
        if self.stale == 0 {
            self.longest = self.longest.max(at - self.stale_since);
        }
    }
}

impl Meters {
    pub fn new(plan: &Plan, recording: Recording, wants_exchanges: bool) -> Self {
        fn defaults<T: Clone + Default>(count: usize) -> Vec<T> {
            vec![T::default(); count]
        }
        let model = plan.model;
        let (tasks, workloads) = (model.tasks.len(), model.workloads.len());
        Self {
            in_window: false,
            window_closed: false,
            end: Time::ZERO + model.duration,
            unsettled: 0,
            wants_exchanges,
            unbooked: Vec::new(),
            tasks: defaults(tasks),
            informers: defaults(tasks),
            leases: defaults(tasks),
            caches: defaults(tasks),
            restarts: defaults(workloads),
            plain_cpu_s: defaults(workloads),
            workload_cpu: defaults(workloads),
            sites: defaults(plan.sites.len()),
            levels: Vec::new(),
            sli: plan.sli_keys.iter().map(|key| SliSeries::new(key.threshold(&model.slo))).collect(),
            instances: defaults(model.apiserver.weights.len()),
            server_millicores: model.apiserver.cpu.limit_millicores,
            plots: recording.plots.then(|| Box::new(PlotData::new(model))),
        }
    }

    #[inline(always)]
    pub fn begin(&mut self, task: usize, counted: bool) {
        let tally = &mut self.tasks[task];
        tally.backlog.grow();
        tally.started += u64::from(counted);
        self.unsettled += u64::from(counted);
    }

    /// Records an operation. This and the next two return whether the run has more to wait for.
    #[inline(always)]
    pub fn end(&mut self, operation: &Fiber, now: Time, result: Result<(), Failure>) -> bool {
        let tally = &mut self.tasks[operation.task.id];
        tally.backlog.shrink();
        if operation.counted {
            let latency = now - operation.arrived;
            debug_assert_eq!(operation.spent.total(), latency, "the causes add up to the latency");
            match result {
                Ok(()) if operation.task.is_one_of_many => self.book_later(operation, latency),
                Ok(()) => tally.succeed(latency, &operation.spent),
                Err(failure) => tally.fail(failure, &operation.spent),
            }
            if let Some(plots) = &mut self.plots {
                plots.note_operation(operation.task.id, operation.arrived, result.map(|()| latency));
            }
        }
        self.settle(operation.counted)
    }

    /// The tallies of many tasks do not fit in the cache, and one tight loop waits for several at once.
    #[cold]
    fn book_later(&mut self, operation: &Fiber, latency: Nanos) {
        self.unbooked.push((operation.task.id, latency, operation.spent));
        if self.unbooked.len() == BOOKED_TOGETHER {
            self.book_successes();
        }
    }

    fn book_successes(&mut self) {
        self.unbooked.iter().for_each(|(task, latency, _)| self.tasks[*task].prefetch(*latency));
        self.unbooked.drain(..).for_each(|(task, latency, spent)| self.tasks[task].succeed(latency, &spent));
    }

    pub fn merge(&mut self, operation: &Fiber) -> bool {
        let tally = &mut self.tasks[operation.task.id];
        tally.backlog.shrink();
        tally.merged += u64::from(operation.counted);
        self.settle(operation.counted)
    }

    #[inline(always)]
    pub fn settle(&mut self, counted: bool) -> bool {
        self.unsettled -= u64::from(counted);
        !self.window_closed || self.unsettled > 0
    }

    /// Counts an operation as if it had arrived outside the window.
    pub fn withdraw(&mut self, operation: &mut Fiber) {
        let counted = u64::from(std::mem::take(&mut operation.counted));
        self.tasks[operation.task.id].started -= counted;
        self.unsettled -= counted;
    }

    /// An operation that found no replica to run on.
    pub fn refuse(&mut self, task: usize, now: Time, failure: Failure) {
        if self.in_window {
            self.tasks[task].started += 1;
            self.tasks[task].fail(failure, &Spent::default());
            self.plots.iter_mut().for_each(|plots| plots.note_operation(task, now, Err(failure)));
        }
    }

    /// Counts an attempt that ends before the server has read it. Its route counts every other.
    pub fn note_if_unread(&mut self, request: &Request) {
        self.tasks[request.site.task].attempts += u64::from(request.counted && request.route == NONE);
    }

    pub fn note_rejection(&mut self, request: &Request, level: LevelId, reason: Reason, now: Time) {
        if request.counted {
            self.levels[level.index()].rejected.add(reason);
            self.instances[request.instance as usize].rejected += 1;
        }
        if let Some(plots) = self.plots.as_mut().filter(|_| self.in_window) {
            plots.note_rejection(level, reason, now);
        }
    }

    /// Seats times nanoseconds, from their dispatch until `now`, within the window.
    #[inline(always)]
    pub fn seat_time(&self, seats: Seats, now: Time) -> f64 {
        let mut in_window = now - seats.since();
        if now > self.end || seats.since() < Time::ZERO {
            std::hint::cold_path();
            in_window = (now.min(self.end) - seats.since().max(Time::ZERO)).max(Nanos::ZERO);
        }
        f64::from(seats.width()) * in_window.0 as f64
    }

    pub fn note_list_bytes(&mut self, instance: u32, in_flight: u64) {
        if self.in_window {
            let peak = &mut self.instances[instance as usize].peak_list_bytes;
            *peak = in_flight.max(*peak);
        }
    }
}
