//! The container's threads on the node's CPUs, under CFS bandwidth control.

mod placement;
mod sharing;
mod throttle;

use std::collections::VecDeque;

pub(super) use self::placement::TURN;
use super::bits::Bits;
use super::earliest::Earliest;
use super::node::Node;
use super::pool::{Metronome, Phases, Pool};
use super::spans::SpanRecorder;
use super::{CpuSpec, CpuStats};
use crate::engine::{Nanos, Time, prefetch};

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
    /// Whether it is a neighbour's turn.
    displaced: bool,
}

impl Cpu {
    #[inline(always)]
    fn is_ours(&self) -> bool {
        !(self.throttled | self.displaced)
    }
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
    /// None if the container is alone.
    node: Option<Box<Node>>,
    pub recorder: Option<Box<SpanRecorder>>,
}

impl Kernel {
    pub(super) fn new(spec: &CpuSpec, phases: Phases) -> Self {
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
            node: None,
            recorder: None,
        }
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(self.threads.first());
        prefetch(self.cpus.first());
        self.ends.prefetch();
    }

    /// Creates a sleeping thread. Threads are numbered from 0.
    pub(super) fn add_thread(&mut self) {
        self.threads.push(Thread { cpu: self.threads.len() as u32 % self.node_cores, ..Thread::default() });
        if self.cpus.len() < self.node_cores as usize {
            self.cpus.push(Cpu::default());
            self.ends.grow(self.cpus.len());
        }
    }

    /// Wakes a thread. `assign` or `stop` must follow at once.
    #[inline]
    pub(super) fn start(&mut self, now: Time, thread: u32) {
        let mut cpu = self.threads[thread as usize].cpu;
        if let Some(node) = &mut self.node {
            cpu = node.wake(now, thread);
        } else if self.cpus[cpu as usize].threads > 0 {
            cpu = self.least_loaded(cpu);
        }
        self.threads[thread as usize].work = Nanos::ZERO;
        self.started.insert(thread);
        self.join(now, thread, cpu);
        self.follow_node(now);
    }

    /// Replaces a started thread's work, and returns what was left of it.
    #[inline]
    pub(super) fn assign(&mut self, now: Time, thread: u32, work: Nanos) -> Nanos {
        let cpu = self.threads[thread as usize].cpu;
        self.settle(now, cpu);
        let left = std::mem::replace(&mut self.threads[thread as usize].work, work);
        self.plan(cpu);
        left.max(Nanos::ZERO)
    }

    /// Puts a thread to sleep.
    #[inline]
    pub(super) fn stop(&mut self, now: Time, thread: u32) {
        let cpu = self.threads[thread as usize].cpu;
        self.started.remove(thread);
        if let Some(node) = &mut self.node {
            node.sleep(now, thread);
        }
        self.leave(now, thread, cpu);
        if self.is_crowded() {
            self.pull(now, cpu);
        }
        if self.pool.is_limited() && self.cpus[cpu as usize].threads == 0 {
            self.return_slack(now, cpu);
        }
        self.follow_node(now);
    }

    /// Charges CPU time that delays nobody to the CPU of `thread`.
    #[inline]
    pub(super) fn charge(&mut self, thread: u32, amount: Nanos) {
        self.cpus[self.threads[thread as usize].cpu as usize].balance -= amount;
        self.used += amount;
        if let Some(node) = &mut self.node {
            node.charge(thread, amount);
        }
    }

    /// How long a started thread has been throttled since this was last asked.
    #[inline]
    pub(super) fn take_stalled(&mut self, now: Time, thread: u32) -> Nanos {
        self.settle(now, self.threads[thread as usize].cpu);
        std::mem::take(&mut self.threads[thread as usize].stalled)
    }

    /// The work that a started thread has left, and the time that it has stalled.
    pub(super) fn peek(&mut self, now: Time, thread: u32) -> (Nanos, Nanos) {
        self.settle(now, self.threads[thread as usize].cpu);
        let Thread { work, stalled, .. } = self.threads[thread as usize];
        (work, stalled)
    }

    #[inline]
    fn is_throttled(&self, thread: u32) -> bool {
        self.cpus[self.threads[thread as usize].cpu as usize].throttled
    }

    /// Whether a started thread is on its CPU, neither throttled nor waiting for its turn.
    #[inline]
    pub(super) fn is_running(&self, thread: u32) -> bool {
        let cpu = &self.cpus[self.threads[thread as usize].cpu as usize];
        cpu.is_ours() && cpu.first == thread
    }

    /// The first thread, counting from `from`, that is started and not throttled.
    pub(super) fn first_running_from(&self, from: u32) -> Option<u32> {
        std::iter::successors(self.started.first_from(from), |thread| self.started.first_from(thread + 1))
            .find(|&thread| !self.is_throttled(thread))
    }

    /// Whether there are started threads, and all are throttled.
    pub(super) fn is_stalled(&self) -> bool {
        self.stall.stalled > 0 && self.stall.stalled == self.stall.occupied
    }

    /// A clock that runs while every started thread is throttled, and more slowly while some are.
    #[inline]
    pub(super) fn stall_clock(&self, now: Time) -> Nanos {
        self.stall.read(now)
    }

    /// When a thread next runs out of work, if none is throttled or released before.
    #[inline]
    pub(super) fn next_end(&self) -> Time {
        self.ends.first().0
    }

    /// The thread that `next_end` speaks of.
    #[inline]
    pub(super) fn next_to_end(&self) -> u32 {
        self.cpus[self.ends.first().1 as usize].first
    }

    /// When a thread that waits for its CPU may next get it.
    #[inline]
    pub(super) fn next_chance(&self) -> Time {
        match &self.node {
            // Throttling one CPU can bring a thread that waits on another its turn.
            Some(_) => self.next_timer(),
            None if self.is_crowded() => self.next_release().min(self.tick.next()),
            None => self.next_release(),
        }
    }

    pub(super) fn stats(&mut self, now: Time) -> CpuStats {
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
        if cpu.threads == 1 && cpu.is_ours() && self.recorder.is_none() {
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
        let (ran, stalled) = (elapsed * cpu.is_ours().into(), elapsed * cpu.throttled.into());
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
        if let Some(recorder) = self.recorder.as_mut().filter(|_| cpu.throttled || !cpu.displaced) {
            recorder.record(index, since, now, cpu.throttled);
        }
    }

    /// Works out when a settled CPU's next thread ends.
    #[inline(always)]
    fn plan(&mut self, index: u32) {
        let cpu = &self.cpus[index as usize];
        let runs = cpu.threads > 0 && cpu.is_ours();
        self.ends.set(index, if runs { cpu.settled_at + self.threads[cpu.first as usize].work } else { Time::NEVER });
    }
}
