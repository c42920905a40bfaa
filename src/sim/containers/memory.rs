//! A container's heap, and the kubelet's part when that passes the memory limit.

use super::{Container, Containers, Owner};
use crate::cpu::{Heap, MemorySpec};
use crate::engine::{Alarm, Nanos};
use crate::sim::event::{Agenda, Event};
use crate::sim::ids::ContainerId;

pub(super) struct Memory {
    pub heap: Heap,
    /// A container is killed between events, since it may be in the middle of anything.
    kill: Alarm,
}

impl Memory {
    pub(super) fn new(spec: MemorySpec) -> Box<Self> {
        Box::new(Self { heap: Heap::new(spec), kill: Alarm::OFF })
    }

    pub(super) fn clear(&mut self) {
        self.heap = Heap::new(self.heap.spec());
        self.kill = Alarm::OFF;
    }
}

impl Containers {
    /// None for a replica without a memory table.
    #[inline(always)]
    pub(crate) fn heap(&self, id: ContainerId) -> Option<&Heap> {
        self.all[id].memory.as_ref().map(|memory| &memory.heap)
    }

    /// Changes a container's heap, if it has one that is not already doomed. Returns the heap as it then is.
    pub(crate) fn change_heap(
        &mut self,
        id: ContainerId,
        agenda: &mut Agenda,
        change: impl FnOnce(&mut Heap),
    ) -> Option<(Owner, &Heap)> {
        let container = &mut self.all[id];
        let memory = container.memory.as_mut().filter(|memory| memory.kill == Alarm::OFF)?;
        change(&mut memory.heap);
        if memory.heap.is_over_limit() {
            memory.kill = agenda.schedule(agenda.now(), Event::OutOfMemory(id));
        }
        Some((container.owner, &memory.heap))
    }

    /// Handles [`Event::OutOfMemory`]. Unless the event is stale, it returns who must stop, and for how long.
    pub(crate) fn on_out_of_memory(&mut self, id: ContainerId, agenda: &Agenda) -> Option<(Owner, Nanos)> {
        let Container { owner, memory, .. } = &self.all[id];
        memory.as_ref().filter(|memory| memory.kill.is_ringing(agenda))?;
        Some((*owner, self.back_off(id, agenda.now())))
    }
}
