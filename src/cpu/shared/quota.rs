//! The server's clocks, and its quota: one pool that all running requests drain, and that can go into debt.

use super::SharedCpu;
use crate::cpu::overhead::Overhead;
use crate::engine::{Nanos, Time};

impl SharedCpu {
    pub(super) fn reset_quota(&mut self, rereads_limit: bool) {
        if rereads_limit {
            self.procs = self.spec.procs();
        }
        self.overhead = Overhead::new(&self.spec, self.procs);
        self.pool.reset(&self.spec);
        self.node.iter_mut().for_each(|node| node.resize(self.now, &self.spec));
        self.tick.fire(false);
        if self.idle_cores > 0.0 {
            self.start_ticking();
        }
        self.resume();
    }

    #[inline]
    pub(super) fn charge(&mut self, amount: Nanos) {
        self.stats.used += amount;
        if self.pool.is_limited() && amount > Nanos::ZERO {
            self.pool.overdraw(self.now, amount);
        }
    }

    /// Throttles the server if the pool is spent. That happens only at a tick, or as the server goes idle.
    #[inline]
    pub(super) fn enforce(&mut self) {
        if let Some(began) = self.unpaid_spell
            && (self.sharers == 0 || self.awake - began >= self.spec.tick)
        {
            self.unpaid_spell = None;
            self.charge(self.overhead.fast_polling(self.awake - began) + self.overhead.cold_server());
        }
        self.throttled = self.pool.is_limited() && self.pool.left() <= Nanos::ZERO;
        self.update_threads();
    }

    #[inline]
    pub(super) fn start_ticking(&mut self) {
        if self.pool.is_limited() {
            self.tick.ensure_started(self.now);
            self.pool.overdraw(self.now, Nanos::ZERO);
        }
    }

    fn resume(&mut self) {
        self.throttled = false;
        self.update_threads();
        if self.sharers > 0 {
            self.start_ticking();
        }
        self.notice_hand_offs();
    }

    /// Passes the ticks and boundaries up to `now`. None of them can make anything end before the deadline.
    #[inline]
    pub(super) fn catch_up(&mut self, now: Time) {
        while self.next_timer() <= now {
            self.fire_timer();
        }
        self.advance(now);
    }

    #[inline]
    fn next_timer(&self) -> Time {
        self.pool.next_boundary().min(self.tick.next()).min(self.next_node_timer())
    }

    #[inline(never)]
    fn fire_timer(&mut self) {
        self.advance(self.next_timer());
        if self.now == self.pool.next_boundary() {
            self.pool.refill(self.throttled);
            if self.pool.left() > Nanos::ZERO {
                self.resume();
            }
        } else if let Some(node) = self.node.as_mut().filter(|_| self.now < self.tick.next()) {
            node.fire_timer(self.now);
        } else {
            self.enforce();
            self.tick.fire(self.sharers > 0 && !self.throttled);
        }
    }

    #[inline]
    fn advance(&mut self, now: Time) {
        let (since, cores) = (self.now, self.busy_cores());
        let (elapsed, core_time) = (now - since, (now - since) * cores.into());
        if let Some(recorder) = &mut self.recorder {
            (0..cores).for_each(|cpu| recorder.record(cpu, since, now, self.throttled));
        }
        if self.throttled {
            self.stalled += elapsed;
            self.stats.throttled_time += core_time;
        } else {
            self.awake += elapsed;
            if cores > 0 {
                self.service += if cores == self.sharers { elapsed } else { core_time / self.sharers.into() };
                self.charge(core_time);
            }
            if cores < self.spec.node_cores {
                let wanted = elapsed.scaled(self.idle_cores);
                self.charge(if self.pool.is_limited() {
                    wanted.min(self.pool.left()).max(Nanos::ZERO)
                } else {
                    wanted
                });
            }
        }
        self.now = now;
    }
}
