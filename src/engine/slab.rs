//! Storage for short-lived records that are known by id, with no allocation once it has grown.

use std::ops::{Index, IndexMut};

use super::{Id, IdVec, prefetch};

/// A freed record stays readable until its slot is reused, so a late event can see that it is stale.
#[derive(Clone, Debug)]
pub struct Slab<T, I = u32> {
    records: IdVec<I, T>,
    free: Vec<I>,
}

impl<T, I> Default for Slab<T, I> {
    fn default() -> Self {
        Self { records: IdVec::default(), free: Vec::new() }
    }
}

impl<T, I: Id> Slab<T, I> {
    #[inline(always)]
    pub fn insert(&mut self, record: T) -> (I, &mut T) {
        let Some(id) = self.free.pop() else {
            std::hint::cold_path();
            let id = self.records.push(record);
            return (id, &mut self.records[id]);
        };
        let slot = &mut self.records[id];
        *slot = record;
        (id, slot)
    }

    /// None for an id that was never handed out.
    #[inline(always)]
    pub fn get(&self, id: I) -> Option<&T> {
        self.records.get(id)
    }

    #[inline]
    pub fn free(&mut self, id: I) {
        self.free.push(id);
    }

    /// Starts to fetch what a nearly empty slab needs for its next record.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.free.last());
        prefetch(self.records.first());
    }

    /// Every id that was ever handed out, freed ones too.
    pub fn slots(&self) -> impl Iterator<Item = I> + use<T, I> {
        self.records.ids()
    }
}

impl<T, I: Id> Index<I> for Slab<T, I> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.records[id]
    }
}

impl<T, I: Id> IndexMut<I> for Slab<T, I> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.records[id]
    }
}
