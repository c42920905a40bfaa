//! Users' files: reading and writing them, and the [`Diagnostic`] that points at a place in one when something is wrong.

pub(crate) mod csv;
mod diagnostic;
#[cfg_attr(not(feature = "host"), path = "no_disk.rs")]
pub(crate) mod disk;
mod input;
#[cfg(feature = "host")]
mod ledger;
mod names;
#[cfg(feature = "host")]
mod output;
pub(crate) mod paste;
mod text;
#[doc(hidden)]
pub mod yaml;

#[doc(hidden)]
pub use diagnostic::printable;
pub use diagnostic::{Diagnostic, Result, Severity};
#[doc(hidden)]
pub use input::{display_name, files_in, open};
#[cfg(feature = "host")]
#[doc(hidden)]
pub use ledger::guard_files;
#[doc(hidden)]
pub use names::{did_you_mean, free_name, listed, nearest};
#[cfg(feature = "host")]
#[doc(hidden)]
pub use output::{Draft, Existing, Written, cannot_write, write_together};
pub use text::{Position, Source};
