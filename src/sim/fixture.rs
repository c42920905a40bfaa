//! Small models for the tests of the simulator's parts, built without a scenario file.

use std::sync::Arc;

use super::context::Context;
use super::event::Event;
use super::plan::Plan;
use crate::cpu::CpuSpec;
use crate::engine::{Dist, Nanos, Time};
use crate::kube::{LevelKind, Objects, PriorityLevel, Queuing, User, Version};
use crate::measure::Recording;
use crate::model::{
    Action, Apiserver, Arrival, Client, Cost, GivenCost, Job, Model, Request, Resource, Role, Shape, Slo, Step, Task,
    Workload,
};

pub(super) const PODS: &str = "/api/v1/pods";
pub(super) const A_POD: &str = "/api/v1/namespaces/default/pods/a";

pub(super) fn at(secs: f64) -> Time {
    Time::ZERO + Nanos::from_secs(secs)
}

/// One workload of one replica with these tasks. Its requests share a level of one seat, which queues.
pub(super) fn model(roles: impl IntoIterator<Item = Role>) -> Model {
    let user = User::service_account("default", "app");
    let task = |(id, role)| Task {
        name: format!("app.{id}"),
        workload: 0,
        user: user.clone(),
        client: 0,
        objective: None,
        role,
    };
    Model {
        title: None,
        about: None,
        duration: Nanos::secs(1_000),
        warmup: Nanos::ZERO,
        drain: Nanos::ZERO,
        seed: 1,
        apiserver: Apiserver {
            given: Default::default(),
            version: Version::NEWEST,
            weights: vec![1.0],
            seats: 1,
            request_timeout: Nanos::secs(60),
            objects: objects(LevelKind::Queue(Queuing::default())),
            consistent_list_from_cache: true,
            first_adjustment: None,
            recent_demand: Vec::new(),
            cost_error: 1.0,
            hand_off_scale: 1.0,
            heap_scale: 1.0,
            cpu: CpuSpec::default(),
            neighbours: Vec::new(),
            memory: Default::default(),
            speed: 1.0,
            goaway_chance: 0.0,
            max_list_bytes: None,
        },
        etcd: Default::default(),
        slo: Slo { resource: Nanos::secs(1), namespace: Nanos::secs(30), cluster: Nanos::secs(30) },
        resources: vec![Resource {
            group: String::new(),
            name: "pods".into(),
            count: 1_200,
            size: 1_000,
            namespaces: 1,
            watchers: 0,
            namespace_watchers: Vec::new(),
            custom: false,
            shape: Shape::Structured,
        }],
        workloads: vec![Workload {
            name: "app".into(),
            replicas: 1,
            cpu: None,
            neighbours: Vec::new(),
            memory: None,
            start: None,
            spread: Nanos::ZERO,
            apiserver: None,
            restart_delay: Nanos::secs(10),
            clients: vec![Client { retries: 0, protobuf: true, gzip: false, ..Client::plain(Version::NEWEST) }],
        }],
        tasks: roles.into_iter().enumerate().map(task).collect(),
        webhooks: Vec::new(),
        changes: Vec::new(),
        assumptions: Vec::new(),
        poor_fits: Vec::new(),
        unused_input: Vec::new(),
        memory_bytes: 0.0,
        max_in_progress: 1_000,
    }
}

/// The default objects, with a level for service accounts that is of this kind and cannot borrow.
pub(super) fn objects(kind: LevelKind) -> Arc<Objects> {
    let mut objects = Objects::defaults(Version::NEWEST);
    objects
        .apply_level(PriorityLevel { borrowing_limit_percent: Some(0), ..PriorityLevel::new("workload-low", 1, kind) });
    objects.into()
}

/// A request on pods that holds its seat for this many seconds, and uses no CPU.
pub(super) fn request(method: &'static str, path: &str, secs: f64) -> Request {
    let given = GivenCost { cpu: Dist::ZERO, wait: Dist::Constant(Nanos::from_secs(secs)) };
    let cost = Cost { given: Some(given), scale: 1.0, extra: Dist::ZERO, webhook: Dist::ZERO, alloc: 0 };
    Request { method, path: path.into(), query: String::new(), resource: Some(0), returns: None, cost }
}

pub(super) fn job(arrival: Option<Arrival>, actions: impl IntoIterator<Item = Action>) -> Job {
    let steps = actions.into_iter().map(|action| Step { action, times: 1, chance: 1.0, cache: None }).collect();
    Job {
        arrival,
        start: None,
        stop: None,
        workers: None,
        timeout: None,
        queue: None,
        batch: None,
        shed: None,
        ignores_cancel: false,
        probe: None,
        steps,
        unloaded: Nanos::ZERO,
    }
}

/// Its window is open.
pub(super) fn context(plan: &Plan) -> Context<'static> {
    let mut cx = Context::new(plan, 1, Recording::default(), None);
    cx.meters.open_window();
    cx
}

/// Hands out every event up to a time, and moves the clock there.
pub(super) fn run_until(secs: f64, cx: &mut Context, mut handle: impl FnMut(Event, &mut Context)) {
    cx.agenda.schedule(at(secs), Event::DrainEnds);
    loop {
        match cx.agenda.pop() {
            Event::DrainEnds => return,
            event => handle(event, cx),
        }
    }
}
