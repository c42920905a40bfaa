//! Fibers that need no CPU to go on. They run in order, before the next event.

use std::collections::VecDeque;
use std::hint::cold_path;

use crate::sim::ids::FiberId;

/// Most events wake one fiber or none, so the first has a place of its own.
#[derive(Default)]
pub(super) struct Ready {
    first: Option<FiberId>,
    rest: VecDeque<FiberId>,
}

impl Ready {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, id: FiberId) {
        if self.is_empty() {
            self.first = Some(id);
        } else {
            cold_path();
            self.rest.push_back(id);
        }
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<FiberId> {
        let id = self.first.take()?;
        if let Some(next) = self.rest.pop_front() {
            cold_path();
            self.first = Some(next);
        }
        Some(id)
    }

    pub(super) fn remove(&mut self, id: FiberId) {
        match self.rest.iter().rposition(|&ready| ready == id) {
            Some(place) => drop(self.rest.remove(place)),
            None => assert_eq!(self.pop(), Some(id), "a ready fiber is on the list"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Id;

    #[test]
    fn fibers_run_in_order_without_those_that_were_removed() {
        let mut ready = Ready::default();
        (0..5).for_each(|number| ready.push(FiberId::new(number)));
        [0, 3].into_iter().for_each(|number| ready.remove(FiberId::new(number)));
        assert_eq!(std::iter::from_fn(|| ready.pop()).map(Id::number).collect::<Vec<_>>(), [1, 2, 4]);
    }
}
