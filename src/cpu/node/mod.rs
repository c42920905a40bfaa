//! A node whose cores the container shares with neighbours, by the weights that their CPU requests give them.
//!
//! The node decides which thread is on which CPU, and whose turn it is. It knows nothing of what the container's own
//! threads do: their owner wakes them, puts them to sleep, and follows the node's decisions.

mod balance;
mod neighbours;
mod turns;

pub use self::neighbours::Neighbour;
use self::neighbours::Tenant;
use super::bits::Bits;
use super::pool::Metronome;
use super::{CpuSpec, Phases};
use crate::engine::{Nanos, StreamKey, Time};

/// The group of the container's own threads. The neighbours' follow it.
const OWN: usize = 0;

/// A container, as the scheduler sees it.
#[derive(Clone, Debug)]
struct Group {
    shares: f64,
    /// Its threads on all run queues, which divide its shares, and those of them whose turn it is.
    queued: u32,
    running: u32,
}

impl Group {
    /// Kubernetes takes a missing request from the limit. The kubelet turns a core into 1,024 shares, and none into 2.
    fn new(request_millicores: Option<u32>, limit_millicores: Option<u32>) -> Self {
        let millicores = request_millicores.or(limit_millicores).unwrap_or(0);
        Self { shares: (f64::from(millicores) * 1.024).floor().max(2.0), queued: 0, running: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Asleep,
    Runnable,
    /// Asleep, but still queued until it has paid back what it ran ahead.
    Indebted,
    /// Awake, on a CPU on which the container is throttled.
    Throttled,
}

#[derive(Clone, Debug)]
struct Thread {
    group: usize,
    state: State,
    /// Where it is, or last was.
    cpu: u32,
    /// The nanoseconds of CPU that it is owed. The lags on one CPU add up to 0.
    lag: f64,
}

#[derive(Clone, Debug, Default)]
struct RunQueue {
    threads: Vec<usize>,
    running: Option<usize>,
    turn_began: Time,
    /// Whether the container is throttled here.
    is_barred: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    groups: Vec<Group>,
    tenants: Vec<Tenant>,
    /// The neighbours' threads, then from `first_own` on the container's.
    threads: Vec<Thread>,
    first_own: usize,
    cpus: Vec<RunQueue>,
    /// The CPUs with no thread, and those with several. Only on the latter do lags change.
    idle: Bits,
    contended: Bits,
    tick: Metronome,
    /// When a neighbour next begins or ends a spell, or gets new quota.
    next_change: Time,
    /// Lags and quotas are correct as of this time.
    now: Time,
    luck: StreamKey,
    /// What the owner has yet to follow: its threads that were moved, and the CPUs whose turns have changed.
    moved: Bits,
    changed: Bits,
}

impl Node {
    /// None without neighbours. `key` is the root of their draws.
    pub(super) fn new(
        spec: &CpuSpec,
        neighbours: &[Neighbour],
        phases: Phases,
        key: StreamKey,
        now: Time,
    ) -> Option<Box<Self>> {
        if neighbours.is_empty() {
            return None;
        }
        let mut node = Box::new(Self {
            groups: vec![Group::new(spec.request_millicores, spec.limit_millicores)],
            tenants: Vec::new(),
            threads: Vec::new(),
            first_own: neighbours.iter().map(|neighbour| neighbour.threads as usize).sum(),
            cpus: vec![RunQueue::default(); spec.node_cores as usize],
            idle: Bits::default(),
            contended: Bits::default(),
            tick: Metronome::ticks(spec, phases),
            next_change: now,
            now,
            luck: key.named("wake-ups"),
            moved: Bits::default(),
            changed: Bits::default(),
        });
        (0..spec.node_cores).for_each(|cpu| node.idle.insert(cpu));
        (0..).zip(neighbours).for_each(|(index, it)| node.add_neighbour(it, spec.period, key.child(index)));
        node.update_neighbours();
        Some(node)
    }

    fn add_thread(&mut self, group: usize) {
        let cpu = (self.threads.len() % self.cpus.len()) as u32;
        self.threads.push(Thread { group, state: State::Asleep, cpu, lag: 0.0 });
    }

    /// Wakes one of the container's threads, which are numbered from 0, and returns its CPU.
    pub(super) fn wake(&mut self, now: Time, thread: u32) -> u32 {
        self.advance(now);
        while self.threads.len() <= self.first_own + thread as usize {
            self.add_thread(OWN);
        }
        self.wake_thread(self.first_own + thread as usize);
        self.cpu_of(thread)
    }

    pub(super) fn sleep(&mut self, now: Time, thread: u32) {
        self.advance(now);
        self.put_to_sleep(self.first_own + thread as usize);
    }

    /// For an owner whose threads are all alike: wakes some or puts some to sleep, until `count` are awake.
    pub(super) fn keep_awake(&mut self, now: Time, count: u32) {
        self.advance(now);
        let own = self.first_own..self.threads.len();
        let awake = own.clone().filter(|&id| self.threads[id].state == State::Runnable).count() as u32;
        for _ in count..awake {
            let runnable = own.clone().filter(|&id| self.threads[id].state == State::Runnable);
            let done = runnable.max_by_key(|&id| self.is_running(id)).expect("more are awake than should be");
            self.put_to_sleep(done);
        }
        for _ in awake..count {
            let threads = &self.threads[self.first_own..];
            let asleep = threads.iter().position(|thread| thread.state != State::Runnable).unwrap_or(threads.len());
            self.wake(now, asleep as u32);
        }
    }

    /// The container has ended, and its successor is throttled nowhere.
    pub(super) fn restart(&mut self, now: Time) {
        (0..self.cpus.len() as u32).for_each(|cpu| self.set_throttled(now, cpu, false));
        self.keep_awake(now, 0);
        (self.moved, self.changed) = Default::default();
    }

    /// Throttled threads leave their run queue, and come back with no lag.
    pub(super) fn set_throttled(&mut self, now: Time, cpu: u32, throttled: bool) {
        self.advance(now);
        self.cpus[cpu as usize].is_barred = throttled;
        for id in self.first_own..self.threads.len() {
            match self.threads[id] {
                Thread { cpu: other, .. } if other != cpu => {}
                Thread { state: State::Runnable, .. } if throttled => self.dequeue(id, State::Throttled),
                Thread { state: State::Indebted, .. } if throttled => self.dequeue(id, State::Asleep),
                Thread { state: State::Throttled, .. } if !throttled => self.arrive(id, cpu),
                _ => {}
            }
        }
        self.keep_busy(cpu);
    }

    /// Takes on the weight of a container that was resized.
    pub(super) fn resize(&mut self, now: Time, spec: &CpuSpec) {
        self.advance(now);
        self.groups[OWN].shares = Group::new(spec.request_millicores, spec.limit_millicores).shares;
    }

    /// Counts CPU time that the runtime used as if this thread had run for it.
    pub(super) fn charge(&mut self, thread: u32, amount: Nanos) {
        let id = self.first_own + thread as usize;
        if self.threads[id].state == State::Runnable {
            self.share_out(self.threads[id].cpu, amount.0 as f64);
            self.threads[id].lag -= amount.0 as f64;
        }
    }

    #[inline]
    pub(super) fn next_timer(&self) -> Time {
        self.tick.next().min(self.next_change)
    }

    /// Fires one timer. `now` is `next_timer`.
    pub(super) fn fire_timer(&mut self, now: Time) {
        self.advance(now);
        if now == self.next_change {
            return self.update_neighbours();
        }
        let has_quota_to_check = self.throttle_neighbours();
        self.end_turns();
        self.balance();
        self.tick.fire(has_quota_to_check || self.contended.first_from(0).is_some());
    }

    pub(super) fn cpu_of(&self, thread: u32) -> u32 {
        self.threads[self.first_own + thread as usize].cpu
    }

    /// The container's thread whose turn it is on a CPU.
    pub(super) fn running_on(&self, cpu: u32) -> Option<u32> {
        Some(self.cpus[cpu as usize].running?.checked_sub(self.first_own)? as u32)
    }

    /// The CPUs on which a neighbour runs.
    pub(super) fn cpus_of_neighbours(&self) -> Vec<u32> {
        let is_theirs = |queue: &RunQueue| queue.running.is_some_and(|thread| thread < self.first_own);
        (0..).zip(&self.cpus).filter(|(_, queue)| is_theirs(queue)).map(|(cpu, _)| cpu).collect()
    }

    /// The CPUs that the container has at this moment.
    pub(super) fn cores_held(&self) -> u32 {
        self.groups[OWN].running
    }

    /// One of the container's threads that is on another CPU than it was.
    pub(super) fn next_moved(&mut self) -> Option<u32> {
        self.moved.pop()
    }

    /// A CPU on which `running_on` may have changed.
    pub(super) fn next_changed(&mut self) -> Option<u32> {
        self.changed.pop()
    }

    fn advance(&mut self, now: Time) {
        let elapsed = now - std::mem::replace(&mut self.now, now);
        if elapsed == Nanos::ZERO {
            return;
        }
        self.spend_quotas(elapsed);
        let mut from = 0;
        while let Some(cpu) = self.contended.first_from(from) {
            from = cpu + 1;
            if let Some(running) = self.cpus[cpu as usize].running {
                self.share_out(cpu, elapsed.0 as f64);
                self.threads[running].lag -= elapsed.0 as f64;
            }
        }
    }
}
