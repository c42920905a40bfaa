//! Results for people. A command describes its result once, as a [`Report`], which renders to terminal text, Markdown
//! and HTML.

pub mod format;
mod model;
mod render;

pub use model::{Block, Plot, Report, Table, Tone};
