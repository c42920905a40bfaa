//! How long a busy server takes to notice input from the network.
//!
//! While no P runs dry, only sysmon polls the network. The goroutines that it finds then wait in Go's global run queue,
//! behind every long request that was preempted and behind the reader of every connection that is busy.

use foldhash::HashMap;

use crate::engine::Nanos;

/// The mean wait for sysmon's poll.
const POLL: Nanos = Nanos::millis(8);
/// How long a goroutine in the global queue delays those behind it, since a P looks there on only one pick in 61.
const TURN: Nanos = Nanos::millis(2);
/// The same for a goroutine that keeps its P until it is preempted.
const SLICE: Nanos = Nanos::millis(7);
/// Other hand-offs add no more than this, presumably since those of one connection share a place in the queue.
const MOST_FOR_HAND_OFFS: Nanos = Nanos::millis(45);
/// This share of the wait for turns is spread evenly around its mean. Every other wait is spread exponentially.
const EVEN_SHARE: f64 = 0.15;

/// How a request's work takes turns with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// It is over long before it would be preempted.
    Brief,
    /// It yields with each piece that it writes to this connection.
    Streaming { connection: u32 },
    /// It keeps its P until it is preempted.
    Unyielding,
}

/// The draws for one hand-off: one with a mean of 1, and one from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Luck {
    pub exponential: f64,
    pub uniform: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct GlobalQueue {
    /// By connection: the requests that are writing to it.
    streams: HashMap<u32, u32>,
    /// One turn of each request that does not yield.
    slices: Nanos,
}

impl GlobalQueue {
    #[inline]
    pub(super) fn add(&mut self, pace: Pace, work: Nanos) {
        match pace {
            Pace::Brief => {}
            Pace::Streaming { connection } => *self.streams.entry(connection).or_default() += 1,
            Pace::Unyielding => self.slices += work.min(SLICE),
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, pace: Pace, work: Nanos) {
        match pace {
            Pace::Brief => {}
            Pace::Streaming { connection } => {
                if let Some(others @ 1..) = self.streams.remove(&connection).map(|requests| requests - 1) {
                    self.streams.insert(connection, others);
                }
            }
            Pace::Unyielding => self.slices -= work.min(SLICE),
        }
    }

    /// The time of a hand-off that finds `others` in progress.
    pub(super) fn delay(&self, others: usize, procs: u32, luck: Luck) -> Nanos {
        let hand_offs = (TURN * others as i64 / procs.into()).min(MOST_FOR_HAND_OFFS);
        let turns = hand_offs + TURN * self.streams.len() as i64 / procs.into();
        let spread = EVEN_SHARE * 2.0 * luck.uniform + (1.0 - EVEN_SHARE) * luck.exponential;
        (POLL + self.slices / procs.into()).scaled(luck.exponential) + turns.scaled(spread)
    }
}
