//! The course and the playground: their files, and the [`Playground`] that answers their questions in JSON.
//!
//! There is no HTTP here. `serve` carries the questions to the native program, and the static site carries them to this
//! same code, built as WebAssembly. The scripts in `assets/` only ask and draw.

mod controls;
mod cpu;
mod playground;
mod progress;
mod replay;
mod run;
mod setup;
#[cfg(feature = "cli")]
pub mod site;
mod standing;
mod tools;

pub use playground::Playground;
pub use setup::Served;
