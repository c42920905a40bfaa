//! Questions asked of a configuration, or of many runs.

pub mod capacity;
pub mod cpu;
pub mod explain;
pub mod sweep;
pub mod tune;

mod compare;
mod diagnosis;
mod estimate;
mod figure;
mod range;
mod replicate;
mod scale;
mod summary;
mod variants;

pub use compare::{Comparison, Difference, Effect, Side, Trial, Variant};
pub use diagnosis::{Bottleneck, Diagnosis, Evidence, Holder, Operations, diagnose};
pub use estimate::{Estimate, Sample};
pub use figure::{Figure, foremost_tasks};
pub use range::Dimension;
pub use replicate::{STEPS_PER_RUN, replicate, replicate_after, seeds, spare_threads_if_memory_is_short};
pub use scale::Scale;
pub use summary::Summary;
pub use variants::{Watcher, run_all};
