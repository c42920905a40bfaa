//! The integration tests, as one binary with a module for each topic.

mod apf;
mod sli;
pub mod support;
