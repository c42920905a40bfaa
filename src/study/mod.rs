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
mod summary;
mod trial;

pub use compare::{Comparison, Difference, Effect, Side, Trial, Variant};
pub use diagnosis::{Bottleneck, Diagnosis, Evidence, Holder, Operations, diagnose};
pub use estimate::Estimate;
pub use figure::{Figure, foremost_tasks};
pub use range::{Dimension, Scale};
pub use replicate::{STEPS_PER_RUN, replicate, seeds};
pub use summary::Summary;
pub use trial::{Watcher, run_all};
