//! Finds the queue that is served next, in time logarithmic in the number of queues.

/// The key of a queue in which nobody waits.
pub const ABSENT: u64 = u64::MAX;

/// A complete binary tree with one leaf per queue, in which each node holds the least key below it.
///
/// Keys are stored inverted, so an empty tree is zeroed memory and only the pages in use are ever touched.
#[derive(Debug, Default)]
pub struct Tournament {
    /// The root is node 1, the children of node `n` are `2n` and `2n + 1`, and the leaves are the second half.
    nodes: Vec<u64>,
}

impl Tournament {
    pub fn new(queues: usize) -> Self {
        Self { nodes: vec![!ABSENT; 2 * queues.next_power_of_two()] }
    }

    #[inline(always)]
    pub fn set(&mut self, queue: u32, key: u64) {
        let nodes = self.nodes.as_mut_slice();
        let (mut node, mut best) = (nodes.len() / 2 + queue as usize, !key);
        nodes[node] = best;
        while node > 1 {
            best = best.max(nodes[node ^ 1]);
            node /= 2;
            nodes[node] = best;
        }
    }

    /// The queue with the least key; among equals, the first from `start` onwards, wrapping round.
    #[inline(always)]
    pub fn least(&self, start: u32) -> u32 {
        let leaves = self.nodes.len() / 2;
        let (mut leaf, tied) = self.descend(1);
        if tied {
            leaf = self.first_winner_from(leaves + start as usize).unwrap_or(leaf);
        }
        (leaf - leaves) as u32
    }

    /// The first of the best leaves below `node`, and whether there are several.
    #[inline(always)]
    fn descend(&self, mut node: usize) -> (usize, bool) {
        let (pairs, _) = self.nodes.as_chunks::<2>();
        let mut tied = false;
        while let Some(&[left, right]) = pairs.get(node) {
            tied |= left == right;
            node = 2 * node + usize::from(left < right);
        }
        (node, tied)
    }

    fn first_winner_from(&self, leaf: usize) -> Option<usize> {
        let mut node = leaf;
        while *self.nodes.get(node)? != self.nodes[1] {
            // On to the largest subtree that starts where this one ends. Past the last leaf, that is the root.
            node += 1;
            node >>= node.trailing_zeros();
        }
        Some(self.descend(node).0)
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
                tournament.set(queue as u32, 0);
                tournament.set(queue as u32, key.unwrap_or(ABSENT));
            }
            let scan = (start..keys.len()).chain(0..start).filter(|&queue| keys[queue].is_some());
            if let Some(expected) = scan.min_by_key(|&queue| keys[queue]) {
                prop_assert_eq!(tournament.least(start as u32), expected as u32);
            }
        }
    }
}
