//! The apiserver alone, against clients that only take notes.

use super::*;
use crate::engine::{Id, Nanos, StreamKey};
use crate::kube::LevelKind;
use crate::measure::Cause;
use crate::model::{Action, Model, Role, Webhook, WriteFilter};
use crate::sim::containers::Owner;
use crate::sim::fixture::{self, A_POD, at, job, request};
use crate::sim::ids::SiteId;
use crate::sim::meters::Account;
use crate::sim::plan::Write;
use crate::sim::protocol::Answer;

#[derive(Default)]
struct Notes {
    /// By caller.
    requests: Vec<RequestId>,
    accounts: Vec<Account>,
    /// The caller's number, the answer, and its time in seconds.
    answers: Vec<(u32, Answer, f64)>,
    webhooks_running: u32,
    writes: u32,
    lost: Vec<InstanceId>,
}

impl<'a> Clients<'a> for Notes {
    fn accepted(&mut self, _: FiberId, _: InstanceId, request: RequestId) {
        self.requests.push(request);
    }

    fn spent(&mut self, caller: FiberId, stretch: Stretch, now: Time) {
        self.accounts[caller.index()].book(stretch, now);
    }

    fn answered(&mut self, caller: FiberId, answer: Answer, cx: &mut Context) {
        self.answers.push((caller.number(), answer, cx.now().as_secs()));
    }

    fn refused(&mut self, caller: FiberId, answer: Answer, cx: &mut Context) {
        self.answered(caller, answer, cx);
    }

    fn call_webhook(&mut self, _: RequestId, _: usize, _: StreamKey, _: &mut Context) -> Result<FiberId, Failure> {
        self.webhooks_running += 1;
        Ok(FiberId::new(99))
    }

    fn cancel_webhook(&mut self, _: FiberId, _: &mut impl Server<'a>, _: &mut Context) {
        self.webhooks_running -= 1;
    }

    fn orphan_webhook(&mut self, _: FiberId) {}

    fn written(&mut self, _: &Write, _: StreamKey, _: &mut Context) {
        self.writes += 1;
    }

    fn go_away(&mut self, _: InstanceId) {}

    fn instance_lost(&mut self, instance: InstanceId, _: &mut impl Server<'a>, _: &mut Context) {
        self.lost.push(instance);
    }
}

struct Bench<'a> {
    server: Apiserver<'a>,
    clients: Notes,
    cx: Context<'static>,
}

impl<'a> Bench<'a> {
    fn new(plan: &'a Plan<'a>) -> Self {
        let mut cx = fixture::context(plan);
        Self { server: Apiserver::new(plan, &mut cx), clients: Notes::default(), cx }
    }

    /// Sends the model's one request, from a new caller.
    fn send(&mut self) -> RequestId {
        let caller = FiberId::new(self.clients.accounts.len());
        self.clients.accounts.push(Account::new(self.cx.now(), true));
        let (site, key) = (&*self.server.plan.sites[SiteId::new(0)], StreamKey::seed(caller.number().into()));
        let attempt = Attempt { site, instance: first(), replica: ReplicaIndex::new(0), in_window: true, key, row: 0 };
        self.server.receive(caller, attempt, &mut self.clients, &mut self.cx);
        self.clients.requests[caller.index()]
    }

    fn run_until(&mut self, secs: f64) -> &[(u32, Answer, f64)] {
        let Self { server, clients, cx } = self;
        fixture::run_until(secs, cx, |event, cx| match event {
            Event::Request(request) => server.on_request_timer(request, clients, cx),
            Event::WaitLimits(length) => server.on_wait_limits(length, clients, cx),
            Event::Overdue(request) => server.on_overdue(request, clients, cx),
            Event::Adjust(instance) => server.on_adjust(instance, clients, cx),
            Event::Cpu(container) => {
                if cx.containers.begin_poll(container, &cx.agenda).is_some() {
                    server.on_cpu(first(), clients, cx);
                    cx.containers.end_poll(container, &mut cx.agenda);
                }
            }
            Event::Start(container) => {
                assert_eq!(cx.containers.on_start(container, &cx.agenda), Some(Owner::Instance(first())));
                server.on_start(first(), clients, cx);
            }
            other => panic!("{other:?} is not for the apiserver"),
        });
        server.check_invariants();
        &clients.answers
    }

    fn seats_in_use(&self) -> usize {
        self.server.occupants(self.cx.now()).iter().filter(|occupant| occupant.so_far.seats > 0).count()
    }
}

fn first() -> InstanceId {
    InstanceId::new(0)
}

fn model(method: &'static str, secs: f64) -> Model {
    fixture::model([Role::Steps(job(None, [Action::Api(request(method, A_POD, secs))]))])
}

fn model_with_webhook(fail_open: bool) -> Model {
    let writes = vec![WriteFilter { verb: "update".into(), subresource: String::new() }];
    let webhooks = vec![Webhook {
        name: "hook".into(),
        task: 0,
        resource: 0,
        writes,
        timeout: Nanos::secs(10),
        fail_open,
        validates: false,
    }];
    Model { webhooks, ..model("PUT", 1.0) }
}

const RETRY: Answer = Answer::TooManyRequests { retry_after_s: 1 };

#[test]
fn requests_take_turns_on_one_seat_and_are_told_where_their_time_went() {
    let model = model("GET", 2.0);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    bench.send();
    bench.send();
    assert_eq!(bench.run_until(9.0), [(0, Answer::Ok, 2.0), (1, Answer::Ok, 4.0)]);
    assert_eq!(bench.clients.accounts[1].spent.means(1.0), [(Cause::ApfQueue, 2e3), (Cause::ServerWait, 2e3)].into());
}

#[test]
fn a_level_that_rejects_refuses_what_finds_no_seat_as_soon_as_it_is_read() {
    let mut model = model("GET", 2.0);
    model.apiserver.objects = fixture::objects(LevelKind::Reject);
    model.apiserver.cpu.overhead = false;
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    bench.send();
    bench.send();
    assert_eq!(
        bench.run_until(9.0),
        [(1, RETRY, plan.costs.refusal(model.apiserver.serving()).as_secs()), (0, Answer::Ok, 2.0)]
    );
}

#[test]
fn a_request_waits_in_its_queue_for_a_quarter_of_its_deadline() {
    let model = model("GET", 20.0);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    bench.send();
    bench.send();
    assert_eq!(bench.run_until(99.0), [(1, RETRY, 15.0), (0, Answer::Ok, 20.0)]);
}

#[test]
fn an_overdue_read_is_answered_504_and_frees_its_seat() {
    let model = model("GET", 80.0);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    bench.send();
    assert_eq!(bench.run_until(79.0), [(0, Answer::TimedOut, 60.0)]);
    assert_eq!(bench.seats_in_use(), 0);
}

#[test]
fn a_write_gives_up_after_34_seconds_and_stores_nothing() {
    let model = model("PUT", 50.0);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    bench.send();
    assert_eq!(bench.run_until(35.0), [(0, Answer::TimedOut, 34.0)]);
    assert_eq!((bench.seats_in_use(), bench.clients.writes), (0, 0));
}

#[test]
fn a_cancelled_request_gets_no_answer_and_passes_its_seat_on() {
    let model = model("GET", 5.0);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    let cancelled = bench.send();
    bench.send();
    bench.run_until(1.0);
    bench.server.cancel(cancelled, &mut bench.clients, &mut bench.cx);
    assert_eq!(bench.run_until(99.0), [(1, Answer::Ok, 6.0)]);
}

#[test]
fn a_stopped_instance_resets_its_requests_and_comes_back_without_history() {
    let model = model("GET", 5.0);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    bench.send();
    bench.send();
    bench.run_until(1.0);
    bench.server.stop_instance(first(), Some(Nanos::secs(3)), &mut bench.clients, &mut bench.cx);
    assert_eq!(bench.run_until(3.9), [(0, Answer::Reset, 1.0), (1, Answer::Reset, 1.0)]);
    assert_eq!((bench.server.connect(0.5, bench.cx.now()), &bench.clients.lost[..]), (None, &[first()][..]));
    assert_eq!(bench.run_until(9.0).len(), 2);
    assert_eq!(bench.server.connect(0.5, bench.cx.now()), Some(first()));
    assert_eq!([1.0, 4.0].map(|since| bench.server.can_resume(first(), Some(0), at(since), at(9.0))), [false, true]);
}

#[test]
fn a_watch_cannot_resume_from_before_a_write_once_75_seconds_have_passed() {
    let model = model("PUT", 1.0);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    bench.send();
    bench.run_until(2.0);
    let can_resume = |since, now| bench.server.can_resume(first(), Some(0), at(since), at(now));
    assert_eq!([can_resume(0.0, 75.0), can_resume(0.0, 76.0), can_resume(2.0, 500.0)], [true, false, true]);
}

#[test]
fn a_failed_webhook_denies_a_write_unless_it_fails_open() {
    for (fail_open, answer, writes) in [(false, (0, Answer::Error, 2.0002), 0), (true, (0, Answer::Ok, 3.0002), 1)] {
        let model = model_with_webhook(fail_open);
        let plan = Plan::new(&model);
        let mut bench = Bench::new(&plan);
        let request = bench.send();
        bench.run_until(2.0);
        bench.server.webhook_answered(request, FiberId::new(99), Err(Failure::TimedOut), &mut bench.cx);
        assert_eq!(bench.run_until(9.0), [answer]);
        assert_eq!(bench.clients.writes, writes);
    }
}

#[test]
fn a_cancelled_request_cancels_its_webhook() {
    let model = model_with_webhook(false);
    let plan = Plan::new(&model);
    let mut bench = Bench::new(&plan);
    let request = bench.send();
    assert_eq!(bench.clients.webhooks_running, 1);
    bench.server.cancel(request, &mut bench.clients, &mut bench.cx);
    assert_eq!((bench.clients.webhooks_running, bench.seats_in_use()), (0, 0));
}

#[test]
fn clients_are_spread_over_the_instances_by_their_weights() {
    let mut model = model("GET", 1.0);
    model.apiserver.weights = vec![1.0, 3.0];
    let plan = Plan::new(&model);
    let bench = Bench::new(&plan);
    assert_eq!(
        [0.0, 0.24, 0.26, 0.99].map(|position| bench.server.connect(position, Time::ZERO).unwrap().number()),
        [0, 0, 1, 1]
    );
}
