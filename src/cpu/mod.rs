//! A Go program in a container: the kernel's CFS bandwidth control and, over it, Go's scheduler and collector.
//!
//! [`Process`] runs a workload's goroutines; [`SharedCpu`] runs the apiserver's requests, which yield so often that
//! they share the CPU evenly. Both are state machines that are handed the time, and draw only for neighbours. Ticks,
//! period boundaries and sysmon's visits are caught up with inside each call, so `next_deadline` names only the
//! instants at which a job can end. `docs/cpu-model.md` describes the model.

mod bits;
mod collector;
mod earliest;
mod heap;
mod kernel;
mod node;
mod overhead;
mod pacer;
mod pool;
mod process;
mod run_queues;
mod shared;
mod spans;
mod spec;
mod stats;
mod sysmon;
#[cfg(test)]
mod tests;

pub(crate) use collector::FORCED_EVERY;
pub use heap::{Footprint, Heap, MemorySpec, Rest};
pub use node::Neighbour;
pub use pool::Phases;
pub use process::{Activity, Done, Glance, Goroutine, Job, Process, ThreadGlance, Wake};
pub use shared::{Luck, Pace, SharedCpu, SharedDone, Ticket};
pub use spans::{CpuSpan, SpanRecorder};
pub use spec::{CpuSpec, GcSpec, Gomaxprocs};
pub use stats::{CpuStats, SoFar};
