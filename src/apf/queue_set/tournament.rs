//! Finds the queue that is served next, in time logarithmic in the number of queues.

use std::hint::select_unpredictable;

/// The key of a queue in which nobody waits.
pub(super) const ABSENT: u64 = u64::MAX;

/// The value of a node whose key several queues below it have.
const TIED: u64 = 1 << 32;

/// A complete binary tree with one leaf per queue, in which each node holds the least key below it.
///
/// Keys are stored inverted, so an empty tree is zeroed memory and only the pages in use are ever touched.
#[derive(Debug, Default)]
pub(super) struct Tournament {
    /// A key and its value. The root is node 1, the children of `n` are `2n` and `2n + 1`, and the leaves come last.
    nodes: Vec<[u64; 2]>,
}

impl Tournament {
    pub(super) fn new(queues: usize) -> Self {
        Self { nodes: vec![[!ABSENT, 0]; 2 * queues.next_power_of_two()] }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, queue: u32, key: u64, value: u32) {
        let nodes = self.nodes.as_mut_slice();
        let (mut node, mut best, mut winner) = (nodes.len() / 2 + queue as usize, !key, u64::from(value));
        // It changes no index, but spares the bounds checks.
        let mask = nodes.len().checked_sub(1).expect("a level with a queue has a tree");
        nodes[node & mask] = [best, winner];
        while node > 1 {
            let [rival, rivals_value] = nodes[(node ^ 1) & mask];
            winner = select_unpredictable(rival > best, rivals_value, winner);
            winner = select_unpredictable(rival == best, TIED, winner);
            best = best.max(rival);
            node /= 2;
            nodes[node & mask] = [best, winner];
        }
    }

    /// The value of the queue with the least key; among equals, of the first from `start` onwards, wrapping round.
    #[inline(always)]
    pub(super) fn least(&self, start: u32) -> u32 {
        match self.nodes[1] {
            [best, TIED] => self.break_tie(best, start),
            [_, winner] => winner as u32,
        }
    }

    fn break_tie(&self, best: u64, start: u32) -> u32 {
        let leaves = self.nodes.len() / 2;
        let mut node = leaves + start as usize;
        while self.nodes.get(node).is_none_or(|&[key, _]| key != best) {
            // On to the largest subtree that starts where this one ends. Past the last leaf, that is the whole tree.
            node = (node + 1).min(self.nodes.len());
            node >>= node.trailing_zeros();
        }
        while self.nodes[node][1] == TIED {
            node = 2 * node + usize::from(self.nodes[2 * node][0] != best);
        }
        self.nodes[node][1] as u32
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_a_cyclic_scan(keys in prop::collection::vec(prop::option::of(0..4u64), 1..40), start in 0..41usize) {
            let start = start % (keys.len() + 1);
            let mut tournament = Tournament::new(keys.len());
            for (queue, key) in keys.iter().enumerate() {
                tournament.set(queue as u32, 0, 0);
                tournament.set(queue as u32, key.unwrap_or(ABSENT), queue as u32);
            }
            let scan = (start..keys.len()).chain(0..start).filter(|&queue| keys[queue].is_some());
            if let Some(expected) = scan.min_by_key(|&queue| keys[queue]) {
                prop_assert_eq!(tournament.least(start as u32), expected as u32);
            }
        }
    }
}
