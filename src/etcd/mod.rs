//! etcd, as the apiservers feel it: how long a write or a read of the latest state takes.
//!
//! It is a state machine that is handed the time, and says through notices what happens next.
//! `docs/etcd-model.md` describes the model.

mod disk;
mod log;
mod store;

use std::collections::VecDeque;

use self::disk::Disk;
use self::log::{Log, Ticket};
use self::store::Store;
use crate::engine::{Dist, Nanos, Slab, StreamKey, Time};

/// A write that has not been applied after this long fails.
pub(crate) const WRITE_TIMEOUT: Nanos = Nanos::secs(7);
/// A call's way there and back, and a message between two members, on loopback.
const TRIP: Nanos = Nanos::micros(400);
const HOP: Nanos = Nanos::micros(200);
/// For copying a write's object on its way.
const COPY_NANOS_PER_BYTE: f64 = 13.0;
const LEADER: usize = 0;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EtcdSpec {
    /// At least 1.
    pub members: u32,
    /// The time of one `fdatasync`.
    pub sync: Dist,
    /// The network's, beyond loopback.
    pub round_trip: Nanos,
    /// The bytes that a disk writes in a second. Positive.
    pub bandwidth: u64,
    /// The largest database, and the largest object, in bytes.
    pub quota: u64,
    pub max_object: u64,
}

/// Three members with fast SSDs in one data centre. A lone write then takes the 1.6 ms that etcd's docs give.
impl Default for EtcdSpec {
    fn default() -> Self {
        Self {
            members: 3,
            sync: Dist::lognormal(Nanos::micros(300), Nanos::millis(1)),
            round_trip: Nanos::micros(100),
            bandwidth: 200_000_000,
            quota: 8 << 30,
            max_object: 3 << 19,
        }
    }
}

/// What the owner of an [`Etcd`] must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice<Caller> {
    /// Call [`Etcd::wake`] at this time.
    Wake {
        errand: u32,
        at: Time,
    },
    /// The caller has its answer at this time, which is still to come.
    Answer {
        caller: Caller,
        at: Time,
    },
    TimedOut(Caller),
}

/// One stretch of the way on which members agree: a turn of some member's log, and perhaps a message after it.
#[derive(Clone, Copy)]
struct Leg {
    at: Party,
    /// Whether a write is synced to the log in this turn.
    is_logged: bool,
    /// Whether the leg lasts until the turn ends, and not only until it starts.
    awaits_end: bool,
    then_hops: bool,
}

#[derive(Clone, Copy)]
enum Party {
    /// The member that was called.
    Called,
    Leader,
    /// Enough of them for a majority.
    Followers,
}

const ALONE: &[Leg] = &[Leg { at: Party::Leader, is_logged: true, awaits_end: true, then_hops: false }];
const PROPOSE: Leg = Leg { at: Party::Leader, is_logged: true, awaits_end: false, then_hops: true };
const REPLICATE: Leg = Leg { at: Party::Followers, is_logged: true, awaits_end: true, then_hops: true };
const COMMIT: Leg = Leg { at: Party::Leader, is_logged: false, awaits_end: false, then_hops: false };
const FROM_LEADER: &[Leg] = &[PROPOSE, REPLICATE, COMMIT];
const FROM_FOLLOWER: &[Leg] = &[
    Leg { at: Party::Called, is_logged: false, awaits_end: true, then_hops: true },
    PROPOSE,
    REPLICATE,
    Leg { then_hops: true, ..COMMIT },
    Leg { at: Party::Called, ..COMMIT },
];

/// A write, or a round of reads, on its way.
#[derive(Clone, Copy)]
struct Errand<Caller> {
    member: usize,
    /// None for a round of reads.
    write: Option<Write<Caller>>,
    /// The leg that it is on, and those still to go.
    legs: &'static [Leg],
    /// Its place in the logs of that leg.
    ticket: Ticket,
}

#[derive(Clone, Copy)]
struct Write<Caller> {
    caller: Caller,
    bytes: u64,
    fails_at: Time,
}

struct Member<Caller> {
    log: Log,
    store: Store,
    /// The readers of the round in progress, if there is one, and those who have come since it began.
    reading: Vec<Caller>,
    next_readers: Vec<Caller>,
}

pub(crate) struct Etcd<Caller> {
    trip: Nanos,
    hop: Nanos,
    disk: Disk,
    members: Vec<Member<Caller>>,
    errands: Slab<Errand<Caller>>,
    tickets: Ticket,
    notices: VecDeque<Notice<Caller>>,
}

impl<Caller: Copy> Etcd<Caller> {
    /// `later_syncs` replace the spec's from their times on, and are in order of time.
    pub(crate) fn new(spec: &EtcdSpec, later_syncs: Vec<(Time, Dist)>, key: StreamKey, now: Time) -> Self {
        let member = |number: u32| Member {
            log: Log::default(),
            store: Store::new(now, key.named("store").child(number.into())),
            reading: Vec::new(),
            next_readers: Vec::new(),
        };
        Self {
            trip: TRIP + spec.round_trip,
            hop: HOP + spec.round_trip / 2,
            disk: Disk::new(spec, later_syncs, key),
            members: (0..spec.members).map(member).collect(),
            errands: Slab::default(),
            tickets: 0,
            notices: VecDeque::new(),
        }
    }

    /// `key` picks the member that is called.
    pub(crate) fn write(&mut self, now: Time, caller: Caller, bytes: u64, key: StreamKey) {
        self.set_out(now, self.pick(key), Some(Write { caller, bytes, fails_at: now + WRITE_TIMEOUT }));
    }

    pub(crate) fn read(&mut self, now: Time, caller: Caller, key: StreamKey) {
        let member = self.pick(key);
        self.members[member].next_readers.push(caller);
        self.begin_round(now, member);
    }

    /// Each call must be followed by taking all notices.
    pub(crate) fn take_notice(&mut self) -> Option<Notice<Caller>> {
        self.notices.pop_front()
    }

    /// Moves an errand on as far as it can go.
    pub(crate) fn wake(&mut self, now: Time, id: u32) {
        let mut errand = self.errands[id];
        let fails_at = errand.write.map_or(Time::NEVER, |write| write.fails_at);
        let mut until = now;
        while let [leg, rest @ ..] = errand.legs
            && until <= now
        {
            until = self.end_of(leg, &errand);
            if until <= now {
                errand.legs = rest;
                self.begin_leg(now, &mut errand);
            }
        }
        if errand.legs.is_empty() {
            until = self.members[errand.member].store.opens_at(now, &mut self.disk);
        }
        match errand.write {
            Some(write) if until <= now => self.apply(now, errand.member, write),
            None if until <= now => self.end_round(now, errand.member),
            Some(write) if now >= fails_at => self.notices.push_back(Notice::TimedOut(write.caller)),
            _ => {
                self.errands[id] = errand;
                return self.notices.push_back(Notice::Wake { errand: id, at: until.min(fails_at) });
            }
        }
        self.errands.free(id);
    }

    fn pick(&self, key: StreamKey) -> usize {
        key.below(self.members.len() as u32) as usize
    }

    fn set_out(&mut self, now: Time, member: usize, write: Option<Write<Caller>>) {
        let legs = match (self.members.len(), member) {
            (1, _) => ALONE,
            (_, LEADER) => FROM_LEADER,
            _ => FROM_FOLLOWER,
        };
        let mut errand = Errand { member, write, legs, ticket: 0 };
        self.begin_leg(now, &mut errand);
        let (id, _) = self.errands.insert(errand);
        self.wake(now, id);
    }

    fn party(&self, leg: &Leg, called: usize) -> std::ops::Range<usize> {
        match leg.at {
            Party::Called => called..called + 1,
            Party::Leader => LEADER..LEADER + 1,
            Party::Followers => LEADER + 1..self.members.len(),
        }
    }

    fn begin_leg(&mut self, now: Time, errand: &mut Errand<Caller>) {
        let Some(leg) = errand.legs.first() else { return };
        let logged = errand.write.filter(|_| leg.is_logged).map(|write| write.bytes);
        let party = self.party(leg, errand.member);
        self.tickets += 1;
        errand.ticket = self.tickets;
        self.members[party].iter_mut().for_each(|member| member.log.join(now, errand.ticket, logged, &mut self.disk));
    }

    /// When a leg ends, as far as is known: a turn that has not started can still grow.
    fn end_of(&self, leg: &Leg, errand: &Errand<Caller>) -> Time {
        let done = |member: &Member<Caller>| {
            let turn = member.log.turn_of(errand.ticket);
            if leg.awaits_end { turn.end } else { turn.start }
        };
        let (times, needed) = (self.members[self.party(leg, errand.member)].iter().map(done), self.members.len() / 2);
        let agreed = if matches!(leg.at, Party::Followers) && needed > 1 {
            let is_enough = |&time: &Time| times.clone().filter(|&other| other <= time).count() >= needed;
            times.clone().filter(is_enough).min()
        } else {
            times.min()
        };
        let agreed = agreed.expect("all of a party are enough");
        if leg.then_hops { agreed + self.hop } else { agreed }
    }

    fn apply(&mut self, now: Time, called: usize, write: Write<Caller>) {
        let mut applied = now;
        for (number, member) in self.members.iter_mut().enumerate() {
            let done = member.store.apply(now, write.bytes, &mut self.disk);
            applied = if number == called { done } else { applied };
        }
        let at = applied + self.trip + Nanos::from_f64(COPY_NANOS_PER_BYTE * write.bytes as f64);
        self.notices.push_back(Notice::Answer { caller: write.caller, at });
    }

    fn begin_round(&mut self, now: Time, number: usize) {
        let member = &mut self.members[number];
        if member.reading.is_empty() && !member.next_readers.is_empty() {
            std::mem::swap(&mut member.reading, &mut member.next_readers);
            self.set_out(now, number, None);
        }
    }

    fn end_round(&mut self, now: Time, member: usize) {
        let at = now + self.trip;
        self.notices.extend(self.members[member].reading.drain(..).map(|caller| Notice::Answer { caller, at }));
        self.begin_round(now, member);
    }
}

#[cfg(test)]
mod tests;
