//! The integration tests, as one binary with a module for each topic.

mod apf;
mod manifests;
mod sli;
pub mod support;
