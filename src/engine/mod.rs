//! What any discrete-event simulation needs: integer time, the event queue, timers, ids and repeatable randomness.

mod agenda;
mod alarm;
mod backoff;
mod ids;
mod prefetch;
mod random;
mod slab;
mod time;
mod timeouts;

pub use agenda::Agenda;
pub use alarm::{Alarm, Deadline};
pub use backoff::Backoff;
pub(crate) use ids::ids;
pub use ids::{Id, IdRange, IdVec};
pub use prefetch::prefetch;
pub(crate) use random::Z99;
pub use random::{Dist, StreamKey};
pub use slab::Slab;
pub use time::{Nanos, Time};
pub(crate) use timeouts::{TimeoutId, Timeouts};
