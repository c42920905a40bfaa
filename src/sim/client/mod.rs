//! client-go: one call with its limiter and retries, and the loops that are built from calls.

mod bucket;
mod call;
mod informer;
mod lease;

pub use bucket::TokenBucket;
pub use call::{Answer, Call};
pub use informer::Reflector;
pub use lease::{Lease, LeaseHolder};
