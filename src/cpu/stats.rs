//! A container's cumulative counters, and those of one job.

use std::ops::{Add, Sub};

use crate::engine::Nanos;

/// What `cpu.stat` would show, and what the Go runtime spent on itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuStats {
    /// CPU time, overhead and collection included.
    pub used: Nanos,
    /// Period boundaries at which the kernel's timer ran. It stops while the container is idle.
    pub nr_periods: u64,
    /// Boundaries at which at least one CPU was throttled.
    pub nr_throttled: u64,
    /// Summed over CPUs, so it can exceed the wall time.
    pub throttled_time: Nanos,
    pub gc_cycles: u64,
    /// The part of `used` that threads above the limit wasted.
    pub surplus_cpu: Nanos,
}

/// How an unfinished job has spent its time. The rest of it was spent waiting for the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SoFar {
    pub cpu: Nanos,
    pub throttled: Nanos,
}

macro_rules! by_field {
    ($trait:ident $method:ident) => {
        impl $trait for CpuStats {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self {
                    used: self.used.$method(other.used),
                    nr_periods: self.nr_periods.$method(other.nr_periods),
                    nr_throttled: self.nr_throttled.$method(other.nr_throttled),
                    throttled_time: self.throttled_time.$method(other.throttled_time),
                    gc_cycles: self.gc_cycles.$method(other.gc_cycles),
                    surplus_cpu: self.surplus_cpu.$method(other.surplus_cpu),
                }
            }
        }
    };
}

by_field!(Add add);
by_field!(Sub sub);
