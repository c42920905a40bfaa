//! Questions asked of a configuration, or of many runs.

pub mod explain;
