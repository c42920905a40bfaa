//! A list that is threaded through its fibers, so that any of them can be taken out at once.

use super::Fiber;
use crate::engine::Slab;
use crate::sim::ids::FiberId;

/// Oldest first. A fiber is in at most one list.
#[derive(Clone, Copy, Default)]
pub(super) struct FiberList {
    first: Option<FiberId>,
    last: Option<FiberId>,
}

/// A fiber's neighbours in its list.
#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    previous: Option<FiberId>,
    next: Option<FiberId>,
}

impl FiberList {
    #[inline(always)]
    pub(super) fn first(self) -> Option<FiberId> {
        self.first
    }

    pub(super) fn last(self) -> Option<FiberId> {
        self.last
    }

    #[inline(always)]
    pub(super) fn push(&mut self, id: FiberId, fibers: &mut Slab<Fiber, FiberId>) {
        fibers[id].links = Links { previous: self.last, next: None };
        match self.last.replace(id) {
            Some(previous) => fibers[previous].links.next = Some(id),
            None => self.first = Some(id),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, id: FiberId, fibers: &mut Slab<Fiber, FiberId>) {
        let Links { previous, next } = fibers[id].links;
        match previous {
            Some(previous) => fibers[previous].links.next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => fibers[next].links.previous = previous,
            None => self.last = previous,
        }
    }
}
