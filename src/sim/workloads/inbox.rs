//! What may stand between an arrival and a worker: load shedding, a batch, or a keyed work queue.

use foldhash::HashMap;

use super::bucket::TokenBucket;
use super::shedder::Shedder;
use super::{Blocked, Fiber, Workloads};
use crate::engine::{Alarm, Backoff, Deadline, Id, Nanos, Time};
use crate::measure::{Cause, Failure};
use crate::model::{Batch, Bucket};
use crate::sim::context::Context;
use crate::sim::draw::Draw;
use crate::sim::event::Event;
use crate::sim::ids::{FiberId, QueueKey};
use crate::sim::meters::Account;

/// client-go's defaults for a key that failed: its own back-off, and a limit on the retries of all keys together.
const KEY_BACKOFF: Backoff = Backoff { first: Nanos::millis(5), longest: Nanos::secs(1_000) };
const RETRY_BUCKET: Bucket = Bucket { qps: 10.0, burst: 100 };

#[derive(Default)]
pub(super) struct Inbox {
    /// Only the keys that have work.
    keys: HashMap<QueueKey, KeyState>,
    retries: TokenBucket,
    /// When the newest batch was opened.
    batch_opened: Time,
    shedder: Shedder,
    /// Rings when the first operation that is held back may start.
    pub next_start: Deadline,
}

#[derive(Default)]
struct KeyState {
    /// The operation that is waiting, parked or backing off.
    pending: Option<FiberId>,
    in_progress: bool,
    failures: u32,
}

impl Workloads<'_> {
    fn inbox(&mut self, id: FiberId) -> &mut Inbox {
        self.replica_tasks[self.fibers[id].replica_task].inbox()
    }

    /// None for an operation outside a work queue.
    fn key_state(&mut self, id: FiberId) -> Option<&mut KeyState> {
        let key = self.fibers[id].queue_key?;
        Some(self.inbox(id).keys.entry(key).or_default())
    }

    #[inline(never)]
    pub(super) fn submit_to_inbox(&mut self, id: FiberId, cx: &mut Context) -> Result<(), Failure> {
        let Fiber { task, replica_task, .. } = self.fibers[id];
        let job = task.job().expect("only a task with steps has an inbox");
        if let Some(shed) = job.shed {
            let Some(may_start) = self.inbox(id).shedder.admit(shed, cx.now()) else {
                cx.operation_ended(id, task.id, &self.fibers[id].account, Err(Failure::Rejected));
                self.free_fiber(id);
                return Err(Failure::Rejected);
            };
            self.fibers[id].may_start = may_start;
        }
        match (job.batch, job.queue) {
            (Some(batch), _) => self.add_to_batch(id, batch, cx),
            (_, Some(queue)) => self.add_to_queue(id, queue.keys, cx),
            _ => self.wait_for_worker(id),
        }
        self.start_waiting(replica_task, cx);
        Ok(())
    }

    /// Merges a new operation into the one that will carry both. The merged operation keeps the earlier arrival time,
    /// and counts for the window if either did.
    fn merge(&mut self, id: FiberId, carrier: FiberId, cx: &mut Context) {
        let Fiber { task, account: newcomer, .. } = self.fibers[id];
        let carrier = &mut self.fibers[carrier].account;
        cx.meters.operation_merged(task.id, carrier.in_window && newcomer.in_window);
        let older = if newcomer.arrived < carrier.arrived { newcomer } else { *carrier };
        *carrier = Account { in_window: carrier.in_window || newcomer.in_window, ..older };
        self.free_fiber(id);
    }

    /// A batch takes items until it is full or has started, so it goes on growing while every worker is busy.
    fn add_to_batch(&mut self, id: FiberId, batch: Batch, cx: &mut Context) {
        let (now, admitted) = (cx.now(), self.fibers[id].may_start);
        let is_full = |fiber: &Fiber| batch.max_items.is_some_and(|most| fiber.items >= most);
        let newest = self.replica_tasks[self.fibers[id].replica_task].waiting.last();
        let carrier = match newest.filter(|&newest| !is_full(&self.fibers[newest])) {
            Some(carrier) => {
                self.fibers[carrier].items = self.fibers[carrier].items.saturating_add(self.fibers[id].items);
                self.merge(id, carrier, cx);
                carrier
            }
            None => {
                self.inbox(id).batch_opened = now;
                self.wait_for_worker(id);
                id
            }
        };
        let opened = self.inbox(carrier).batch_opened;
        let closes = [batch.quiet.map(|quiet| now + quiet), batch.max_age.map(|age| opened + age)];
        let fiber = &mut self.fibers[carrier];
        fiber.may_start = closes.into_iter().flatten().min().filter(|_| !is_full(fiber)).unwrap_or(now).max(admitted);
    }

    fn add_to_queue(&mut self, id: FiberId, keys: u32, cx: &mut Context) {
        let fiber = &mut self.fibers[id];
        let key =
            *fiber.queue_key.get_or_insert_with(|| QueueKey::from_number(Draw::QueueKey.of(fiber.key).below(keys)));
        let state = self.inbox(id).keys.entry(key).or_default();
        match state.pending {
            Some(pending) => {
                self.merge(id, pending, cx);
                // A new event does not wait out its key's back-off.
                if self.fibers[pending].blocked == Blocked::Parked(Cause::RetryBackoff) {
                    self.unpark(pending, cx);
                }
            }
            None => {
                state.pending = Some(id);
                if state.in_progress { self.park(id, Cause::WorkerQueue) } else { self.wait_for_worker(id) }
            }
        }
    }

    fn park(&mut self, id: FiberId, cause: Cause) {
        self.fibers[id].blocked = Blocked::Parked(cause);
        self.replica_tasks[self.fibers[id].replica_task].add_active(id, &mut self.fibers);
    }

    /// Sends a parked operation to the back of those that wait for a worker.
    pub(super) fn unpark(&mut self, id: FiberId, cx: &mut Context) {
        let fiber = &mut self.fibers[id];
        if let Blocked::Parked(cause) = fiber.blocked {
            fiber.book(cause, cx.now());
        }
        if fiber.blocked == Blocked::Parked(Cause::RetryBackoff) {
            fiber.may_start = cx.now();
            fiber.timer = Alarm::OFF;
        }
        self.untrack(id);
        self.wait_for_worker(id);
        self.start_waiting(self.fibers[id].replica_task, cx);
    }

    /// The operation starts. From now on, an event for its key makes a new operation.
    pub(super) fn take_key(&mut self, id: FiberId) {
        if let Some(state) = self.key_state(id) {
            state.pending = None;
            state.in_progress = true;
        }
    }

    /// Whether the operation comes back after a failure.
    pub(super) fn requeues(&self, id: FiberId) -> bool {
        self.fibers[id].task.job().and_then(|job| job.queue).is_some_and(|queue| queue.requeue)
    }

    /// The same operation starts over after its back-off, so its latency is the time until its key was dealt with.
    pub(super) fn requeue(&mut self, id: FiberId, cx: &mut Context) {
        let now = cx.now();
        self.untrack(id);
        self.park(id, Cause::RetryBackoff);
        let state = self.key_state(id).expect("an operation of a work queue has a key");
        let (newer, earlier_failures) = (state.pending.replace(id), state.failures);
        state.in_progress = false;
        state.failures += 1;
        let is_limited = self.plan.model.client_of(self.fibers[id].task.id).limits_requeues();
        let turn = if is_limited { self.inbox(id).retries.take(RETRY_BUCKET, now) } else { now };
        let fiber = &mut self.fibers[id];
        fiber.pc = 0;
        // The tries count as an outermost loop, so that each draws afresh.
        fiber.iteration = u64::from(earlier_failures) + 1;
        if let Some(newer) = newer {
            self.untrack(newer);
            self.merge(newer, id, cx);
            self.unpark(id, cx);
        } else {
            self.fibers[id].timer =
                cx.agenda.schedule(turn.max(now + KEY_BACKOFF.after(earlier_failures)), Event::Wake(id));
            self.start_waiting(self.fibers[id].replica_task, cx);
        }
    }

    /// An operation has ended for good.
    pub(super) fn leave_inbox(&mut self, id: FiberId, result: Result<(), Failure>, cx: &mut Context) {
        let Fiber { task, queue_key, has_worker, account: Account { arrived, .. }, .. } = self.fibers[id];
        if let Some(shed) = task.job().and_then(|job| job.shed).filter(|_| result != Err(Failure::Errored)) {
            self.inbox(id).shedder.note_latency(shed, cx.now() - arrived, cx.now());
        }
        let Some((key, state)) = queue_key.zip(self.key_state(id)) else { return };
        if has_worker {
            state.in_progress = false;
            state.failures = 0;
        } else {
            state.pending = None;
        }
        match (state.pending, state.in_progress) {
            (Some(next), _) => self.unpark(next, cx),
            (None, false) => drop(self.inbox(id).keys.remove(&key)),
            (None, true) => {}
        }
    }
}
