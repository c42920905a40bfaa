//! Questions asked of a configuration, or of many runs.

pub mod explain;

mod estimate;
mod replicate;

pub use estimate::Estimate;
pub use replicate::Summary;
