//! The integration tests, as one binary with a module for each topic.

mod sli;
pub mod support;
