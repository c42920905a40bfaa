//! Watching a run as it goes, for what is too much to keep.

use super::Flow;
use crate::apf::Reason;
use crate::engine::{Nanos, Time};
use crate::kube::RequestInfo;

/// Is told of a run's progress, and if it asks, of every request.
pub trait Observer {
    /// The share of the warm-up and the window that is done. Called every few milliseconds of work.
    fn progress(&mut self, _done: f64) {}

    fn wants_exchanges(&self) -> bool {
        false
    }

    /// Called as each ends, in order of time.
    fn exchange(&mut self, _exchange: &Exchange) {}
}

/// One HTTP exchange, as the server saw it.
#[derive(Clone, Copy, Debug)]
pub struct Exchange<'a> {
    pub task: &'a str,
    pub replica: u32,
    pub instance: u32,
    /// As replica 0 sends it.
    pub request: &'a RequestInfo,
    /// None if it bypassed APF. Its `attempts` are not kept up.
    pub flow: Option<&'a Flow>,
    /// Whether its operation arrived in the window.
    pub in_window: bool,
    pub arrived: Time,
    /// None if it never ran.
    pub dispatched: Option<Time>,
    pub ended: Time,
    /// Its time less queue wait and webhooks.
    pub sli: Nanos,
    pub seats: u32,
    pub ending: Ending,
    /// False if the client had gone, or had already been sent a 504.
    pub answered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Served,
    Rejected(Reason),
    /// By a webhook that failed.
    Denied,
    /// The handler of a write reached its own time limit.
    GaveUp,
    /// By its client, while it ran.
    Cancelled,
}
