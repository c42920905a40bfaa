//! Users' files: reading and writing them, and pointing at a place in one when something is wrong.

mod diagnostic;
mod input;
mod names;
mod output;
mod text;
pub mod yaml;

pub use diagnostic::{Diagnostic, Result, Severity, printable};
pub use input::{display_name, files_in, open};
pub use names::{did_you_mean, free_name, listed, nearest};
pub use output::{Draft, Existing, Written, cannot_write, write_together};
pub use text::{Position, Source};
