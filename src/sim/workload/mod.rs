//! Workloads: replicas, the arrivals of their tasks, and the operations that run the steps.
//!
//! An arrival creates an operation at a *desk*, which is one task on one replica. The operation is a *fiber*: a place
//! in the task's program. `parallel` adds child fibers. A fiber runs until it is blocked, and whatever blocked it
//! resumes it.

mod arrivals;
mod cache;
mod fiber;
mod fork;
mod inbox;
mod operation;
mod process;
mod ready;
mod replica;
mod steps;

pub use arrivals::LoopClient;
pub use fiber::{Blocked, Draw, Fiber, FiberId, Origin, Pause, Polled};
pub use operation::{Desk, DeskId};
pub use process::draw_phases;
pub use ready::Ready;
pub use replica::{Fleet, Life, Post, Replica, ReplicaId};
