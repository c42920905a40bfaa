//! A deterministic discrete-event simulator of Kubernetes API Priority and Fairness, and of Go programs under a
//! CFS CPU quota.
//!
//! Load a [`scenario::Document`], change it if you like, resolve it into a [`scenario::Model`], and give that to
//! [`sim::run`] with a seed. The [`measure::Outcome`] is the value that `throttlesim run -o json` prints.
//!
//! ```
#![doc = include_str!("../examples/shares.rs")]
//! ```
//!
//! Those four, and [`source::Diagnostic`] for bad input, are the library's stable interface. The other modules are
//! public so that tests and benchmarks can drive them, and change without notice.

pub mod apf;
#[cfg(feature = "cli")]
pub mod cli;
pub mod cpu;
pub mod engine;
#[cfg(feature = "host")]
pub mod import;
pub mod kube;
pub mod lint;
pub mod measure;
mod model;
pub mod page;
pub mod report;
pub mod scenario;
pub mod sim;
pub mod source;
pub mod study;
pub mod units;
