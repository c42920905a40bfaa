//! One time for each CPU, and the earliest of them: a tournament tree, which updates without unpredictable branches.

use std::hint::select_unpredictable;

use crate::engine::{Time, prefetch};

const NOBODY: (Time, u32) = (Time::NEVER, 0);

#[derive(Clone, Debug)]
pub(super) struct Earliest {
    winner: (Time, u32),
    /// Node `n` holds the earlier of nodes `2n` and `2n + 1`. The second half are the leaves.
    nodes: Vec<(Time, u32)>,
}

impl Default for Earliest {
    fn default() -> Self {
        Self { winner: NOBODY, nodes: Vec::new() }
    }
}

impl Earliest {
    /// The earliest time, and whose it is.
    #[inline]
    pub(super) fn first(&self) -> (Time, u32) {
        self.winner
    }

    #[inline]
    pub(super) fn set(&mut self, index: u32, time: Time) {
        let nodes = self.nodes.as_mut_slice();
        let mut node = nodes.len() / 2 + index as usize;
        let mut winner = (time, index);
        while node > 1 {
            nodes[node] = winner;
            let rival = nodes[node ^ 1];
            let beaten = rival.0 < winner.0;
            winner = (select_unpredictable(beaten, rival.0, winner.0), select_unpredictable(beaten, rival.1, winner.1));
            node /= 2;
        }
        self.winner = winner;
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(self.nodes.get(self.nodes.len() / 2));
    }

    /// Makes room for the indexes below `count`.
    pub(super) fn grow(&mut self, count: usize) {
        if count > self.nodes.len() / 2 {
            let old = std::mem::replace(&mut self.nodes, vec![NOBODY; 2 * count.next_power_of_two().max(2)]);
            for (index, &(time, _)) in old[old.len() / 2..].iter().enumerate() {
                self.set(index as u32, time);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_survives_growth_and_updates() {
        let mut earliest = Earliest::default();
        for (index, time) in [50, 20, 40, 30, 60].into_iter().enumerate() {
            earliest.grow(index + 1);
            earliest.set(index as u32, Time(time));
        }
        assert_eq!(earliest.first(), (Time(20), 1));
        earliest.set(1, Time::NEVER);
        assert_eq!(earliest.first(), (Time(30), 3));
    }
}
