//! The protocol of client-go's reflector: what it asks for next, given the last answer. It never gives up.

use crate::apf::WatchSlot;
use crate::engine::{Alarm, Backoff, Nanos, StreamKey, Time};
use crate::sim::draw::Draw;
use crate::sim::ids::{InstanceId, ReplicaTaskId};
use crate::sim::plan::{CallSite, InformerPlan};
use crate::sim::protocol::Answer;

/// A pause is one to two times this.
const BACKOFF: Backoff = Backoff { first: Nanos::millis(800), longest: Nanos::secs(30) };
const BACKOFF_RESETS_AFTER: Nanos = Nanos::secs(120);

/// One informer in one replica.
pub(super) struct Reflector<'a> {
    pub plan: &'a InformerPlan<'a>,
    pub replica_task: ReplicaTaskId,
    /// Where the server counts its watch.
    pub slot: Option<WatchSlot>,
    /// The instance that its watch is open on, and when that watch ends.
    pub watching: Option<InstanceId>,
    pub watch_ends: Alarm,
    /// Its cache holds every write until this time. None before its first list.
    pub current_to: Option<Time>,
    /// Since when its cache has been behind, by more than the usual gap between two watches.
    pub stale_since: Option<Time>,
    key: StreamKey,
    next: Next,
    backoffs: u8,
    /// The back-off starts afresh a while after this time.
    counted_from: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Stream,
    List {
        page: u32,
    },
    /// The objects have come, and are being decoded.
    Sync(Source),
    Watch,
}

/// How the objects of a cache came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    List,
    /// The request that brought them stays open as a watch.
    Stream,
}

/// What a reflector does after an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    Call,
    Decode,
    KeepWatch,
    BackOff,
}

impl<'a> Reflector<'a> {
    pub(super) fn new(
        plan: &'a InformerPlan<'a>,
        replica_task: ReplicaTaskId,
        slot: Option<WatchSlot>,
        key: StreamKey,
    ) -> Self {
        Self {
            plan,
            replica_task,
            slot,
            watching: None,
            watch_ends: Alarm::OFF,
            current_to: None,
            stale_since: None,
            key,
            next: Next::Watch,
            backoffs: 0,
            counted_from: Time::ZERO,
        }
    }

    pub(super) fn next_key(&mut self) -> StreamKey {
        self.key = Draw::Successor.of(self.key);
        Draw::Step.of(self.key)
    }

    /// The next call fetches all objects anew.
    pub(super) fn relist(&mut self) {
        self.next = if self.plan.stream.is_some() { Next::Stream } else { Next::List { page: 0 } };
    }

    /// The replica's process ends, and the cache with it.
    pub(super) fn forget(&mut self) {
        self.current_to = None;
        self.backoffs = 0;
    }

    /// If objects have just been decoded, says how they came, and moves on to watching.
    pub(super) fn take_decoded(&mut self) -> Option<Source> {
        let Next::Sync(source) = self.next else { return None };
        self.next = Next::Watch;
        Some(source)
    }

    pub(super) fn next_call(&self) -> &'a CallSite {
        let plan = self.plan;
        match self.next {
            Next::Stream => plan.stream.as_ref().unwrap_or(&plan.first_list),
            Next::List { page: 0 } if self.current_to.is_none() => &plan.first_list,
            Next::List { page: 0 } => &plan.relist,
            Next::List { .. } => &plan.next_page,
            Next::Sync(_) | Next::Watch => &plan.watch,
        }
    }

    pub(super) fn answered(&mut self, answer: Answer) -> Then {
        let (next, then) = match (self.next, answer) {
            (Next::Sync(_) | Next::Watch, Answer::Ok) => (Next::Watch, Then::KeepWatch),
            (Next::List { page }, Answer::Ok) if page + 1 < self.plan.pages => {
                (Next::List { page: page + 1 }, Then::Call)
            }
            (Next::List { .. }, Answer::Ok) => (Next::Sync(Source::List), Then::Decode),
            (Next::Stream, Answer::Ok) => (Next::Sync(Source::Stream), Then::Decode),
            (Next::Watch | Next::Stream, Answer::TooManyRequests { .. } | Answer::Refused) => {
                (self.next, Then::BackOff)
            }
            (Next::Stream, _) => (Next::List { page: 0 }, Then::Call),
            _ => {
                self.relist();
                return Then::BackOff;
            }
        };
        self.next = next;
        then
    }

    /// How long to pause before the next call.
    pub(super) fn back_off(&mut self, now: Time) -> Nanos {
        let earlier = if now - self.counted_from > BACKOFF_RESETS_AFTER { 0 } else { self.backoffs };
        self.backoffs = earlier.saturating_add(1);
        if earlier == 0 || !self.plan.watch.client.version.reflector_backoff_resets_while_failing() {
            self.counted_from = now;
        }
        let base = BACKOFF.after(earlier.into());
        self.next_key().between(base, base * 2)
    }
}
