//! The integration tests, as one binary with a module for each topic.

// Helpers that test modules share are plain `pub`: nothing imports this crate.
#![allow(unreachable_pub)]

mod apf;
mod behaviour;
mod cpu;
#[cfg(unix)]
mod docs;
mod explain;
mod exports;
#[cfg(unix)]
mod files;
mod fuzz_input;
mod import;
mod kubernetes;
mod layers;
mod lessons;
#[cfg(target_os = "linux")]
mod limits;
mod lint;
mod manifests;
mod page;
mod plots;
mod properties;
mod run;
mod scenario_files;
mod scenarios;
mod server;
mod sli;
pub mod support;
mod unused_input;
mod validation;
mod versions;
mod what_if;
