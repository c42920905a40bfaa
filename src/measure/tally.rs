//! Running totals of a task and of a priority level.

use std::collections::BTreeMap;

use super::backlog::Backlog;
use super::samples::Samples;
use super::spent::{Spent, SpentByLatency};
use super::{Breakdown, Cause, Latency, LevelOutcome, Range, Rejections, ServerBreakdown, TaskOutcome, Wait};
use crate::apf::{LevelId, Reason};
use crate::engine::Nanos;

/// Why an operation did not end well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// By a 429, or by load shedding.
    Rejected,
    TimedOut,
    /// By a lost connection, a failed webhook or the end of its process.
    Errored,
    /// It was still in progress when the run ended.
    Unfinished,
}

/// How one of a task's API calls fared against the SLO's threshold, as the client saw it.
#[derive(Clone, Debug)]
pub(crate) struct CallTimes {
    pub call: String,
    pub threshold: Nanos,
    pub calls: u64,
    pub slow: u64,
}

/// The operations of one task that arrived in the window.
#[derive(Clone, Debug, Default)]
pub(crate) struct TaskTally {
    pub started: u64,
    pub merged: u64,
    pub attempts: u64,
    pub attempts_by_level: BTreeMap<LevelId, u64>,
    pub throttled: u64,
    /// Seats times the nanoseconds of the window for which its requests held them.
    pub seat_time: f64,
    pub backlog: Backlog,
    /// One for each kind of API call that the SLI counts.
    pub calls: Vec<CallTimes>,
    pub latency: Samples,
    spent: SpentByLatency,
    failures: [u64; 4],
    spent_failing: Spent,
    /// For how long operations were held up. Those no slower than `noticeable` are left out, which spares most this work.
    held_up: Samples<1024>,
    noticeable: Nanos,
    /// The longest time for which one of the task's informers had no current cache.
    pub longest_unsynced: Nanos,
}

impl TaskTally {
    pub(crate) fn new(max_wait: Option<Nanos>) -> Self {
        Self { noticeable: max_wait.map_or(Nanos(i64::MAX), |limit| limit / 10), ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn succeed(&mut self, latency: Nanos, spent: &Spent) {
        self.latency.record(latency);
        self.spent.record(latency, spent);
        if latency > self.noticeable {
            self.note_wait(spent);
        }
    }

    #[cold]
    fn note_wait(&mut self, spent: &Spent) {
        self.held_up.record(spent.held_up());
    }

    /// Starts to fetch what [`Self::succeed`] will add to.
    #[inline(always)]
    pub(crate) fn prefetch(&self, latency: Nanos) {
        self.latency.prefetch();
        self.spent.prefetch(latency);
    }

    pub(crate) fn fail(&mut self, failure: Failure, spent: &Spent) {
        self.failures[failure as usize] += 1;
        self.spent_failing += spent;
        if spent.total() > self.noticeable {
            self.note_wait(spent);
        }
    }

    /// The p99 of the time for which the `ended` operations were held up. Under a tenth of `max_wait` it may read as 0.
    pub(crate) fn p99_wait(&mut self, ended: u64) -> Nanos {
        let noted = self.held_up.count();
        let rank = noted.saturating_sub(ended / 100);
        self.held_up
            .quantile_among(super::share(rank as f64, noted as f64), noted)
            .filter(|_| rank > 0)
            .unwrap_or_default()
    }

    /// The final backlog, if it is still growing because operations wait for their turn.
    ///
    /// The number of operations that are at work swings by chance, by about its square root. That is no backlog.
    pub(crate) fn growing_backlog(&self, window: Nanos) -> Option<u64> {
        let mut spent = self.spent.slowest(self.latency.count());
        spent += &self.spent_failing;
        let [held_up, in_progress] = [true, false].map(|only_held| {
            let causes = Cause::ALL.into_iter().filter(|cause| !only_held || cause.holds_up());
            causes.filter_map(|cause| spent.mean_ms(cause, 1.0)).sum::<f64>() / window.as_millis()
        });
        self.backlog.growing(|rise| held_up >= rise / 5.0 && rise > 4.0 * (in_progress - held_up).max(0.0).sqrt())
    }

    /// Pairs of quantile and milliseconds, evenly spaced up to p90 and then by the logarithm of the tail.
    pub(crate) fn distribution(&mut self) -> Vec<(f64, f64)> {
        let body = (0..90).map(|percent| f64::from(percent) / 100.0);
        let tail = (20..=80).map(|step| 1.0 - 0.1f64.powf(f64::from(step) / 20.0));
        let resolved = 1.0 - 1.0 / self.latency.count() as f64;
        let quantiles = body.chain(tail).filter(|&quantile| quantile <= resolved);
        quantiles.filter_map(|quantile| Some((quantile, self.latency.quantile_ms(quantile)?))).collect()
    }

    pub(crate) fn outcome(&mut self) -> TaskOutcome {
        let ok = self.latency.count();
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| self.latency.quantile_ms(quantile));
        let [rejected, timed_out, errored, unfinished] = self.failures.map(Into::into);
        // The classes give the tail's proportions, and the samples its size.
        let tail = ok.div_ceil(100);
        let slowest = self.spent.slowest(tail).scaled_to(self.latency.sum_of_largest(tail));
        let all = self.spent.slowest(ok);
        let mean = |cause| all.mean_ms(cause, ok as f64);
        let server_ms = ServerBreakdown {
            cpu: mean(Cause::ServerCpu),
            run_queue: mean(Cause::ServerRunQueue),
            cfs_throttled: mean(Cause::ServerCfsThrottled),
            wait: mean(Cause::ServerWait),
            webhook: mean(Cause::ServerWebhook),
            refusal: mean(Cause::Refusal),
            transfer: mean(Cause::Transfer),
        };
        TaskOutcome {
            started: self.started.into(),
            ok: ok.into(),
            merged: self.merged.into(),
            rejected,
            timed_out,
            errored,
            unfinished,
            attempts: self.attempts.into(),
            throttled: self.throttled.into(),
            latency_ms: Latency { mean: self.latency.mean_ms(), p50, p90, p99, p999, max },
            breakdown_ms: Breakdown {
                worker_queue: mean(Cause::WorkerQueue),
                cpu: mean(Cause::Cpu),
                run_queue: mean(Cause::RunQueue),
                cfs_throttled: mean(Cause::CfsThrottled),
                wait: mean(Cause::Wait),
                client_limiter: mean(Cause::ClientLimiter),
                apf_queue: mean(Cause::ApfQueue),
                retry_backoff: mean(Cause::RetryBackoff),
                server: Cause::ALL.into_iter().filter(|cause| cause.is_in_server()).map(mean).sum(),
            },
            server_ms,
            slowest_ms: slowest.means(tail as f64),
            failed_ms: self.spent_failing.means(self.failures.iter().sum::<u64>() as f64),
            ..TaskOutcome::default()
        }
    }
}

/// The attempts that the window's operations made at one level, over all instances.
#[derive(Clone, Debug, Default)]
pub(crate) struct LevelTally {
    pub nominal_seats: u32,
    /// The lowest and the highest limit in force.
    pub limits: Option<(u32, u32)>,
    /// Seats times nanoseconds, within the window.
    pub seat_time: f64,
    /// The waits of the dispatched.
    pub waits: Samples,
    pub rejected: Rejections,
}

impl Rejections {
    pub fn add(&mut self, reason: Reason) {
        match reason {
            Reason::QueueFull => self.queue_full.0 += 1.0,
            Reason::TimeOut => self.time_out.0 += 1.0,
            Reason::ConcurrencyLimit => self.concurrency_limit.0 += 1.0,
        }
    }
}

impl LevelTally {
    pub(crate) fn note_limit(&mut self, limit: u32) {
        self.limits = Some(self.limits.map_or((limit, limit), |(min, max)| (min.min(limit), max.max(limit))));
    }

    /// `observed` is the window's length times the number of instances, in nanoseconds.
    pub(crate) fn outcome(&mut self, observed: f64) -> LevelOutcome {
        let seats = |seats: u32| u64::from(seats).into();
        LevelOutcome {
            nominal_seats: seats(self.nominal_seats),
            limit_seats: self.limits.map(|(min, max)| Range { min: seats(min), max: seats(max) }),
            seats_in_use: super::share(self.seat_time, observed),
            dispatched: self.waits.count().into(),
            rejected: self.rejected,
            wait_ms: Wait { mean: self.waits.mean_ms(), p99: self.waits.quantile_ms(0.99) },
        }
    }
}
