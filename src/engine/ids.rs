//! Ids that say what they index, so that one kind cannot be passed for another.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

/// The place of a record in a list, counted from 0.
pub trait Id: Copy + Eq {
    fn from_number(number: u32) -> Self;

    fn number(self) -> u32;

    #[inline(always)]
    fn new(index: usize) -> Self {
        Self::from_number(index as u32)
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.number() as usize
    }
}

/// For a list whose ids never leave their module.
impl Id for u32 {
    #[inline(always)]
    fn from_number(number: u32) -> Self {
        number
    }

    #[inline(always)]
    fn number(self) -> u32 {
        self
    }
}

/// Declares id types. Each stores its number plus one, so that an `Option` of it still takes four bytes.
macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(std::num::NonZeroU32);

        impl $crate::engine::Id for $name {
            #[inline(always)]
            fn from_number(number: u32) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(number))
            }

            #[inline(always)]
            fn number(self) -> u32 {
                self.0.get() - 1
            }
        }
    )*};
}
pub(crate) use ids;

/// Consecutive ids.
#[derive(Clone, Copy, Debug)]
pub struct IdRange<I> {
    start: u32,
    end: u32,
    id: PhantomData<I>,
}

impl<I: Id> IdRange<I> {
    pub fn new(start: u32, end: u32) -> Self {
        Self { start, end, id: PhantomData }
    }

    /// The `count` ids that come after these.
    pub fn followed_by(self, count: u32) -> Self {
        Self::new(self.end, self.end + count)
    }

    /// The id that is `offset` places from the start.
    #[inline(always)]
    pub fn at(self, offset: impl Id) -> I {
        debug_assert!(offset.number() < self.end - self.start);
        I::from_number(self.start + offset.number())
    }

    /// The inverse of [`Self::at`].
    #[inline(always)]
    pub fn offset_of<Offset: Id>(self, id: I) -> Offset {
        Offset::from_number(id.number() - self.start)
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = I> + Clone + use<I> {
        (self.start..self.end).map(I::from_number)
    }
}

impl<I: Id> Default for IdRange<I> {
    fn default() -> Self {
        Self::new(0, 0)
    }
}

/// A list that only its own kind of id can index.
#[derive(Clone, Debug)]
pub struct IdVec<I, T>(Vec<T>, PhantomData<I>);

impl<I: Id, T> IdVec<I, T> {
    pub fn push(&mut self, record: T) -> I {
        self.0.push(record);
        I::new(self.0.len() - 1)
    }

    /// Adds records, and returns their ids.
    pub fn push_all(&mut self, records: impl IntoIterator<Item = T>) -> IdRange<I> {
        let start = self.0.len() as u32;
        self.0.extend(records);
        IdRange::new(start, self.0.len() as u32)
    }

    /// Removes a record. The last one takes its place, and its id.
    pub fn swap_remove(&mut self, id: I) -> T {
        self.0.swap_remove(id.index())
    }

    /// The id that the next record will get.
    pub fn next_id(&self) -> I {
        I::new(self.0.len())
    }

    #[inline(always)]
    pub fn get(&self, id: I) -> Option<&T> {
        self.0.get(id.index())
    }

    /// Every id so far. The iterator does not borrow the list.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = I> + Clone + use<I, T> {
        IdRange::new(0, self.0.len() as u32).iter()
    }
}

impl<I, T> Default for IdVec<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I, T> FromIterator<T> for IdVec<I, T> {
    fn from_iter<Records: IntoIterator<Item = T>>(records: Records) -> Self {
        Self(records.into_iter().collect(), PhantomData)
    }
}

impl<I, T> Deref for IdVec<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I, T> DerefMut for IdVec<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<I: Id, T> Index<I> for IdVec<I, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for IdVec<I, T> {
    #[inline(always)]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}
