//! What an observer is shown: every exchange, and snapshots of the servers and containers. Nothing here disturbs a run.

use crate::apf::Seats;
use crate::cpu::CpuSpec;
use crate::engine::{Nanos, Time};
use crate::measure::{Container, Ending, Exchange, Occupant, Phase, Snapshot};
use crate::sim::server::{RequestId, State};
use crate::sim::world::{Event, NONE, World};

/// A snapshot is the first event this long after its time, so it sees all that happened at that time and no more.
const LAG: Nanos = Nanos(1);

impl World<'_> {
    /// Must come before any other event is scheduled.
    pub fn schedule_snapshots(&mut self) {
        for at in self.observer.iter().flat_map(|observer| observer.snapshot_times()) {
            self.agenda.schedule(at + LAG, Event::Snapshot);
        }
    }

    pub fn on_snapshot(&mut self) {
        self.show_snapshot(self.now() - LAG, false);
    }

    #[inline(always)]
    pub fn note_exchange(&mut self, id: RequestId, ending: Ending) {
        if self.meters.wants_exchanges {
            self.show_exchange(id, ending);
        }
    }

    pub fn close_observer(&mut self) {
        if self.meters.wants_exchanges {
            self.requests.slots().for_each(|id| self.show_exchange(id, Ending::Unfinished));
            self.show_snapshot(self.now(), true);
        }
    }

    #[cold]
    fn show_exchange(&mut self, id: RequestId, ending: Ending) {
        if !matches!(self.requests[id].state, State::Free | State::Lingering)
            && let Some(observer) = self.observer.take()
        {
            observer.exchange(&self.exchange(id, ending));
            self.observer = Some(observer);
        }
    }

    #[cold]
    fn show_snapshot(&mut self, at: Time, is_last: bool) {
        let Some(observer) = self.observer.take() else { return };
        let snapshot = Snapshot {
            at,
            is_last,
            servers: self.instances.iter().map(|instance| instance.up_since.map(|_| &instance.apf)).collect(),
            occupants: self.requests.slots().filter_map(|id| self.occupant(id)).collect(),
            containers: self.containers(),
        };
        if observer.snapshot(&snapshot).is_break() {
            self.stop("its observer stopped it".into());
        }
        self.observer = Some(observer);
    }

    fn exchange(&self, id: RequestId, ending: Ending) -> Exchange<'_> {
        let (now, request) = (self.now(), &self.requests[id]);
        let (site, flow) = (request.site, self.routes.flow(request.route));
        let handling = now - request.handled_from.min(now);
        let in_sli = match ending {
            Ending::Rejected(_) | Ending::Lost => false,
            Ending::Unfinished => handling > site.threshold,
            _ => site.sli.is_some(),
        };
        Exchange {
            kind: (site.id, flow.map_or(NONE, |(id, _)| id)),
            task: &self.plan.model.tasks[site.task],
            replica: request.replica,
            instance: request.instance,
            method: site.request.method,
            url: &site.url,
            request: &site.info,
            flow: flow.map(|(_, flow)| flow),
            in_window: request.counted,
            arrived: request.arrived,
            dispatched: request.executing.then(|| request.seats.map_or(request.arrived, Seats::since)),
            ended: now,
            sli: in_sli.then_some(handling),
            seats: request.seats.map_or(0, Seats::width),
            ending,
            answered: request.client != NONE,
        }
    }

    fn occupant(&self, id: RequestId) -> Option<Occupant<'_>> {
        let request = &self.requests[id];
        let queues = |level| &self.instances[request.instance as usize].apf.level(level).queues;
        let holder = || request.seats.map(|seats| queues(seats.level()).find_holder(seats));
        let (phase, (queue, work)) = match request.state {
            State::Free => return None,
            State::Queued(waiter) => (Phase::Waiting, queues(waiter.level()).find_waiter(waiter)),
            State::Lingering => (Phase::Lingering, holder()?),
            _ => (Phase::Running, holder()?),
        };
        let so_far = self.exchange(id, Ending::Unfinished);
        Some(Occupant { owner: id, phase, queue, work, flow: so_far.flow?, so_far })
    }

    /// Reading a CPU's counters moves its clock and so its rounding, which is why a copy is read.
    fn containers(&self) -> Vec<Container<'_>> {
        let (now, model) = (self.now(), self.plan.model);
        let servers = self.instances.iter().zip(0..).map(|(instance, replica)| Container {
            workload: None,
            replica,
            cpu: CpuSpec { limit_millicores: self.meters.server_millicores, ..model.apiserver.cpu },
            stats: instance.cpu.clone().stats(now),
        });
        let replicas = self.replicas.iter().filter_map(|replica| {
            let (workload, fleet) =
                (&model.workloads[replica.workload as usize], &self.fleets[replica.workload as usize]);
            let process = replica.process.as_ref().filter(|_| replica.index < fleet.size)?;
            Some(Container {
                workload: Some(&workload.name),
                replica: replica.index,
                cpu: CpuSpec { limit_millicores: fleet.millicores, ..workload.cpu? },
                stats: process.clone().stats(now),
            })
        });
        servers.chain(replicas).collect()
    }
}
