//! Questions asked of a configuration, or of many runs.

pub mod explain;

mod estimate;
mod summary;

pub use estimate::Estimate;
pub use summary::Summary;
