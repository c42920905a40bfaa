//! What the apiserver and the workloads share: the clock, the containers and the meters.

use super::containers::{Containers, Owner};
use super::event::Agenda;
use super::ids::{ContainerId, FiberId};
use super::meters::{Account, Meters};
use super::plan::Plan;
use crate::cpu::{Heap, Process, SharedCpu};
use crate::engine::{Id, StreamKey, Time};
use crate::measure::{Failure, Observer, Operation, Recording, Stop};
use crate::model::TaskId;

/// It is handed to every method that needs it, and its fields can be borrowed apart.
pub(super) struct Context<'a> {
    /// The root of all random streams.
    pub key: StreamKey,
    pub agenda: Agenda,
    pub containers: Containers,
    pub meters: Meters,
    pub observer: Option<&'a mut dyn Observer>,
    /// Whether there is an observer who wants to see every exchange.
    pub shows_exchanges: bool,
    has_ended: bool,
    stop: Option<Stop>,
}

impl<'a> Context<'a> {
    /// Its clock stands at the start of the warm-up.
    pub(super) fn new(plan: &Plan, seed: u64, recording: Recording, observer: Option<&'a mut dyn Observer>) -> Self {
        let (key, start) = (StreamKey::seed(seed), Time::ZERO - plan.model.warmup);
        Self {
            key,
            agenda: Agenda::new(start),
            containers: Containers::new(plan, key, start),
            meters: Meters::new(plan, recording),
            shows_exchanges: observer.as_ref().is_some_and(|observer| observer.wants_exchanges()),
            observer,
            has_ended: false,
            stop: None,
        }
    }

    #[inline(always)]
    pub(super) fn now(&self) -> Time {
        self.agenda.now()
    }

    /// Calls a replica's Go process.
    #[inline(always)]
    pub(super) fn process<T>(&mut self, container: ContainerId, call: impl FnOnce(&mut Process, Time) -> T) -> T {
        self.containers.process(container, &mut self.agenda, call)
    }

    /// Calls an apiserver's CPU.
    #[inline(always)]
    pub(super) fn server_cpu<T>(&mut self, container: ContainerId, call: impl FnOnce(&mut SharedCpu, Time) -> T) -> T {
        self.containers.server(container, &mut self.agenda, call)
    }

    /// Changes a container's heap, if it has one. Above its limit, the container is killed after the present event.
    pub(super) fn change_heap(&mut self, container: ContainerId, change: impl FnOnce(&mut Heap)) {
        let now = self.now();
        match self.containers.change_heap(container, &mut self.agenda, change) {
            Some((Owner::Instance(instance), heap)) => self.meters.note_server_memory(instance, heap, now),
            Some((Owner::Replica(_), heap)) => {
                let heap = *heap;
                self.meters.note_client_memory(self.containers.workload_of(container), &heap);
            }
            None => {}
        }
    }

    /// Counts an operation that has ended. Its account must be booked up to now.
    #[inline(always)]
    pub(super) fn operation_ended(
        &mut self,
        id: FiberId,
        task: TaskId,
        account: &Account,
        result: Result<(), Failure>,
    ) {
        self.meters.operation_ended(task, account, self.now(), result);
        if self.shows_exchanges {
            self.show_operation(id, task, account, result.is_ok());
        }
    }

    #[cold]
    fn show_operation(&mut self, id: FiberId, task: TaskId, Account { arrived, spent, .. }: &Account, succeeded: bool) {
        let operation = Operation { name: id.number(), task, arrived: *arrived, ended: self.now(), succeeded, spent };
        self.observer.iter_mut().for_each(|observer| observer.operation(&operation));
    }

    /// A loop that starts many operations asks this, so that it ends with the run.
    #[inline(always)]
    pub(super) fn is_running(&self) -> bool {
        !(self.has_ended | self.meters.is_done())
    }

    /// Ends the run as planned, whatever is still in progress.
    pub(super) fn end(&mut self) {
        self.has_ended = true;
    }

    /// Ends the run early, with what it has.
    #[cold]
    pub(super) fn stop(&mut self, why: Stop) {
        if self.is_running() {
            self.stop = Some(why);
            self.end();
        }
    }

    /// Why the run was cut short, if it was.
    pub(super) fn stopped(&self) -> Option<Stop> {
        self.stop
    }
}
