//! Events beyond the wheel. They wait unsorted, in a ring with a list for each half turn of the wheel.

use std::collections::VecDeque;

use super::{HALF_TURN, slot_of};
use crate::engine::Time;

/// The ring spans 18 minutes. Later events stay in their list as it comes round.
const LISTS: usize = 1 << 13;

fn list_of(slot: i64) -> usize {
    slot.div_euclid(HALF_TURN) as usize % LISTS
}

pub(super) struct Distant<E> {
    /// The lists are seldom in the cache, so new events are filed in batches, which wait for many at once.
    unfiled: Vec<(Time, E)>,
    lists: Vec<Vec<(Time, E)>>,
    /// Copies of those that have been taken and are still to happen, by time.
    preview: VecDeque<(Time, E)>,
}

impl<E: Copy> Distant<E> {
    pub(super) fn new() -> Self {
        Self { unfiled: Vec::new(), lists: vec![Vec::new(); LISTS], preview: VecDeque::new() }
    }

    #[cold]
    pub(super) fn put(&mut self, at: Time, event: E) {
        self.unfiled.push((at, event));
    }

    fn file(&mut self) {
        self.unfiled.drain(..).for_each(|(at, event)| self.lists[list_of(slot_of(at))].push((at, event)));
    }

    /// The slot of the earliest event, which cannot be before the half turn that begins at `horizon`.
    pub(super) fn first_slot(&mut self, horizon: i64) -> Option<i64> {
        self.file();
        let mut first = None;
        for start in (horizon..).step_by(HALF_TURN as usize).take(LISTS) {
            first = self.lists[list_of(start)].iter().map(|&(at, _)| slot_of(at)).chain(first).min();
            if first.is_some_and(|first| first < start + HALF_TURN) {
                break;
            }
        }
        first
    }

    /// Takes the events of the half turn that begins at `start`, in the order in which they were put.
    pub(super) fn take(&mut self, start: i64, now: Time) -> Vec<(Time, E)> {
        self.file();
        let list = &mut self.lists[list_of(start)];
        let mut due = std::mem::take(list);
        list.extend(due.extract_if(.., |&mut (at, _)| slot_of(at) >= start + HALF_TURN));

        self.preview.drain(..self.preview.partition_point(|&(at, _)| at < now));
        let first_new = self.preview.len();
        self.preview.extend(&due);
        self.preview.make_contiguous()[first_new..].sort_unstable_by_key(|&(at, _)| at);
        due
    }

    #[inline(always)]
    pub(super) fn poll_preview<const N: usize>(&mut self, now: Time) -> Option<[E; N]> {
        if self.preview.len() <= N || self.preview[0].0 > now {
            return None;
        }
        self.preview.pop_front();
        Some(std::array::from_fn(|ahead| self.preview[ahead].1))
    }
}
