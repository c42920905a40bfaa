//! The load balancer, which moves waiting threads to CPUs with less weight on them.

use super::{Node, OWN, State};

impl Node {
    /// At a tick, each CPU with several threads offers one to the CPU with the least load.
    pub(super) fn balance(&mut self) {
        let (mut from, mut lightest) = (0, None);
        while let Some(cpu) = self.contended.first_from(from) {
            from = cpu + 1;
            let to = *lightest.get_or_insert_with(|| self.lightest());
            if self.move_one(cpu, to) {
                lightest = None;
            }
        }
    }

    fn lightest(&self) -> u32 {
        let loads = (0..self.cpus.len() as u32).map(|cpu| (self.load(cpu), cpu));
        loads.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, cpu)| cpu)
    }

    /// An idle CPU takes the first waiting thread that it finds.
    pub(super) fn pull(&mut self, to: u32) {
        let mut from = 0;
        while let Some(cpu) = self.contended.first_from(from)
            && !self.move_one(cpu, to)
        {
            from = cpu + 1;
        }
    }

    /// Moves a waiting thread, if that makes the two loads more even.
    fn move_one(&mut self, from: u32, to: u32) -> bool {
        let (gap, target) = (self.load(from) - self.load(to), &self.cpus[to as usize]);
        let may_move = |&id: &usize| {
            let thread = &self.threads[id];
            let is_worth_it = target.threads.is_empty() || gap > self.weight(id) * (1.0 + 1e-9);
            let is_barred = thread.group == OWN && target.is_barred;
            thread.state == State::Runnable && !self.is_running(id) && is_worth_it && !is_barred
        };
        let Some(id) = self.cpus[from as usize].threads.iter().copied().find(may_move) else { return false };
        self.dequeue(id, State::Asleep);
        self.enqueue(id, to);
        if let Some(own) = id.checked_sub(self.first_own) {
            self.moved.insert(own as u32);
        }
        self.keep_busy(to);
        true
    }
}
