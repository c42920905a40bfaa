//! A Go program in a container: the kernel's CFS bandwidth control and, over it, Go's scheduler and collector.

mod spec;

pub use spec::{CpuSpec, GcSpec, Gomaxprocs};
