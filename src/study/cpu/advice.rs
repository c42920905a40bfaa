//! From the table to a decision.

use serde::Serialize;

use super::{Load, Row, Service};
use crate::cpu::Gomaxprocs;
use crate::study::Estimate;

/// A difference in p99 below this share is smaller than the model's own error.
const MODEL_ERROR: f64 = 0.05;
/// Without a target, a limit is enough if its p99 is at most this many times that of no limit.
const NEAR_UNLIMITED: f64 = 1.25;

/// The p99 that a limit has to reach.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    /// The user's.
    TargetMs(f64),
    /// A quarter above the p99 without a limit.
    NearUnlimitedMs(f64),
}

impl Aim {
    pub fn millis(self) -> f64 {
        let (Self::TargetMs(millis) | Self::NearUnlimitedMs(millis)) = self;
        millis
    }
}

/// The lowest limit that reaches the aim, and a GOMAXPROCS that does. It never needs CFS burst, which a Pod cannot set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Recommendation {
    /// An index into the rows. If nothing reaches the aim, it is the best row without a limit.
    pub row: usize,
    pub aim: Option<Aim>,
    pub met: bool,
    /// Whether more runs might change the limit.
    pub within_noise: bool,
    /// The lowest limit that reaches the aim with Go's own GOMAXPROCS, if that is a higher one.
    pub row_for_go_default: Option<usize>,
}

impl Row {
    /// Whether this row's p99 is above that of `other` by more than chance and the model's error.
    pub fn is_slower_than(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.p99_ms, other.p99_ms) else { return !other.overloaded };
        let excess: Estimate = self.p99_by_run.iter().zip(&other.p99_by_run).map(|(own, other)| own - other).collect();
        own > others * (1.0 + MODEL_ERROR) && excess.interval().is_none_or(|(low, _)| low > 0.0)
    }

    /// Whether the two differ in GOMAXPROCS alone.
    pub fn shares_quota_with(&self, other: &Self) -> bool {
        (self.setting.limit_millicores, self.setting.burst) == (other.setting.limit_millicores, other.setting.burst)
    }

    fn is_go_default(&self) -> bool {
        self.rules.contains(&Gomaxprocs::Go125.to_string())
    }

    fn p99_or_infinity(&self) -> f64 {
        self.p99_ms.unwrap_or(f64::INFINITY)
    }
}

/// Marks the GOMAXPROCS with the lowest p99 under each limit. Go's own default keeps its place unless it is clearly
/// beaten, since it takes no configuration.
pub(super) fn mark_best(rows: &mut [Row]) {
    for group in rows.chunk_by_mut(Row::shares_quota_with) {
        let by_p99 = |&a: &usize, &b: &usize| group[a].p99_or_infinity().total_cmp(&group[b].p99_or_infinity());
        let lowest = (0..group.len()).min_by(by_p99).expect("no chunk is empty");
        let holds = |row: &Row| row.is_go_default() && !row.is_slower_than(&group[lowest]);
        let best = group.iter().position(holds).unwrap_or(lowest);
        group[best].best_for_limit = !group[best].overloaded;
    }
}

pub(super) fn recommend(rows: &[Row], target_ms: Option<f64>) -> Recommendation {
    let unlimited = rows.iter().position(|row| row.best_for_limit && row.setting.limit_millicores.is_none());
    let unlimited = unlimited.unwrap_or(rows.len() - 1);
    let near_unlimited = rows[unlimited].p99_ms.map(|p99| p99 * NEAR_UNLIMITED);
    let most = target_ms.or(near_unlimited).unwrap_or(0.0);
    // A target is reached only if the whole interval is within it. The other aim moves with the same noise as the rows.
    let bounds = |row: &Row| {
        row.p99_interval_ms.filter(|_| target_ms.is_some()).unwrap_or((row.p99_or_infinity(), row.p99_or_infinity()))
    };
    let surely = lowest(rows, |row| bounds(row).1 <= most);
    let perhaps = lowest(rows, |row| bounds(row).0 <= most);
    let found = surely.or_else(|| lowest(rows, |row| row.p99_or_infinity() <= most));
    let limit = |index: Option<usize>| index.map(|index| rows[index].setting.limit_millicores);
    let by_default = lowest(rows, |row| row.is_go_default() && bounds(row).1 <= most);
    Recommendation {
        row: found.unwrap_or(unlimited),
        aim: target_ms.map(Aim::TargetMs).or(near_unlimited.map(Aim::NearUnlimitedMs)),
        met: found.is_some(),
        within_noise: limit(surely) != limit(perhaps),
        row_for_go_default: by_default.filter(|_| limit(by_default) != limit(found)),
    }
}

/// The row with the lowest limit that `reaches` the aim without burst. Of several it is the best, unless Go's default
/// gets there with fewer threads, which are the safer choice.
fn lowest(rows: &[Row], reaches: impl Fn(&Row) -> bool) -> Option<usize> {
    let first = rows.iter().position(|row| !row.setting.burst && reaches(row))?;
    let preferred = |row: &Row| row.best_for_limit || row.is_go_default();
    rows.iter().position(|row| row.shares_quota_with(&rows[first]) && preferred(row) && reaches(row)).or(Some(first))
}

pub(super) fn assumptions(service: &Service, rows: &[Row]) -> Vec<String> {
    let has_surplus = |row: &Row| {
        row.setting
            .limit_millicores
            .is_some_and(|limit| row.setting.gomaxprocs.min(service.node_cores) > limit.div_ceil(1_000))
    };
    let notes = [
        (true, "The node has cores to spare, and requests wait for nothing but CPU."),
        (
            matches!(service.load, Load::Rate { together: 1.0, .. }),
            "Requests arrive independently. Bursts would need a higher limit: to model them, give `--batch`, or \
             `--usage` and `--throttled`.",
        ),
        (
            service.heap.is_none(),
            "Garbage collection is left out, though it makes a large GOMAXPROCS throttle more. To include it, give \
             `--live-heap` and `--alloc`.",
        ),
        (
            service.overhead && rows.iter().any(has_surplus),
            "When GOMAXPROCS is above the limit, the extra threads waste CPU. The amount (`surplus_thread_cpu`) \
             rests on one published benchmark.",
        ),
        (
            !service.overhead,
            "`--usage` includes the Go runtime's own CPU. Fewer threads would save some of that, which the table \
             does not show.",
        ),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}
