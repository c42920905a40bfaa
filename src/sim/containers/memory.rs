//! A container's heap, and the kubelet's part when that passes the memory limit.

use super::{Containers, Owner};
use crate::cpu::{Heap, MemorySpec};
use crate::engine::{Alarm, Backoff, Nanos, Time};
use crate::sim::event::{Agenda, Event};
use crate::sim::ids::ContainerId;

const CRASH_LOOP: Backoff = Backoff { first: Nanos::secs(10), longest: Nanos::secs(300) };
/// The back-off starts afresh once a container has gone this long without a kill.
const CRASH_LOOP_RESETS_AFTER: Nanos = Nanos::secs(600);

pub(super) struct Memory {
    pub heap: Heap,
    /// A container is killed between events, since it may be in the middle of anything.
    kill: Alarm,
    /// The kills in a row, and when it started after the last.
    kills: u32,
    restarted: Time,
}

impl Memory {
    pub(super) fn new(spec: MemorySpec) -> Box<Self> {
        Box::new(Self { heap: Heap::new(spec), kill: Alarm::OFF, kills: 0, restarted: Time::ZERO })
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
        let (now, container) = (agenda.now(), &mut self.all[id]);
        let memory = container.memory.as_mut().filter(|memory| memory.kill.is_ringing(agenda))?;
        let earlier = if now - memory.restarted > CRASH_LOOP_RESETS_AFTER { 0 } else { memory.kills };
        let down = CRASH_LOOP.after(earlier);
        (memory.kills, memory.restarted) = (earlier + 1, now + down);
        Some((container.owner, down))
    }
}
