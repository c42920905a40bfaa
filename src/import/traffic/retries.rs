//! Recognises open-loop clients that repeat a rejected request.
//!
//! A retry comes just after a whole number of seconds from its 429. So do many unrelated requests of a busy or periodic
//! client, so each candidate delay must also do much better than delays that a retry could not have.

use super::backoff::Backoff;
use crate::engine::{Nanos, Time};
use crate::import::audit::Record;

/// client-go's.
pub(super) const RETRIES: u32 = 10;
/// How late a retry may come, when the evidence is weighed and when it is joined to its request.
const SLACKS: [Nanos; 4] = [Nanos::millis(3), Nanos::millis(10), Nanos::millis(30), Nanos::millis(100)];
const JOINING_SLACK: Nanos = Nanos::millis(250);
/// Nothing periodic is likely to be a multiple of it.
const OFFBEAT: Nanos = Nanos::millis(373);
const SAMPLES: usize = 400;
/// The least share of rejections that are repeated, and the standard errors by which that must beat chance.
const LEAST_SHARE: f64 = 0.6;
const LEAST_SCORE: f64 = 4.5;

/// One task's arrivals, client by client.
struct Arrivals<'a> {
    records: &'a [Record],
    order: Vec<u32>,
}

impl Arrivals<'_> {
    /// The indexes of a client's arrivals from `time` on, with how much later they are.
    fn from(&self, client: u32, time: Time) -> impl Iterator<Item = (usize, Nanos)> {
        let key = |&index: &u32| (self.records[index as usize].client, self.records[index as usize].at);
        let later = &self.order[self.order.partition_point(|index| key(index) < (client, time))..];
        later
            .iter()
            .take_while(move |index| key(index).0 == client)
            .map(move |index| (*index as usize, key(index).1 - time))
    }

    /// For each of the slacks, the share of these clients and times that an arrival follows.
    fn hits(&self, probes: impl Iterator<Item = (u32, Time)>) -> [f64; 4] {
        let gaps: Vec<_> = probes.map(|(client, time)| self.from(client, time).next().map(|(_, gap)| gap)).collect();
        SLACKS.map(|slack| gaps.iter().flatten().filter(|&&gap| gap <= slack).count() as f64 / gaps.len().max(1) as f64)
    }
}

/// If one task's clients retry, merges each retry into the record of its first attempt. `end` is that of the log.
///
/// Returns the number of operations, which then come first among the records.
pub(super) fn join(records: &mut [Record], end: Time) -> Option<usize> {
    let rejections = records.iter().filter(|record| record.is_rejected()).count();
    // Even a perfect match of fewer would not reach the score.
    if 2.0 * (rejections as f64) < LEAST_SCORE * LEAST_SCORE {
        return None;
    }
    let mut order: Vec<u32> = (0..records.len() as u32).collect();
    order.sort_unstable_by_key(|&index| (records[index as usize].client, index));
    let arrivals = Arrivals { records, order };
    let backoff = best_backoff(&arrivals, rejections, end)?;

    // In order of when they are due, each takes the first arrival that is still free.
    let mut due: Vec<_> = (records.iter().enumerate().filter(|(_, record)| record.is_rejected()))
        .map(|(index, record)| (record.client, backoff.ready(record), index))
        .collect();
    due.sort_unstable();
    let (mut links, mut attempts) = (Vec::new(), vec![0u8; records.len()]);
    let mut taken = None;
    for (client, time, index) in due {
        let from = taken.filter(|&(owner, _)| owner == client).map_or(time, |(_, at): (u32, Time)| time.max(at));
        let free = arrivals.from(client, from).find(|&(retry, _)| attempts[retry] == 0);
        if let Some((retry, _)) =
            free.filter(|&(retry, _)| records[retry].at - time <= JOINING_SLACK && u32::from(attempts[index]) < RETRIES)
        {
            (attempts[retry], taken) = (attempts[index] + 1, Some((client, records[retry].at)));
            links.push((index, retry));
        }
    }

    for &(first, retry) in links.iter().rev() {
        let (retry, first) = (records[retry], &mut records[first]);

        first.set_times(retry.end() - first.at, retry.at - first.at + retry.waited());
        first.fate = retry.fate;
    }
    let mut operations = 0;
    for index in (0..records.len()).filter(|&index| attempts[index] == 0) {
        records.swap(operations, index);
        operations += 1;
    }
    Some(operations)
}

fn best_backoff(arrivals: &Arrivals, rejections: usize, end: Time) -> Option<Backoff> {
    let records = arrivals.records;
    let sample = |wanted: bool, count: usize| -> Vec<&Record> {
        records.iter().filter(|record| record.is_rejected() == wanted).step_by(count.div_ceil(SAMPLES).max(1)).collect()
    };
    let (rejected, served) = (sample(true, rejections), sample(false, records.len() - rejections));
    let strength = |backoff: Backoff| {
        // The log must have lasted long enough to show the retry.
        let seen: Vec<_> = rejected.iter().filter(|record| backoff.ready(record) <= end).collect();
        let shifted = |by: Nanos| arrivals.hits(seen.iter().map(|record| (record.client, backoff.ready(record) + by)));
        let as_if_rejected = |(served, model): (&&Record, &&&Record)| {
            (served.client, served.at + model.latency() + backoff.after(model))
        };
        let controls = [
            shifted(OFFBEAT),
            shifted(Nanos::secs(1)),
            arrivals.hits(served.iter().zip(seen.iter().cycle()).map(as_if_rejected).filter(|&(_, time)| time <= end)),
        ];
        let evidence = shifted(Nanos::ZERO).into_iter().enumerate().map(|(slack, hits)| {
            let chance = controls.iter().map(|control| control[slack]).fold(0.0, f64::max);
            let mean = (hits + chance) / 2.0;
            let score = (hits - chance) / (2.0 * mean * (1.0 - mean) / seen.len() as f64).sqrt();
            if score >= LEAST_SCORE && hits - chance >= LEAST_SHARE * (1.0 - chance) { score } else { 0.0 }
        });
        evidence.fold(0.0, f64::max)
    };
    let candidates = Backoff::candidates().map(|backoff| (strength(backoff), backoff));
    candidates.filter(|(score, _)| *score > 0.0).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, backoff)| backoff)
}
