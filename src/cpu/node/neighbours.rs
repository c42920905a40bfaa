//! The other containers on a node: their spells of work, and their own limits.

use std::ops::Range;

use super::{Group, Node, State};
use crate::cpu::CpuSpec;
use crate::engine::{Dist, Nanos, StreamKey, Time};

/// Another container on the node.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    /// Without one, the limit is the request.
    pub request_millicores: Option<u32>,
    pub limit_millicores: Option<u32>,
    pub threads: u32,
    /// For how long all its threads spin, and for how long they then rest. Without these, they always spin.
    pub spells: Option<(Dist, Dist)>,
}

/// A neighbour during a run.
#[derive(Clone, Debug)]
pub(super) struct Tenant {
    group: usize,
    threads: Range<usize>,
    spells: Option<(Dist, Dist)>,
    key: StreamKey,
    is_busy: bool,
    spell_ends: Time,
    quota: Option<Quota>,
}

/// One pool for all CPUs, which is looked at on each tick.
#[derive(Clone, Debug)]
struct Quota {
    full: Nanos,
    left: Nanos,
    period: Nanos,
    boundary: Time,
}

impl Tenant {
    fn wants_cpu(&self) -> bool {
        self.is_busy && self.quota.as_ref().is_none_or(|quota| quota.left > Nanos::ZERO)
    }

    /// Passes the end of a spell and a period boundary, if they are due. Returns when the next of either is.
    fn update(&mut self, now: Time) -> Time {
        if let Some((busy, idle)) = self.spells.as_ref().filter(|_| self.spell_ends <= now) {
            (self.is_busy, self.key) = (!self.is_busy, self.key.child(0));
            self.spell_ends = now + if self.is_busy { busy } else { idle }.draw(self.key, 0).max(Nanos(1));
        }
        if let Some(quota) = self.quota.as_mut().filter(|quota| quota.boundary <= now) {
            quota.left = quota.full.min(quota.left + quota.full);
            quota.boundary += quota.period;
        }
        self.quota.as_ref().map_or(Time::NEVER, |quota| quota.boundary).min(self.spell_ends)
    }
}

impl Node {
    /// The neighbour is met at a random moment of its spells and of its period.
    pub(super) fn add_neighbour(&mut self, neighbour: &Neighbour, period: Nanos, key: StreamKey) {
        let &Neighbour { request_millicores, limit_millicores, threads, ref spells } = neighbour;
        let (is_busy, spell_ends) = spells.as_ref().map_or((true, Time::NEVER), |(busy, idle)| {
            let is_busy = key.named("busy").between(Nanos::ZERO, busy.mean() + idle.mean()) < busy.mean();
            (is_busy, self.now + if is_busy { busy } else { idle }.draw_rest(key.named("rest")))
        });
        let boundary = self.now + key.named("period").between(Nanos::ZERO, period);
        let full = CpuSpec { limit_millicores, period, ..CpuSpec::default() }.quota();
        let (group, first) = (self.groups.len(), self.threads.len());
        self.groups.push(Group::new(request_millicores, limit_millicores));
        (0..threads).for_each(|_| self.add_thread(group));
        self.tenants.push(Tenant {
            group,
            threads: first..self.threads.len(),
            spells: spells.clone(),
            key,
            is_busy,
            spell_ends,
            quota: full.map(|full| Quota { full, left: full, period, boundary }),
        });
    }

    pub(super) fn update_neighbours(&mut self) {
        self.next_change = Time::NEVER;
        for index in 0..self.tenants.len() {
            self.next_change = self.next_change.min(self.tenants[index].update(self.now));
            self.follow_neighbour(index);
        }
    }

    pub(super) fn spend_quotas(&mut self, elapsed: Nanos) {
        for Tenant { group, quota, .. } in &mut self.tenants {
            quota.iter_mut().for_each(|quota| quota.left -= elapsed * self.groups[*group].running.into());
        }
    }

    /// Stops the neighbours that have spent their quota. Returns whether any is still spending one.
    pub(super) fn throttle_neighbours(&mut self) -> bool {
        let mut is_spending = false;
        for index in 0..self.tenants.len() {
            if self.tenants[index].quota.is_some() {
                self.follow_neighbour(index);
                is_spending |= self.tenants[index].wants_cpu();
            }
        }
        is_spending
    }

    /// Wakes a neighbour's threads, or puts them to sleep, unless they are already as they should be.
    fn follow_neighbour(&mut self, index: usize) {
        let tenant = &self.tenants[index];
        let (threads, is_busy, wants_cpu) = (tenant.threads.clone(), tenant.is_busy, tenant.wants_cpu());
        if wants_cpu == (self.threads[threads.start].state == State::Runnable) {
            return;
        }
        if wants_cpu && tenant.quota.is_some() {
            self.tick.ensure_started(self.now);
        }
        for id in threads {
            if wants_cpu {
                self.wake_thread(id);
            } else if is_busy {
                self.dequeue(id, State::Asleep);
                self.keep_busy(self.threads[id].cpu);
            } else {
                self.put_to_sleep(id);
            }
        }
    }
}
