//! What each level can count on, with no workload.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Config, idle_seats, seat_limits};
use crate::kube::{LevelKind, PriorityLevel, Queuing, Version};

/// The numbers of heavy flows for which [`QueueOutlook::collision_odds`] is given.
pub const HEAVY_FLOWS: [u32; 3] = [1, 4, 16];

/// The seats of every level of one server.
#[derive(Clone, Debug, Serialize)]
pub struct SeatTable {
    pub version: Version,
    pub server_seats: u32,
    pub levels: BTreeMap<String, LevelSeats>,
}

/// The limits of the exempt level are only bookkeeping.
#[derive(Clone, Debug, Serialize)]
pub struct LevelSeats {
    /// `Exempt`, `Reject` or `Queue`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub shares: u32,
    pub nominal_seats: u32,
    pub lower_seats: u32,
    pub upper_seats: u32,
    /// Its limit on an idle server, which is the first that a burst meets.
    pub idle_seats: u32,
    /// Its limit when it alone is busy. The others lend only so much, so this is often below `upper_seats`.
    pub reachable_seats: u32,
    pub queuing: Option<QueueOutlook>,
    /// The schemas that lead to it, in the order in which they are tried.
    pub flow_schemas: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct QueueOutlook {
    pub queues: u32,
    pub hand_size: u32,
    pub queue_length_limit: u32,
    pub max_seats_per_request: u32,
    pub max_waiting_per_flow: u64,
    /// By the number of heavy flows, the chance that a quiet flow shares every one of its queues with them.
    pub collision_odds: BTreeMap<u32, f64>,
}

impl SeatTable {
    pub fn new(version: Version, server_seats: u32, config: &Config) -> Self {
        let limits = seat_limits(config.levels(), server_seats);
        let idle = idle_seats(version, server_seats, config);
        let competes = |level: &PriorityLevel| !level.is_exempt() || !version.exempt_demand_comes_first();
        let kept = |(level, limits): (_, &super::Limits)| if competes(level) { limits.min } else { 0 };
        let lendable: u32 = config.levels().iter().zip(&limits).map(|entry| entry.1.nominal - kept(entry)).sum();

        let rows = config.levels().iter().zip(limits).zip(idle).map(|((level, limits), idle_seats)| {
            let seats = LevelSeats {
                kind: match level.kind {
                    LevelKind::Exempt => "Exempt",
                    LevelKind::Reject => "Reject",
                    LevelKind::Queue(_) => "Queue",
                },
                shares: level.shares,
                nominal_seats: limits.nominal,
                lower_seats: limits.min,
                upper_seats: limits.max,
                idle_seats,
                reachable_seats: limits.max.min(limits.min + lendable),
                queuing: level.queuing().zip(limits.max_seats).map(|(queuing, cap)| QueueOutlook::new(queuing, cap)),
                flow_schemas: Vec::new(),
            };
            (level.name.clone(), seats)
        });
        let mut levels: BTreeMap<_, _> = rows.collect();
        for schema in config.schemas() {
            levels.entry(schema.level.clone()).and_modify(|level| level.flow_schemas.push(schema.name.clone()));
        }
        Self { version, server_seats, levels }
    }

    /// What each level has gained since `before`, where that is anything. A new level has gained all its seats.
    pub fn gains_since(&self, before: &Self) -> BTreeMap<String, SeatGain> {
        let gains = self.levels.iter().map(|(name, now)| {
            let old = before.levels.get(name);
            let gain = |seats: fn(&LevelSeats) -> u32| i64::from(seats(now)) - i64::from(old.map_or(0, seats));
            let gain = SeatGain {
                new: old.is_none(),
                nominal_seats: gain(|level| level.nominal_seats),
                lower_seats: gain(|level| level.lower_seats),
                idle_seats: gain(|level| level.idle_seats),
                reachable_seats: gain(|level| level.reachable_seats),
            };
            (name.clone(), gain)
        });
        gains.filter(|(_, gain)| *gain != SeatGain::default()).collect()
    }
}

/// A difference in [`LevelSeats`]. A loss is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SeatGain {
    pub new: bool,
    pub nominal_seats: i64,
    pub lower_seats: i64,
    pub idle_seats: i64,
    pub reachable_seats: i64,
}

impl QueueOutlook {
    fn new(queuing: Queuing, max_seats_per_request: u32) -> Self {
        let Queuing { queues, hand_size, queue_length_limit } = queuing;
        Self {
            queues,
            hand_size,
            queue_length_limit,
            max_seats_per_request,
            max_waiting_per_flow: u64::from(hand_size) * u64::from(queue_length_limit),
            collision_odds: HEAVY_FLOWS.into_iter().map(|flows| (flows, collision_odds(queuing, flows))).collect(),
        }
    }
}

/// Deals the heavy flows' hands one queue at a time. Inclusion and exclusion would cancel small odds away.
fn collision_odds(queuing: Queuing, heavy_flows: u32) -> f64 {
    // `odds[n]` is the chance that n of the quiet flow's queues are still its own.
    let mut odds = vec![0.0; queuing.hand_size as usize];
    odds.push(1.0);
    for dealt in (0..heavy_flows).flat_map(|_| 0..queuing.hand_size) {
        for own in 1..odds.len() {
            let taken = odds[own] * own as f64 / f64::from(queuing.queues - dealt);
            odds[own] -= taken;
            odds[own - 1] += taken;
        }
    }
    odds[0].min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apf::DemandSummary;
    use crate::apf::borrowing::{Borrower, adjust};
    use crate::kube::Objects;

    #[test]
    fn collision_odds_agree_with_counting() {
        let odds =
            |queues, hand_size, flows| collision_odds(Queuing { queues, hand_size, ..Queuing::default() }, flows);
        // One heavy flow must be dealt the very same hand, of 64 choose 8.
        assert!((odds(64, 8, 1) * 4_426_165_368.0 - 1.0).abs() < 1e-9);
        // Of 6 x 6 pairs of hands, 9 miss the first queue, 9 the second, and 1 both.
        assert!((odds(4, 2, 2) - 19.0 / 36.0).abs() < 1e-12);
        assert!((odds(8, 8, 1) - 1.0).abs() < 1e-12);
    }

    #[test]
    fn a_level_that_alone_is_busy_is_lent_its_reachable_seats() {
        for version in [Version::OLDEST, Version::NEWEST] {
            let mut objects = Objects::defaults(version);
            objects.apply_level(PriorityLevel::new("exempt", 10, LevelKind::Exempt));
            objects.apply_level(PriorityLevel {
                borrowing_limit_percent: Some(50),
                ..PriorityLevel::new("capped", 5, LevelKind::Reject)
            });
            let config = Config::new(&objects);
            let (table, limits) = (SeatTable::new(version, 600, &config), seat_limits(config.levels(), 600));
            for (index, busy) in config.levels().iter().enumerate().filter(|(_, level)| !level.is_exempt()) {
                let borrower = |(level, &limits): (&PriorityLevel, _)| {
                    let flood = DemandSummary { high: 100_000, smoothed: 1e5, ..DemandSummary::default() };
                    let demand = if level == busy { flood } else { DemandSummary::default() };
                    Borrower { exempt: level.is_exempt(), limits, demand }
                };
                let borrowers: Vec<_> = config.levels().iter().zip(&limits).map(borrower).collect();
                assert_eq!(
                    adjust(version, &borrowers).unwrap().limits[index],
                    table.levels[&busy.name].reachable_seats
                );
            }
        }
    }
}
