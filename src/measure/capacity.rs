//! How close a run came to the limits of memory and of etcd.

use serde::{Deserialize, Serialize};

use super::Count;
use crate::cpu::Heap;

/// A peak of this many times the memory at rest is far above it.
const FAR_ABOVE_REST: f64 = 2.0;

/// Resident memory over the whole run, of the container in which it was highest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MemoryOutcome {
    pub peak_memory_bytes: Count,
    /// What it would have been at that time without any request.
    pub rest_memory_bytes: Count,
    pub memory_limit_bytes: Option<Count>,
    /// They add up to the peak.
    pub peak_memory_parts: MemoryParts,
    /// Summed over containers.
    pub oom_kills: Count,
}

/// Bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryParts {
    /// The program when it holds nothing.
    pub program: f64,
    pub objects: f64,
    /// Recent writes, kept for watchers.
    pub history: f64,
    /// Open watches and connections.
    pub watches: f64,
    /// What lists in progress hold.
    pub lists: f64,
    /// What the collector has yet to free, or to return to the kernel.
    pub garbage: f64,
}

impl MemoryOutcome {
    pub(crate) fn note(&mut self, heap: &Heap) {
        if heap.resident() <= self.peak_memory_bytes.0 {
            return;
        }
        let rest = heap.rest();
        self.peak_memory_bytes = Count(heap.resident().round());
        self.rest_memory_bytes = Count(heap.resident_at_rest().round());
        self.memory_limit_bytes = heap.spec().limit.map(Count::from);
        self.peak_memory_parts = MemoryParts {
            program: (rest.code + rest.empty).round(),
            objects: rest.objects.round(),
            history: rest.history.round(),
            watches: rest.watches.round(),
            lists: heap.held().round(),
            garbage: (heap.resident() - rest.code - heap.live()).round(),
        };
    }

    /// The higher peak, and the kills of both.
    pub(crate) fn with(self, other: Self) -> Self {
        let higher = if other.peak_memory_bytes > self.peak_memory_bytes { other } else { self };
        Self { oom_kills: Count(self.oom_kills.0 + other.oom_kills.0), ..higher }
    }

    /// Whether the peak was far above rest, and no limit was given by which to judge it.
    pub fn has_unbounded_peak(&self) -> bool {
        self.memory_limit_bytes.is_none() && self.peak_memory_bytes.0 > FAR_ABOVE_REST * self.rest_memory_bytes.0
    }
}

/// The calls of the window's operations that had built-in costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EtcdOutcome {
    /// Reads and writes that were answered.
    pub calls: Count,
    /// Writes that were not applied in time.
    pub timed_out: Count,
    /// Of all those calls. Null without any.
    pub mean_ms: Option<f64>,
    pub longest_ms: Option<f64>,
    /// The objects, and the old versions of them that compaction has yet to remove.
    pub database_bytes: Count,
}

impl EtcdOutcome {
    /// etcd's docs expect a healthy disk to commit within this time.
    const HEALTHY_MS: f64 = 25.0;

    pub(crate) fn was_slow(&self) -> bool {
        self.longest_ms > Some(Self::HEALTHY_MS)
    }
}
