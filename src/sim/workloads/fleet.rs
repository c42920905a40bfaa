//! Which replicas of a workload take calls, and which of them a caller gets.

use crate::engine::{Id, IdVec, StreamKey};
use crate::sim::ids::ReplicaIndex;

/// The replicas of one workload.
pub(super) struct Fleet {
    /// How many are wanted now.
    pub size: u32,
    /// Those that take calls, and each replica's place in that list.
    serving: IdVec<u32, ReplicaIndex>,
    serving_index: IdVec<ReplicaIndex, Option<u32>>,
}

impl Fleet {
    /// No replica takes calls yet.
    pub(super) fn new(size: u32, max_replicas: usize) -> Self {
        Self { size, serving: IdVec::default(), serving_index: (0..max_replicas).map(|_| None).collect() }
    }

    pub(super) fn start_serving(&mut self, replica: ReplicaIndex) {
        self.serving_index[replica].get_or_insert_with(|| self.serving.push(replica));
    }

    pub(super) fn stop_serving(&mut self, replica: ReplicaIndex) {
        if let Some(place) = self.serving_index[replica].take() {
            self.serving.swap_remove(place);
            if let Some(&moved) = self.serving.get(place) {
                self.serving_index[moved] = Some(place);
            }
        }
    }

    /// Any replica that takes calls.
    pub(super) fn pick_at_random(&self, key: StreamKey) -> Option<ReplicaIndex> {
        self.serving.get(key.below(self.serving.next_id())).copied()
    }

    /// The replica that this caller always uses, or while that one takes no calls, a fixed substitute.
    pub(super) fn pick_for(&self, caller: ReplicaIndex) -> Option<ReplicaIndex> {
        let substitute = self.serving[caller.number().checked_rem(self.serving.next_id())?];
        let usual = ReplicaIndex::from_number(caller.number() % self.size.max(1));
        Some(if self.serving_index[usual].is_some() { usual } else { substitute })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn fleet_without(down: &[usize]) -> Fleet {
        let mut fleet = Fleet::new(4, 4);
        (0..4).for_each(|index| fleet.start_serving(ReplicaIndex::new(index)));
        down.iter().for_each(|&index| fleet.stop_serving(ReplicaIndex::new(index)));
        fleet
    }

    #[test]
    fn random_calls_go_to_every_replica_that_serves_and_to_no_other() {
        let fleet = fleet_without(&[0, 3]);
        let picked: BTreeSet<_> = (0..100).filter_map(|seed| fleet.pick_at_random(StreamKey::seed(seed))).collect();
        assert_eq!(picked, [1, 2].map(ReplicaIndex::new).into());
    }

    #[test]
    fn a_sticky_caller_keeps_its_replica_while_others_fail() {
        let (fleet, caller) = (fleet_without(&[0]), ReplicaIndex::new);
        assert_eq!(fleet.pick_for(caller(6)), Some(ReplicaIndex::new(2)));
        assert_eq!(fleet.pick_for(caller(4)), Some(ReplicaIndex::new(1)));
    }

    #[test]
    fn nobody_is_picked_when_all_are_down() {
        let fleet = fleet_without(&[1, 0, 3, 2]);
        assert_eq!((fleet.pick_at_random(StreamKey::seed(1)), fleet.pick_for(ReplicaIndex::new(0))), (None, None));
    }
}
