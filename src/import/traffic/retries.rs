//! Recognises open-loop clients that repeat a rejected request.
//!
//! A retry has the URL of the rejected request, and comes just after a whole number of seconds from its 429. So do many
//! unrelated requests of a busy or periodic client, so each candidate delay must also do much better than delays that a
//! retry could not have.

use foldhash::HashMap;

use super::backoff::Backoff;
use crate::engine::{Nanos, Time};
use crate::import::audit::Record;

/// client-go's.
pub(in crate::import) const RETRIES: u32 = 10;
/// How late a retry may come, when the evidence is weighed and when it is joined to its request.
const SLACKS: [Nanos; 4] = [Nanos::millis(3), Nanos::millis(10), Nanos::millis(30), Nanos::millis(100)];
const JOINING_SLACK: Nanos = Nanos::millis(250);
/// A stalled machine makes retries later still. They are joined as long as chance would bring an arrival that soon only
/// once in so many times, up to the shortest sleep.
const ODDS: i64 = 20;
/// Nothing periodic is likely to be a multiple of it.
const OFFBEAT: Nanos = Nanos::millis(373);
const SAMPLES: usize = 400;
/// The least share of rejections that are repeated, and the standard errors by which that must beat chance.
const LEAST_SHARE: f64 = 0.3;
const LEAST_SCORE: f64 = 4.5;
/// The usual times, in seconds, after which a client gives an operation up. Each is tried on this many rejections.
const PATIENCES: [i64; 7] = [120, 60, 30, 20, 15, 10, 5];
const TRIAL_REJECTIONS: usize = 20_000;
/// A patience must explain this many more rejections than endless retries do.
const LEAST_GAIN: i64 = 20;

/// How one task's clients retry.
#[derive(Clone, Copy)]
struct Habit {
    backoff: Backoff,
    /// How late its retries usually are, at most.
    slack: Nanos,
}

pub(super) struct Joined {
    /// They come first among the records.
    pub operations: usize,
    /// The time after which the clients give an operation up, if the log shows one.
    pub patience: Option<Nanos>,
}

/// A rejected request, and the request that repeated it so long after that was due.
struct Link {
    rejected: usize,
    retry: usize,
    late: Nanos,
}

/// A client, as far as it asks for one URL.
type Asker = (u32, u16);

/// One task's arrivals, asker by asker.
struct Arrivals<'a> {
    records: &'a [Record],
    order: Vec<u32>,
}

impl Arrivals<'_> {
    /// The indexes of a client's arrivals from `time` on, with how much later they are.
    fn from(&self, client: Asker, time: Time) -> impl Iterator<Item = (usize, Nanos)> {
        let key = |&index: &u32| (self.records[index as usize].sender_and_url(), self.records[index as usize].at);
        let later = &self.order[self.order.partition_point(|index| key(index) < (client, time))..];
        later
            .iter()
            .take_while(move |index| key(index).0 == client)
            .map(move |index| (*index as usize, key(index).1 - time))
    }

    /// How late a retry may come, going by how seldom its client asks for that URL.
    fn slack_by_chance(&self, client: Asker) -> Nanos {
        let asker = |&index: &u32| self.records[index as usize].sender_and_url();
        let count =
            self.order.partition_point(|it| asker(it) <= client) - self.order.partition_point(|it| asker(it) < client);
        let span = self.records[self.records.len() - 1].at - self.records[0].at;
        (span / (ODDS * count as i64)).min(Nanos::secs(1))
    }

    /// In order of when their retries are due, these clients' rejections each take the first arrival that is still free.
    /// Also returns how many retries were due.
    fn link(&self, due: &[(Asker, Time, usize)], patience: Option<Nanos>) -> (Vec<Link>, i64) {
        // By retry: its number, and when its operation began.
        let mut retries = HashMap::<usize, (u32, Time)>::default();
        let (mut links, mut expected, mut taken) = (Vec::new(), 0, None);
        for &(client, time, rejected) in due {
            let (number, began) = retries.get(&rejected).copied().unwrap_or((0, self.records[rejected].at));
            let is_in_time = |time: &Time| number < RETRIES && patience.is_none_or(|it| *time - began <= it);
            expected += i64::from(is_in_time(&time));
            let follower = |time: Time, slack: Nanos| {
                let from =
                    taken.filter(|&(owner, _)| owner == client).map_or(time, |(_, at): (Asker, Time)| time.max(at));
                let free =
                    self.from(client, from).map(|(retry, _)| retry).find(|retry| !retries.contains_key(retry))?;
                let late = self.records[free].at - time;
                (is_in_time(&time) && late <= slack).then_some(Link { rejected, retry: free, late })
            };
            // The log does not show Retry-After, and the server may have doubled it a moment sooner or later than we did.
            let answered = self.records[rejected].end();
            let near_misses = [(time - answered) / 2, (time - answered) * 2].into_iter().map(|sleep| answered + sleep);
            let within = |slack: Nanos| {
                let near = || near_misses.clone().find_map(|time| follower(time, slack.max(SLACKS[2])));
                follower(time, slack.max(JOINING_SLACK)).or_else(near)
            };
            if let Some(link) = within(Nanos::ZERO).or_else(|| within(self.slack_by_chance(client))) {
                retries.insert(link.retry, (number + 1, began));
                taken = Some((client, self.records[link.retry].at));
                links.push(link);
            }
        }
        (links, expected)
    }

    /// For each of the slacks, the share of these clients and times that an arrival follows.
    fn hits(&self, probes: impl Iterator<Item = (Asker, Time)>) -> [f64; 4] {
        let gaps: Vec<_> = probes.map(|(client, time)| self.from(client, time).next().map(|(_, gap)| gap)).collect();
        SLACKS.map(|slack| gaps.iter().flatten().filter(|&&gap| gap <= slack).count() as f64 / gaps.len().max(1) as f64)
    }
}

/// Whether one task's clients sleep after a 429, and then ask again. `end` is that of the log.
pub(super) fn are_evident(records: &[Record], end: Time) -> bool {
    evidence(records, end).is_some()
}

fn evidence(records: &[Record], end: Time) -> Option<(Arrivals<'_>, Habit)> {
    let rejections = records.iter().filter(|record| record.is_rejected()).count();
    // Even a perfect match of fewer would not reach the score.
    if 2.0 * (rejections as f64) < LEAST_SCORE * LEAST_SCORE {
        return None;
    }
    let mut order: Vec<u32> = (0..records.len() as u32).collect();
    order.sort_unstable_by_key(|&index| (records[index as usize].sender_and_url(), index));
    let arrivals = Arrivals { records, order };
    best_habit(&arrivals, rejections, end).map(|habit| (arrivals, habit))
}

/// If one task's clients retry, merges each retry into the record of its first attempt. `end` is that of the log.
pub(super) fn join(records: &mut [Record], end: Time) -> Option<Joined> {
    let (arrivals, habit) = evidence(records, end)?;
    let mut due: Vec<_> = (records.iter().enumerate().filter(|(_, record)| record.is_rejected()))
        .map(|(index, record)| (record.sender_and_url(), habit.backoff.ready(record), index))
        .collect();
    due.retain(|&(_, time, _)| time <= end);
    due.sort_unstable();

    // Each retry that came on time speaks for a patience, and each that was due and did not speaks against it.
    let fit = |patience| -> i64 {
        let (links, expected) = arrivals.link(&due[..due.len().min(TRIAL_REJECTIONS)], patience);
        2 * links.iter().filter(|link| link.late <= habit.slack).count() as i64 - expected
    };
    let endless = fit(None);
    let tried = PATIENCES.map(Nanos::secs).map(|patience| (fit(Some(patience)), patience));
    let patience = tried.into_iter().max().filter(|&(fit, _)| fit >= endless + LEAST_GAIN).map(|(_, time)| time);

    let mut is_retry = vec![false; records.len()];
    for link in arrivals.link(&due, patience).0.iter().rev() {
        let (retry, first) = (records[link.retry], &mut records[link.rejected]);
        first.set_times(retry.end() - first.at, retry.at - first.at + retry.waited());
        first.fate = retry.fate;
        is_retry[link.retry] = true;
    }
    let mut operations = 0;
    for index in (0..records.len()).filter(|&index| !is_retry[index]) {
        records.swap(operations, index);
        operations += 1;
    }
    Some(Joined { operations, patience })
}

fn best_habit(arrivals: &Arrivals, rejections: usize, end: Time) -> Option<Habit> {
    let records = arrivals.records;
    let sample = |wanted: bool, count: usize| -> Vec<&Record> {
        records.iter().filter(|record| record.is_rejected() == wanted).step_by(count.div_ceil(SAMPLES).max(1)).collect()
    };
    let (rejected, served) = (sample(true, rejections), sample(false, records.len() - rejections));
    let strength = |backoff: Backoff| {
        // The log must have lasted long enough to show the retry.
        let seen: Vec<_> = rejected.iter().filter(|record| backoff.ready(record) <= end).collect();
        let shifted =
            |by: Nanos| arrivals.hits(seen.iter().map(|record| (record.sender_and_url(), backoff.ready(record) + by)));
        let as_if_rejected = |(served, model): (&&Record, &&&Record)| {
            (served.sender_and_url(), served.at + model.latency() + backoff.after(model))
        };
        let controls = [
            shifted(OFFBEAT),
            shifted(Nanos::secs(1)),
            arrivals.hits(served.iter().zip(seen.iter().cycle()).map(as_if_rejected).filter(|&(_, time)| time <= end)),
        ];
        shifted(Nanos::ZERO).into_iter().enumerate().filter_map(move |(slack, hits)| {
            let chance = controls.iter().map(|control| control[slack]).fold(0.0, f64::max);
            let mean = (hits + chance) / 2.0;
            let score = (hits - chance) / (2.0 * mean * (1.0 - mean) / seen.len() as f64).sqrt();
            let is_evident = score >= LEAST_SCORE && hits - chance >= LEAST_SHARE * (1.0 - chance);
            is_evident.then_some((score, Habit { backoff, slack: SLACKS[slack] }))
        })
    };
    Backoff::candidates().flat_map(strength).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, habit)| habit)
}
