//! Fibers that need no CPU to go on. They run in order, before the next event.

use std::collections::VecDeque;
use std::hint::cold_path;

use super::FiberId;
use crate::sim::world::NONE;

/// Most events wake one fiber or none, so the first has a place of its own.
pub struct Ready {
    first: FiberId,
    rest: VecDeque<FiberId>,
}

impl Ready {
    pub const EMPTY: Self = Self { first: NONE, rest: VecDeque::new() };

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first == NONE
    }

    #[inline(always)]
    pub fn push(&mut self, id: FiberId) {
        if self.is_empty() {
            self.first = id;
        } else {
            cold_path();
            self.rest.push_back(id);
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<FiberId> {
        if self.is_empty() {
            return None;
        }
        let id = std::mem::replace(&mut self.first, NONE);
        if let Some(next) = self.rest.pop_front() {
            cold_path();
            self.first = next;
        }
        Some(id)
    }

    pub fn remove(&mut self, id: FiberId) {
        match self.rest.iter().rposition(|&ready| ready == id) {
            Some(place) => drop(self.rest.remove(place)),
            None => assert_eq!(self.pop(), Some(id), "a ready fiber is on the list"),
        }
    }
}
