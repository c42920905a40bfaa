//! Each CPU spends a balance that it draws from the pool in slices. The balance is looked at only at a tick and when
//! a thread starts or stops there, so it can go into debt.

use super::Kernel;
use crate::cpu::{Activity, CpuSpec};
use crate::engine::{Nanos, Time};

/// `sched_cfs_bandwidth_slice_us`.
const SLICE: Nanos = Nanos::millis(5);
/// What a CPU keeps of its balance when its last thread stops.
const KEPT_BALANCE: Nanos = Nanos::millis(1);
/// Returned balances reach throttled CPUs after this delay, unless a boundary is nearer than `SLACK_HORIZON`.
const SLACK_DELAY: Nanos = Nanos::millis(5);
const SLACK_HORIZON: Nanos = Nanos::millis(7);

impl Kernel {
    /// When a throttled CPU may next be released.
    #[inline]
    pub(crate) fn next_release(&self) -> Time {
        if self.throttled.is_empty() { Time::NEVER } else { self.pool.next_boundary().min(self.slack_at) }
    }

    #[inline]
    pub(crate) fn next_timer(&self) -> Time {
        let own = self.pool.next_boundary().min(self.slack_at).min(self.tick.next());
        self.node.as_ref().map_or(own, |node| own.min(node.next_timer()))
    }

    /// What the pool and the settled CPUs hold between them, and the next boundary. None without a limit.
    pub(crate) fn quota_left(&self) -> Option<(Nanos, Time)> {
        let left = self.cpus.iter().fold(self.pool.left(), |sum, cpu| sum + cpu.balance);
        self.pool.is_limited().then(|| (left.max(Nanos::ZERO), self.pool.next_boundary()))
    }

    pub(crate) fn cpus_of_neighbours(&self) -> Vec<u32> {
        self.node.as_ref().map(|node| node.cpus_of_neighbours()).unwrap_or_default()
    }

    /// The CPU of a started thread, and what it does there.
    pub(crate) fn whereabouts(&self, thread: u32) -> (u32, Activity) {
        let activity = match (self.is_throttled(thread), self.is_running(thread)) {
            (true, _) => Activity::Throttled,
            (_, true) => Activity::Running,
            _ => Activity::Waiting,
        };
        (self.threads[thread as usize].cpu, activity)
    }

    /// Fires one timer. `now` is `next_timer`.
    pub(crate) fn fire_timer(&mut self, now: Time) {
        if now == self.pool.next_boundary() {
            self.pool.refill(!self.throttled.is_empty());
            self.distribute(now);
        } else if now == self.slack_at {
            self.slack_at = Time::NEVER;
            if self.pool.left() > SLICE {
                self.distribute(now);
            }
        } else if let Some(node) = self.node.as_mut().filter(|_| now < self.tick.next()) {
            node.fire_timer(now);
        } else {
            self.for_occupied(|kernel, cpu| {
                kernel.settle(now, cpu);
                kernel.enforce(now, cpu);
            });
            if self.is_crowded() {
                self.take_turns(now);
            }
            self.tick.fire(self.stall.stalled < self.stall.occupied);
        }
        self.follow_node(now);
    }

    /// Takes on the limit of `spec`. As in Linux, that forgives all debt and releases every CPU.
    pub(crate) fn set_limit(&mut self, now: Time, spec: &CpuSpec) {
        self.for_occupied(|kernel, cpu| kernel.settle(now, cpu));
        self.cpus.iter_mut().for_each(|cpu| cpu.balance = Nanos::ZERO);
        self.pool.reset(spec);
        self.slack_at = Time::NEVER;
        self.tick.ensure_started(now);
        for cpu in std::mem::take(&mut self.throttled) {
            self.set_throttled(now, cpu, false);
        }
        self.for_occupied(|kernel, cpu| kernel.enforce(now, cpu));
        self.rebalance(now);
        self.node.iter_mut().for_each(|node| node.resize(now, spec));
        self.follow_node(now);
    }

    /// Tops up a settled CPU's spent balance, or throttles it.
    #[inline(always)]
    pub(super) fn enforce(&mut self, now: Time, index: u32) {
        if !self.pool.is_limited() {
            return;
        }
        self.tick.ensure_started(now);
        let cpu = &mut self.cpus[index as usize];
        if cpu.balance <= Nanos::ZERO && !cpu.throttled {
            cpu.balance += self.pool.draw(now, SLICE - cpu.balance);
            if cpu.balance <= Nanos::ZERO {
                self.throttled.push_back(index);
                self.set_throttled(now, index, true);
            }
        }
    }

    #[inline(never)]
    fn set_throttled(&mut self, now: Time, index: u32, throttled: bool) {
        self.settle(now, index);
        self.node.iter_mut().for_each(|node| node.set_throttled(now, index, throttled));
        let cpu = &mut self.cpus[index as usize];
        cpu.throttled = throttled;
        if cpu.threads > 0 {
            self.stall.change(now, 0, if throttled { 1 } else { -1 });
            self.plan(index);
        }
    }

    #[inline]
    pub(super) fn return_slack(&mut self, now: Time, cpu: u32) {
        let balance = &mut self.cpus[cpu as usize].balance;
        let slack = (*balance - KEPT_BALANCE).max(Nanos::ZERO);
        *balance -= slack;
        self.pool.give_back(slack);
        if !self.throttled.is_empty()
            && slack > Nanos::ZERO
            && self.pool.left() > SLICE
            && self.pool.next_boundary() - now >= SLACK_HORIZON
        {
            self.slack_at = self.slack_at.min(now + SLACK_DELAY);
        }
    }

    /// Pays each throttled CPU's debt and 1 ns more, while the pool lasts.
    fn distribute(&mut self, now: Time) {
        while let Some(&cpu) = self.throttled.front() {
            let balance = &mut self.cpus[cpu as usize].balance;
            *balance += self.pool.draw(now, Nanos(1) - *balance);
            if *balance <= Nanos::ZERO {
                break;
            }
            self.throttled.pop_front();
            self.set_throttled(now, cpu, false);
            self.tick.ensure_started(now);
        }
        self.rebalance(now);
    }
}
