//! Follows each level's seats through a log, to learn which requests queued and for how long the seats were busy.
//!
//! A log shows every request from arrival to answer, which is the level's seat demand. Borrowing turns that demand
//! into limits, and the seats in use are then the lesser of the two.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::streams::Stream;
use crate::apf::borrowing::{self, Borrower};
use crate::apf::{ADJUSTMENT_PERIOD, DemandMeter, RetryAfter};
use crate::engine::{Nanos, Time};
use crate::import::audit::{Fate, Log};
use crate::import::server::Server;

#[derive(Clone, Default)]
struct Level {
    demand: DemandMeter,
    /// `None` where nothing waits.
    limit: Option<u64>,
    since: Time,
    seat_seconds: f64,
    retry_after: RetryAfter,
}

impl Level {
    fn advance(&mut self, now: Time) {
        let elapsed = now - std::mem::replace(&mut self.since, now);
        self.demand.pass(elapsed.0 as f64);
        self.seat_seconds += self.demand.seats().min(self.limit.unwrap_or(u64::MAX)) as f64 * elapsed.as_secs();
    }
}

/// Completes each record's [`Fate`]. Returns the seat-seconds that each level served.
pub(super) fn replay(log: &mut Log, streams: &[Stream], server: &Server, first_adjustment: Option<Nanos>) -> Vec<f64> {
    let count = server.config.levels().len();
    // Where one file holds the events of several apiservers, they count as one with all their seats.
    let pooled = u64::from((server.apiservers.value / log.apiservers).max(1));
    let mut levels = vec![Level { since: log.start, ..Level::default() }; count * log.apiservers as usize];
    for (level, spec) in levels.iter_mut().zip(server.config.levels().iter().cycle()) {
        server.recent_demand.get(&spec.name).inspect(|&&recent| level.demand.recall(recent));
    }
    // A table of their own stays in the cache.
    let demands: Vec<(u32, u32)> = streams.iter().map(|stream| (stream.level as u32, stream.width)).collect();
    let mut ends = BinaryHeap::<Reverse<(Time, u32)>>::new();
    levels.chunks_mut(count).for_each(|levels| adjust(levels, log.start, pooled, server));
    let (mut arrived, mut adjustment) = (0, log.start + first_adjustment.unwrap_or(ADJUSTMENT_PERIOD));
    while arrived < log.records.len() || !ends.is_empty() {
        let arrival = log.records.get(arrived).map_or(Time::NEVER, |record| record.at);
        let end = ends.peek().map(|&Reverse(end)| end).filter(|&(end, _)| end <= arrival);
        let (now, index) = end.map_or((arrival, arrived), |(end, index)| (end, index as usize));
        while adjustment <= now {
            levels.chunks_mut(count).for_each(|levels| adjust(levels, adjustment, pooled, server));
            adjustment += ADJUSTMENT_PERIOD;
        }
        let record = &mut log.records[index];
        let (level, width) = demands[record.stream as usize];
        let level = &mut levels[log.clients[record.client as usize].apiserver as usize * count + level as usize];
        level.advance(now);
        if end.is_some() {
            ends.pop();
            level.demand.remove(width);
            if let Fate::Rejected { retry_after } = &mut record.fate {
                *retry_after = level.retry_after.reject(now).as_secs() as u8;
            }
            continue;
        }
        let taken = level.demand.seats();
        let is_full = taken > 0 && level.limit.is_some_and(|limit| taken + u64::from(width) > limit);
        let wait_is_logged = record.waited() > Nanos::ZERO;
        if let Fate::Served { queued } = &mut record.fate {
            *queued = is_full && !wait_is_logged;
        }
        level.demand.add(width);
        ends.push(Reverse((record.end(), arrived as u32)));
        arrived += 1;
    }
    (0..count).map(|level| levels.iter().skip(level).step_by(count).map(|level| level.seat_seconds).sum()).collect()
}

fn adjust(levels: &mut [Level], now: Time, pooled: u64, server: &Server) {
    let specs = server.config.levels();
    let mut borrowers = Vec::with_capacity(levels.len());
    for ((level, spec), &limits) in levels.iter_mut().zip(specs).zip(&server.limits) {
        level.advance(now);
        let mut demand = level.demand.close_period();
        (demand.high, demand.smoothed) = (demand.high.div_ceil(pooled), demand.smoothed / pooled as f64);
        borrowers.push(Borrower { exempt: spec.is_exempt(), limits, demand });
    }
    let Some(adjustment) = borrowing::adjust(server.version.value, &borrowers) else { return };
    for ((level, spec), limit) in levels.iter_mut().zip(specs).zip(adjustment.limits) {
        level.limit = spec.queuing().map(|_| u64::from(limit.max(1)) * pooled);
    }
}
