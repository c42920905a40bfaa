//! What a run measures, and the one value that every report is made from.

mod detail;
mod outcome;
pub mod sli;

pub use detail::*;
pub use outcome::*;
