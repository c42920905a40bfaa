//! The event queue.
//!
//! **Tie rule:** events at the same instant happen in the order in which they were scheduled. Changing that rule
//! changes results.
//!
//! Events that are due soon go into a wheel of short slots, at constant cost, and only those of the current slot are
//! sorted. Later ones wait unsorted, in one list for each half turn of the wheel, until the wheel reaches that far.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap};
use std::hint::cold_path;

use super::Time;

/// A slot spans 2^13 ns, 8 µs.
const SLOT_BITS: u32 = 13;
/// The wheel spans 0.27 s.
const SLOTS: usize = 1 << 15;
const WORDS: usize = SLOTS / 64;
const HALF_TURN: i64 = SLOTS as i64 / 2;
/// Ends a list of nodes.
const END: u32 = u32::MAX;

/// An event of the current slot.
struct Entry<E> {
    at: Time,
    order: i64,
    event: E,
}

/// An event on the wheel, with the index of the next node in its slot or in the free list.
struct Node<E> {
    at: Time,
    event: E,
    next: u32,
}

#[inline(always)]
fn slot_of(at: Time) -> i64 {
    at.0 >> SLOT_BITS
}

/// The earliest entry is the greatest, as `BinaryHeap` needs.
impl<E> Ord for Entry<E> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.at, other.order).cmp(&(self.at, self.order))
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
        self.order == other.order
    }
}

impl<E> Eq for Entry<E> {}

/// Events in the order of their times.
pub struct Agenda<E> {
    now: Time,
    /// The slot that holds `now`, and its events. Slots are numbered from time 0 without wrapping.
    slot: i64,
    current: BinaryHeap<Entry<E>>,
    /// The highest `order` so far.
    latest: i64,
    /// The first slot beyond the wheel: the end of the next half turn.
    horizon: i64,
    /// The first node of each slot's list, and a bit for each slot that has one.
    heads: Box<[u32; SLOTS]>,
    occupied: [u64; WORDS],
    nodes: Vec<Node<E>>,
    free: u32,
    /// By half turn.
    distant: BTreeMap<i64, Vec<(Time, E)>>,
}

impl<E: Copy> Agenda<E> {
    pub fn new(now: Time) -> Self {
        let mut agenda = Self {
            now,
            latest: 0,
            slot: now.0 >> SLOT_BITS,
            current: BinaryHeap::new(),
            horizon: 0,
            heads: vec![END; SLOTS].try_into().expect("it has that length"),
            occupied: [0; WORDS],
            nodes: Vec::new(),
            free: END,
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
        if slot_of(at) <= self.slot {
            self.put_in_current(at, event);
        } else if slot_of(at) < self.horizon {
            self.put_on_wheel(at, event);
        } else {
            self.put_beyond(at, event);
        }
    }

    #[inline(always)]
    fn put_on_wheel(&mut self, at: Time, event: E) {
        let slot = slot_of(at) as usize % SLOTS;
        self.occupied[slot / 64] |= 1 << (slot % 64);
        let (index, head) = (self.free, &mut self.heads[slot]);
        let node = Node { at, event, next: *head };
        match self.nodes.get_mut(index as usize) {
            Some(vacant) => (*head, self.free) = (index, std::mem::replace(vacant, node).next),
            None => {
                cold_path();
                *head = self.nodes.len() as u32;
                self.nodes.push(node);
            }
        }
    }

    #[cold]
    fn put_in_current(&mut self, at: Time, event: E) {
        assert!(at >= self.now, "time never runs backwards");
        self.latest += 1;
        self.current.push(Entry { at, order: self.latest, event });
    }

    #[cold]
    fn put_beyond(&mut self, at: Time, event: E) {
        self.distant.entry(slot_of(at).div_euclid(HALF_TURN)).or_default().push((at, event));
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
        let head = std::mem::replace(&mut self.heads[(word * 64 + bits.trailing_zeros() as usize) % SLOTS], END);
        let node = &mut self.nodes[head as usize];
        self.slot = slot_of(node.at);
        if node.next != END || self.slot + HALF_TURN >= self.horizon {
            cold_path();
            return self.open_slot(head);
        }
        node.next = std::mem::replace(&mut self.free, head);
        self.now = node.at;
        Some(node.event)
    }

    #[inline(never)]
    fn pop_current(&mut self) -> Option<E> {
        let entry = self.current.pop()?;
        self.now = entry.at;
        Some(entry.event)
    }

    /// Sorts the list of the slot that has become current, and takes its first event.
    #[inline(never)]
    fn open_slot(&mut self, mut index: u32) -> Option<E> {
        // The list begins with its newest, and all of it is older than what is scheduled from now on.
        let mut order = 0;
        while let Some(Node { at, event, next }) = self.nodes.get_mut(index as usize) {
            self.current.push(Entry { at: *at, order, event: *event });
            order -= 1;
            index = std::mem::replace(next, std::mem::replace(&mut self.free, index));
        }
        if self.slot + HALF_TURN >= self.horizon {
            self.extend_wheel(self.slot);
        }
        self.pop_current()
    }

    /// Turns the wheel to the next word of slots that holds an event.
    #[inline(never)]
    fn next_word(&mut self) -> Option<i64> {
        let first_from = |agenda: &Self, slot: i64| {
            (slot.div_euclid(64)..agenda.horizon / 64).find(|&word| agenda.occupied[word as usize % WORDS] != 0)
        };
        first_from(self, self.slot).or_else(|| {
            let slot = self.distant.first_key_value()?.1.iter().map(|&(at, _)| slot_of(at)).min()?;
            self.extend_wheel(slot);
            first_from(self, slot)
        })
    }

    /// Makes the wheel cover the half turn of `slot`, and the next.
    fn extend_wheel(&mut self, slot: i64) {
        let beyond = slot.div_euclid(HALF_TURN) + 2;
        self.horizon = beyond * HALF_TURN;
        while let Some(entries) = self.distant.first_entry().filter(|entries| *entries.key() < beyond) {
            entries.remove().into_iter().for_each(|(at, event)| self.put_on_wheel(at, event));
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
