//! Users' files: reading and writing them, and pointing at a place in one when something is wrong.

pub(crate) mod csv;
mod diagnostic;
#[cfg_attr(not(feature = "host"), path = "no_disk.rs")]
pub(crate) mod disk;
mod input;
mod names;
#[cfg(feature = "host")]
mod output;
mod text;
pub mod yaml;

pub use diagnostic::{Diagnostic, Result, Severity, printable};
pub use input::{display_name, files_in, open};
pub use names::{did_you_mean, free_name, listed, nearest};
#[cfg(feature = "host")]
pub use output::{Draft, Existing, Written, cannot_write, write_together};
pub use text::{Position, Source};
