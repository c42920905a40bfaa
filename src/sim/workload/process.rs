//! Puts fibers on their replica's CPU. Where a workload has a CPU table, a fiber needs a P to do anything at all, so
//! a throttled client can neither send a request nor read its answer.

use super::{Blocked, Fiber, FiberId, Pause, Ready, ReplicaId};
use crate::cpu::{CpuSpec, Goroutine, Phases, Wake};
use crate::engine::{Nanos, StreamKey, Time};
use crate::measure::Cause;
use crate::model::WorkloadId;
use crate::sim::world::{Event, World};

/// The phases that a CPU table leaves open.
pub fn draw_phases(spec: &CpuSpec, key: StreamKey) -> Phases {
    let phase =
        |given: Option<Nanos>, name, length| given.unwrap_or_else(|| key.named(name).between(Nanos::ZERO, length));
    Phases { period: phase(spec.period_phase, "period", spec.period), tick: phase(spec.tick_phase, "tick", spec.tick) }
}

impl Fiber<'_> {
    /// Puts it on the ready list, unless it needs a P first. Says whether it does.
    #[inline(always)]
    pub fn needs_goroutine(&mut self, id: FiberId, ready: &mut Ready) -> bool {
        if self.task.has_process {
            return true;
        }
        self.blocked = Blocked::Ready;
        ready.push(id);
        false
    }
}

impl World<'_> {
    /// Lets a fiber go on, once the present event is dealt with and it has a P.
    #[inline(always)]
    pub fn resume(&mut self, id: FiberId, wake: Wake) {
        if self.fibers[id].needs_goroutine(id, &mut self.ready) {
            self.wake_goroutine(id, wake);
        }
    }

    #[inline(never)]
    pub fn wake_goroutine(&mut self, id: FiberId, wake: Wake) {
        let job = self.fibers[id].take_job();
        let (now, replica) = (self.now(), self.fibers[id].replica);
        if let Some(process) = &mut self.replicas[replica as usize].process {
            self.fibers[id].blocked = Blocked::Cpu(process.wake(now, id, job, wake));
        }
        self.arm_process(replica);
    }

    /// Without a CPU table, CPU steps are plain delays.
    #[inline(always)]
    pub fn run_without_process(&mut self, id: FiberId) {
        if let Pause::Compute = self.advance(id) {
            self.compute_plainly(id);
        }
    }

    #[inline(never)]
    fn compute_plainly(&mut self, id: FiberId) {
        let job = self.fibers[id].take_job();
        if self.meters.in_window {
            let workload = self.replicas[self.fibers[id].replica as usize].workload;
            self.meters.plain_cpu_s[workload as usize] += job.work.as_secs();
        }
        self.sleep(id, job.work, Cause::Cpu);
    }

    #[inline(never)]
    pub fn on_process(&mut self, replica: ReplicaId) {
        let now = self.now();
        if self.replicas[replica as usize].alarm != now {
            return;
        }
        // The alarm stays at `now` meanwhile, so that no wake-up schedules an event for what this loop will see.
        // Its bound lets the event loop notice a closed loop that takes no time.
        for _ in 0..8 {
            let Some(done) = self.replicas[replica as usize].process.as_mut().and_then(|it| it.poll(now)) else {
                break;
            };
            let parts = [(Cause::Cpu, done.cpu), (Cause::CfsThrottled, done.throttled)];
            self.fibers[done.owner].charge_parts(parts, Cause::RunQueue, now);
            let pause = self.advance(done.owner);
            let Some(process) = &mut self.replicas[replica as usize].process else { break };
            match pause {
                Pause::Compute => {
                    let fiber = &mut self.fibers[done.owner];
                    fiber.blocked = Blocked::Cpu(done.goroutine);
                    process.carry_on(now, done.goroutine, fiber.take_job());
                }
                Pause::Yield => process.exit(now, done.goroutine),
            }
        }
        self.replicas[replica as usize].alarm = Time::NEVER;
        self.arm_process(replica);
    }

    #[inline(always)]
    pub fn arm_process(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id as usize];
        let deadline = replica.process.as_ref().map_or(Time::NEVER, |process| process.next_deadline());
        if deadline < replica.alarm {
            replica.alarm = deadline;
            self.agenda.schedule(deadline, Event::Process(id));
        }
    }

    pub fn cancel_goroutine(&mut self, replica: ReplicaId, goroutine: Goroutine) {
        if let Some(process) = &mut self.replicas[replica as usize].process {
            process.cancel(self.agenda.now(), goroutine);
        }
        self.arm_process(replica);
    }

    pub fn limit_workload(&mut self, workload: WorkloadId, millicores: Option<u32>) {
        self.fleets[workload].millicores = millicores;
        for replica in self.fleets[workload].replicas() {
            if let Some(process) = &mut self.replicas[replica as usize].process {
                process.set_limit(self.agenda.now(), millicores);
            }
            self.arm_process(replica);
        }
    }
}
