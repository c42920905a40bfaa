//! The event queue.
//!
//! **Tie rule:** events at the same instant happen in the order in which they were scheduled. Changing that rule
//! changes results.
//!
//! Events that are due soon go into a wheel of short slots, at constant cost, and only those of the current slot are
//! sorted. Later ones wait unsorted, in one list for each half turn of the wheel, until the wheel reaches that far.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap};
use std::hint::{cold_path, select_unpredictable};

use super::Time;

/// A slot spans 2^13 ns, 8 µs.
const SLOT_BITS: u32 = 13;
/// The wheel spans 0.54 s.
const SLOTS: usize = 1 << 16;
const WORDS: usize = SLOTS / 64;
const HALF_TURN: i64 = SLOTS as i64 / 2;
/// Ends a list of nodes.
const END: u32 = u32::MAX;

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
    /// The slot that holds `now`, and its events. Slots are numbered from time 0 without wrapping.
    slot: i64,
    current: BinaryHeap<Entry<E>>,
    /// The first slot beyond the wheel: the end of the next half turn.
    horizon: i64,
    /// The first node of each slot's list, and a bit for each slot where that is valid.
    heads: Box<[u32; SLOTS]>,
    occupied: [u64; WORDS],
    /// Entries, each with the index of the next one in its slot or in the free list.
    nodes: Vec<(Entry<E>, u32)>,
    free: u32,
    on_wheel: usize,
    /// By half turn.
    distant: BTreeMap<i64, Vec<Entry<E>>>,
}

impl<E: Copy> Agenda<E> {
    pub fn new(now: Time) -> Self {
        let mut agenda = Self {
            now,
            scheduled: 0,
            slot: now.0 >> SLOT_BITS,
            current: BinaryHeap::new(),
            horizon: 0,
            heads: vec![0; SLOTS].try_into().expect("it has that length"),
            occupied: [0; WORDS],
            nodes: Vec::new(),
            free: END,
            on_wheel: 0,
            distant: BTreeMap::new(),
        };
        agenda.extend_wheel(agenda.slot);
        agenda
    }

    /// The time of the last event taken.
    #[inline(always)]
    pub fn now(&self) -> Time {
        self.now
    }

    #[inline(always)]
    pub fn schedule(&mut self, at: Time, event: E) {
        self.scheduled += 1;
        let entry = Entry { at, sequence: self.scheduled, event };
        if self.slot < entry.slot() && entry.slot() < self.horizon {
            self.put_on_wheel(entry);
        } else {
            cold_path();
            self.put_off_wheel(at, event);
        }
    }

    #[inline(always)]
    fn put_on_wheel(&mut self, entry: Entry<E>) {
        let slot = entry.slot() as usize % SLOTS;
        if self.free as usize >= self.nodes.len() {
            self.add_node(entry.event);
        }
        // Most slots are empty, and reading one would be a cache miss.
        let is_empty = self.occupied[slot / 64] & 1 << (slot % 64) == 0;
        let next = self.heads[select_unpredictable(is_empty, self.slot as usize % SLOTS, slot)];
        let next = select_unpredictable(is_empty, END, next);
        self.heads[slot] = self.free;
        self.free = std::mem::replace(&mut self.nodes[self.free as usize], (entry, next)).1;
        self.occupied[slot / 64] |= 1 << (slot % 64);
        self.on_wheel += 1;
    }

    #[cold]
    fn add_node(&mut self, event: E) {
        self.free = self.nodes.len() as u32;
        self.nodes.push((Entry { at: self.now, sequence: 0, event }, END));
    }

    #[inline(never)]
    fn put_off_wheel(&mut self, at: Time, event: E) {
        assert!(at >= self.now, "time never runs backwards");
        let entry = Entry { at, sequence: self.scheduled, event };
        if entry.slot() == self.slot {
            self.current.push(entry);
        } else {
            self.distant.entry(entry.slot().div_euclid(HALF_TURN)).or_default().push(entry);
        }
    }

    /// Takes the next event and moves the clock to it.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<E> {
        if !self.current.is_empty() {
            cold_path();
            return self.pop_current();
        }
        // The next event is nearly always within two words, and which of them is not worth a guess.
        let here = self.slot as usize / 64 % WORDS;
        let mut word = (here + usize::from(self.occupied[here] == 0)) % WORDS;
        if self.occupied[word] == 0 {
            cold_path();
            word = self.next_word()? as usize % WORDS;
        }
        let bits = self.occupied[word];
        self.occupied[word] = bits & bits.wrapping_sub(1);
        let head = self.heads[(word * 64 + bits.trailing_zeros() as usize) % SLOTS];
        let (Entry { at, event, .. }, next) = &mut self.nodes[head as usize];
        let (at, event) = (*at, *event);
        self.slot = at.0 >> SLOT_BITS;
        if *next != END || self.slot + HALF_TURN >= self.horizon {
            cold_path();
            return self.open_slot(head);
        }
        *next = std::mem::replace(&mut self.free, head);
        self.on_wheel -= 1;
        self.now = at;
        Some(event)
    }

    #[inline(never)]
    fn pop_current(&mut self) -> Option<E> {
        let entry = self.current.pop()?;
        self.now = entry.at;
        Some(entry.event)
    }

    /// Sorts the list of the slot that has become current, and takes its first event.
    #[inline(never)]
    fn open_slot(&mut self, mut node: u32) -> Option<E> {
        while let Some((entry, next)) = self.nodes.get_mut(node as usize) {
            self.current.push(*entry);
            self.on_wheel -= 1;
            node = std::mem::replace(next, std::mem::replace(&mut self.free, node));
        }
        if self.slot + HALF_TURN >= self.horizon {
            self.extend_wheel(self.slot);
        }
        self.pop_current()
    }

    /// Turns the wheel to the next word of slots that holds an event.
    #[inline(never)]
    fn next_word(&mut self) -> Option<i64> {
        let mut word = self.slot.div_euclid(64);
        if self.on_wheel == 0 {
            word = self.distant.first_key_value()?.1.iter().map(Entry::slot).min()?.div_euclid(64);
            self.extend_wheel(word * 64);
        }
        while self.occupied[word as usize % WORDS] == 0 {
            word += 1;
        }
        Some(word)
    }

    /// Makes the wheel cover the half turn of `slot`, and the next.
    fn extend_wheel(&mut self, slot: i64) {
        let beyond = slot.div_euclid(HALF_TURN) + 2;
        self.horizon = beyond * HALF_TURN;
        while let Some(entries) = self.distant.first_entry().filter(|entries| *entries.key() < beyond) {
            entries.remove().into_iter().for_each(|entry| self.put_on_wheel(entry));
        }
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
