//! Informers. An operation of an informer's task lasts from the moment it has no watch until it has one again.

use super::Answer;
use crate::apf::WatchSlot;
use crate::engine::{Nanos, StreamKey, Time};
use crate::measure::Cause;
use crate::model::{Arrival, Informer, REPLICA, Role};
use crate::sim::plan::{DECODE, InformerSites, Instruction};
use crate::sim::workload::{Desk, DeskId, Draw, FiberId, Origin, Pause, Polled, ReplicaId};
use crate::sim::world::{Event, NONE, World};

/// A watch asks the server to end it after one to two times this.
const SHORTEST_WATCH: Nanos = Nanos::secs(300);
/// How far back the watch cache is sure to reach.
const HISTORY: Nanos = Nanos::secs(75);
const FIRST_BACK_OFF: Nanos = Nanos::millis(800);
const LONGEST_BACK_OFF: Nanos = Nanos::secs(30);
const BACK_OFF_RESETS_AFTER: Nanos = Nanos::secs(120);

/// One informer in one replica.
pub struct Reflector {
    pub desk: DeskId,
    key: StreamKey,
    slot: Option<WatchSlot>,
    next: Next,
    /// The instance that its watch is open on, and when that watch ends.
    instance: u32,
    ends: Time,
    /// Its cache holds every write until this time. None before its first list.
    current_to: Option<Time>,
    /// Whether its cache has fallen behind, by more than the usual gap between two watches.
    stale: bool,
    back_offs: u8,
    last_back_off: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Stream,
    List {
        page: u32,
    },
    /// The objects have come and are being decoded.
    Sync {
        streamed: bool,
    },
    Watch,
}

impl<'a> World<'a> {
    fn informer_of(&self, desk: DeskId) -> (&'a Informer, &'a InformerSites) {
        match &self.desks[desk as usize].task.program[0] {
            Instruction::Reflect(informer, sites) => (informer, sites),
            _ => unreachable!("a reflector belongs to an informer's task"),
        }
    }

    pub fn add_reflectors(&mut self, desk: DeskId, copies: u32) {
        let Desk { key, replica, .. } = self.desks[desk as usize];
        let (site, index) =
            (&self.plan.sites[self.informer_of(desk).1.watch as usize], self.replicas[replica as usize].index);
        let slot = match self.reflectors.last() {
            Some(previous) if index > 0 && !site.url.contains(REPLICA) => previous.slot,
            _ => self.routes.watches.slot(&site.info_for(index)),
        };
        self.reflectors.extend((0..copies).map(|copy| Reflector {
            desk,
            key: key.child(copy.into()),
            slot,
            next: Next::Watch,
            instance: NONE,
            ends: Time::NEVER,
            current_to: None,
            stale: false,
            back_offs: 0,
            last_back_off: Time::ZERO,
        }));
    }

    fn reflectors_of(&self, replica: ReplicaId) -> Vec<u32> {
        let own = |(desk, task): (DeskId, usize)| match &self.plan.model.tasks[task].role {
            Role::Informer(informer) => self.own_records(desk, informer.copies),
            _ => 0..0,
        };
        self.desks_of(replica).into_iter().flat_map(own).collect()
    }

    /// A replica is to start, as one of several that begin `from` then. It counts as unsynced until it has.
    pub fn expect_sync(&mut self, replica: ReplicaId, from: Time) {
        self.reflectors_of(replica).into_iter().for_each(|id| self.set_stale(id, true, from));
    }

    fn set_stale(&mut self, id: u32, stale: bool, at: Time) {
        let reflector = &mut self.reflectors[id as usize];
        if std::mem::replace(&mut reflector.stale, stale) != stale {
            self.meters.informers[self.desks[reflector.desk as usize].task.id].note(stale, at);
        }
    }

    pub fn start_informer(&mut self, desk: DeskId, copies: u32, warm: bool) {
        let (now, replica) = (self.now(), self.desks[desk as usize].replica as usize);
        for id in self.own_records(desk, copies) {
            if warm {
                // Some way into a watch, and more likely into a long one.
                let key = self.next_reflector_key(id);
                let length = SHORTEST_WATCH.scaled((1.0 + 3.0 * Draw::Gap.of(key).unit()).sqrt());
                self.reflectors[id as usize].current_to = Some(now);
                self.open_watch(id, self.replicas[replica].instance, key.between(Nanos::ZERO, length));
            } else {
                self.replicas[replica].syncing += 1;
                self.reflectors[id as usize].next = relist(self.informer_of(desk).1);
                self.set_stale(id, true, now);
                self.start_reflecting(id);
            }
        }
    }

    pub fn stop_informers(&mut self, replica: ReplicaId) {
        self.replicas[replica as usize].syncing = 0;
        for id in self.reflectors_of(replica) {
            self.close_watch(id);
            self.set_stale(id, false, self.now());
            let reflector = &mut self.reflectors[id as usize];
            (reflector.current_to, reflector.back_offs) = (None, 0);
        }
    }

    fn next_reflector_key(&mut self, id: u32) -> StreamKey {
        let reflector = &mut self.reflectors[id as usize];
        reflector.key = Draw::Successor.of(reflector.key);
        Draw::Step.of(reflector.key)
    }

    fn start_reflecting(&mut self, id: u32) {
        let key = self.next_reflector_key(id);
        let mut operation = self.create(self.reflectors[id as usize].desk, key);
        operation.origin = Origin::Reflector(id);
        self.submit_own(operation);
    }

    fn open_watch(&mut self, id: u32, instance: u32, lasts: Nanos) {
        let reflector = &mut self.reflectors[id as usize];
        (reflector.instance, reflector.ends, reflector.next) = (instance, self.agenda.now() + lasts, Next::Watch);
        self.agenda.schedule(reflector.ends, Event::WatchEnds(id));
        self.desks[reflector.desk as usize].open_watches += 1;
        if let Some(slot) = reflector.slot {
            self.instances[instance as usize].watches.add(slot, 1);
        }
        self.update_followers(id);
    }

    fn close_watch(&mut self, id: u32) {
        let reflector = &mut self.reflectors[id as usize];
        let instance = std::mem::replace(&mut reflector.instance, NONE);
        if instance != NONE {
            (reflector.ends, reflector.current_to) = (Time::NEVER, Some(self.agenda.now()));
            self.desks[reflector.desk as usize].open_watches -= 1;
            if let Some(slot) = reflector.slot {
                self.instances[instance as usize].watches.remove(slot, 1);
            }
            self.update_followers(id);
        }
    }

    pub fn on_watch_end(&mut self, id: u32) {
        self.prefetch_replicas();
        if self.reflectors[id as usize].ends == self.now() {
            self.close_watch(id);
            self.start_reflecting(id);
        }
    }

    pub fn break_watches(&mut self, instance: u32) {
        for id in 0..self.reflectors.len() as u32 {
            if self.running && self.reflectors[id as usize].instance == instance {
                self.close_watch(id);
                self.set_stale(id, true, self.now());
                self.start_reflecting(id);
            }
        }
    }

    fn update_followers(&mut self, id: u32) {
        let Desk { task, replica, .. } = self.desks[self.reflectors[id as usize].desk as usize];
        for &follower in &task.followers {
            self.update_hold(self.desk_of(follower, self.replicas[replica as usize].index));
        }
    }

    /// Operations wait for their replica's first sync. Those that come from a watch also wait while it is closed.
    pub fn update_hold(&mut self, desk: DeskId) {
        let Desk { task, replica, .. } = self.desks[desk as usize];
        let replica = &self.replicas[replica as usize];
        let blind = match task.arrival {
            Some(&Arrival::Watch { informer, .. }) => {
                self.desks[self.desk_of(informer, replica.index) as usize].open_watches == 0
            }
            _ => false,
        };
        self.desks[desk as usize].held = blind || replica.syncing > 0;
        self.start_waiting(desk);
    }

    /// Lists if need be, and watches. It never gives up.
    pub fn reflect(&mut self, fiber: FiberId, informer: &Informer, sites: &InformerSites) -> Polled<()> {
        let Origin::Reflector(id) = self.fibers[fiber].origin else {
            unreachable!("only a reflector starts this task")
        };
        loop {
            let Reflector { next, current_to, .. } = self.reflectors[id as usize];
            let site = match next {
                Next::Sync { streamed } => {
                    self.synced(id, fiber);
                    if streamed && self.keep_watch(id, fiber, informer) {
                        return Ok(());
                    }
                    continue;
                }
                Next::Stream => sites.stream.unwrap_or(sites.first_list),
                Next::List { page: 0 } if current_to.is_none() => sites.first_list,
                Next::List { page: 0 } => sites.relist,
                Next::List { .. } => sites.next_page,
                Next::Watch => sites.watch,
            };
            let answer = self.call(fiber, site)?;
            self.fibers[fiber].iteration += 1;
            let try_again = matches!(answer, Err(Answer::TooManyRequests { .. } | Answer::Refused));
            self.reflectors[id as usize].next = match (next, answer) {
                (Next::Watch, Ok(())) if self.keep_watch(id, fiber, informer) => return Ok(()),
                (Next::List { page }, Ok(())) if page + 1 < sites.pages => Next::List { page: page + 1 },
                (Next::List { .. } | Next::Stream, Ok(())) => return Err(self.decode(id, fiber, sites)),
                (Next::Watch | Next::Stream, _) if try_again => return Err(self.back_off(id, fiber, next)),
                (Next::Stream, _) => Next::List { page: 0 },
                _ => return Err(self.back_off(id, fiber, relist(sites))),
            };
        }
    }

    fn decode(&mut self, id: u32, fiber: FiberId, sites: &InformerSites) -> Pause {
        let reflector = &mut self.reflectors[id as usize];
        reflector.next = Next::Sync { streamed: reflector.next == Next::Stream };
        (self.fibers[fiber].pc, self.fibers[fiber].items) = (DECODE, sites.objects);
        Pause::Compute
    }

    fn synced(&mut self, id: u32, fiber: FiberId) {
        let (now, reflector) = (self.now(), &mut self.reflectors[id as usize]);
        let first = reflector.current_to.replace(now).is_none();
        reflector.next = Next::Watch;
        self.set_stale(id, false, now);
        let fiber = &self.fibers[fiber];
        self.meters.informers[fiber.task.id].syncs += u64::from(fiber.counted);
        if first {
            let replica = &mut self.replicas[fiber.replica as usize];
            replica.syncing -= 1;
            if replica.syncing == 0 {
                self.update_readiness(fiber.replica);
            }
        }
    }

    /// Opens the watch that was just answered, unless its server lacks the writes since the cache was current: it
    /// has restarted since, or they are too old. That is a 410.
    fn keep_watch(&mut self, id: u32, fiber: FiberId, informer: &Informer) -> bool {
        let (now, instance) = (self.now(), self.fibers[fiber].call.instance);
        let since = self.reflectors[id as usize].current_to.unwrap_or(now);
        let missed_writes = informer.list.resource.is_some_and(|resource| self.last_writes[resource] > since);
        let resumes = self.instances[instance as usize].up_since.is_some_and(|up| up <= since)
            && !(missed_writes && now - since > HISTORY);
        if resumes {
            let lasts = self.next_reflector_key(id).between(SHORTEST_WATCH, SHORTEST_WATCH * 2);
            self.set_stale(id, false, now);
            self.open_watch(id, instance, lasts);
        }
        resumes
    }

    fn back_off(&mut self, id: u32, fiber: FiberId, next: Next) -> Pause {
        let (now, key) = (self.now(), self.next_reflector_key(id));
        self.set_stale(id, true, now);
        let reflector = &mut self.reflectors[id as usize];
        let earlier =
            if now - reflector.last_back_off > BACK_OFF_RESETS_AFTER { 0 } else { reflector.back_offs.min(8) };
        (reflector.next, reflector.back_offs, reflector.last_back_off) = (next, earlier + 1, now);
        let base = (FIRST_BACK_OFF * (1 << earlier)).min(LONGEST_BACK_OFF);
        self.sleep(fiber, key.between(base, base * 2), Cause::RetryBackoff)
    }
}

fn relist(sites: &InformerSites) -> Next {
    if sites.stream.is_some() { Next::Stream } else { Next::List { page: 0 } }
}
