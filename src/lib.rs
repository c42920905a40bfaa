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
//! The modules that are documented here are the library's stable interface. A release may add fields to their structs
//! and variants to their enums. The hidden modules are public only so that tests and benchmarks can drive them, and
//! change without notice.
//!
//! # Features
//!
//! - `host`: files and threads. Without it, scenarios and manifests are given as text, or are built in.
//! - `cli`, the default: the `throttlesim` program. It includes `host`.

pub mod measure;
pub mod scenario;
pub mod sim;
pub mod source;

mod judge;
mod model;

#[doc(hidden)]
pub mod apf;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cpu;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod etcd;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod kube;
#[doc(hidden)]
pub mod lint;
#[doc(hidden)]
pub mod page;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod study;
#[doc(hidden)]
pub mod units;
