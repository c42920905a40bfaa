//! Counts what the workloads do.

use super::{Account, Meters};
use crate::engine::{Nanos, Time, prefetch};
use crate::measure::{Failure, Spent};
use crate::model::{TaskId, WorkloadId};
use crate::sim::plan::CallSite;

const BATCH_SIZE: usize = 32;

impl Meters {
    #[inline(always)]
    pub(crate) fn operation_began(&mut self, task: TaskId, in_window: bool) {
        let tally = &mut self.tallies.tasks[task];
        tally.backlog.grow();
        tally.started += u64::from(in_window);
        self.unsettled += u64::from(in_window);
    }

    /// The account must be booked up to `now`.
    #[inline(always)]
    pub(crate) fn operation_ended(&mut self, task: TaskId, account: &Account, now: Time, result: Result<(), Failure>) {
        let tally = &mut self.tallies.tasks[task];
        tally.backlog.shrink();
        if account.in_window {
            let latency = now - account.arrived;
            debug_assert_eq!(account.spent.total(), latency, "the causes add up to the latency");
            match result {
                Ok(()) if self.batch.is_some() => self.add_to_batch(task, latency, &account.spent),
                Ok(()) => tally.succeed(latency, &account.spent),
                Err(failure) => tally.fail(failure, &account.spent),
            }
            if let Some(timelines) = &mut self.timelines {
                timelines.note_operation(task, account.arrived, result.map(|()| latency));
            }
        }
        self.settle(account.in_window);
    }

    /// The tallies of many tasks do not fit in the processor's cache. Batching lets the cache misses overlap.
    #[cold]
    fn add_to_batch(&mut self, task: TaskId, latency: Nanos, spent: &Spent) {
        let batch = self.batch.get_or_insert_default();
        batch.push((task, latency, *spent));
        if batch.len() == BATCH_SIZE {
            self.book_batch();
        }
    }

    pub(super) fn book_batch(&mut self) {
        let (Some(batch), tasks) = (&mut self.batch, &mut self.tallies.tasks) else { return };
        batch.iter().for_each(|&(task, latency, _)| tasks[task].prefetch(latency));
        batch.drain(..).for_each(|(task, latency, spent)| tasks[task].succeed(latency, &spent));
    }

    /// An operation has joined one that was already waiting.
    pub(crate) fn operation_merged(&mut self, task: TaskId, in_window: bool) {
        let tally = &mut self.tallies.tasks[task];
        tally.backlog.shrink();
        tally.merged += u64::from(in_window);
        self.settle(in_window);
    }

    /// From now on the operation counts as if it had arrived outside the window.
    pub(crate) fn withdraw(&mut self, task: TaskId, account: &mut Account) {
        let counted = u64::from(std::mem::take(&mut account.in_window));
        self.tallies.tasks[task].started -= counted;
        self.unsettled -= counted;
    }

    /// An operation has found no replica to run on.
    pub(crate) fn operation_refused(&mut self, task: TaskId, now: Time) {
        if self.in_window() {
            self.operation_began(task, true);
            self.operation_ended(task, &Account::new(now, true), now, Err(Failure::Errored));
        }
    }

    /// The task's operations that have begun and not ended, whenever they arrived.
    pub(crate) fn in_progress(&self, task: TaskId) -> u64 {
        self.tallies.tasks[task].backlog.in_progress()
    }

    /// A call of one of the window's operations has ended, well or not.
    #[inline(always)]
    pub(crate) fn call_ended(&mut self, site: &CallSite, took: Nanos) {
        let tally = &mut self.tallies.sites[site.id];
        tally.calls += 1;
        if took > site.threshold {
            std::hint::cold_path();
            tally.slow += 1;
        }
    }

    pub(crate) fn cache_hit(&mut self, task: TaskId) {
        self.tallies.caches[task].hits.0 += 1.0;
    }

    pub(crate) fn cache_missed(&mut self, task: TaskId) {
        self.tallies.caches[task].misses.0 += 1.0;
    }

    /// A workload without a CPU table runs a CPU step.
    pub(crate) fn computed_plainly(&mut self, workload: WorkloadId, work: Nanos) {
        if self.in_window() {
            self.tallies.workloads[workload].plain_cpu_s += work.as_secs();
        }
    }

    pub(crate) fn restarted(&mut self, workload: WorkloadId) {
        self.tallies.workloads[workload].restarts += u64::from(self.in_window());
    }

    /// One of the task's informers has had no current cache since this time.
    pub(crate) fn informer_fell_behind(&mut self, task: TaskId, since: Time) {
        let tally = &mut self.tallies.informers[task];
        if tally.stale == 0 {
            tally.stale_since = since;
        }
        tally.stale += 1;
    }

    /// An informer that had fallen behind has caught up, or has been stopped.
    pub(crate) fn informer_caught_up(&mut self, task: TaskId, now: Time) {
        let tally = &mut self.tallies.informers[task];
        tally.stale -= 1;
        if tally.stale == 0 {
            tally.longest = tally.longest.max(now - tally.stale_since);
        }
    }

    /// One informer had no current cache between these times.
    pub(crate) fn informer_was_behind(&mut self, task: TaskId, since: Time, now: Time) {
        if now >= Time::ZERO {
            let longest = &mut self.tallies.tasks[task].longest_unsynced;
            *longest = (now - since).max(*longest);
        }
    }

    pub(crate) fn informer_synced(&mut self, task: TaskId, in_window: bool) {
        self.tallies.informers[task].syncs += u64::from(in_window);
    }

    /// A probe has reached its failure threshold.
    pub(crate) fn probe_tripped(&mut self, task: TaskId, at: Time) {
        if at < self.planned_end {
            let tally = &mut self.tallies.probes[task];
            tally.tripped.0 += 1.0;
            tally.first_tripped_at_s.get_or_insert(at.as_secs());
        }
    }

    pub(crate) fn lease_lost(&mut self, task: TaskId, at: Time) {
        self.tallies.leases[task].lose(at);
    }

    /// A Lease was not renewed between two times. If that exceeds a node's `grace`, the node turned NotReady.
    pub(crate) fn lease_gap(&mut self, task: TaskId, renewed: Time, now: Time, grace: Option<Nanos>) {
        if renewed < self.planned_end && now >= Time::ZERO {
            let tally = &mut self.tallies.leases[task];
            tally.longest_gap_s = tally.longest_gap_s.max((now - renewed).as_secs());
            if let Some(not_ready) = grace.map(|grace| renewed + grace).filter(|&at| at < now.min(self.planned_end)) {
                tally.lose(not_ready);
            }
        }
    }

    /// Fetches into the processor's cache what a new operation of the task adds to.
    #[inline(always)]
    pub(crate) fn prefetch(&self, task: TaskId, site: Option<&CallSite>) {
        prefetch(self.tallies.tasks.get(task).map(|tally| &tally.backlog));
        prefetch(site.and_then(|site| self.tallies.sites.get(site.id)));
    }
}
