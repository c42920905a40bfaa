//! How a server's seats are split between levels, before any borrowing.

use crate::kube::PriorityLevel;

/// The widest request may take this share of a level's nominal seats.
const WIDEST_SHARE: f64 = 0.15;

/// The bounds within which borrowing moves a level's limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Its share of the server's seats. This is not the limit that is enforced.
    pub nominal: u32,
    /// What is left when it has lent all that it may.
    pub min: u32,
    /// What it has when it has borrowed all that it may.
    pub max: u32,
    /// The most seats that one request is charged. Only levels with queues have such a cap.
    pub max_seats: Option<u32>,
}

/// The limits of each of `levels`, in order. Shares are rounded up, so their sum can exceed `total_seats`.
pub fn seat_limits<'a>(levels: impl IntoIterator<Item = &'a PriorityLevel> + Clone, total_seats: u32) -> Vec<Limits> {
    let all_shares: f64 = levels.clone().into_iter().map(|level| f64::from(level.shares)).sum();
    let limits = |level: &PriorityLevel| {
        let nominal = (f64::from(total_seats) * f64::from(level.shares) / all_shares).ceil() as u32;
        let percent = |percent: u32| (f64::from(nominal) * f64::from(percent) / 100.0).round() as u32;
        let widest = (f64::from(nominal) * WIDEST_SHARE).ceil() as u32;
        let max_seats = level.queuing().map(|queuing| widest.min(nominal / queuing.hand_size).max(1));
        Limits {
            nominal,
            min: nominal - percent(level.lendable_percent),
            max: nominal.saturating_add(level.borrowing_limit_percent.map_or(total_seats, percent)),
            max_seats,
        }
    };
    levels.into_iter().map(limits).collect()
}
