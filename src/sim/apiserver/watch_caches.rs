//! One instance's watch caches: when each is full after a start, how far back it reaches, and when it is current.

use super::request::Request;
use super::stages::Progress;
use crate::engine::{Alarm, Nanos, Time};
use crate::kube::Version;
use crate::measure::Cause;
use crate::model::ResourceId;
use crate::model::footprint::HISTORY;
use crate::sim::context::Context;
use crate::sim::ids::RequestId;

/// A cache asks etcd for its progress at most this often.
const PROGRESS_PERIOD: Nanos = Nanos::millis(100);
/// From that question until the cache has the answer. It is assumed to be as long as a read.
const PROGRESS_TRIP: Nanos = Nanos::micros(700);
/// `Retry-After` is e to the power of this times the seconds since the start, up to the longest.
const RETRY_AFTER_GROWTH: f64 = 0.06;
const LONGEST_RETRY_AFTER_S: f64 = 30.0;

pub(super) struct WatchCaches {
    version: Version,
    started: Time,
    /// By resource.
    caches: Vec<Cache>,
    /// The last write to any resource, which is what sets etcd's revision.
    last_write: Option<(Time, ResourceId)>,
}

struct Cache {
    full_at: Time,
    last_write: Time,
    /// When it last asked for etcd's progress, or is about to.
    asks_at: Time,
    /// The lists that wait for that answer, each with its timer.
    waiting: Vec<(RequestId, Alarm)>,
}

impl WatchCaches {
    /// `full_at` has a time for each resource.
    pub(super) fn new(version: Version, now: Time, full_at: impl Iterator<Item = Time>) -> Self {
        let cache = |full_at| Cache { full_at, last_write: now, asks_at: now - PROGRESS_PERIOD, waiting: Vec::new() };
        Self { version, started: now, caches: full_at.map(cache).collect(), last_write: None }
    }

    pub(super) fn all_full_at(&self) -> Time {
        self.caches.iter().map(|cache| cache.full_at).fold(self.started, Time::max)
    }

    pub(super) fn retry_after_s(&self, now: Time) -> u8 {
        let waited = if self.version.cache_retry_after_grows() { now - self.started } else { Nanos::ZERO };
        (RETRY_AFTER_GROWTH * waited.as_secs()).exp().min(LONGEST_RETRY_AFTER_S) as u8
    }

    /// Whether a cache that was running at the time `since` still has every later write.
    pub(super) fn has_history(&self, resource: ResourceId, since: Time, now: Time) -> bool {
        self.caches[resource].last_write <= since || now - since <= HISTORY
    }

    /// A write makes its own resource's cache current. Returns the lists that were waiting for that.
    pub(super) fn note_write(&mut self, resource: ResourceId, now: Time) -> impl Iterator<Item = (RequestId, Alarm)> {
        self.last_write = Some((now, resource));
        let cache = &mut self.caches[resource];
        cache.last_write = now;
        if cache.asks_at > now {
            cache.asks_at = cache.asks_at - PROGRESS_PERIOD;
        }
        cache.waiting.drain(..)
    }

    /// When the cache will know that it has every write so far.
    fn current_at(&mut self, resource: ResourceId, now: Time) -> Time {
        let cache = &mut self.caches[resource];
        let Some((written, _)) = self.last_write.filter(|&(_, last)| last != resource) else { return now };
        if cache.asks_at < written {
            cache.asks_at = now.max(cache.asks_at + PROGRESS_PERIOD);
            cache.waiting.clear();
        }
        cache.asks_at + PROGRESS_TRIP
    }
}

impl Request<'_> {
    #[inline(never)]
    pub(super) fn await_full_cache(
        &mut self,
        id: RequestId,
        resource: ResourceId,
        caches: &WatchCaches,
        cx: &mut Context,
    ) -> Option<Progress> {
        let full_at = caches.caches[resource].full_at;
        if full_at > cx.now() && caches.version.refuses_until_cache_is_full() {
            return Some(Progress::CacheNotFull);
        }
        self.wait_until(id, full_at, Cause::ServerWait, cx)
    }

    #[inline(never)]
    pub(super) fn await_current_cache(
        &mut self,
        id: RequestId,
        resource: ResourceId,
        caches: &mut WatchCaches,
        cx: &mut Context,
    ) -> Option<Progress> {
        let progress = self.wait_until(id, caches.current_at(resource, cx.now()), Cause::ServerWait, cx)?;
        caches.caches[resource].waiting.push((id, self.timer));
        Some(progress)
    }
}
