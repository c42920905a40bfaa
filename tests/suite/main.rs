//! The integration tests, as one binary with a module for each topic.

mod apf;
mod behaviour;
mod browser;
mod explain;
mod fuzz_input;
mod lint;
mod manifests;
mod page;
mod plots;
mod run;
mod scenario_files;
mod scenarios;
mod sli;
pub mod support;
mod validation;
