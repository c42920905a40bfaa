//! One apiserver's APF: its levels, their reloading, and the borrowing between them.

use std::collections::HashMap;

use super::borrowing::{self, Borrower};
use super::queue_set::{Admission, Dispatched, QueueSet, Seats, Waiter};
use super::rejection::RetryAfter;
use super::{Config, DemandSummary, LevelId, Limits, RecentDemand, Work, seat_limits};
use crate::engine::{Nanos, Time};
use crate::kube::{PriorityLevel, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Configured,
    /// Deleted, but it keeps its shares until its last request has left.
    Quiescing,
    Removed,
}

/// A priority level on one apiserver.
#[derive(Debug)]
pub struct Level {
    pub spec: PriorityLevel,
    pub status: Status,
    pub limits: Limits,
    pub queues: QueueSet,
    retry_after: RetryAfter,
}

impl Level {
    fn new(id: LevelId, spec: &PriorityLevel, now: Time) -> Self {
        Self {
            spec: spec.clone(),
            status: Status::Configured,
            limits: Limits::default(),
            queues: QueueSet::new(id, now),
            retry_after: RetryAfter::default(),
        }
    }

    /// The level as the last adjustment saw it.
    pub fn borrower(&self) -> Borrower {
        Borrower { exempt: self.spec.is_exempt(), limits: self.limits, demand: self.queues.demand().summary() }
    }

    fn exists(&self) -> bool {
        self.status != Status::Removed
    }
}

/// One apiserver's APF.
///
/// A request [arrives](Self::arrive). If it is queued, it either comes out of [`Self::poll_dispatch`] or is
/// [cancelled](Self::cancel). Once running, it [finishes](Self::finish) and, if its seats linger, they are
/// [released](Self::release) later. Any call that takes the time may dispatch requests, of any level: poll them all
/// before the next `cancel`. The caller owns every timer, including that for [`Self::adjust`].
#[derive(Debug)]
pub struct Controller {
    version: Version,
    total_seats: u32,
    levels: Vec<Level>,
    ids: HashMap<String, LevelId>,
    fair_fraction: f64,
    dispatched: Dispatched,
}

impl Controller {
    /// An idle server that has just read `config`.
    pub fn new(version: Version, total_seats: u32, config: &Config, now: Time) -> Self {
        let mut controller = Self {
            version,
            total_seats,
            levels: Vec::new(),
            ids: HashMap::new(),
            fair_fraction: 0.0,
            dispatched: Dispatched::new(),
        };
        controller.reload(now, config);
        controller
    }

    /// Gives a new controller the limits that this demand, by level, would have led to.
    pub fn recall(&mut self, now: Time, recent: &[(String, RecentDemand)]) {
        for (name, demand) in recent {
            if let Some(id) = self.level_id(name) {
                self.levels[id.index()].queues.recall(*demand);
            }
        }
        self.adjust(now);
    }

    /// A level that keeps its name keeps its requests and its history. Ends with an adjustment.
    pub fn reload(&mut self, now: Time, config: &Config) {
        for level in self.levels.iter_mut().filter(|level| level.exists()) {
            level.status = Status::Quiescing;
        }
        for spec in config.levels() {
            let Some(id) = self.level_id(&spec.name) else {
                let id = LevelId(self.levels.len() as u32);
                self.ids.insert(spec.name.clone(), id);
                self.levels.push(Level::new(id, spec, now));
                continue;
            };
            let level = &mut self.levels[id.index()];
            // Seats that linger on from before its removal must still find their queues.
            if !level.exists() && level.queues.seats_in_use() == 0 {
                *level = Level::new(id, spec, now);
            }
            (level.spec, level.status) = (spec.clone(), Status::Configured);
        }
        self.split_seats(now);
    }

    /// Removes the quiescing levels that have drained, and gives the others their limits.
    #[cold]
    fn split_seats(&mut self, now: Time) {
        for level in &mut self.levels {
            if level.status == Status::Quiescing && level.queues.is_idle() {
                level.status = Status::Removed;
            }
        }
        let specs = self.levels.iter().filter(|level| level.exists()).map(|level| &level.spec);
        let limits = seat_limits(specs, self.total_seats);
        for (level, limits) in self.levels.iter_mut().filter(|level| level.exists()).zip(limits) {
            // A level that has given up its queues keeps the cap that they implied.
            level.limits = Limits { max_seats: limits.max_seats.or(level.limits.max_seats), ..limits };
        }
        self.adjust(now);
    }

    /// Lends and borrows seats. Due every [period](super::ADJUSTMENT_PERIOD), whatever reloads come between.
    pub fn adjust(&mut self, now: Time) {
        let mut borrowers = Vec::with_capacity(self.levels.len());
        for level in self.levels.iter_mut().filter(|level| level.exists()) {
            level.queues.close_period(now);
            borrowers.push(level.borrower());
        }
        let adjustment = borrowing::adjust(self.version, &borrowers);
        self.fair_fraction = adjustment.as_ref().map_or(f64::NAN, |adjustment| adjustment.fair_fraction);
        for (i, level) in self.levels.iter_mut().filter(|level| level.exists()).enumerate() {
            let limit = adjustment.as_ref().map_or(level.queues.limit(), |adjustment| adjustment.limits[i]);
            level.queues.reconfigure(now, level.spec.kind, limit, &mut self.dispatched);
        }
    }

    /// `level` and `hand` must come from the present config. `owner` names the request in [`Self::poll_dispatch`].
    #[inline(always)]
    pub fn arrive(&mut self, now: Time, level: LevelId, hand: &[u32], work: Work, owner: u32) -> Admission {
        self.levels[level.index()].queues.arrive(now, hand, work, owner, &mut self.dispatched)
    }

    /// The next queued request that has been given its seats.
    #[inline(always)]
    pub fn poll_dispatch(&mut self) -> Option<(u32, Seats)> {
        self.dispatched.pop_front()
    }

    /// Whether [`Self::poll_dispatch`] has anything to return.
    #[inline(always)]
    pub fn has_dispatched(&self) -> bool {
        !self.dispatched.is_empty()
    }

    /// The handler has returned. If the seats linger, says for how long; [`Self::release`] must then follow.
    #[inline(always)]
    pub fn finish(&mut self, now: Time, seats: Seats) -> Option<(Nanos, Seats)> {
        let level = &mut self.levels[seats.level().index()];
        let lingers = level.queues.finish(now, seats, &mut self.dispatched);
        if level.status == Status::Quiescing {
            self.remove_if_drained(now, seats.level());
        }
        lingers.map(|extra| (extra, seats))
    }

    pub fn release(&mut self, now: Time, seats: Seats) {
        self.levels[seats.level().index()].queues.release(now, seats, &mut self.dispatched);
    }

    /// A waiting request has reached its [wait limit](super::wait_limit), or its client has gone.
    pub fn cancel(&mut self, now: Time, waiter: Waiter) {
        self.levels[waiter.level().index()].queues.cancel(now, waiter);
        self.remove_if_drained(now, waiter.level());
    }

    fn remove_if_drained(&mut self, now: Time, id: LevelId) {
        let level = self.level(id);
        if level.status == Status::Quiescing && level.queues.is_idle() {
            self.split_seats(now);
        }
    }

    /// Records a rejection, for whatever reason, and returns its `Retry-After`.
    #[inline]
    pub fn retry_after(&mut self, now: Time, level: LevelId) -> Nanos {
        self.levels[level.index()].retry_after.reject(now)
    }

    /// The id of a level that has ever been configured.
    pub fn level_id(&self, name: &str) -> Option<LevelId> {
        self.ids.get(name).copied()
    }

    #[inline(always)]
    pub fn level(&self, id: LevelId) -> &Level {
        &self.levels[id.index()]
    }

    /// Every level that has ever been configured, by id.
    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    /// The most seats that one request of this level is charged.
    #[inline(always)]
    pub fn level_max_seats(&self, id: LevelId) -> Option<u32> {
        self.level(id).limits.max_seats
    }

    /// Of the last adjustment: `seat_fair_frac`.
    pub fn fair_fraction(&self) -> f64 {
        self.fair_fraction
    }
}

/// The limit that each of [`Config::levels`] has on an idle server.
pub fn idle_seats(version: Version, total_seats: u32, config: &Config) -> Vec<u32> {
    let limits = seat_limits(config.levels(), total_seats);
    let idle = |(spec, &limits): (&PriorityLevel, _)| Borrower {
        exempt: spec.is_exempt(),
        limits,
        demand: DemandSummary::default(),
    };
    let borrowers: Vec<Borrower> = config.levels().iter().zip(&limits).map(idle).collect();
    borrowing::adjust(version, &borrowers).map_or_else(|| vec![0; limits.len()], |adjustment| adjustment.limits)
}
