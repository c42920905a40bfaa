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

pub use model::{Block, Length, Plot, Report, Table, Tone};
pub use render::STYLE_SHEET;

/// The headline of a search, which must not read as final if the search was cut short.
fn unless_interrupted((tone, sentence): (Tone, String), is_interrupted: bool) -> (Tone, String) {
    if is_interrupted { (Tone::Doubtful, format!("INTERRUPTED. So far, {sentence}")) } else { (tone, sentence) }
}
