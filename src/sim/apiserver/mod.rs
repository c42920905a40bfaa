//! The apiserver: its instances, where each request goes in APF, and a request's way from arrival to answer.
//!
//! The world calls the `on_*` methods, and the clients those of [`Server`]. Each of these ends by running the requests
//! that APF has given seats meanwhile, so no caller has to.

mod deadlines;
mod endings;
mod instances;
mod memory;
mod observed;
mod request;
mod routes;
mod stages;
mod storage;
mod watch_caches;
mod watches;
mod webhooks;

use foldhash::HashMap;

use self::instances::Instance;
use self::request::{Request, State};
use self::routes::Routes;
use self::storage::Caller;
use self::webhooks::WebhookCalls;
use super::context::Context;
use super::event::Event;
use super::ids::{FiberId, InstanceId, ReplicaIndex, RequestId};
use super::meters::Stretch;
use super::plan::{CallSite, Plan};
use super::protocol::{Attempt, Clients, Fetch, Server};
use crate::apf::WatchSlot;
use crate::cpu::Rest;
use crate::engine::{IdVec, Nanos, Slab, Time, Timeouts};
use crate::etcd::Etcd;
use crate::kube::RequestInfo;
use crate::measure::{Ending, Failure};
use crate::model::ResourceId;
use crate::model::footprint;

pub(super) struct Apiserver<'a> {
    plan: &'a Plan<'a>,
    instances: IdVec<InstanceId, Instance>,
    routes: Routes<'a>,
    requests: Slab<Request<'a>, RequestId>,
    wait_limits: Timeouts<RequestId, Event>,
    etcd: Etcd<Caller>,
    /// Numbers the calls to etcd, so that the answer to a request that has ended passes its successor by.
    etcd_calls: u32,
    /// The CPU for answering one request 429.
    refusal_cpu: Nanos,
    /// What an instance keeps that nobody calls, and the connections to all instances.
    uncalled: Rest,
    connections: f64,
    /// By resource: the writes since the run began.
    writes: Vec<u64>,
    /// Of the requests that wait for webhooks.
    webhook_calls: HashMap<RequestId, WebhookCalls>,
}

impl<'a> Apiserver<'a> {
    /// All its instances are up.
    pub(super) fn new(plan: &'a Plan<'a>, cx: &mut Context) -> Self {
        let mut server = Self {
            plan,
            instances: IdVec::default(),
            routes: Routes::new(plan),
            requests: Slab::default(),
            wait_limits: Timeouts::new(plan.timeouts.iter().copied(), Event::WaitLimits),
            etcd: storage::etcd(plan.model, cx),
            etcd_calls: 0,
            refusal_cpu: plan.costs.refusal(plan.model.apiserver.serving()),
            uncalled: footprint::server_at_rest(plan.model),
            connections: plan.connections(),
            writes: vec![0; plan.model.resources.len()],
            webhook_calls: HashMap::default(),
        };
        server.add_instances(cx);
        server.open_given_watches();
        server.instances.ids().for_each(|id| server.weigh_rest(id, cx));
        server
    }
}

impl<'a> Server<'a> for Apiserver<'a> {
    fn connect(&self, position: f64, now: Time) -> Option<InstanceId> {
        self.pick_instance(position, now)
    }

    #[inline(always)]
    fn receive(&mut self, caller: FiberId, attempt: Attempt<'a>, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let (id, request) = self.requests.insert(Request::new(caller, attempt, cx.now()));
        clients.accepted(caller, attempt.instance, id);
        let progress = request.advance(id, &mut self.instances, &mut self.routes, cx);
        self.act_on(id, progress, clients, cx);
        self.dispatch(attempt.instance, clients, cx);
    }

    fn cancel(&mut self, request: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context) {
        self.requests[request].caller = None;
        if self.requests[request].can_be_stopped() {
            self.abort(request, Ending::Cancelled, clients, cx);
        } else {
            cx.meters.request_outlives_client(self.requests[request].attempt.in_window);
        }
    }

    fn time_so_far(&self, request: RequestId, cx: &mut Context) -> Stretch {
        let request = &self.requests[request];
        let (State::Cpu(ticket) | State::Refusing(ticket, _)) = request.state else {
            return Stretch::of(request.cause());
        };
        let container = self.instances[request.attempt.instance].container;
        Stretch::on_server_cpu(cx.containers.request_so_far(container, ticket, cx.agenda.now()))
    }

    fn webhook_answered(&mut self, request: RequestId, callee: FiberId, result: Result<(), Failure>, cx: &mut Context) {
        self.after_webhook(request, callee, result, cx);
    }

    fn watch_slot(&mut self, watch: &RequestInfo) -> Option<WatchSlot> {
        self.routes.watch_slot(watch)
    }

    fn open_watch(&mut self, instance: InstanceId, slot: Option<WatchSlot>) {
        let instance = &mut self.instances[instance];
        instance.open_watches += 1;
        slot.inspect(|&slot| instance.watches.add(slot, 1));
    }

    fn close_watch(&mut self, instance: InstanceId, slot: Option<WatchSlot>) {
        let instance = &mut self.instances[instance];
        instance.open_watches -= 1;
        slot.inspect(|&slot| instance.watches.remove(slot, 1));
    }

    fn can_resume(&self, instance: InstanceId, resource: Option<ResourceId>, since: Time, now: Time) -> bool {
        let instance = &self.instances[instance];
        instance.up_since.is_some_and(|up| up <= since)
            && resource.is_none_or(|id| instance.caches.has_history(id, since, now))
    }

    #[inline(always)]
    fn prefetch(&self, site: &CallSite, replica: ReplicaIndex, fetch: Fetch) {
        self.routes.prefetch(site, replica, fetch);
    }
}

#[cfg(test)]
mod tests;
