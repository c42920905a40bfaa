//! A Go process: goroutines on Ps, each busy P a thread of the [`Kernel`].

mod glance;
mod scheduler;

pub use self::glance::{Activity, Glance, ThreadGlance};
use super::collector::{Collector, Worker};
use super::kernel::Kernel;
use super::node::Node;
use super::overhead::Overhead;
use super::run_queues::RunQueues;
use super::spans::SpanRecorder;
use super::sysmon::Sysmon;
use super::{CpuSpan, CpuSpec, CpuStats, Gomaxprocs, Neighbour, Phases, SoFar};
use crate::engine::{Nanos, Slab, StreamKey, Time, prefetch};

/// CPU work for a goroutine. With none, the goroutine still has to get an unthrottled P.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Job {
    pub work: Nanos,
    /// Bytes that the job allocates as it starts.
    pub alloc: u64,
}

/// What made a goroutine runnable, which decides where it waits for a P.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// A new operation. It goes through the network poller and a reader, and pays the overhead of a request.
    Request,
    /// An answer came.
    Network,
    Timer,
    /// It was spawned by the goroutine that `poll` last returned, if that one still holds its P. Otherwise this is a `Timer`.
    Spawn,
}

/// A runnable or running goroutine. The handle is void after `exit`, `cancel` or `restart`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goroutine(u32);

/// A finished job. Of the time since it was handed in, what is neither `cpu` nor `throttled` was spent waiting for a
/// P or a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Done {
    pub owner: u32,
    pub goroutine: Goroutine,
    /// The work, its overhead, and any marking that it had to assist with.
    pub cpu: Nanos,
    /// Stalls while it was queued count too.
    pub throttled: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// Queued, and has not run since it woke.
    Woken,
    Preempted,
    On(u32),
    /// Still in some queue, to be dropped when it is picked.
    Cancelled,
}

#[derive(Clone, Debug)]
struct Record {
    owner: u32,
    place: Place,
    cpu: Nanos,
    left: Nanos,
    alloc: u64,
    /// While it is queued, less the kernel's stall clock as it joined the queue.
    throttled: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Task {
    /// Idle Ps form a stack.
    Idle {
        below: Option<u32>,
    },
    /// About to pick, as soon as its thread is not throttled.
    Search,
    Run(u32),
    Mark(Worker),
}

#[derive(Clone, Debug)]
struct P {
    task: Task,
    slice_began: Time,
}

/// A Go program in a container.
///
/// Hand in jobs with [`wake`](Self::wake). At [`next_deadline`](Self::next_deadline), call [`poll`](Self::poll) until
/// it returns `None`. A goroutine that `poll` returns still holds its P: call [`carry_on`](Self::carry_on) or
/// [`exit`](Self::exit) for it before polling again. Time must not run backwards, nor pass the deadline unpolled.
#[derive(Clone, Debug)]
pub struct Process {
    kernel: Kernel,
    queues: RunQueues,
    goroutines: Slab<Record>,
    /// A P has the number of its thread. Both come into being when first needed.
    ps: Vec<P>,
    procs: u32,
    busy: u32,
    searching: u32,
    top_idle: Option<u32>,
    /// The P of the goroutine that `poll` last returned, until that carries on or exits.
    held: Option<u32>,
    sysmon: Sysmon,
    /// When the process left idle, less the stall clock then, if sysmon's fast polling has yet to be charged.
    unpaid_spell: Option<Time>,
    collector: Option<Box<Collector>>,
    overhead: Overhead,
    surplus_cpu: Nanos,
    /// The time of the latest call.
    now: Time,
    setup: Box<Setup>,
}

/// What only a change or a restart needs.
#[derive(Clone, Debug)]
struct Setup {
    spec: CpuSpec,
    phases: Phases,
    before_restart: CpuStats,
}

impl Process {
    /// An idle process with a full quota.
    pub fn new(spec: &CpuSpec, phases: Phases, now: Time) -> Self {
        Self {
            kernel: Kernel::new(spec, phases),
            queues: RunQueues::default(),
            goroutines: Slab::default(),
            ps: Vec::new(),
            procs: spec.procs(),
            busy: 0,
            searching: 0,
            top_idle: None,
            held: None,
            sysmon: Sysmon::ASLEEP,
            unpaid_spell: None,
            collector: Collector::new(spec, now).map(Box::new),
            overhead: Overhead::new(spec, spec.procs()),
            surplus_cpu: Nanos::ZERO,
            now,
            setup: Box::new(Setup { spec: *spec, phases, before_restart: CpuStats::default() }),
        }
    }

    /// The same on a node with these neighbours. `key` is the root of their draws.
    pub fn beside(mut self, neighbours: &[Neighbour], key: StreamKey) -> Self {
        self.kernel.share(Node::new(&self.setup.spec, neighbours, self.setup.phases, key, self.now));
        self
    }

    /// Starts to fetch into the cache what an idle process touches as it wakes.
    #[inline]
    pub fn prefetch(&self) {
        self.kernel.prefetch();
        self.goroutines.prefetch();
        prefetch(self.ps.first());
    }

    /// GOMAXPROCS.
    pub fn procs(&self) -> u32 {
        self.procs
    }

    /// Makes a goroutine runnable. `owner` comes back in its [`Done`].
    pub fn wake(&mut self, now: Time, owner: u32, job: Job, cause: Wake) -> Goroutine {
        self.catch_up(now);
        let finds_idle_p = self.queues.is_empty() && self.can_wake_p();
        let cpu =
            self.overhead.inflate(job.work) + self.overhead.request(finds_idle_p) * (cause == Wake::Request).into();
        let throttled = Nanos::ZERO - self.kernel.stall_clock(now);
        let record = Record { owner, place: Place::Woken, cpu, left: cpu, alloc: job.alloc, throttled };
        let (goroutine, _) = self.goroutines.insert(record);
        if let (Wake::Spawn, Some(p)) = (cause, self.held) {
            // Other Ps are woken once the parent has shown whether it keeps its own.
            self.queues.push_next(p, goroutine);
            return Goroutine(goroutine);
        }
        // Most often nothing waits and a P is idle, so the queues can be skipped.
        if finds_idle_p
            && self.collector.is_none()
            && let Some(p) = self.wake_p(now)
        {
            self.queues.polled_at = now;
            self.ps[p as usize].slice_began = now;
            self.run(now, p, goroutine);
            return Goroutine(goroutine);
        }
        match cause {
            Wake::Request => self.queues.push_request(goroutine),
            Wake::Network => self.queues.push_network(goroutine),
            Wake::Timer | Wake::Spawn => self.queues.push_timer(goroutine),
        }
        self.spread_work(now);
        Goroutine(goroutine)
    }

    /// No job ends before this time, unless another call comes first. It is [`Time::NEVER`] for an idle process.
    #[inline]
    pub fn next_deadline(&self) -> Time {
        if self.busy == 0 {
            return Time::NEVER;
        }
        let deadline = self.kernel.next_end().min(self.kernel.next_chance());
        match &self.collector {
            Some(collector) if collector.wants_stop() => self.now,
            None if self.queues.is_empty() => deadline,
            _ => deadline.min(self.sysmon.next_visit()),
        }
    }

    /// The next job that has ended by `now`.
    #[inline]
    pub fn poll(&mut self, now: Time) -> Option<Done> {
        self.catch_up(now);
        loop {
            if self.collector.as_ref().is_some_and(|collector| collector.wants_stop()) {
                self.stop_the_world(now);
            }
            if self.kernel.next_end() > now {
                return None;
            }
            let p = self.kernel.next_to_end();
            let Task::Run(goroutine) = self.ps[p as usize].task else {
                self.end_runtime_task(now, p);
                continue;
            };
            self.held = Some(p);
            let Record { owner, cpu, throttled, .. } = self.goroutines[goroutine];
            let throttled = throttled + self.kernel.take_stalled(now, p);
            return Some(Done { owner, goroutine: Goroutine(goroutine), cpu, throttled });
        }
    }

    /// Gives the goroutine that `poll` returned another job, on the same P and in the same time slice.
    pub fn carry_on(&mut self, now: Time, Goroutine(goroutine): Goroutine, job: Job) {
        let p = self.held.take().expect("poll has just returned this goroutine");
        let cpu = self.overhead.inflate(job.work);
        let record = &mut self.goroutines[goroutine];
        (record.cpu, record.left, record.alloc, record.throttled) = (cpu, cpu, job.alloc, Nanos::ZERO);
        self.load(now, p, goroutine);
        self.spread_work(now);
    }

    /// The goroutine that `poll` returned ends or blocks.
    pub fn exit(&mut self, now: Time, Goroutine(goroutine): Goroutine) {
        let p = self.held.take().expect("poll has just returned this goroutine");
        self.goroutines.free(goroutine);
        self.schedule(now, p);
        self.spread_work(now);
    }

    /// What a goroutine's unfinished job has spent.
    pub fn so_far(&mut self, now: Time, Goroutine(goroutine): Goroutine) -> SoFar {
        self.catch_up(now);
        let Record { place, cpu, left, throttled, .. } = self.goroutines[goroutine];
        let (left, stalled) = match place {
            Place::On(p) => self.kernel.peek(now, p),
            _ => (left, self.kernel.stall_clock(now)),
        };
        SoFar { cpu: cpu - left, throttled: throttled + stalled }
    }

    /// Removes a goroutine, whatever it is doing.
    pub fn cancel(&mut self, now: Time, Goroutine(goroutine): Goroutine) {
        self.catch_up(now);
        let Place::On(p) = std::mem::replace(&mut self.goroutines[goroutine].place, Place::Cancelled) else { return };
        self.held.take_if(|held| *held == p);
        self.goroutines.free(goroutine);
        self.search(now, p);
    }

    /// Resizes the container in place. Only Go 1.25's GOMAXPROCS follows; the other rules wait for a restart.
    pub fn set_limit(&mut self, now: Time, millicores: Option<u32>) {
        self.catch_up(now);
        let spec = &mut self.setup.spec;
        spec.limit_millicores = millicores;
        if spec.gomaxprocs == Gomaxprocs::Go125 {
            self.procs = spec.procs();
        }
        self.overhead = Overhead::new(spec, self.procs);
        self.kernel.set_limit(now, spec);
        self.spread_work(now);
    }

    /// Drops every goroutine and starts afresh. The counters go on.
    pub fn restart(&mut self, now: Time) {
        let mut fresh = Self::new(&self.setup.spec, self.setup.phases, now);
        fresh.setup.before_restart = self.stats(now);
        fresh.kernel.recorder = self.kernel.recorder.take();
        fresh.kernel.share(self.kernel.vacate(now));
        *self = fresh;
    }

    /// The counters, from the start until `now`.
    pub fn stats(&mut self, now: Time) -> CpuStats {
        self.catch_up(now);
        let gc_cycles = self.collector.as_ref().map_or(0, |collector| collector.cycles);
        self.setup.before_restart + CpuStats { gc_cycles, surplus_cpu: self.surplus_cpu, ..self.kernel.stats(now) }
    }

    /// Records what each CPU does.
    pub fn record_spans(&mut self, recorder: Box<SpanRecorder>) {
        self.kernel.recorder = Some(recorder);
    }

    /// The recording, up to the latest call.
    pub fn take_spans(&mut self) -> Vec<CpuSpan> {
        self.stats(self.now);
        SpanRecorder::take(&mut self.kernel.recorder)
    }
}
