//! Results for people. A command describes its result once, as a [`Report`], which renders to terminal text, Markdown
//! and HTML.

pub mod capacity;
pub mod classify;
pub mod compare;
pub mod cpu;
pub mod diagnosis;
#[cfg(feature = "host")]
pub mod export;
mod figure;
pub mod format;
#[cfg(feature = "host")]
pub mod import;
pub mod lint;
mod model;
pub mod plot;
mod render;
pub mod run;
pub mod seats;
pub mod sizing;
pub mod sweep;
pub mod tune;
mod uncertainty;

pub use model::{Block, Plot, Report, Table, Tone};
pub use render::STYLE_SHEET;
