//! A deterministic discrete-event simulator of Kubernetes API Priority and Fairness, and of Go programs under a
//! CFS CPU quota.

pub mod apf;
pub mod cli;
pub mod cpu;
pub mod engine;
pub mod import;
pub mod kube;
pub mod lint;
pub mod measure;
pub mod report;
pub mod scenario;
pub mod sim;
pub mod source;
pub mod study;
