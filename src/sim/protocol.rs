//! All that passes between the clients and the apiserver. Neither side sees the other's records, so each can be tested
//! against a fake of the other.
//!
//! Messages are delivered at once, not through a queue: events of one instant happen in the order in which they were
//! scheduled, and a queue would change that order. A call may come back to its sender, as when a cancelled request
//! cancels its webhook, which cancels a request of its own. So such methods take the other side as an argument.

use super::context::Context;
use super::ids::{FiberId, InstanceId, ReplicaIndex, RequestId};
use super::meters::Stretch;
use super::plan::{CallSite, Write};
use crate::apf::WatchSlot;
use crate::engine::{Nanos, StreamKey, Time};
use crate::kube::RequestInfo;
use crate::measure::Failure;
use crate::model::ResourceId;

/// The round trip of an attempt that is turned away at once.
pub(super) const REFUSAL: Nanos = Nanos::micros(200);

/// One HTTP request, as its client sends it.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub site: &'a CallSite,
    pub instance: InstanceId,
    pub replica: ReplicaIndex,
    /// Whether the sending operation arrived in the window.
    pub in_window: bool,
    /// The root of the request's random streams, and the trace row that started its operation.
    pub key: StreamKey,
    pub row: u32,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Ok,
    TooManyRequests {
        retry_after_s: u8,
    },
    /// The server stopped while it had the request.
    Reset,
    /// No server was up.
    Refused,
    /// A 504, or the client's own time-out.
    TimedOut,
    /// A webhook failed.
    Error,
}

impl Answer {
    /// What an operation fails with when this is the last answer to one of its calls.
    pub(super) fn failure(self) -> Failure {
        match self {
            Self::TooManyRequests { .. } => Failure::Rejected,
            Self::TimedOut => Failure::TimedOut,
            _ => Failure::Errored,
        }
    }
}

/// Which record a hint to the processor's cache is about. The first leads to the second, so it is fetched earlier.
#[derive(Clone, Copy)]
pub(super) enum Fetch {
    First,
    Second,
}

/// What the clients ask of the apiserver. Each method also runs any queued requests that it has made room for.
pub(super) trait Server<'a> {
    /// The instance at `position`, from 0 to 1, among those that take connections, by their weights.
    fn connect(&self, position: f64, now: Time) -> Option<InstanceId>;

    /// The server first tells `clients` that it has accepted the attempt, and later, or at once, answers it.
    fn receive(&mut self, caller: FiberId, attempt: Attempt<'a>, clients: &mut impl Clients<'a>, cx: &mut Context);

    /// The caller has given up, and wants no answer.
    fn cancel(&mut self, request: RequestId, clients: &mut impl Clients<'a>, cx: &mut Context);

    /// What the request has spent its time on since the server last reported any.
    fn time_so_far(&self, request: RequestId, cx: &mut Context) -> Stretch;

    fn webhook_answered(&mut self, request: RequestId, callee: FiberId, result: Result<(), Failure>, cx: &mut Context);

    /// Where a watch is counted while it is open. None if writes are not charged for it.
    fn watch_slot(&mut self, watch: &RequestInfo) -> Option<WatchSlot>;

    fn open_watch(&mut self, instance: InstanceId, slot: Option<WatchSlot>);

    fn close_watch(&mut self, instance: InstanceId, slot: Option<WatchSlot>);

    /// Whether the instance still has every write since that time. If not, a watch from then on gets a 410.
    fn can_resume(&self, instance: InstanceId, resource: Option<ResourceId>, since: Time, now: Time) -> bool;

    /// A hint that this replica will soon call from this site.
    fn prefetch(&self, _site: &CallSite, _replica: ReplicaIndex, _fetch: Fetch) {}
}

/// What the apiserver tells the clients.
pub(super) trait Clients<'a> {
    /// The caller can now cancel its attempt by this id, until it is answered.
    fn accepted(&mut self, caller: FiberId, instance: InstanceId, request: RequestId);

    /// What the caller's request has spent its time on since the last report.
    fn spent(&mut self, caller: FiberId, stretch: Stretch, now: Time);

    fn answered(&mut self, caller: FiberId, answer: Answer, cx: &mut Context);

    /// The attempt was turned away on arrival. The answer takes [`REFUSAL`] to reach the caller.
    fn refused(&mut self, caller: FiberId, answer: Answer, cx: &mut Context);

    /// Starts an operation of the task that serves the model's webhook of this index, unless that fails at once.
    fn call_webhook(
        &mut self,
        request: RequestId,
        webhook: usize,
        key: StreamKey,
        cx: &mut Context,
    ) -> Result<FiberId, Failure>;

    /// The server has hung up on a webhook.
    fn cancel_webhook(&mut self, callee: FiberId, server: &mut impl Server<'a>, cx: &mut Context);

    /// The server has stopped without a word. The webhook goes on, and its answer is lost.
    fn orphan_webhook(&mut self, callee: FiberId);

    /// A write has been stored, and its watchers hear of it.
    fn written(&mut self, write: &Write, key: StreamKey, cx: &mut Context);

    /// The instance wants no new requests. Watches that are open stay so.
    fn go_away(&mut self, instance: InstanceId);

    /// Every connection to the instance has broken.
    fn instance_lost(&mut self, instance: InstanceId, server: &mut impl Server<'a>, cx: &mut Context);

    /// A hint that this caller will soon be answered.
    fn prefetch(&self, _caller: FiberId, _fetch: Fetch) {}
}
