//! Lets fibers run and sleep. Where a workload has a CPU table, a fiber needs a P to do anything at all, so a
//! throttled client can neither send a request nor read its answer.

use super::fiber::Pause;
use super::{Blocked, Workloads};
use crate::cpu::{SoFar, Wake};
use crate::engine::{Id, Nanos};
use crate::measure::Cause;
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::{ContainerId, FiberId};
use crate::sim::meters::Stretch;
use crate::sim::protocol::Server;

/// One event runs at most this many goroutines, so that the event loop can notice a closed loop that takes no time.
const GOROUTINES_IN_AN_EVENT: usize = 8;

impl<'a> Workloads<'a> {
    /// Lets a fiber go on, once the present event is dealt with and the fiber has a P.
    #[inline(always)]
    pub(super) fn resume(&mut self, id: FiberId, wake: Wake, cx: &mut Context) {
        let fiber = &mut self.fibers[id];
        if fiber.task.has_process {
            self.wake_goroutine(id, wake, cx);
        } else {
            fiber.blocked = Blocked::Ready;
            self.ready.push(id);
        }
    }

    #[inline(never)]
    pub(super) fn wake_goroutine(&mut self, id: FiberId, wake: Wake, cx: &mut Context) {
        let fiber = &mut self.fibers[id];
        let (job, container) = (fiber.take_job(), self.replicas[fiber.replica].container);
        fiber.blocked = Blocked::Cpu(cx.process(container, |process, now| process.wake(now, id.number(), job, wake)));
    }

    /// Whether some fiber must run before the next event.
    #[inline(always)]
    pub(crate) fn has_ready_fiber(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Runs the first fiber that needs no P, if there is one.
    #[inline(always)]
    pub(crate) fn run_ready_fiber(&mut self, server: &mut impl Server<'a>, cx: &mut Context) {
        if let Some(id) = self.ready.pop()
            && self.advance(id, server, cx) == Pause::Compute
        {
            self.compute_plainly(id, cx);
        }
    }

    /// Without a CPU table, a CPU step is a plain delay.
    #[inline(never)]
    fn compute_plainly(&mut self, id: FiberId, cx: &mut Context) {
        let job = self.fibers[id].take_job();
        cx.meters.computed_plainly(self.fibers[id].task.workload, job.work);
        self.sleep(id, job.work, Cause::Cpu, cx);
    }

    /// Runs the fibers whose goroutines have finished their jobs.
    #[inline(always)]
    pub(crate) fn on_cpu(&mut self, container: ContainerId, server: &mut impl Server<'a>, cx: &mut Context) {
        let now = cx.now();
        let mut process = cx.containers.polled_process(container);
        for _ in 0..GOROUTINES_IN_AN_EVENT {
            let Some(done) = process.poll(now) else { return };
            let id = FiberId::from_number(done.owner);
            self.fibers[id]
                .account
                .book(Stretch::on_client_cpu(SoFar { cpu: done.cpu, throttled: done.throttled }), now);
            let pause = self.advance(id, server, cx);
            process = cx.containers.polled_process(container);
            match pause {
                Pause::Compute => {
                    let fiber = &mut self.fibers[id];
                    fiber.blocked = Blocked::Cpu(done.goroutine);
                    process.carry_on(now, done.goroutine, fiber.take_job());
                }
                Pause::Yield => process.exit(now, done.goroutine),
            }
        }
    }

    pub(super) fn sleep(&mut self, id: FiberId, time: Nanos, cause: Cause, cx: &mut Context) -> Pause {
        let fiber = &mut self.fibers[id];
        fiber.blocked = Blocked::Timer(cause);
        fiber.timer = cx.agenda.schedule(cx.now() + time, Event::Wake(id));
        Pause::Yield
    }

    /// A sleep ends, or a key's back-off in a work queue.
    #[inline(never)]
    pub(crate) fn on_wake(&mut self, id: FiberId, cx: &mut Context) {
        let fiber = &mut self.fibers[id];
        if !fiber.timer.is_ringing(&cx.agenda) {
            return;
        }
        if let Blocked::Timer(cause) = fiber.blocked {
            fiber.book(cause, cx.now());
            self.resume(id, Wake::Timer, cx);
        } else {
            self.unpark(id, cx);
        }
    }
}
