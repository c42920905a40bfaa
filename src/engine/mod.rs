//! What any discrete-event simulation needs: integer time, the event queue, and repeatable randomness.

mod agenda;
mod prefetch;
mod random;
mod slab;
mod time;

pub use agenda::Agenda;
pub use prefetch::prefetch;
pub use random::{Dist, StreamKey};
pub use slab::Slab;
pub use time::{Nanos, Time};
