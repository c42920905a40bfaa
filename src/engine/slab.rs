//! Storage for short-lived records that are known by index, with no allocation once it has grown.

use std::ops::{Index, IndexMut};

use super::prefetch;

/// A freed record stays readable until its slot is reused, so a late event can see that it is stale.
#[derive(Clone, Debug)]
pub struct Slab<T> {
    records: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { records: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    pub fn insert(&mut self, record: T) -> (u32, &mut T) {
        let Some(index) = self.free.pop() else {
            std::hint::cold_path();
            return (self.records.len() as u32, self.records.push_mut(record));
        };
        let place = &mut self.records[index as usize];
        *place = record;
        (index, place)
    }

    /// None for an index that was never handed out.
    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.records.get_mut(index as usize)
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.records.get(index as usize)
    }

    #[inline]
    pub fn free(&mut self, index: u32) {
        self.free.push(index);
    }

    /// Starts to fetch what a nearly empty slab needs for its next record.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.free.last());
        prefetch(self.records.first());
    }

    /// Every index that was ever handed out, freed ones too.
    pub fn slots(&self) -> std::ops::Range<u32> {
        0..self.records.len() as u32
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        &self.records[index as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.records[index as usize]
    }
}
