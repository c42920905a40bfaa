//! Beside neighbours, the [`Node`] places the threads and gives out the turns, and the kernel follows it.

use super::{Cpu, Kernel};
use crate::cpu::node::Node;
use crate::engine::Time;

impl Kernel {
    /// No thread may be started yet.
    pub(crate) fn share(&mut self, node: Option<Box<Node>>) {
        if node.is_some() {
            self.cpus.resize(self.node_cores as usize, Cpu::default());
            self.ends.grow(self.cpus.len());
        }
        self.node = node;
    }

    /// Gives up the node, for the container's successor.
    pub(crate) fn vacate(&mut self, now: Time) -> Option<Box<Node>> {
        self.node.iter_mut().for_each(|node| node.restart(now));
        self.node.take()
    }

    #[inline(always)]
    pub(super) fn follow_node(&mut self, now: Time) {
        if self.node.is_some() {
            self.follow_moves_and_turns(now);
        }
    }

    /// A move can throttle a CPU, and so lead to further moves. Turns are read once all have been made.
    #[inline(never)]
    fn follow_moves_and_turns(&mut self, now: Time) {
        while let Some(node) = &mut self.node {
            if let Some(thread) = node.next_moved() {
                let (from, to) = (self.threads[thread as usize].cpu, node.cpu_of(thread));
                self.leave(now, thread, from);
                self.join(now, thread, to);
            } else if let Some(index) = node.next_changed() {
                let running = node.running_on(index);
                self.settle(now, index);
                let cpu = &mut self.cpus[index as usize];
                (cpu.first, cpu.displaced) = (running.unwrap_or(cpu.first), running.is_none());
                self.plan(index);
            } else {
                return;
            }
        }
    }
}
