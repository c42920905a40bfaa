//! What any discrete-event simulation needs: integer time, the event queue, and repeatable randomness.

mod slab;
mod time;

pub use slab::Slab;
pub use time::{Nanos, Time};
