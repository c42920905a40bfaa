//! The workloads alone, against a server that answers from a script.

mod calls;
mod informers;
mod leases;

use super::*;
use crate::apf::WatchSlot;
use crate::engine::Time;
use crate::kube::RequestInfo;
use crate::measure::Cause;
use crate::model::{Model, ResourceId};
use crate::sim::containers::Owner;
use crate::sim::fixture;
use crate::sim::ids::{InstanceId, RequestId};
use crate::sim::meters::{Stretch, Tallies};
use crate::sim::protocol::{Answer, Attempt, Clients};

/// An attempt as the server saw it.
#[derive(Clone, Debug)]
struct Seen {
    at: f64,
    replica: u32,
    method: &'static str,
    query: String,
}

/// Answers at once, or never where its script gives None.
struct Scripted<'s> {
    script: &'s dyn Fn(&Seen) -> Option<Answer>,
    /// Watches can resume only from this time on.
    history_from: Time,
    seen: Vec<Seen>,
    cancelled_at: Vec<f64>,
}

impl<'a> Server<'a> for Scripted<'_> {
    fn connect(&self, _: f64, _: Time) -> Option<InstanceId> {
        Some(InstanceId::new(0))
    }

    fn receive(&mut self, caller: FiberId, attempt: Attempt<'a>, clients: &mut impl Clients<'a>, cx: &mut Context) {
        let (request, replica) = (&attempt.site.request, attempt.replica.number());
        let seen = Seen { at: cx.now().as_secs(), replica, method: request.method, query: request.query.clone() };
        clients.accepted(caller, attempt.instance, RequestId::new(self.seen.len()));
        if let Some(answer) = (self.script)(&seen) {
            clients.answered(caller, answer, cx);
        }
        self.seen.push(seen);
    }

    fn cancel(&mut self, _: RequestId, _: &mut impl Clients<'a>, cx: &mut Context) {
        self.cancelled_at.push(cx.now().as_secs());
    }

    fn time_so_far(&self, _: RequestId, _: &mut Context) -> Stretch {
        Stretch::of(Cause::ApfQueue)
    }

    fn webhook_answered(&mut self, _: RequestId, _: FiberId, _: Result<(), Failure>, _: &mut Context) {}

    fn watch_slot(&mut self, _: &RequestInfo) -> Option<WatchSlot> {
        None
    }

    fn open_watch(&mut self, _: InstanceId, _: Option<WatchSlot>) {}

    fn close_watch(&mut self, _: InstanceId, _: Option<WatchSlot>) {}

    fn can_resume(&self, _: InstanceId, _: Option<ResourceId>, since: Time, _: Time) -> bool {
        since >= self.history_from
    }
}

struct Bench<'a> {
    workloads: Workloads<'a>,
    server: Scripted<'a>,
    cx: Context<'static>,
}

impl<'a> Bench<'a> {
    fn new(plan: &'a Plan<'a>, script: &'a dyn Fn(&Seen) -> Option<Answer>) -> Self {
        let mut cx = fixture::context(plan);
        let mut server = Scripted { script, history_from: Time::ZERO, seen: Vec::new(), cancelled_at: Vec::new() };
        Self { workloads: Workloads::new(plan, &mut server, &mut cx), server, cx }
    }

    fn run_until(&mut self, secs: f64) {
        let Self { workloads, server, cx } = self;
        let run_ready = |workloads: &mut Workloads<'a>, server: &mut Scripted, cx: &mut Context| {
            while workloads.has_ready_fiber() {
                workloads.run_ready_fiber(server, cx);
            }
        };
        run_ready(workloads, server, cx);
        fixture::run_until(secs, cx, |event, cx| {
            match event {
                Event::Arrival(task) => workloads.on_arrival(task, server, cx),
                Event::MayStart(task) => workloads.on_may_start(task, cx),
                Event::Wake(fiber) => workloads.on_wake(fiber, cx),
                Event::OperationTimeouts(length) => workloads.on_operation_timeouts(length, server, cx),
                Event::CallTimeouts(length) => workloads.on_call_timeouts(length, server, cx),
                Event::WatchEnds(reflector) => workloads.on_watch_end(reflector, server, cx),
                Event::Restart(replica) => workloads.on_restart(replica, server, cx),
                Event::Start(container) => {
                    if let Some(Owner::Replica(replica)) = cx.containers.on_start(container, &cx.agenda) {
                        workloads.on_start(replica, server, cx);
                    }
                }
                other => panic!("{other:?} is not expected here"),
            }
            run_ready(workloads, server, cx);
        });
        workloads.check_invariants(cx);
    }

    fn finish(mut self) -> Record {
        self.workloads.close_books(&self.server, &mut self.cx);
        Record { seen: self.server.seen, cancelled_at: self.server.cancelled_at, tallies: self.cx.meters.finish().0 }
    }
}

/// What a test has come to.
struct Record {
    seen: Vec<Seen>,
    cancelled_at: Vec<f64>,
    tallies: Tallies,
}

impl Record {
    fn times(&self) -> Vec<f64> {
        self.seen.iter().map(|seen| seen.at).collect()
    }
}

fn run(model: &Model, secs: f64, script: impl Fn(&Seen) -> Option<Answer>) -> Record {
    let plan = Plan::new(model);
    let mut bench = Bench::new(&plan, &script);
    bench.run_until(secs);
    bench.finish()
}
