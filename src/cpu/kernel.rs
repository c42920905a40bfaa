//! The container's threads on the node's CPUs, under CFS bandwidth control.
//!
//! Each CPU spends a balance that it draws from the pool in slices. The balance is looked at only at a tick and when
//! a thread starts or stops there, so it can go into debt. Threads on one CPU take turns, which end at ticks.

use std::collections::VecDeque;

use super::bits::Bits;
use super::earliest::Earliest;
use super::lanes::Lanes;
use super::pool::{Metronome, Phases, Pool};
use super::{CpuSpec, CpuStats};
use crate::engine::{Nanos, Time};

/// `sched_cfs_bandwidth_slice_us`.
const SLICE: Nanos = Nanos::millis(5);
/// What a CPU keeps of its balance when its last thread stops.
const KEPT_BALANCE: Nanos = Nanos::millis(1);
/// Returned balances reach throttled CPUs after this delay, unless a boundary is nearer than `SLACK_HORIZON`.
const SLACK_DELAY: Nanos = Nanos::millis(5);
const SLACK_HORIZON: Nanos = Nanos::millis(7);

/// A thread's turn on a shared CPU ends at the first tick after this: `base_slice_ns` on two CPUs.
const TURN: Nanos = Nanos::micros(1_400);

#[derive(Clone, Debug, Default)]
struct Cpu {
    balance: Nanos,
    /// The balance, and the work and stall of the threads here, are correct as of this time.
    settled_at: Time,
    threads: u32,
    /// The thread whose turn it is. The others follow it in a ring.
    first: u32,
    turn_began: Time,
    throttled: bool,
}

#[derive(Clone, Debug, Default)]
struct Thread {
    work: Nanos,
    stalled: Nanos,
    /// Where it is, or last was.
    cpu: u32,
    next: u32,
}

/// The integral of the share of occupied CPUs that are throttled: how long the process as a whole has stood still.
#[derive(Clone, Debug, Default)]
struct StallClock {
    total: Nanos,
    since: Time,
    occupied: i32,
    stalled: i32,
}

impl StallClock {
    #[inline]
    fn read(&self, now: Time) -> Nanos {
        match self.stalled {
            0 => self.total,
            stalled => self.total + (now - self.since) * stalled.into() / self.occupied.into(),
        }
    }

    #[inline]
    fn change(&mut self, now: Time, occupied: i32, stalled: i32) {
        (self.total, self.since) = (self.read(now), now);
        self.occupied += occupied;
        self.stalled += stalled;
    }
}

#[derive(Clone, Debug)]
pub(super) struct Kernel {
    node_cores: u32,
    /// CPUs and threads come into being as they are first needed.
    cpus: Vec<Cpu>,
    threads: Vec<Thread>,
    started: Bits,
    /// When each CPU's first thread runs out of work.
    ends: Earliest,
    pool: Pool,
    tick: Metronome,
    slack_at: Time,
    /// Oldest first.
    throttled: VecDeque<u32>,
    stall: StallClock,
    used: Nanos,
    throttled_time: Nanos,
    pub lanes: Option<Box<Lanes>>,
}

impl Kernel {
    pub fn new(spec: &CpuSpec, phases: Phases) -> Self {
        Self {
            node_cores: spec.node_cores,
            cpus: Vec::new(),
            threads: Vec::new(),
            started: Bits::default(),
            ends: Earliest::default(),
            pool: Pool::new(spec, phases),
            tick: Metronome::ticks(spec, phases),
            slack_at: Time::NEVER,
            throttled: VecDeque::new(),
            stall: StallClock::default(),
            used: Nanos::ZERO,
            throttled_time: Nanos::ZERO,
            lanes: None,
        }
    }

    /// Creates a sleeping thread. Threads are numbered from 0.
    pub fn add_thread(&mut self) {
        self.threads.push(Thread { cpu: self.threads.len() as u32 % self.node_cores, ..Thread::default() });
        if self.cpus.len() < self.node_cores as usize {
            self.cpus.push(Cpu::default());
            self.ends.grow(self.cpus.len());
        }
    }

    /// Wakes a thread. `assign` or `stop` must follow at once.
    #[inline]
    pub fn start(&mut self, now: Time, thread: u32) {
        let mut cpu = self.threads[thread as usize].cpu;
        if self.cpus[cpu as usize].threads > 0 {
            cpu = self.least_loaded(cpu);
        }
        self.threads[thread as usize].work = Nanos::ZERO;
        self.started.insert(thread);
        self.join(now, thread, cpu);
    }

    /// Replaces a started thread's work, and returns what was left of it.
    #[inline]
    pub fn assign(&mut self, now: Time, thread: u32, work: Nanos) -> Nanos {
        let cpu = self.threads[thread as usize].cpu;
        self.settle(now, cpu);
        let left = std::mem::replace(&mut self.threads[thread as usize].work, work);
        self.plan(cpu);
        left.max(Nanos::ZERO)
    }

    /// Puts a thread to sleep.
    #[inline]
    pub fn stop(&mut self, now: Time, thread: u32) {
        let cpu = self.threads[thread as usize].cpu;
        self.started.remove(thread);
        self.leave(now, thread, cpu);
        if self.is_crowded() {
            self.pull(now, cpu);
        }
        if self.pool.is_limited() && self.cpus[cpu as usize].threads == 0 {
            self.return_slack(now, cpu);
        }
    }

    /// Charges CPU time that delays nobody to the CPU of `thread`.
    #[inline]
    pub fn charge(&mut self, thread: u32, amount: Nanos) {
        self.cpus[self.threads[thread as usize].cpu as usize].balance -= amount;
        self.used += amount;
    }

    /// How long a started thread has been throttled since this was last asked.
    #[inline]
    pub fn take_stalled(&mut self, now: Time, thread: u32) -> Nanos {
        self.settle(now, self.threads[thread as usize].cpu);
        std::mem::take(&mut self.threads[thread as usize].stalled)
    }

    #[inline]
    pub fn is_throttled(&self, thread: u32) -> bool {
        self.cpus[self.threads[thread as usize].cpu as usize].throttled
    }

    /// Whether a started thread is on its CPU, neither throttled nor waiting for its turn.
    #[inline]
    pub fn is_running(&self, thread: u32) -> bool {
        let cpu = &self.cpus[self.threads[thread as usize].cpu as usize];
        !cpu.throttled && cpu.first == thread
    }

    /// The first thread, counting from `from`, that is started and not throttled.
    pub fn first_running_from(&self, from: u32) -> Option<u32> {
        std::iter::successors(self.started.first_from(from), |thread| self.started.first_from(thread + 1))
            .find(|&thread| !self.is_throttled(thread))
    }

    /// Whether there are started threads, and all are throttled.
    pub fn is_stalled(&self) -> bool {
        self.stall.stalled > 0 && self.stall.stalled == self.stall.occupied
    }

    /// A clock that runs while every started thread is throttled, and more slowly while some are.
    #[inline]
    pub fn stall_clock(&self, now: Time) -> Nanos {
        self.stall.read(now)
    }

    /// When a thread next runs out of work, if none is throttled or released before.
    #[inline]
    pub fn next_end(&self) -> Time {
        self.ends.first().0
    }

    /// The thread that `next_end` speaks of.
    #[inline]
    pub fn next_to_end(&self) -> u32 {
        self.cpus[self.ends.first().1 as usize].first
    }

    /// When a thread that waits for its CPU may next get it.
    #[inline]
    pub fn next_chance(&self) -> Time {
        if self.is_crowded() { self.next_release().min(self.tick.next()) } else { self.next_release() }
    }

    /// When a throttled CPU may next be released.
    #[inline]
    pub fn next_release(&self) -> Time {
        if self.throttled.is_empty() { Time::NEVER } else { self.pool.next_boundary().min(self.slack_at) }
    }

    #[inline]
    pub fn next_timer(&self) -> Time {
        self.pool.next_boundary().min(self.slack_at).min(self.tick.next())
    }

    /// Fires one timer. `now` is `next_timer`.
    pub fn fire_timer(&mut self, now: Time) {
        if now == self.pool.next_boundary() {
            self.pool.refill(!self.throttled.is_empty());
            self.distribute(now);
        } else if now == self.slack_at {
            self.slack_at = Time::NEVER;
            if self.pool.left() > SLICE {
                self.distribute(now);
            }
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
    }

    /// Takes on the limit of `spec`. As in Linux, that forgives all debt and releases every CPU.
    pub fn set_limit(&mut self, now: Time, spec: &CpuSpec) {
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
    }

    pub fn stats(&mut self, now: Time) -> CpuStats {
        self.for_occupied(|kernel, cpu| kernel.settle(now, cpu));
        let Pool { nr_periods, nr_throttled, .. } = self.pool;
        CpuStats {
            used: self.used,
            nr_periods,
            nr_throttled,
            throttled_time: self.throttled_time,
            ..CpuStats::default()
        }
    }

    /// Visits the CPU of each started thread.
    #[inline]
    fn for_occupied(&mut self, mut visit: impl FnMut(&mut Self, u32)) {
        let mut from = 0;
        while let Some(thread) = self.started.first_from(from) {
            visit(self, self.threads[thread as usize].cpu);
            from = thread + 1;
        }
    }

    /// Books the time since a CPU was last settled.
    #[inline(always)]
    fn settle(&mut self, now: Time, index: u32) {
        let cpu = &mut self.cpus[index as usize];
        let since = std::mem::replace(&mut cpu.settled_at, now);
        if since == now || cpu.threads == 0 {
            return;
        }
        let elapsed = now - since;
        if cpu.threads == 1 && !cpu.throttled && self.lanes.is_none() {
            cpu.balance -= elapsed;
            self.used += elapsed;
            self.threads[cpu.first as usize].work -= elapsed;
        } else {
            self.settle_any(since, now, index);
        }
    }

    #[inline(never)]
    fn settle_any(&mut self, since: Time, now: Time, index: u32) {
        let (cpu, elapsed) = (&mut self.cpus[index as usize], now - since);
        let (ran, stalled) = if cpu.throttled { (Nanos::ZERO, elapsed) } else { (elapsed, Nanos::ZERO) };
        cpu.balance -= ran;
        self.used += ran;
        self.throttled_time += stalled;
        self.threads[cpu.first as usize].work -= ran;
        let mut next = cpu.first;
        for _ in 0..cpu.threads {
            let thread = &mut self.threads[next as usize];
            thread.stalled += stalled;
            next = thread.next;
        }
        if let Some(lanes) = &mut self.lanes {
            lanes.record(index, since, now, cpu.throttled);
        }
    }

    /// Works out when a settled CPU's next thread ends.
    #[inline(always)]
    fn plan(&mut self, index: u32) {
        let cpu = &self.cpus[index as usize];
        let runs = cpu.threads > 0 && !cpu.throttled;
        self.ends.set(index, if runs { cpu.settled_at + self.threads[cpu.first as usize].work } else { Time::NEVER });
    }

    /// The thread whose turn comes before that of `thread`.
    fn before(&self, thread: u32) -> u32 {
        let mut before = thread;
        while self.threads[before as usize].next != thread {
            before = self.threads[before as usize].next;
        }
        before
    }

    fn take_turns(&mut self, now: Time) {
        for index in 0..self.cpus.len() as u32 {
            let cpu = &mut self.cpus[index as usize];
            if cpu.threads > 1 && !cpu.throttled && now - cpu.turn_began >= TURN {
                (cpu.first, cpu.turn_began) = (self.threads[cpu.first as usize].next, now);
                self.plan(index);
            }
        }
    }

    /// Whether threads outnumber CPUs, so that some may have to share one.
    #[inline]
    fn is_crowded(&self) -> bool {
        self.threads.len() > self.cpus.len()
    }

    #[inline(always)]
    fn join(&mut self, now: Time, thread: u32, index: u32) {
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
    fn leave(&mut self, now: Time, thread: u32, index: u32) {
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

    #[inline(never)]
    fn least_loaded(&self, preferred: u32) -> u32 {
        let load = |&cpu: &u32| (self.cpus[cpu as usize].threads, cpu != preferred);
        (0..self.cpus.len() as u32).min_by_key(load).unwrap_or(preferred)
    }

    /// The load balancer: a CPU takes threads from any that has two more, unless either is throttled.
    #[inline(never)]
    fn pull(&mut self, now: Time, to: u32) {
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

    fn rebalance(&mut self, now: Time) {
        if self.is_crowded() {
            (0..self.cpus.len() as u32).for_each(|cpu| self.pull(now, cpu));
        }
    }

    /// Tops up a settled CPU's spent balance, or throttles it.
    #[inline(always)]
    fn enforce(&mut self, now: Time, index: u32) {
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
        let cpu = &mut self.cpus[index as usize];
        cpu.throttled = throttled;
        if cpu.threads > 0 {
            self.stall.change(now, 0, if throttled { 1 } else { -1 });
            self.plan(index);
        }
    }

    #[inline]
    fn return_slack(&mut self, now: Time, cpu: u32) {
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
