//! Which CPU a thread is on. Threads that share one take turns, which end at ticks.

use super::{Cpu, Kernel};
use crate::engine::{Nanos, Time};

/// A thread's turn on a shared CPU ends at the first tick after this: `base_slice_ns` on two CPUs.
pub(in crate::cpu) const TURN: Nanos = Nanos::micros(1_400);

impl Kernel {
    /// Whether threads outnumber the CPUs of a container that is alone, so that some may have to share one.
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.threads.len() > self.cpus.len() && self.node.is_none()
    }

    #[inline(always)]
    pub(super) fn join(&mut self, now: Time, thread: u32, index: u32) {
        self.settle(now, index);
        let cpu = &mut self.cpus[index as usize];
        let next = if cpu.threads == 0 {
            self.stall.change(now, 1, cpu.throttled.into());
            (cpu.first, cpu.turn_began) = (thread, now);
            thread
        } else {
            self.tick.ensure_started(now);
            std::mem::replace(&mut self.threads[cpu.first as usize].next, thread)
        };
        cpu.threads += 1;
        let joined = &mut self.threads[thread as usize];
        (joined.cpu, joined.next) = (index, next);
        self.enforce(now, index);
    }

    #[inline(always)]
    pub(super) fn leave(&mut self, now: Time, thread: u32, index: u32) {
        self.settle(now, index);
        let cpu = &mut self.cpus[index as usize];
        if cpu.threads == 1 {
            self.stall.change(now, -1, -i32::from(cpu.throttled));
        } else {
            let next = self.threads[thread as usize].next;
            if cpu.first == thread {
                (cpu.first, cpu.turn_began) = (next, now);
            }
            let before = self.before(thread);
            self.threads[before as usize].next = next;
        }
        self.cpus[index as usize].threads -= 1;
        self.plan(index);
        self.enforce(now, index);
    }

    /// The thread whose turn comes before that of `thread`.
    fn before(&self, thread: u32) -> u32 {
        let mut before = thread;
        while self.threads[before as usize].next != thread {
            before = self.threads[before as usize].next;
        }
        before
    }

    pub(super) fn take_turns(&mut self, now: Time) {
        for index in 0..self.cpus.len() as u32 {
            let cpu = &mut self.cpus[index as usize];
            if cpu.threads > 1 && !cpu.throttled && now - cpu.turn_began >= TURN {
                (cpu.first, cpu.turn_began) = (self.threads[cpu.first as usize].next, now);
                self.plan(index);
            }
        }
    }

    #[inline(never)]
    pub(super) fn least_loaded(&self, preferred: u32) -> u32 {
        let load = |&cpu: &u32| (self.cpus[cpu as usize].threads, cpu != preferred);
        (0..self.cpus.len() as u32).min_by_key(load).unwrap_or(preferred)
    }

    /// The load balancer: a CPU takes threads from any that has two more, unless either is throttled.
    #[inline(never)]
    pub(super) fn pull(&mut self, now: Time, to: u32) {
        let load =
            |cpus: &[Cpu], cpu: u32| Some(&cpus[cpu as usize]).filter(|cpu| !cpu.throttled).map(|cpu| cpu.threads);
        while let Some(own) = load(&self.cpus, to)
            && let Some(from) = (0..self.cpus.len() as u32).max_by_key(|&cpu| load(&self.cpus, cpu))
            && load(&self.cpus, from) >= Some(own + 2)
        {
            let thread = self.threads[self.cpus[from as usize].first as usize].next;
            self.leave(now, thread, from);
            self.join(now, thread, to);
            self.plan(to);
        }
    }

    pub(super) fn rebalance(&mut self, now: Time) {
        if self.is_crowded() {
            (0..self.cpus.len() as u32).for_each(|cpu| self.pull(now, cpu));
        }
    }
}
