//! How much a scenario may ask for. Each limit is far above real use, and is stated in docs/limits.md.

use crate::engine::Nanos;

/// A scenario and all that it extends.
pub const MAX_SCENARIO_BYTES: usize = 6 << 20;
/// The `{`, `[` and `.` in them. Each may open a table, which takes a thousand times its text in memory.
pub const MAX_TABLES: usize = 400_000;
/// Files in a chain of `extends`, and tasks in a chain of calls.
pub const MAX_DEPTH: usize = 32;
/// Any one duration.
pub const MAX_TIME: Nanos = Nanos::secs(30 * 86_400);
/// Any one count.
pub const MAX_COUNT: u32 = 100_000_000;
/// Any one rate or factor.
pub const MAX_RATE: f64 = 1e7;
/// Any one size.
pub const MAX_BYTES: u64 = 1 << 40;
/// A stored object. etcd's own limit is 1.5 MB.
pub const MAX_OBJECT_BYTES: u64 = 16 << 20;
pub const MAX_REPLICAS: u32 = 1_000_000;
pub const MAX_ETCD_MEMBERS: u32 = 9;
pub const MAX_APISERVERS: u32 = 100;
/// Each of the apiserver's two in-flight flags.
pub const MAX_INFLIGHT: u32 = 1_000_000;
/// What one run is estimated to take, before any backlog.
pub const MAX_MEMORY_BYTES: f64 = 8e9;
/// Steps written in one task.
pub const MAX_STEPS_PER_TASK: usize = 100_000;
/// Steps in one operation, with those of the tasks that it starts.
pub const MAX_STEPS_PER_OPERATION: f64 = 2e6;
/// Steps in a whole run.
pub const MAX_STEPS: f64 = 5e9;
/// Rows times columns of one trace.
pub const MAX_TRACE_CELLS: usize = 50_000_000;
/// One trace, after decompression.
pub const MAX_TRACE_BYTES: u64 = 512 << 20;
