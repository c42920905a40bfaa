//! The queues of one level and the requests that wait in them.
//!
//! A level may have ten million queues, so a queue gets a record only when it is first used. A record is known by
//! its *slot*, which stays the same when the deletion of another queue changes its *index*.

use super::tournament::{ABSENT, Tournament};
use crate::apf::Work;
use crate::engine::Slab;

/// The slot of every queue that has no record yet, and of requests that run outside any queue. It stays empty.
pub(super) const NO_QUEUE: u32 = 0;

#[derive(Clone, Debug, Default)]
pub(super) struct Queue {
    pub index: u32,
    pub waiting: u32,
    pub running: u32,
    pub seats_in_use: u32,
    /// The virtual time at which the next request is due to start.
    pub virtual_start: u64,
    pub waiting_cost: u64,
    /// The entry that closes the ring of waiting requests: after it comes the oldest, before it the newest.
    anchor: u32,
}

impl Queue {
    #[inline(always)]
    pub(super) fn is_active(&self) -> bool {
        (self.waiting | self.running) != 0
    }

    /// Charges it for a request that starts. Returns the index of the queue after it.
    #[inline(always)]
    pub(super) fn run(&mut self, work: Work, cost: u64) -> u32 {
        self.running += 1;
        self.seats_in_use += work.width();
        self.virtual_start += cost;
        self.index + 1
    }
}

/// A waiting request.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub owner: u32,
    pub slot: u32,
    pub work: Work,
    pub cost: u64,
    /// The level's virtual time on arrival.
    pub arrival: u64,
}

#[derive(Debug)]
struct Link {
    entry: Entry,
    previous: u32,
    next: u32,
}

#[derive(Debug)]
pub(super) struct Queues {
    /// How many exist. `slots` may be longer.
    count: u32,
    /// By index.
    slots: Vec<u32>,
    records: Slab<Queue>,
    links: Slab<Link>,
    /// The place of each queue's oldest request, keyed by the virtual time at which it would finish.
    order: Tournament,
}

impl Default for Queues {
    fn default() -> Self {
        let mut records = Slab::default();
        records.insert(Queue::default());
        Self { count: 0, slots: Vec::new(), records, links: Slab::default(), order: Tournament::default() }
    }
}

impl Queues {
    #[inline(always)]
    pub(super) fn count(&self) -> u32 {
        self.count
    }

    #[inline(always)]
    pub(super) fn at(&self, index: u32) -> &Queue {
        &self.records[self.slots[index as usize]]
    }

    #[inline(always)]
    pub(super) fn get(&self, slot: u32) -> &Queue {
        &self.records[slot]
    }

    #[inline(always)]
    pub(super) fn record(&mut self, slot: u32) -> &mut Queue {
        &mut self.records[slot]
    }

    #[inline(always)]
    pub(super) fn slot(&mut self, index: u32) -> u32 {
        match self.slots[index as usize] {
            NO_QUEUE => self.create(index),
            slot => slot,
        }
    }

    #[cold]
    fn create(&mut self, index: u32) -> u32 {
        // The anchor stands in for the oldest request of an empty queue, which must never be chosen.
        let (anchor, link) =
            self.links.insert(Link { entry: Entry { cost: ABSENT, ..Entry::default() }, previous: 0, next: 0 });
        (link.previous, link.next) = (anchor, anchor);
        let (slot, _) = self.records.insert(Queue { index, anchor, ..Queue::default() });
        self.slots[index as usize] = slot;
        slot
    }

    /// Appends a request to its queue, and returns its place.
    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry) -> u32 {
        let queue = &mut self.records[entry.slot];
        queue.waiting += 1;
        queue.waiting_cost += entry.cost;
        let (previous, next) = (self.links[queue.anchor].previous, queue.anchor);
        let (place, _) = self.links.insert(Link { entry, previous, next });
        self.links[previous].next = place;
        self.links[next].previous = place;
        place
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, place: u32) -> Entry {
        let Link { entry, previous, next } = self.links[place];
        self.links[previous].next = next;
        self.links[next].previous = previous;
        self.links.free(place);
        let queue = &mut self.records[entry.slot];
        queue.waiting -= 1;
        queue.waiting_cost -= entry.cost;
        entry
    }

    /// Must follow each change to a queue's oldest request or, if it has one, to its virtual start.
    #[inline(always)]
    pub(super) fn reschedule(&mut self, slot: u32) {
        let queue = &mut self.records[slot];
        let place = self.links[queue.anchor].next;
        let oldest = &self.links[place].entry;
        // A queue earns no credit for the time before its request arrived.
        queue.virtual_start = queue.virtual_start.max(oldest.arrival);
        self.order.set(queue.index, queue.virtual_start.saturating_add(oldest.cost), place);
    }

    /// The place and work of the request that would finish first in virtual time. Somebody must be waiting.
    #[inline(always)]
    pub(super) fn next_to_serve(&self, robin: u32) -> (u32, Work) {
        let place = self.order.least(robin);
        (place, self.links[place].entry.work)
    }

    pub(super) fn entry(&self, place: u32) -> &Entry {
        &self.links[place].entry
    }

    pub(super) fn index_of(&self, slot: u32) -> Option<u32> {
        (slot != NO_QUEUE).then(|| self.records[slot].index)
    }

    /// A queue's waiting requests, oldest first.
    pub(super) fn entries(&self, queue: &Queue) -> impl Iterator<Item = &Entry> + use<'_> {
        let mut place = queue.anchor;
        (0..queue.waiting).map(move |_| {
            place = self.links[place].next;
            &self.links[place].entry
        })
    }

    pub(super) fn grow_to(&mut self, count: u32) {
        if count > self.count {
            let used = self.used_from(0);
            self.count = count;
            self.slots = vec![NO_QUEUE; count as usize];
            self.order = Tournament::new(count as usize);
            self.file(&used);
        }
    }

    /// Deletes an empty queue. Those after it move down by one.
    #[cold]
    pub(super) fn delete(&mut self, slot: u32) {
        let Queue { index, anchor, .. } = self.records[slot];
        let later = self.used_from(index + 1);
        for &moved in &later {
            let queue = &mut self.records[moved];
            self.slots[queue.index as usize] = NO_QUEUE;
            self.order.set(queue.index, ABSENT, 0);
            queue.index -= 1;
        }
        self.slots[index as usize] = NO_QUEUE;
        self.links.free(anchor);
        self.records.free(slot);
        self.count -= 1;
        self.file(&later);
    }

    /// The slots of the queues from `index` on that have a record.
    fn used_from(&self, index: u32) -> Vec<u32> {
        let in_use = |&slot: &u32| {
            let at = self.records[slot].index;
            slot != NO_QUEUE && at >= index && self.slots[at as usize] == slot
        };
        self.records.slots().filter(in_use).collect()
    }

    fn file(&mut self, slots: &[u32]) {
        for &slot in slots {
            self.slots[self.records[slot].index as usize] = slot;
            self.reschedule(slot);
        }
    }
}
