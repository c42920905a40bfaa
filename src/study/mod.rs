//! Questions asked of a configuration, or of many runs.

pub mod capacity;
pub mod cpu;
pub mod explain;
pub mod sizing;
pub mod sweep;
pub mod tune;

mod compare;
mod diagnosis;
mod estimate;
mod excerpt;
mod figure;
mod gate;
mod memory;
mod range;
mod replica_sample;
mod scale;
mod summary;
#[cfg_attr(not(feature = "host"), path = "no_threads.rs")]
mod threads;
mod trials;
mod uncertainty;

pub use compare::{Comparison, Difference, Effect, Side, Trial, Variant};
pub use diagnosis::{Bottleneck, Diagnosis, Evidence, Holder, Operations, Stall, Usage, diagnose};
pub use estimate::{Estimate, Sample};
pub use figure::{Figure, foremost_tasks};
pub use gate::{LEAST_THROUGHPUT, LostThroughput, Standing, Trend};
pub use memory::{check_room_for, limit_memory};
pub use range::Dimension;
pub use scale::Scale;
pub use summary::{Summary, common_notes, unused_by_all};
pub use trials::{STEPS_PER_RUN, Watcher, replicate, replicate_after, run_all, seeds};
use trials::{runs_to_search, try_all, try_until};
pub use uncertainty::{Crossings, Reading, TaskRange, Uncertainty, readings};
