//! The causes that latency is split into.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::share;

/// One cause of latency. Every nanosecond of an operation belongs to exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    WorkerQueue,
    Cpu,
    RunQueue,
    CfsThrottled,
    Wait,
    ClientLimiter,
    ApfQueue,
    RetryBackoff,
    ServerCpu,
    ServerRunQueue,
    ServerCfsThrottled,
    ServerWait,
    ServerWebhook,
    /// The round trip of an attempt that is turned away at once: with a 429, or because no server is up.
    Refusal,
    /// The time in which a client with a `read_rate` reads an answer.
    Transfer,
}

impl Cause {
    pub const ALL: [Self; 15] = [
        Self::WorkerQueue,
        Self::Cpu,
        Self::RunQueue,
        Self::CfsThrottled,
        Self::Wait,
        Self::ClientLimiter,
        Self::ApfQueue,
        Self::RetryBackoff,
        Self::ServerCpu,
        Self::ServerRunQueue,
        Self::ServerCfsThrottled,
        Self::ServerWait,
        Self::ServerWebhook,
        Self::Refusal,
        Self::Transfer,
    ];

    /// Whether the operation is kept waiting for its turn, so that the time grows with the load.
    pub(crate) fn holds_up(self) -> bool {
        !matches!(
            self,
            Self::Cpu
                | Self::Wait
                | Self::ServerCpu
                | Self::ServerWait
                | Self::ServerWebhook
                | Self::Refusal
                | Self::Transfer
        )
    }

    /// Whether the time goes to the apiserver, its APF queue aside.
    pub(crate) fn is_in_server(self) -> bool {
        matches!(
            self,
            Self::ServerCpu
                | Self::ServerRunQueue
                | Self::ServerCfsThrottled
                | Self::ServerWait
                | Self::ServerWebhook
                | Self::Refusal
                | Self::Transfer
        )
    }
}

/// Milliseconds by cause. Causes that took no time are left out.
pub type Causes = BTreeMap<Cause, f64>;

/// The cause that took the most time, and its share of the whole.
pub fn main_cause(causes: &Causes) -> Option<(Cause, f64)> {
    let (&cause, &ms) = causes.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    Some((cause, share(ms, causes.values().sum())))
}
