//! Questions asked of a configuration, or of many runs.

pub mod explain;

mod estimate;
mod replicate;
mod summary;

pub use estimate::Estimate;
pub use replicate::{STEPS_PER_RUN, replicate, seeds};
pub use summary::Summary;
