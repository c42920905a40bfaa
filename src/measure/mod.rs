//! What a run measures, and the one value that every report is made from.

mod backlog;
mod cause;
mod detail;
pub(crate) mod objectives;
mod observer;
mod outcome;
mod samples;
pub mod sli;
mod spent;
mod tally;

pub(crate) use backlog::Backlog;
pub use cause::{Cause, Causes, main_cause};
pub use detail::*;
pub use observer::*;
pub use outcome::*;
pub(crate) use samples::Samples;
pub(crate) use spent::Spent;
pub(crate) use tally::{Failure, LevelTally, TaskTally};
