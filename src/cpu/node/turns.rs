//! Whose turn it is on one CPU. A thread may run ahead of its share, and then waits until the others have caught up.

use super::{Node, OWN, State};
use crate::cpu::kernel::TURN;

/// How often a thread that wakes without debt takes its CPU at once.
const PREEMPTS: f64 = 0.85;
/// A lag of less than a microsecond is rounding.
const LEAST_DEBT: f64 = 1e3;

impl Node {
    pub(super) fn weight(&self, id: usize) -> f64 {
        let group = &self.groups[self.threads[id].group];
        group.shares / f64::from(group.queued)
    }

    pub(super) fn load(&self, cpu: u32) -> f64 {
        self.cpus[cpu as usize].threads.iter().map(|&id| self.weight(id)).sum()
    }

    pub(super) fn is_running(&self, id: usize) -> bool {
        self.cpus[self.threads[id].cpu as usize].running == Some(id)
    }

    fn has_debt(&self, id: usize) -> bool {
        self.threads[id].lag < -LEAST_DEBT
    }

    /// Divides some lag among the threads of a CPU, by their weights.
    pub(super) fn share_out(&mut self, cpu: u32, lag: f64) {
        let per_weight = lag / self.load(cpu);
        for place in 0..self.cpus[cpu as usize].threads.len() {
            let id = self.cpus[cpu as usize].threads[place];
            self.threads[id].lag += per_weight * self.weight(id);
        }
    }

    /// A thread in debt keeps its CPU. Any other goes to an idle one if it can.
    pub(super) fn wake_thread(&mut self, id: usize) {
        let last = self.threads[id].cpu;
        if self.threads[id].state == State::Indebted {
            self.threads[id].state = State::Runnable;
            self.try_to_preempt(id);
        } else {
            self.arrive(id, self.idle.first_from(last).or_else(|| self.idle.first_from(0)).unwrap_or(last));
        }
    }

    pub(super) fn arrive(&mut self, id: usize, cpu: u32) {
        if self.threads[id].group == OWN && self.cpus[cpu as usize].is_barred {
            (self.threads[id].state, self.threads[id].cpu) = (State::Throttled, cpu);
        } else {
            self.enqueue(id, cpu);
            self.try_to_preempt(id);
        }
    }

    fn try_to_preempt(&mut self, id: usize) {
        let cpu = self.threads[id].cpu;
        self.changed.insert(cpu);
        self.luck = self.luck.child(0);
        if self.cpus[cpu as usize].running.is_none() || (!self.has_debt(id) && self.luck.unit() < PREEMPTS) {
            self.give_turn(cpu, Some(id));
        }
    }

    pub(super) fn put_to_sleep(&mut self, id: usize) {
        let cpu = self.threads[id].cpu;
        match self.threads[id].state {
            State::Runnable if self.has_debt(id) => {
                self.threads[id].state = State::Indebted;
                self.end_turn_of(id);
            }
            State::Runnable => self.dequeue(id, State::Asleep),
            State::Throttled => self.threads[id].state = State::Asleep,
            State::Asleep | State::Indebted => {}
        }
        self.keep_busy(cpu);
    }

    pub(super) fn enqueue(&mut self, id: usize, cpu: u32) {
        let thread = &mut self.threads[id];
        (thread.state, thread.cpu) = (State::Runnable, cpu);
        self.groups[thread.group].queued += 1;
        self.cpus[cpu as usize].threads.push(id);
        self.note_length(cpu);
    }

    /// The thread's lag passes to those that stay.
    pub(super) fn dequeue(&mut self, id: usize, state: State) {
        self.end_turn_of(id);
        let thread = &mut self.threads[id];
        let (cpu, lag) = (thread.cpu, std::mem::take(&mut thread.lag));
        thread.state = state;
        self.groups[thread.group].queued -= 1;
        self.cpus[cpu as usize].threads.retain(|&other| other != id);
        self.share_out(cpu, lag);
        self.note_length(cpu);
    }

    fn note_length(&mut self, cpu: u32) {
        let length = self.cpus[cpu as usize].threads.len();
        self.idle.set(cpu, length == 0);
        self.contended.set(cpu, length > 1);
        self.changed.insert(cpu);
        if length > 1 {
            self.tick.ensure_started(self.now);
        }
    }

    fn end_turn_of(&mut self, id: usize) {
        if self.is_running(id) {
            self.give_turn(self.threads[id].cpu, None);
        }
    }

    fn give_turn(&mut self, cpu: u32, next: Option<usize>) {
        let queue = &mut self.cpus[cpu as usize];
        queue.turn_began = self.now;
        let before = std::mem::replace(&mut queue.running, next);
        before.into_iter().for_each(|id| self.groups[self.threads[id].group].running -= 1);
        next.into_iter().for_each(|id| self.groups[self.threads[id].group].running += 1);
        self.changed.insert(cpu);
    }

    /// Finds a thread for a CPU that runs none.
    pub(super) fn keep_busy(&mut self, cpu: u32) {
        if self.cpus[cpu as usize].running.is_none() {
            self.pick(cpu);
        }
        if self.cpus[cpu as usize].running.is_none() {
            self.pull(cpu);
        }
    }

    /// The thread that is owed most for its weight runs next. If that one is asleep, its debt is paid, and it leaves.
    fn pick(&mut self, cpu: u32) {
        loop {
            let owed = |&id: &usize| self.threads[id].lag / self.weight(id);
            let next = self.cpus[cpu as usize].threads.iter().copied().max_by(|a, b| owed(a).total_cmp(&owed(b)));
            match next {
                Some(id) if self.threads[id].state == State::Indebted => self.dequeue(id, State::Asleep),
                _ => return self.give_turn(cpu, next),
            }
        }
    }

    pub(super) fn end_turns(&mut self) {
        let mut from = 0;
        while let Some(cpu) = self.contended.first_from(from) {
            from = cpu + 1;
            if self.now - self.cpus[cpu as usize].turn_began >= TURN {
                self.pick(cpu);
            }
        }
    }
}
