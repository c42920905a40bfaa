//! What a run measures, and the one value that every report is made from.

mod backlog;
mod capacity;
mod cause;
mod check;
mod detail;
mod observer;
mod outcome;
mod samples;
#[doc(hidden)]
pub mod sli;
mod spent;
mod stop;
mod tally;

pub(crate) use backlog::Backlog;
pub use capacity::{EtcdOutcome, MemoryOutcome, MemoryParts};
pub use cause::{Cause, Causes, main_cause};
pub use check::{Check, Miss, MissKind, Verdict};
pub use detail::*;
pub use observer::*;
pub use outcome::*;
pub(crate) use samples::Samples;
pub(crate) use spent::Spent;
pub(crate) use stop::Stop;
pub(crate) use tally::{CallTimes, Failure, LevelTally, TaskTally};
