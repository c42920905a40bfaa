//! The members' disks, which are all alike.

use super::EtcdSpec;
use crate::engine::{Dist, Nanos, StreamKey, Time};

pub(super) struct Disk {
    first_sync: Dist,
    /// Each from its time on.
    later_syncs: Vec<(Time, Dist)>,
    nanos_per_byte: f64,
    key: StreamKey,
    draws: u64,
}

impl Disk {
    pub(super) fn new(spec: &EtcdSpec, later_syncs: Vec<(Time, Dist)>, key: StreamKey) -> Self {
        Self { first_sync: spec.sync.clone(), later_syncs, nanos_per_byte: 1e9 / spec.bandwidth as f64, key, draws: 0 }
    }

    /// When a sync ends that starts at this time.
    pub(super) fn sync(&mut self, start: Time) -> Time {
        let changes = &self.later_syncs[..self.later_syncs.partition_point(|&(at, _)| at <= start)];
        self.draws += 1;
        start + changes.last().map_or(&self.first_sync, |(_, sync)| sync).draw(self.key.child(self.draws), 0)
    }

    pub(super) fn time_to_write(&self, bytes: u64) -> Nanos {
        Nanos::from_f64(self.nanos_per_byte * bytes as f64)
    }
}
