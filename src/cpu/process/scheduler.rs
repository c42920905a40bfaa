//! What the Go runtime does between calls: waking Ps, finding them work, preempting, and stopping the world.

use super::{P, Place, Process, Task};
use crate::cpu::collector::Worker;
use crate::cpu::sysmon::{POLL_AFTER, Sysmon};
use crate::engine::{Nanos, Time};

impl Process {
    /// Passes the ticks, boundaries and visits up to `now`. None of them can make a job end before the deadline.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, now: Time) {
        self.now = now;
        while self.kernel.next_timer().min(self.sysmon.next_visit()) <= now {
            self.fire_timer();
        }
    }

    #[inline(never)]
    fn fire_timer(&mut self) {
        let (timer, visit) = (self.kernel.next_timer(), self.sysmon.next_visit());
        if timer <= visit {
            self.kernel.fire_timer(timer);
        } else if self.kernel.is_stalled() {
            self.sysmon.postpone(self.kernel.next_release());
        } else {
            self.visit(visit);
        }
    }

    /// Sysmon polls a neglected network, and preempts what it saw running on its last visit.
    fn visit(&mut self, now: Time) {
        let last_visit = self.sysmon.visit();
        if now - self.queues.polled_at > POLL_AFTER {
            self.queues.poll_network(now);
        }
        if let Some(p) = self.kernel.first_running_from(0) {
            self.kernel.charge(p, self.overhead.visit());
        }
        let mut from = 0;
        while let Some(p) = self.kernel.first_running_from(from) {
            from = p + 1;
            self.pay_for_fast_polling(now, p);
            let P { task, slice_began } = self.ps[p as usize];
            if let Task::Run(goroutine) = task
                && Some(slice_began) <= last_visit
            {
                self.unload(now, p, goroutine);
                self.queues.push_global(goroutine);
                self.schedule(now, p);
            }
        }
        self.spread_work(now);
    }

    #[inline]
    fn pay_for_fast_polling(&mut self, now: Time, p: u32) {
        if let Some(began) = self.unpaid_spell.take() {
            self.kernel.charge(p, self.overhead.fast_polling(now - self.kernel.stall_clock(now) - began));
        }
    }

    /// Every P must run to a stop before any goes on, so one throttled thread holds up all.
    #[cold]
    pub(super) fn stop_the_world(&mut self, now: Time) {
        self.collector.iter_mut().for_each(|collector| collector.announce_stop());
        for p in 0..self.ps.len() as u32 {
            if let Task::Run(goroutine) = self.ps[p as usize].task {
                self.unload(now, p, goroutine);
                self.queues.push_next(p, goroutine);
                self.search(now, p);
            }
        }
    }

    #[inline(never)]
    pub(super) fn end_runtime_task(&mut self, now: Time, p: u32) {
        match (self.ps[p as usize].task, &mut self.collector) {
            (Task::Mark(worker), Some(collector)) => collector.finish_chunk(worker),
            _ => self.searching -= 1,
        }
        self.schedule(now, p);
        self.spread_work(now);
    }

    /// Go wakes one P at a time, so one that is throttled on its way keeps the others asleep.
    #[inline]
    pub(super) fn can_wake_p(&self) -> bool {
        self.busy < self.procs && self.searching == 0
    }

    /// Wakes idle Ps for as long as there is work for them.
    #[inline(always)]
    pub(super) fn spread_work(&mut self, now: Time) {
        while self.has_work() && self.can_wake_p() {
            self.wake_p_to_schedule(now);
        }
    }

    #[inline(always)]
    fn has_work(&self) -> bool {
        match &self.collector {
            Some(collector) => !collector.is_stopping() && (collector.has_work() || !self.queues.is_empty()),
            None => !self.queues.is_empty(),
        }
    }

    #[inline(never)]
    fn wake_p_to_schedule(&mut self, now: Time) {
        if let Some(p) = self.wake_p(now) {
            self.ps[p as usize].slice_began = now;
            self.schedule(now, p);
        }
    }

    /// Starts an idle P's thread. If that cannot run at once, the P is left searching and is not returned.
    #[inline(always)]
    pub(super) fn wake_p(&mut self, now: Time) -> Option<u32> {
        let p = self.top_idle.unwrap_or_else(|| self.add_p());
        if let Task::Idle { below } = self.ps[p as usize].task {
            self.top_idle = below;
        }
        if self.busy == 0 {
            self.sysmon = Sysmon::woken(now);
            self.unpaid_spell = Some(now - self.kernel.stall_clock(now));
        }
        self.busy += 1;
        self.kernel.start(now, p);
        if !self.kernel.is_running(p) {
            self.search(now, p);
            return None;
        }
        Some(p)
    }

    #[cold]
    fn add_p(&mut self) -> u32 {
        self.kernel.add_thread();
        self.ps.push(P { task: Task::Idle { below: None }, slice_began: self.now });
        self.ps.len() as u32 - 1
    }

    pub(super) fn search(&mut self, now: Time, p: u32) {
        self.ps[p as usize].task = Task::Search;
        self.searching += 1;
        self.kernel.assign(now, p, Nanos::ZERO);
    }

    /// Finds a P its next task, or puts it to sleep.
    #[inline]
    pub(super) fn schedule(&mut self, now: Time, p: u32) {
        if let Some(collector) = &mut self.collector
            && collector.is_stopping()
        {
            if self.busy > 1 {
                return self.park(now, p);
            }
            collector.world_stopped(now, self.procs);
        }
        let employed = self.busy <= self.procs
            && (self.mark(now, p, Worker::Reserved) || self.run_next(now, p) || self.mark(now, p, Worker::Idle));
        if !employed {
            self.park(now, p);
        }
    }

    #[inline]
    fn mark(&mut self, now: Time, p: u32, worker: Worker) -> bool {
        let Some(chunk) = self.collector.as_mut().and_then(|collector| collector.claim(now, worker, self.procs)) else {
            return false;
        };
        self.ps[p as usize] = P { task: Task::Mark(worker), slice_began: now };
        self.kernel.assign(now, p, chunk);
        true
    }

    #[inline]
    fn run_next(&mut self, now: Time, p: u32) -> bool {
        while let Some(pick) = self.queues.pick(now, p, self.procs) {
            if self.goroutines[pick.goroutine].place == Place::Cancelled {
                self.goroutines.free(pick.goroutine);
                continue;
            }
            if !pick.inherits_slice {
                self.ps[p as usize].slice_began = now;
            }
            self.run(now, p, pick.goroutine);
            return true;
        }
        false
    }

    #[inline(always)]
    fn park(&mut self, now: Time, p: u32) {
        self.busy -= 1;
        if self.busy == 0 {
            self.sysmon = Sysmon::ASLEEP;
            self.pay_for_fast_polling(now, p);
        }
        self.ps[p as usize].task = Task::Idle { below: self.top_idle.replace(p) };
        self.kernel.stop(now, p);
    }

    /// Moves a goroutine from the queues to a P.
    #[inline(always)]
    pub(super) fn run(&mut self, now: Time, p: u32, goroutine: u32) {
        let record = &mut self.goroutines[goroutine];
        record.throttled += self.kernel.stall_clock(now);
        if std::mem::replace(&mut record.place, Place::On(p)) == Place::Woken {
            let waste = self.overhead.surplus(self.queues.len());
            self.kernel.charge(p, waste);
            self.surplus_cpu += waste;
        }
        self.ps[p as usize].task = Task::Run(goroutine);
        // What the thread stalled before is not this goroutine's.
        self.kernel.take_stalled(now, p);
        self.load(now, p, goroutine);
    }

    /// Gives a P's thread the rest of its goroutine's job.
    #[inline(always)]
    pub(super) fn load(&mut self, now: Time, p: u32, goroutine: u32) {
        let record = &mut self.goroutines[goroutine];
        if let Some(collector) = &mut self.collector
            && record.alloc > 0
        {
            let assist = collector.allocate(now, std::mem::take(&mut record.alloc), self.procs);
            record.cpu += assist;
            record.left += assist;
        }
        self.kernel.assign(now, p, record.left);
    }

    /// Takes a goroutine off its P, on its way to a queue.
    fn unload(&mut self, now: Time, p: u32, goroutine: u32) {
        let record = &mut self.goroutines[goroutine];
        record.place = Place::Preempted;
        record.left = self.kernel.assign(now, p, Nanos::ZERO);
        record.throttled += self.kernel.take_stalled(now, p) - self.kernel.stall_clock(now);
    }
}
