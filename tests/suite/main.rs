//! The integration tests, as one binary with a module for each topic.

mod apf;
mod explain;
mod fuzz_input;
mod lint;
mod manifests;
mod scenario_files;
mod scenarios;
mod sli;
pub mod support;
