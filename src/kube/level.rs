//! PriorityLevelConfiguration, after defaulting.

use super::Origin;

/// A share of the server's seats, and what happens to requests that find none free.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriorityLevel {
    pub name: String,
    pub kind: LevelKind,
    /// `nominalConcurrencyShares`.
    pub shares: u32,
    pub lendable_percent: u32,
    /// `None` lets the level borrow without limit. An exempt level never has one.
    pub borrowing_limit_percent: Option<u32>,
    pub origin: Origin,
}

/// What a level does with a request when its seats are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LevelKind {
    Exempt,
    Reject,
    Queue(Queuing),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queuing {
    pub queues: u32,
    pub hand_size: u32,
    pub queue_length_limit: u32,
}

impl Default for Queuing {
    fn default() -> Self {
        Self { queues: 64, hand_size: 8, queue_length_limit: 50 }
    }
}

impl PriorityLevel {
    pub const KIND: &str = "PriorityLevelConfiguration";
    pub const DEFAULT_SHARES: u32 = 30;

    /// A level that lends nothing and borrows without limit, as a manifest that sets neither gives.
    pub fn new(name: impl Into<String>, shares: u32, kind: LevelKind) -> Self {
        let origin = Origin::default();
        Self { name: name.into(), kind, shares, lendable_percent: 0, borrowing_limit_percent: None, origin }
    }

    pub fn is_exempt(&self) -> bool {
        self.kind == LevelKind::Exempt
    }

    pub fn queuing(&self) -> Option<Queuing> {
        match self.kind {
            LevelKind::Queue(queuing) => Some(queuing),
            LevelKind::Exempt | LevelKind::Reject => None,
        }
    }
}
