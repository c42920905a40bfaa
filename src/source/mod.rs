//! Users' files: reading and writing them, and pointing at a place in one when something is wrong.

mod diagnostic;
mod input;
mod output;
mod text;
pub mod yaml;

pub use diagnostic::{Diagnostic, Result, Severity, did_you_mean, listed, nearest, printable};
pub use input::{MAX_FILE_BYTES, display_name, files_in, open};
pub use output::{Draft, Existing, Written, cannot_write, write_together};
pub use text::{Position, Source};
