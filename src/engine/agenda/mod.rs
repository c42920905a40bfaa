//! The event queue.
//!
//! **Tie rule:** events at the same instant happen in the order in which they were scheduled. Changing that rule
//! changes results.
//!
//! Events that are due soon go into a wheel of short slots, at constant cost, and only those of the current slot are
//! sorted. Later ones wait apart until the wheel reaches that far. One event can be held beside the wheel, which costs
//! less still.

mod distant;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::{cold_path, select_unpredictable};

use self::distant::Distant;
use super::{Alarm, Time};

/// A slot spans 2^13 ns, 8 µs.
const SLOT_BITS: u32 = 13;
/// The wheel spans 0.27 s.
const SLOTS: usize = 1 << 15;
const WORDS: usize = SLOTS / 64;
const HALF_TURN: i64 = SLOTS as i64 / 2;
/// Ends a list of nodes.
const END: u32 = u32::MAX;

/// Slots are numbered from time 0 without wrapping.
#[inline(always)]
fn slot_of(at: Time) -> i64 {
    at.0 >> SLOT_BITS
}

#[inline(always)]
fn word_of(slot: i64) -> usize {
    (slot >> 6) as usize % WORDS
}

/// An event, and the alarm that waits for it.
type Entry<E> = (E, Alarm);

/// An event, with the index of the next node in its slot or in the free list.
struct Node<E> {
    at: Time,
    event: Entry<E>,
    next: u32,
}

struct Nodes<E> {
    all: Vec<Node<E>>,
    /// The first of those that are not in use.
    free: u32,
}

impl<E> Nodes<E> {
    #[inline(always)]
    fn add(&mut self, node: Node<E>) -> u32 {
        let Some(vacant) = self.all.get_mut(self.free as usize) else {
            cold_path();
            self.all.push(node);
            return self.all.len() as u32 - 1;
        };
        std::mem::replace(&mut self.free, std::mem::replace(vacant, node).next)
    }
}

/// Events in the order of their times.
pub struct Agenda<E> {
    now: Time,
    /// The alarm of the last event taken, and the newest alarm. Their numbers are odd, so that none is [`Alarm::OFF`].
    ringing: Alarm,
    newest: Alarm,
    /// At [`Time::NEVER`] if there is none. Any other event of the same instant was scheduled before it.
    held: (Time, Entry<E>),
    /// The last slot that was taken off the wheel, and what is left of its events: time, order, and node.
    slot: i64,
    current: BinaryHeap<Reverse<(Time, i64, u32)>>,
    /// The highest order so far.
    latest: i64,
    /// No event but the held one is in an earlier slot. Nearly always, the next is in this one.
    next: i64,
    /// The first slot beyond the wheel: the end of the next half turn.
    horizon: i64,
    /// The first node of each slot's list, and a bit for each slot that has one.
    heads: Box<[u32; SLOTS]>,
    occupied: [u64; WORDS],
    nodes: Nodes<E>,
    distant: Distant<Entry<E>>,
}

impl<E> Agenda<E> {
    #[inline(always)]
    pub(super) fn ringing(&self) -> Alarm {
        self.ringing
    }

    #[inline(always)]
    pub(super) fn new_alarm(&mut self) -> Alarm {
        self.newest.0 = self.newest.0.wrapping_add(2);
        self.newest
    }
}

impl<E: Copy + Default> Agenda<E> {
    pub fn new(now: Time) -> Self {
        let slot = slot_of(now);
        let mut agenda = Self {
            now,
            ringing: Alarm(1),
            newest: Alarm(1),
            held: (Time::NEVER, Entry::default()),
            slot,
            current: BinaryHeap::new(),
            latest: 0,
            next: slot,
            horizon: i64::MIN,
            heads: vec![END; SLOTS].try_into().expect("it has that length"),
            occupied: [0; WORDS],
            nodes: Nodes { all: Vec::new(), free: END },
            distant: Distant::new(),
        };
        agenda.extend_wheel(slot);
        agenda
    }

    /// The time of the last event taken.
    #[inline(always)]
    pub fn now(&self) -> Time {
        self.now
    }

    /// Returns the alarm that will ring with the event. A subject that cannot change its mind needs no alarm.
    #[inline(always)]
    pub fn schedule(&mut self, at: Time, event: E) -> Alarm {
        if at == self.held.0 {
            self.release_held();
        }
        let alarm = self.new_alarm();
        self.put(at, (event, alarm));
        alarm
    }

    /// The same, but faster for an event that few others will come before.
    #[inline(always)]
    pub fn schedule_soon(&mut self, at: Time, event: E) -> Alarm {
        debug_assert!(at >= self.now, "time never runs backwards");
        if self.held.0 != Time::NEVER {
            return self.schedule(at, event);
        }
        let alarm = self.new_alarm();
        self.held = (at, (event, alarm));
        alarm
    }

    #[cold]
    fn release_held(&mut self) {
        if self.held.0 != Time::NEVER {
            let at = std::mem::replace(&mut self.held.0, Time::NEVER);
            self.put(at, self.held.1);
        }
    }

    #[inline(always)]
    fn put(&mut self, at: Time, event: Entry<E>) {
        debug_assert!(at >= self.now, "time never runs backwards");
        if slot_of(at) <= self.slot {
            self.put_in_current(at, event);
        } else if slot_of(at) < self.horizon {
            self.put_on_wheel(at, event);
        } else {
            self.distant.put(at, event);
        }
    }

    #[inline(always)]
    fn put_on_wheel(&mut self, at: Time, event: Entry<E>) {
        let slot = slot_of(at);
        if slot < self.next {
            cold_path();
            self.next = slot;
        }
        self.occupied[word_of(slot)] |= 1 << (slot & 63);
        let head = &mut self.heads[slot as usize % SLOTS];
        *head = self.nodes.add(Node { at, event, next: *head });
    }

    #[cold]
    fn put_in_current(&mut self, at: Time, event: Entry<E>) {
        assert!(at >= self.now, "time never runs backwards");
        self.latest += 1;
        self.next = self.slot;
        let index = self.nodes.add(Node { at, event, next: END });
        self.current.push(Reverse((at, self.latest, index)));
    }

    /// Takes the next event and moves the clock to it. There must be one.
    #[inline(always)]
    pub fn pop(&mut self) -> E {
        let (slot, held_slot) = (self.next, slot_of(self.held.0));
        if held_slot < slot {
            self.now = std::mem::replace(&mut self.held.0, Time::NEVER);
            self.ringing = self.held.1.1;
            return self.held.1.0;
        }
        let mut index = self.heads[slot as usize % SLOTS];
        let is_alone = self.nodes.all.get(index as usize).is_some_and(|node| node.next == END);
        if is_alone && slot < held_slot && slot + HALF_TURN < self.horizon {
            self.take_slot(slot);
        } else {
            index = self.find_next();
        }
        let node = &mut self.nodes.all[index as usize];
        node.next = std::mem::replace(&mut self.nodes.free, index);
        self.now = node.at;
        self.ringing = node.event.1;
        node.event.0
    }

    /// Takes the wheel's first slot that has events off it, and returns its first node.
    #[inline(always)]
    fn take_slot(&mut self, slot: i64) -> u32 {
        let word = &mut self.occupied[word_of(slot)];
        *word &= word.wrapping_sub(1);
        self.slot = slot;
        self.next = self.look_ahead();
        std::mem::replace(&mut self.heads[slot as usize % SLOTS], END)
    }

    /// The next event is nearly always within two words, and which of them is not worth a guess.
    #[inline(always)]
    fn look_ahead(&self) -> i64 {
        let [near, far] = [self.slot, self.slot + 64].map(|slot| self.occupied[word_of(slot)]);
        let (bits, skipped) = select_unpredictable(near == 0, (far, 64), (near, 0));
        (self.slot & !63) + skipped + i64::from(bits.trailing_zeros())
    }

    /// The node of the next event, wherever that is.
    #[cold]
    fn find_next(&mut self) -> u32 {
        self.release_held();
        let index = match self.current.pop() {
            Some(Reverse((.., index))) => index,
            None => self.open_next_slot(),
        };
        self.next = if self.current.is_empty() { self.look_ahead() } else { self.slot };
        index
    }

    /// Sorts the list of the next slot that has one, and returns its earliest node.
    fn open_next_slot(&mut self) -> u32 {
        let slot = self
            .first_slot_on_wheel()
            .or_else(|| self.distant.first_slot(self.horizon))
            .expect("an event is scheduled");
        if slot + HALF_TURN >= self.horizon {
            self.extend_wheel(slot);
        }
        // The list begins with its newest, and all of it is older than what is scheduled from now on.
        let mut index = self.take_slot(slot);
        let mut earliest = (self.nodes.all[index as usize].at, 0, index);
        let mut order = 0;
        loop {
            index = self.nodes.all[index as usize].next;
            let Some(node) = self.nodes.all.get(index as usize) else { return earliest.2 };
            order -= 1;
            let (entry, is_earlier) = ((node.at, order, index), node.at <= earliest.0);
            self.current.push(Reverse(select_unpredictable(is_earlier, earliest, entry)));
            earliest = select_unpredictable(is_earlier, entry, earliest);
        }
    }

    fn first_slot_on_wheel(&self) -> Option<i64> {
        let start = (self.next >> 6..self.horizon >> 6)
            .map(|word| word << 6)
            .find(|&slot| self.occupied[word_of(slot)] != 0)?;
        Some(start + i64::from(self.occupied[word_of(start)].trailing_zeros()))
    }

    /// Makes the wheel cover the half turn of `slot`, and the next. No event may be earlier.
    fn extend_wheel(&mut self, slot: i64) {
        let start = slot.div_euclid(HALF_TURN) * HALF_TURN;
        let covered = std::mem::replace(&mut self.horizon, start + 2 * HALF_TURN);
        for half_turn in [start, start + HALF_TURN].into_iter().filter(|&half_turn| half_turn >= covered) {
            self.distant.take(half_turn, self.now).into_iter().for_each(|(at, event)| self.put_on_wheel(at, event));
        }
    }

    /// Once for each event that was scheduled long ago and has come: the next few of that kind, nearest first.
    #[inline(always)]
    pub fn poll_preview<const N: usize>(&mut self) -> Option<[E; N]> {
        self.distant.poll_preview(self.now).map(|entries| entries.map(|(event, _)| event))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::engine::{Nanos, StreamKey};

    #[test]
    fn events_come_by_time_and_then_in_the_order_of_scheduling() {
        for (seed, crowd, reach) in [(1, 2, 43), (2, 30, 43), (3, 2_000, 33), (4, 30, 22), (5, 600, 27)] {
            let mut agenda = Agenda::new(Time(-3_000_000_000));
            let mut expected = BTreeSet::new();
            for number in 0..60_000 {
                let key = StreamKey::seed(seed).child(number);
                let horizon = Nanos(1 << key.child(0).below(reach));
                let grain = 1 << key.child(1).below(reach - 5);
                let wanted = agenda.now() + key.child(2).between(Nanos::ZERO, horizon);
                let at = Time(wanted.0 / grain * grain).max(agenda.now());
                if number % 3 == 0 {
                    agenda.schedule_soon(at, number);
                } else {
                    agenda.schedule(at, number);
                }
                expected.insert((at, number));
                if expected.len() > crowd {
                    let event = agenda.pop();
                    assert_eq!(Some((agenda.now(), event)), expected.pop_first());
                }
            }
            expected.into_iter().for_each(|(_, number)| assert_eq!(agenda.pop(), number));
        }
    }
}
