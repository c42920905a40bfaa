//! What can be seen of the apiserver from outside. Nothing here disturbs a run.

use std::collections::BTreeSet;

use super::Apiserver;
use super::request::{Request, State};
use super::routes::Routes;
use crate::apf::{Controller, Seats, Work};
use crate::engine::{Id, IdVec, Nanos, Time};
use crate::measure::{Ending, Exchange, Flow, Occupant, Phase};
use crate::sim::context::Context;
use crate::sim::ids::{InstanceId, RequestId};

impl Apiserver<'_> {
    /// Each instance's APF. None for an instance that is down.
    pub(crate) fn controllers(&self) -> impl Iterator<Item = Option<&Controller>> {
        self.instances.iter().map(|instance| instance.up_since.map(|_| &instance.apf))
    }

    /// The name of every level that has ever been configured, by id.
    pub(crate) fn level_names(&self) -> Vec<String> {
        self.instances[InstanceId::new(0)].apf.levels().iter().map(|level| level.spec.name.clone()).collect()
    }

    /// The flows that had attempts.
    pub(crate) fn flows(&self) -> Vec<Flow> {
        self.routes.flows()
    }

    /// The names of the schemas that some request has matched, each with its level.
    pub(crate) fn schemas_and_levels(&self) -> BTreeSet<(String, String)> {
        let pairs: BTreeSet<_> = self.routes.all_flows().map(|flow| (&flow.schema, &flow.level)).collect();
        pairs.into_iter().map(|(schema, level)| (schema.clone(), level.clone())).collect()
    }

    /// The requests that wait for seats or hold some.
    pub(crate) fn occupants(&self, now: Time) -> Vec<Occupant<'_>> {
        self.requests.slots().filter_map(|id| self.occupant(id, now)).collect()
    }

    fn occupant(&self, id: RequestId, now: Time) -> Option<Occupant<'_>> {
        let request = &self.requests[id];
        let phase = match request.state {
            State::Free | State::Refusing(..) => return None,
            State::Queued(_) => Phase::Waiting,
            State::Lingering | State::Streaming => Phase::Lingering,
            State::Running
            | State::Waiting(_)
            | State::Cpu(_)
            | State::Webhooks
            | State::Etcd { .. }
            | State::Denied => Phase::Running,
        };
        let apf = &self.instances[request.attempt.instance].apf;
        let (queue, work) = request.place(apf)?;
        let so_far = request.exchange(Ending::Unfinished, &self.routes, apf, now);
        Some(Occupant { owner: id.number(), phase, queue, work, flow: so_far.flow?, so_far })
    }

    /// Panics unless APF's counts of seats in use and of waiting requests are those of the requests that exist.
    pub(crate) fn check_invariants(&self) {
        let mut held: IdVec<InstanceId, _> =
            self.instances.iter().map(|instance| vec![(0, 0); instance.apf.levels().len()]).collect();
        for request in self.requests.slots().map(|id| &self.requests[id]) {
            let levels = &mut held[request.attempt.instance];
            match (request.state, request.seats()) {
                (State::Queued(waiter), _) => levels[waiter.level().index()].1 += 1,
                (State::Free, _) | (_, None) => {}
                (_, Some(seats)) => levels[seats.level().index()].0 += seats.width(),
            }
        }
        for (instance, held) in self.instances.iter().zip(held.iter()) {
            let levels = instance.apf.levels().iter();
            let counted: Vec<_> = levels.map(|level| (level.queues.seats_in_use(), level.queues.waiting())).collect();
            assert_eq!(&counted, held, "seats in use and waiting requests, by level");
        }
    }
}

impl Request<'_> {
    #[cold]
    pub(super) fn show_exchange(&self, ending: Ending, routes: &Routes, apf: &Controller, cx: &mut Context) {
        let exchange = self.exchange(ending, routes, apf, cx.now());
        cx.observer.iter_mut().for_each(|observer| observer.exchange(&exchange));
    }

    /// Its queue and its work, if it waits for seats or has some.
    fn place(&self, apf: &Controller) -> Option<(Option<u32>, Work)> {
        match self.state {
            State::Queued(waiter) => Some(apf.level(waiter.level()).queues.find_waiter(waiter)),
            _ => self.seats().map(|seats| apf.level(seats.level()).queues.find_holder(seats)),
        }
    }

    fn exchange<'s>(&'s self, ending: Ending, routes: &'s Routes, apf: &Controller, now: Time) -> Exchange<'s> {
        let (queue, work) = self.place(apf).unwrap_or_default();
        let seats_freed = match (self.seats(), ending) {
            (Some(seats), Ending::Served) if self.attempt.site.streams_for > Nanos::ZERO => {
                now.max(seats.since() + self.attempt.site.streams_for)
            }
            (None, _) | (_, Ending::Lost) => now,
            (Some(_), _) => now + work.extra,
        };
        let (site, flow) = (self.attempt.site, self.route.and_then(|route| routes.flow(route)));
        Exchange {
            kind: (site.id.number(), flow.map_or(0, |(number, _)| number + 1)),
            task: routes.task_of(site),
            sender: self.sender.number(),
            replica: self.attempt.replica.number(),
            instance: self.attempt.instance.number(),
            method: site.request.method,
            url: &site.url,
            request: &site.info,
            flow: flow.map(|(_, flow)| flow),
            in_window: self.attempt.in_window,
            arrived: self.arrived,
            dispatched: self.dispatched(),
            ended: now,
            sli: self.sli_time(ending, now),
            seats: self.seats().map_or(0, Seats::width),
            seats_freed,
            queue,
            ending,
            answered: self.caller.is_some(),
        }
    }
}
