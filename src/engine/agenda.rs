//! The event queue.
//!
//! **Tie rule:** events at the same instant happen in the order in which they were scheduled. Changing that rule
//! changes results.
//!
//! Most events are due within a second, and go into a wheel of short slots at constant cost. Only those of the
//! current slot are sorted. The few that lie beyond the wheel wait in a heap.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::Time;

/// A slot spans 2^15 ns, 33 µs.
const SLOT_BITS: u32 = 15;
/// The wheel spans 0.54 s.
const SLOTS: usize = 1 << 14;
const WORDS: usize = SLOTS / 64;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry<E> {
    at: Time,
    sequence: u64,
    event: E,
}

impl<E> Entry<E> {
    #[inline]
    fn slot(&self) -> i64 {
        self.at.0 >> SLOT_BITS
    }
}

/// The earliest entry is the greatest, as `BinaryHeap` needs.
impl<E> Ord for Entry<E> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.at, other.sequence).cmp(&(self.at, self.sequence))
    }
}

impl<E> PartialOrd for Entry<E> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> PartialEq for Entry<E> {
    fn eq(&self, other: &Self) -> bool {
        self.sequence == other.sequence
    }
}

impl<E> Eq for Entry<E> {}

/// Events in the order of their times.
pub struct Agenda<E> {
    now: Time,
    scheduled: u64,
    /// The events of the slot that holds `now`.
    current: BinaryHeap<Entry<E>>,
    /// The first node of each later slot's list.
    heads: Box<[u32; SLOTS]>,
    occupied: Occupancy,
    /// Entries, each with the index of the next one in its slot or in the free list.
    nodes: Vec<(Entry<E>, u32)>,
    free: u32,
    distant: BinaryHeap<Entry<E>>,
}

impl<E: Copy> Agenda<E> {
    pub fn new(now: Time) -> Self {
        Self {
            now,
            scheduled: 0,
            current: BinaryHeap::new(),
            heads: Box::new([NONE; SLOTS]),
            occupied: Occupancy { slots: [0; WORDS], words: [0; WORDS / 64] },
            nodes: Vec::new(),
            free: NONE,
            distant: BinaryHeap::new(),
        }
    }

    /// The time of the last event taken.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    #[inline(always)]
    pub fn schedule(&mut self, at: Time, event: E) {
        self.scheduled += 1;
        let entry = Entry { at, sequence: self.scheduled, event };
        let ahead = entry.slot() - (self.now.0 >> SLOT_BITS);
        if (1..SLOTS as i64).contains(&ahead) {
            let slot = entry.slot() as usize % SLOTS;
            let node = (entry, self.heads[slot]);
            self.heads[slot] = self.allocate(node);
            self.occupied.set(slot);
        } else {
            self.schedule_off_wheel(entry);
        }
    }

    fn schedule_off_wheel(&mut self, entry: Entry<E>) {
        assert!(entry.at >= self.now, "time never runs backwards");
        if entry.slot() == self.now.0 >> SLOT_BITS { self.current.push(entry) } else { self.distant.push(entry) }
    }

    /// Takes the next event and moves the clock to it.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<E> {
        let entry = if self.current.is_empty() { self.open_next_slot()? } else { self.current.pop()? };
        self.now = entry.at;
        Some(entry.event)
    }

    /// Takes the first entry of the next slot that has any, and leaves its other entries in `current`.
    #[inline(always)]
    fn open_next_slot(&mut self) -> Option<Entry<E>> {
        let here = self.now.0 >> SLOT_BITS;
        let on_wheel = self.occupied.distance_from(here as usize % SLOTS).map_or(i64::MAX, |ahead| here + ahead as i64);
        let beyond = self.distant.peek().map_or(i64::MAX, Entry::slot);
        if beyond <= on_wheel {
            while self.distant.peek().is_some_and(|entry| entry.slot() == beyond) {
                self.current.extend(self.distant.pop());
            }
            if beyond < on_wheel || self.current.is_empty() {
                return self.current.pop();
            }
        }
        let slot = on_wheel as usize % SLOTS;
        self.occupied.clear(slot);
        let head = std::mem::replace(&mut self.heads[slot], NONE);
        let (mut first, mut next) = self.release(head);
        while next != NONE {
            let other;
            (other, next) = self.release(next);
            self.current.push(first.min(other));
            first = first.max(other);
        }
        if beyond == on_wheel {
            self.current.push(first);
            return self.current.pop();
        }
        Some(first)
    }

    #[inline(always)]
    fn allocate(&mut self, node: (Entry<E>, u32)) -> u32 {
        let index = self.free;
        let Some(vacant) = self.nodes.get_mut(index as usize) else {
            self.nodes.push(node);
            return self.nodes.len() as u32 - 1;
        };
        self.free = std::mem::replace(vacant, node).1;
        index
    }

    #[inline(always)]
    fn release(&mut self, index: u32) -> (Entry<E>, u32) {
        let (entry, next) = &mut self.nodes[index as usize];
        (*entry, std::mem::replace(next, std::mem::replace(&mut self.free, index)))
    }
}

/// A bit for each slot that holds events, and a bit for each word of those that is not zero.
struct Occupancy {
    slots: [u64; WORDS],
    words: [u64; WORDS / 64],
}

impl Occupancy {
    #[inline]
    fn set(&mut self, slot: usize) {
        self.slots[slot / 64] |= 1 << (slot % 64);
        self.words[slot / 4096] |= 1 << (slot / 64 % 64);
    }

    #[inline]
    fn clear(&mut self, slot: usize) {
        self.slots[slot / 64] &= !(1 << (slot % 64));
        self.words[slot / 4096] &= !(u64::from(self.slots[slot / 64] == 0) << (slot / 64 % 64));
    }

    /// How many slots after `slot`, going round the wheel, the next occupied one lies.
    #[inline(always)]
    fn distance_from(&self, slot: usize) -> Option<usize> {
        let word = slot / 64;
        let both = u128::from(self.slots[(word + 1) % WORDS]) << 64 | u128::from(self.slots[word]);
        match (both >> (slot % 64)) as u64 {
            0 => self.first_from_word(word + 1).map(|found| (found + SLOTS - slot) % SLOTS),
            nearby => Some(nearby.trailing_zeros() as usize),
        }
    }

    fn first_from_word(&self, start: usize) -> Option<usize> {
        (0..=self.words.len()).find_map(|step| {
            let group = (start / 64 + step) % self.words.len();
            let bits = self.words[group] & if step == 0 { u64::MAX << (start % 64) } else { u64::MAX };
            let word = (bits != 0).then(|| group * 64 + bits.trailing_zeros() as usize)?;
            Some(word * 64 + self.slots[word].trailing_zeros() as usize)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::engine::{Key, Nanos};

    #[test]
    fn events_come_by_time_and_then_in_the_order_of_scheduling() {
        for (seed, crowd) in [(1, 2), (2, 30), (3, 2_000)] {
            let mut agenda = Agenda::new(Time(-3_000_000_000));
            let mut expected = BTreeSet::new();
            for number in 0..60_000 {
                let key = Key::seed(seed).child(number);
                let horizon = Nanos(1 << key.child(0).below(33));
                let grain = 1 << key.child(1).below(28);
                let wanted = agenda.now() + key.child(2).between(Nanos::ZERO, horizon);
                let at = Time(wanted.0 / grain * grain).max(agenda.now());
                agenda.schedule(at, number);
                expected.insert((at, number));
                if expected.len() > crowd {
                    assert_eq!(agenda.pop().map(|event| (agenda.now(), event)), expected.pop_first());
                }
            }
            let rest: Vec<_> = std::iter::from_fn(|| agenda.pop()).collect();
            assert_eq!(rest, expected.into_iter().map(|(_, number)| number).collect::<Vec<_>>());
        }
    }
}
