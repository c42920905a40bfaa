//! The apiserver's CPU. Its requests yield so often that they share the CPU evenly, and the quota is one pool.
//!
//! A busy server is slow to notice network input, since its Ps never run dry. So each return from the network is a
//! *hand-off*, which ends when a P falls free or after a random time.

mod global_queue;
mod quota;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use self::global_queue::GlobalQueue;
pub use self::global_queue::{Luck, Pace};
use super::collector::Collector;
use super::node::Node;
use super::overhead::Overhead;
use super::pool::{Metronome, Pool};
use super::spans::SpanRecorder;
use super::{CpuSpan, CpuSpec, CpuStats, Gomaxprocs, Neighbour, Phases, SoFar};
use crate::engine::{Nanos, Slab, StreamKey, Time};

/// Work or a hand-off in progress. The handle is void after its [`SharedDone`], `cancel` or `restart`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u32);

/// Finished work or a finished hand-off. The rest of its time was spent waiting for a share of the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedDone {
    pub owner: u32,
    pub cpu: Nanos,
    pub throttled: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Work(Pace),
    Background,
    HandOff,
    /// Still in some queue, to be dropped when it comes up.
    Cancelled,
}

#[derive(Clone, Debug)]
struct Record {
    owner: u32,
    kind: Kind,
    cpu: Nanos,
    /// The server's clocks as it began.
    service_before: Nanos,
    stalled_before: Nanos,
}

/// Tickets by the reading of some clock at which they end.
type Agenda = BinaryHeap<Reverse<(Nanos, u32)>>;

/// A Go server in a container. At [`next_deadline`](Self::next_deadline), call [`poll`](Self::poll) until it returns
/// `None`. Time must not run backwards, nor pass the deadline unpolled.
#[derive(Clone, Debug)]
pub struct SharedCpu {
    spec: CpuSpec,
    phases: Phases,
    /// None if the container is alone.
    node: Option<Box<Node>>,
    procs: u32,
    overhead: Overhead,
    idle_cores: f64,
    collector: Option<Collector>,
    records: Slab<Record>,
    /// By `service`.
    working: Agenda,
    /// Those in `working` that are not cancelled.
    sharers: u32,
    global_queue: GlobalQueue,
    /// By `awake`.
    handing_off: Agenda,
    /// Hand-offs that a free P has ended.
    noticed: VecDeque<u32>,
    /// The clocks below are correct as of this time.
    now: Time,
    /// CPU time given to each sharer.
    service: Nanos,
    /// Time not throttled, and time throttled.
    awake: Nanos,
    stalled: Nanos,
    /// `awake` as the server left idle, if that has yet to be charged.
    unpaid_spell: Option<Nanos>,
    pool: Pool,
    tick: Metronome,
    throttled: bool,
    stats: CpuStats,
    recorder: Option<Box<SpanRecorder>>,
}

impl SharedCpu {
    /// An idle server with a full quota.
    pub fn new(spec: &CpuSpec, phases: Phases, now: Time) -> Self {
        Self {
            spec: *spec,
            phases,
            node: None,
            procs: spec.procs(),
            overhead: Overhead::new(spec, spec.procs()),
            idle_cores: 0.0,
            collector: Collector::new(spec, now),
            records: Slab::default(),
            working: Agenda::new(),
            sharers: 0,
            global_queue: GlobalQueue::default(),
            handing_off: Agenda::new(),
            noticed: VecDeque::new(),
            now,
            service: Nanos::ZERO,
            awake: Nanos::ZERO,
            stalled: Nanos::ZERO,
            unpaid_spell: None,
            pool: Pool::new(spec, phases),
            tick: Metronome::ticks(spec, phases),
            throttled: false,
            stats: CpuStats::default(),
            recorder: None,
        }
    }

    /// The same on a node with these neighbours. `key` is the root of their draws.
    pub fn beside(self, neighbours: &[Neighbour], key: StreamKey) -> Self {
        Self { node: Node::new(&self.spec, neighbours, self.phases, key, self.now), ..self }
    }

    /// Sets the server's own steady work. It takes quota and a free core, and delays no request by itself.
    pub fn set_idle_cores(&mut self, now: Time, cores: f64) {
        self.catch_up(now);
        self.idle_cores = cores;
        self.reset_quota(false);
    }

    /// GOMAXPROCS.
    pub fn procs(&self) -> u32 {
        self.procs
    }

    /// Starts a request's CPU work. `owner` comes back in its [`SharedDone`].
    pub fn run(&mut self, now: Time, owner: u32, work: Nanos, pace: Pace) -> Ticket {
        let cpu = self.overhead.inflate(work) + self.overhead.request(true);
        self.global_queue.add(pace, cpu);
        self.share(now, owner, Kind::Work(pace), cpu)
    }

    /// Starts CPU work that nobody waits for.
    pub fn background(&mut self, now: Time, work: Nanos) {
        self.share(now, 0, Kind::Background, self.overhead.inflate(work));
    }

    /// Feeds the collector, if there is one. A cycle is background work on the idle Ps but one, which stands for
    /// their readiness to yield, and on at least a quarter of all.
    pub fn allocate(&mut self, now: Time, bytes: u64) {
        let Some((cycles, work)) = self.collector.as_mut().and_then(|collector| collector.whole_cycles(bytes)) else {
            return;
        };
        self.stats.gc_cycles += cycles;
        let workers = self.procs.saturating_sub(self.sharers + 1).max(self.procs.div_ceil(4));
        (0..workers).for_each(|_| self.background(now, work / workers.into()));
    }

    /// What unfinished work or a hand-off has spent.
    pub fn so_far(&mut self, now: Time, Ticket(ticket): Ticket) -> SoFar {
        self.catch_up(now);
        let Record { cpu, service_before, stalled_before, .. } = self.records[ticket];
        SoFar { cpu: cpu.min(self.service - service_before), throttled: self.stalled - stalled_before }
    }

    /// Starts a hand-off, unless it is over at once. Only then are its draws asked for.
    #[inline]
    pub fn hand_off(&mut self, now: Time, owner: u32, luck: impl FnOnce() -> Luck) -> Option<Ticket> {
        if self.pool.is_limited() {
            self.catch_up(now);
        }
        if self.has_free_p() {
            return None;
        }
        self.catch_up(now);
        let ticket = self.issue(owner, Kind::HandOff, Nanos::ZERO);
        let delay = self.global_queue.delay(self.handing_off.len(), self.procs, luck());
        self.handing_off.push(Reverse((self.awake + delay, ticket)));
        Some(Ticket(ticket))
    }

    /// Abandons work or a hand-off.
    pub fn cancel(&mut self, now: Time, Ticket(ticket): Ticket) {
        self.catch_up(now);
        if let Kind::Work(pace) = std::mem::replace(&mut self.records[ticket].kind, Kind::Cancelled) {
            self.global_queue.remove(pace, self.records[ticket].cpu);
            self.drop_sharer();
        }
    }

    /// Nothing ends before this time, unless another call comes first. It is [`Time::NEVER`] for an idle server.
    #[inline]
    pub fn next_deadline(&self) -> Time {
        if !self.noticed.is_empty() {
            return self.now;
        }
        if self.throttled {
            return self.pool.next_boundary();
        }
        let work = self.working.peek().map(|&Reverse((end, _))| self.time_to_serve(end - self.service));
        let hand_off = self.handing_off.peek().map(|&Reverse((end, _))| end - self.awake);
        let after = |wait: Option<Nanos>| wait.map_or(Time::NEVER, |wait| self.now + wait.max(Nanos::ZERO));
        let next_turn = if self.sharers > 0 { self.next_node_timer() } else { Time::NEVER };
        after(work).min(after(hand_off)).min(next_turn)
    }

    /// The next work or hand-off that has ended by `now`.
    #[inline]
    pub fn poll(&mut self, now: Time) -> Option<SharedDone> {
        self.catch_up(now);
        loop {
            let ticket = self.next_ended()?;
            let Record { owner, kind, cpu, stalled_before, .. } = self.records[ticket];
            self.records.free(ticket);
            if let Kind::Work(pace) = kind {
                self.global_queue.remove(pace, cpu);
            }
            if matches!(kind, Kind::Work(_) | Kind::Background) {
                self.drop_sharer();
            }
            if matches!(kind, Kind::Work(_) | Kind::HandOff) {
                return Some(SharedDone { owner, cpu, throttled: self.stalled - stalled_before });
            }
        }
    }

    /// Resizes the container in place. Only Go 1.25's GOMAXPROCS follows; the other rules wait for a restart.
    pub fn set_limit(&mut self, now: Time, millicores: Option<u32>) {
        self.catch_up(now);
        self.spec.limit_millicores = millicores;
        self.reset_quota(self.spec.gomaxprocs == Gomaxprocs::Go125);
    }

    /// Drops all work and hand-offs and starts afresh. The counters go on.
    pub fn restart(&mut self, now: Time) {
        self.catch_up(now);
        (self.records, self.working, self.global_queue, self.handing_off, self.noticed) = Default::default();
        (self.sharers, self.unpaid_spell, self.collector) = (0, None, Collector::new(&self.spec, now));
        self.reset_quota(true);
    }

    /// The counters, from the start until `now`.
    pub fn stats(&mut self, now: Time) -> CpuStats {
        self.catch_up(now);
        CpuStats { nr_periods: self.pool.nr_periods, nr_throttled: self.pool.nr_throttled, ..self.stats }
    }

    /// Records how many CPUs are running or throttled.
    pub fn record_spans(&mut self, recorder: Box<SpanRecorder>) {
        self.recorder = Some(recorder);
    }

    /// The recording, up to the latest call.
    pub fn take_spans(&mut self) -> Vec<CpuSpan> {
        SpanRecorder::take(&mut self.recorder)
    }

    #[inline]
    fn has_free_p(&self) -> bool {
        self.sharers < self.procs && !self.throttled
    }

    #[inline]
    fn busy_cores(&self) -> u32 {
        match &self.node {
            Some(node) if !self.throttled => node.cores_held(),
            _ => self.sharers.min(self.procs).min(self.spec.node_cores),
        }
    }

    #[inline]
    fn next_node_timer(&self) -> Time {
        self.node.as_ref().map_or(Time::NEVER, |node| node.next_timer())
    }

    /// Beside neighbours, each busy P is a thread that competes for a core.
    #[inline]
    fn update_threads(&mut self) {
        if let Some(node) = &mut self.node {
            node.keep_awake(self.now, if self.throttled { 0 } else { self.sharers.min(self.procs) });
        }
    }

    /// The time in which each sharer gets `service`, rounded up.
    #[inline]
    fn time_to_serve(&self, service: Nanos) -> Nanos {
        match (self.sharers, self.busy_cores()) {
            (sharers, cores) if sharers == cores || service <= Nanos::ZERO => service,
            (_, 0) => Nanos::MAX,
            (sharers, cores) => {
                Nanos((service.0 as u64).saturating_mul(sharers.into()).div_ceil(cores.into()).min(Nanos::MAX.0 as u64)
                    as i64)
            }
        }
    }

    #[inline]
    fn issue(&mut self, owner: u32, kind: Kind, cpu: Nanos) -> u32 {
        self.records.insert(Record { owner, kind, cpu, service_before: self.service, stalled_before: self.stalled }).0
    }

    #[inline]
    fn share(&mut self, now: Time, owner: u32, kind: Kind, cpu: Nanos) -> Ticket {
        self.catch_up(now);
        if self.sharers == 0 {
            self.unpaid_spell = Some(self.awake);
            self.start_ticking();
        }
        self.sharers += 1;
        self.update_threads();
        let ticket = self.issue(owner, kind, cpu);
        self.working.push(Reverse((self.service + cpu, ticket)));
        Ticket(ticket)
    }

    #[inline]
    fn next_ended(&mut self) -> Option<u32> {
        let due = |agenda: &mut Agenda, clock: Nanos| {
            let &Reverse((end, ticket)) = agenda.peek()?;
            (end <= clock).then(|| agenda.pop()).map(|_| ticket)
        };
        if self.throttled || !self.noticed.is_empty() {
            return self.noticed.pop_front();
        }
        due(&mut self.working, self.service).or_else(|| due(&mut self.handing_off, self.awake))
    }

    #[inline]
    fn drop_sharer(&mut self) {
        self.sharers -= 1;
        if !self.throttled {
            self.stats.surplus_cpu += self.overhead.surplus_per_wake;
            self.charge(self.overhead.surplus_per_wake);
        }
        if self.sharers == 0 {
            // What is left was cancelled, and the clock that would bring it up has stopped.
            self.working.drain().for_each(|Reverse((_, ticket))| self.records.free(ticket));
            self.enforce();
        }
        self.update_threads();
        self.notice_hand_offs();
    }

    #[inline]
    fn notice_hand_offs(&mut self) {
        while self.has_free_p()
            && let Some(Reverse((_, ticket))) = self.handing_off.pop()
        {
            self.noticed.push_back(ticket);
        }
    }
}
