//! One priority level's seats and queues: fair queuing over shuffle-sharded queues.
//!
//! *Virtual time* is the work that each active queue would have had so far, if the seats were shared equally. The
//! next request to run is the one that would finish first on that clock. Every step of it is rounded, so it
//! advances at exactly the events at which kube-apiserver's does.

mod queues;
mod tournament;

use std::collections::VecDeque;
use std::hint::select_unpredictable;

use self::queues::{Entry, NO_QUEUE, Queue, Queues};
use super::Reason;
use super::demand::{DemandMeter, DemandSummary, RecentDemand};
use super::work::{GUESSED_DURATION, Work, fractional_units, units};
use crate::engine::{Nanos, Time};
use crate::kube::{LevelKind, Queuing};

/// A level's number. It is kept through reloads and deletion, and is the same on all servers that saw the same configs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LevelId(pub u32);

impl LevelId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What became of a request on arrival.
#[derive(Clone, Copy, Debug)]
pub enum Admission {
    Running(Seats),
    /// It will be among the [`Dispatched`], perhaps at once, unless it is cancelled first.
    Queued(Waiter),
    Rejected(Reason),
}

/// The seats that one request holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seats {
    level: LevelId,
    slot: u32,
    initial: u32,
    width: u32,
    since: Time,
    extra: Nanos,
}

impl Seats {
    #[inline(always)]
    pub fn level(self) -> LevelId {
        self.level
    }

    #[inline(always)]
    pub fn width(self) -> u32 {
        self.width
    }

    /// When the request was dispatched.
    #[inline(always)]
    pub fn since(self) -> Time {
        self.since
    }
}

/// One request's place in a queue. It is void once the request is dispatched or cancelled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waiter {
    level: LevelId,
    place: u32,
}

impl Waiter {
    #[inline(always)]
    pub fn level(self) -> LevelId {
        self.level
    }
}

/// The owners of requests that have left their queues to run, in order, with their seats.
pub type Dispatched = VecDeque<(u32, Seats)>;

/// A queue as `dump_queues` and `dump_requests` show it.
#[derive(Clone, Debug)]
pub struct QueueState {
    pub running: u32,
    pub seats_in_use: u32,
    /// In [units of work](super::UNITS_PER_SEAT_SECOND), like `waiting_cost`.
    pub virtual_start: u64,
    pub waiting_cost: u64,
    /// Owners and their work, oldest first.
    pub waiting: Vec<(u32, Work)>,
}

/// One level's seats and queues. It admits nothing until [`QueueSet::reconfigure`] gives it a limit.
#[derive(Debug)]
pub struct QueueSet {
    level: LevelId,
    kind: LevelKind,
    wanted_queues: u32,
    limit: u32,
    seats_in_use: u32,
    running: u32,
    waiting: u32,
    /// Seats that are held or waited for through a queue.
    queue_seats: u32,
    active_queues: u32,
    last_event: Time,
    virtual_time: u64,
    /// Successive arrivals start at successive positions in their hands.
    arrivals: u64,
    /// `arrivals` modulo the hand size.
    turn: u32,
    /// The queue after the one that was served last. Ties are broken from here on.
    robin: u32,
    blocked_dispatches: u64,
    demand: DemandMeter,
    queues: Queues,
}

impl QueueSet {
    pub fn new(level: LevelId, now: Time) -> Self {
        Self {
            level,
            kind: LevelKind::Reject,
            wanted_queues: 0,
            limit: 0,
            seats_in_use: 0,
            running: 0,
            waiting: 0,
            queue_seats: 0,
            active_queues: 0,
            last_event: now,
            virtual_time: 0,
            arrivals: 0,
            turn: 0,
            robin: 1,
            blocked_dispatches: 0,
            demand: DemandMeter::default(),
            queues: Queues::default(),
        }
    }

    /// A lower limit interrupts nobody, and surplus queues go one at a time, as they fall empty.
    pub fn reconfigure(&mut self, now: Time, kind: LevelKind, limit: u32, dispatched: &mut Dispatched) {
        self.advance(now);
        (self.kind, self.limit, self.wanted_queues) = (kind, limit, 0);
        if let LevelKind::Queue(Queuing { queues, hand_size, .. }) = kind {
            self.wanted_queues = queues;
            self.queues.grow_to(queues);
            self.turn = (self.arrivals % u64::from(hand_size)) as u32;
        }
        self.dispatch(dispatched);
    }

    /// `hand` must have been dealt for the present number of queues and hand size.
    #[inline(always)]
    pub fn arrive(
        &mut self,
        now: Time,
        hand: &[u32],
        work: Work,
        owner: u32,
        dispatched: &mut Dispatched,
    ) -> Admission {
        self.advance(now);
        let LevelKind::Queue(Queuing { queue_length_limit, .. }) = self.kind else {
            return self.arrive_without_queues(work);
        };
        let turn = self.turn;
        self.arrivals += 1;
        self.turn = select_unpredictable(turn as usize + 1 == hand.len(), 0, turn + 1);

        if self.waiting == 0 && self.seats_in_use + work.width() <= self.limit {
            // It passes through its queue like any other, but needs no place there.
            let slot = self.queues.slot(hand[turn as usize]);
            let virtual_time = self.virtual_time;
            let queue = self.join(slot, work);
            queue.virtual_start = queue.virtual_start.max(virtual_time);
            self.robin = queue.run(work, work.cost());
            return Admission::Running(self.run(slot, work));
        }
        self.enqueue(self.shortest(hand, turn), queue_length_limit, work, owner, dispatched)
    }

    #[inline(always)]
    fn enqueue(
        &mut self,
        index: u32,
        length_limit: u32,
        work: Work,
        owner: u32,
        dispatched: &mut Dispatched,
    ) -> Admission {
        if self.seats_in_use >= self.limit && self.queues.at(index).waiting >= length_limit {
            return Admission::Rejected(Reason::QueueFull);
        }
        let slot = self.queues.slot(index);
        self.join(slot, work);
        self.waiting += 1;
        let place = self.queues.push(Entry { owner, slot, work, cost: work.cost(), arrival: self.virtual_time });
        if self.queues.record(slot).waiting == 1 {
            self.queues.reschedule(slot);
        }
        self.dispatch(dispatched);
        Admission::Queued(Waiter { level: self.level, place })
    }

    /// The handler has returned. If the seats linger, says for how long; [`QueueSet::release`] must then follow.
    #[inline(always)]
    pub fn finish(&mut self, now: Time, seats: Seats, dispatched: &mut Dispatched) -> Option<Nanos> {
        self.advance(now);
        self.running -= 1;
        if seats.slot != NO_QUEUE {
            let queue = self.queues.record(seats.slot);
            queue.running -= 1;
            self.active_queues -= u32::from(!queue.is_active());
            // The queue was charged a guess, and now pays for the time really taken.
            let overrun = units(seats.initial, now - seats.since - GUESSED_DURATION);
            queue.virtual_start = queue.virtual_start.wrapping_add_signed(overrun);
            if self.waiting > 0 {
                self.queues.reschedule(seats.slot);
            }
        }
        let lingers = seats.extra > Nanos::ZERO;
        if !lingers {
            self.vacate(seats);
        }
        self.dispatch(dispatched);
        lingers.then_some(seats.extra)
    }

    /// Frees seats that have lingered.
    pub fn release(&mut self, now: Time, seats: Seats, dispatched: &mut Dispatched) {
        self.advance(now);
        self.vacate(seats);
        self.dispatch(dispatched);
    }

    /// Removes a waiting request. As in kube-apiserver, those that it blocked go on waiting until the next event.
    pub fn cancel(&mut self, now: Time, waiter: Waiter) {
        self.advance(now);
        let Entry { slot, work, .. } = self.queues.remove(waiter.place);
        self.queues.reschedule(slot);
        self.waiting -= 1;
        self.active_queues -= u32::from(!self.queues.record(slot).is_active());
        self.queue_seats -= work.width();
        self.demand.remove(work.width());
    }

    pub fn recall(&mut self, recent: RecentDemand) {
        self.demand.recall(recent);
    }

    /// Ends a period of the demand statistics.
    pub fn close_period(&mut self, now: Time) -> DemandSummary {
        self.advance(now);
        self.demand.close_period()
    }

    #[inline(always)]
    fn advance(&mut self, now: Time) {
        if now == self.last_event {
            return;
        }
        let elapsed = now - self.last_event;
        self.last_event = now;
        self.demand.pass(elapsed.0 as f64);
        let (shared, active) = (self.queue_seats.min(self.limit), self.active_queues);
        // A whole number of seats for each queue needs no division: one queue has them all, or each has one.
        let whole = |seats: u32| (u64::from(seats) * elapsed.0 as u64 + 5) / 10;
        self.virtual_time += match active {
            1 => whole(shared),
            0 => 0,
            _ if shared == active => whole(1),
            _ => fractional_units(f64::from(shared) / f64::from(active), elapsed.0 as f64),
        };
    }

    /// A request that is wider than the whole level runs alone.
    #[inline(always)]
    fn fits(&self, width: u32) -> bool {
        self.seats_in_use + width <= self.limit || (width > self.limit && self.running == 0)
    }

    #[inline(always)]
    fn arrive_without_queues(&mut self, work: Work) -> Admission {
        if self.kind == LevelKind::Reject && !self.fits(work.width()) {
            return Admission::Rejected(Reason::ConcurrencyLimit);
        }
        self.demand.add(work.width());
        Admission::Running(self.run(NO_QUEUE, work))
    }

    /// The queue of the hand with the least work waiting; among equals, the first from position `turn` on.
    #[inline(always)]
    fn shortest(&self, hand: &[u32], turn: u32) -> u32 {
        // No valid hand has over 15 cards, so the distance from `turn` fits below the cost, in one number.
        const POSITIONS: u64 = 16;
        let mut best = u64::MAX;
        for (position, &index) in hand.iter().enumerate() {
            let distance = (position as u64).wrapping_sub(turn.into()) % POSITIONS;
            best = best.min(self.queues.at(index).waiting_cost * POSITIONS + distance);
        }
        hand[((best + u64::from(turn)) % POSITIONS) as usize]
    }

    /// Counts a request that is accepted into a queue. An idle queue starts afresh, without credit or debt.
    #[inline(always)]
    fn join(&mut self, slot: u32, work: Work) -> &mut Queue {
        let queue = self.queues.record(slot);
        let idle = !queue.is_active();
        queue.virtual_start = select_unpredictable(idle, self.virtual_time, queue.virtual_start);
        self.active_queues += u32::from(idle);
        self.queue_seats += work.width();
        self.demand.add(work.width());
        queue
    }

    #[inline(always)]
    fn dispatch(&mut self, dispatched: &mut Dispatched) {
        if self.can_dispatch() {
            self.dispatch_waiting(dispatched);
        }
    }

    #[inline(always)]
    fn can_dispatch(&self) -> bool {
        self.waiting > 0 && self.seats_in_use < self.limit
    }

    fn dispatch_waiting(&mut self, dispatched: &mut Dispatched) {
        while self.can_dispatch() {
            let (place, work) = self.queues.next_to_serve(self.robin);
            if !self.fits(work.width()) {
                // Nothing overtakes it, however narrow.
                self.blocked_dispatches += 1;
                if self.robin == 0 {
                    self.robin = self.queues.count();
                }
                return;
            }
            let Entry { owner, slot, cost, .. } = self.queues.remove(place);
            self.waiting -= 1;
            let work = if work.last > self.limit { self.narrow(work) } else { work };
            self.robin = self.queues.record(slot).run(work, cost);
            dispatched.push_back((owner, self.run(slot, work)));
            self.queues.reschedule(slot);
        }
    }

    /// Fits a write's final seats into the limit. kube-apiserver never takes the difference out of the level's demand.
    #[cold]
    fn narrow(&mut self, work: Work) -> Work {
        let narrowed = work.spread_over(self.limit);
        self.queue_seats -= work.width() - narrowed.width();
        narrowed
    }

    #[inline(always)]
    fn run(&mut self, slot: u32, work: Work) -> Seats {
        let width = work.width();
        self.running += 1;
        self.seats_in_use += width;
        Seats { level: self.level, slot, initial: work.initial, width, since: self.last_event, extra: work.extra }
    }

    #[inline(always)]
    fn vacate(&mut self, seats: Seats) {
        self.seats_in_use -= seats.width;
        self.demand.remove(seats.width);
        if seats.slot == NO_QUEUE {
            return;
        }
        self.queue_seats -= seats.width;
        self.queues.record(seats.slot).seats_in_use -= seats.width;
        if self.queues.count() > self.wanted_queues {
            self.delete_if_empty(seats.slot);
        }
    }

    #[cold]
    fn delete_if_empty(&mut self, slot: u32) {
        let queue = self.queues.record(slot);
        if !queue.is_active() && queue.seats_in_use == 0 {
            self.robin -= u32::from(self.robin > queue.index);
            self.queues.delete(slot);
        }
    }
}

/// The present state.
impl QueueSet {
    /// The limit that is enforced: `current_limit_seats`.
    #[inline]
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// Includes seats that linger.
    #[inline]
    pub fn seats_in_use(&self) -> u32 {
        self.seats_in_use
    }

    #[inline]
    pub fn running(&self) -> u32 {
        self.running
    }

    #[inline]
    pub fn waiting(&self) -> u32 {
        self.waiting
    }

    /// Whether no request waits or runs. Seats may still linger.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.waiting == 0 && self.running == 0
    }

    #[inline]
    pub fn demand(&self) -> &DemandMeter {
        &self.demand
    }

    /// As of the last event, in [units of work](super::UNITS_PER_SEAT_SECOND).
    pub fn virtual_time(&self) -> u64 {
        self.virtual_time
    }

    /// How often the next request did not fit the free seats: `request_dispatch_no_accommodation_total`.
    pub fn blocked_dispatches(&self) -> u64 {
        self.blocked_dispatches
    }

    /// Who waits in the queue that these seats were taken through, oldest first.
    #[inline(always)]
    pub fn owners_behind(&self, seats: Seats) -> impl Iterator<Item = u32> {
        self.queues.entries(self.queues.get(seats.slot)).map(|entry| entry.owner)
    }

    /// The index of a waiting request's queue, and its work.
    pub fn find_waiter(&self, waiter: Waiter) -> (Option<u32>, Work) {
        let Entry { slot, work, .. } = *self.queues.entry(waiter.place);
        (self.queues.index_of(slot), work)
    }

    /// The same for a request that holds seats. Only a write has final seats, and they are then its width.
    pub fn find_holder(&self, seats: Seats) -> (Option<u32>, Work) {
        let last = if seats.extra > Nanos::ZERO { seats.width } else { 0 };
        (self.queues.index_of(seats.slot), Work { initial: seats.initial, last, extra: seats.extra })
    }

    /// Every queue, in order of index.
    pub fn queues(&self) -> impl ExactSizeIterator<Item = QueueState> {
        (0..self.queues.count()).map(|index| {
            let queue = self.queues.at(index);
            QueueState {
                running: queue.running,
                seats_in_use: queue.seats_in_use,
                virtual_start: queue.virtual_start,
                waiting_cost: queue.waiting_cost,
                waiting: self.queues.entries(queue).map(|entry| (entry.owner, entry.work)).collect(),
            }
        })
    }
}
