//! API Priority and Fairness, as kube-apiserver 1.29 to 1.37 does it.
//!
//! A request is [classified](classify) under a [`Config`], priced by an [`Estimator`], and then admitted, queued or
//! rejected by a server's [`Controller`]. These are state machines that are handed the time: they know nothing of the
//! event loop, files or randomness.

pub mod allocation;
pub mod borrowing;
mod config;
mod controller;
mod demand;
mod estimate;
mod hand;
mod limits;
pub mod matching;
pub mod queue_set;
mod rejection;
mod seat_table;
mod watches;
mod work;

pub use borrowing::ADJUSTMENT_PERIOD;
pub use config::{Classification, Config, classify};
pub use controller::{Controller, Level, Status, idle_seats};
pub use demand::{DemandMeter, DemandSummary, RecentDemand};
pub use estimate::{Demand, Estimator, ResourceStats};
pub use hand::{deal, flow_hash};
pub use limits::{Limits, seat_limits};
pub use queue_set::{Admission, LevelId, QueueSet, QueueState, Seats, Waiter};
pub use rejection::{Reason, RetryAfter, wait_limit};
pub use seat_table::{HEAVY_FLOWS, LevelSeats, QueueOutlook, SeatGain, SeatTable};
pub use watches::{Interest, WatchCounts, WatchIndex, WatchSlot};
pub use work::{UNITS_PER_SEAT_SECOND, Work};
