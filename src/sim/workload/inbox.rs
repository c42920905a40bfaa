//! What may stand between an arrival and a worker: load shedding, a batch, or a keyed work queue.

use foldhash::HashMap;

use super::{Blocked, Draw, Fiber, FiberId};
use crate::engine::{Nanos, Time};
use crate::measure::{Cause, Failure};
use crate::model::{Batch, Bucket, Job, Shed};
use crate::sim::client::TokenBucket;
use crate::sim::world::{Event, NONE, World};

/// client-go's default for a key that failed: 5 ms, doubling up to 1,000 s, and 10 retries a second over all keys.
const FIRST_BACK_OFF: Nanos = Nanos::millis(5);
const LONGEST_BACK_OFF: Nanos = Nanos::secs(1_000);
const RETRY_BUCKET: Bucket = Bucket { qps: 10.0, burst: 100 };

#[derive(Default)]
pub struct Inbox {
    /// Only the keys that have work.
    keys: HashMap<u32, KeyState>,
    retries: TokenBucket,
    /// When the newest batch was opened.
    batch_opened: Time,
    admissions: TokenBucket,
    mean_latency: Decaying,
    alarm: Option<Time>,
}

#[derive(Default)]
struct KeyState {
    /// The operation that is waiting, parked or backing off.
    pending: Option<FiberId>,
    in_progress: bool,
    failures: u32,
}

/// A mean in which old values fade, and which falls to zero when no new ones come.
#[derive(Default)]
struct Decaying {
    sum: f64,
    weight: f64,
    at: Option<Time>,
}

impl Decaying {
    fn fading(&self, now: Time, half_life: Nanos) -> f64 {
        self.at.map_or(0.0, |at| 0.5f64.powf((now - at).as_secs() / half_life.as_secs()))
    }

    fn add(&mut self, now: Time, half_life: Nanos, value: Nanos) {
        let fading = self.fading(now, half_life);
        *self = Self { sum: self.sum * fading + value.0 as f64, weight: self.weight * fading + 1.0, at: Some(now) };
    }

    fn mean(&self, now: Time, half_life: Nanos) -> Nanos {
        Nanos::from_f64(self.sum / self.weight * self.fading(now, half_life))
    }
}

impl Inbox {
    /// Whether an event must be scheduled so that the desk looks again by `due`.
    pub fn needs_alarm(&mut self, now: Time, due: Time) -> bool {
        let needed = self.alarm.is_none_or(|alarm| alarm <= now || alarm > due);
        if needed {
            self.alarm = Some(due);
        }
        needed
    }

    /// When an arrival may start, unless it is shed.
    fn admit(&mut self, now: Time, shed: Shed) -> Option<Time> {
        match shed {
            Shed::Rate { bucket, max_wait } => self.admissions.take_by(bucket, now, now + max_wait),
            Shed::Latency { above, half_life, always_admit } => {
                let reserved = always_admit.and_then(|bucket| self.admissions.take_by(bucket, now, now));
                reserved.or((self.mean_latency.mean(now, half_life) < above).then_some(now))
            }
        }
    }
}

impl<'a> World<'a> {
    fn job_of(&self, id: FiberId) -> &'a Job {
        self.fibers[id].task.job.expect("only a task with steps has an inbox")
    }

    fn inbox(&mut self, id: FiberId) -> &mut Inbox {
        &mut self.desks[self.fibers[id].desk as usize].extras().inbox
    }

    fn key_state(&mut self, id: FiberId) -> &mut KeyState {
        let key = self.fibers[id].queue_key;
        self.inbox(id).keys.entry(key).or_default()
    }

    #[inline(never)]
    pub fn submit_to_inbox(&mut self, id: FiberId) -> Result<(), Failure> {
        let (now, job, desk) = (self.now(), self.job_of(id), self.fibers[id].desk);
        if let Some(shed) = job.shed {
            let Some(due) = self.inbox(id).admit(now, shed) else {
                self.running &= self.meters.end(&self.fibers[id], now, Err(Failure::Rejected));
                self.free_fiber(id);
                return Err(Failure::Rejected);
            };
            self.fibers[id].due = due;
        }
        match (job.batch, job.queue) {
            (Some(batch), _) => self.add_to_batch(id, batch),
            (_, Some(queue)) => self.add_key(id, queue.keys),
            _ => self.line_up(id),
        }
        self.start_waiting(desk);
        Ok(())
    }

    /// The carrier takes on the older of the two causes, and counts for the window if either does.
    fn merge(&mut self, id: FiberId, carrier: FiberId) {
        let (newcomer, carrier) = (self.fibers[id], &mut self.fibers[carrier]);
        if newcomer.arrived < carrier.arrived {
            (carrier.arrived, carrier.spent, carrier.accounted) =
                (newcomer.arrived, newcomer.spent, newcomer.accounted);
        }
        let both_counted = carrier.counted && newcomer.counted;
        carrier.counted |= newcomer.counted;
        self.fibers[id].counted = both_counted;
        self.running &= self.meters.merge(&self.fibers[id]);
        self.free_fiber(id);
    }

    /// A batch takes items until it is full or has started, so it goes on growing while every worker is busy.
    fn add_to_batch(&mut self, id: FiberId, batch: Batch) {
        let (now, admitted) = (self.now(), self.fibers[id].due);
        let is_full = |fiber: &Fiber| batch.max_items.is_some_and(|most| fiber.items >= most);
        let newest = self.desks[self.fibers[id].desk as usize].waiting.last();
        let carrier = match newest.filter(|&newest| !is_full(&self.fibers[newest])) {
            Some(carrier) => {
                self.fibers[carrier].items = self.fibers[carrier].items.saturating_add(self.fibers[id].items);
                self.merge(id, carrier);
                carrier
            }
            None => {
                self.inbox(id).batch_opened = now;
                self.line_up(id);
                id
            }
        };
        let opened = self.inbox(carrier).batch_opened;
        let ripe = [batch.quiet.map(|quiet| now + quiet), batch.max_age.map(|age| opened + age)];
        let fiber = &mut self.fibers[carrier];
        fiber.due = ripe.into_iter().flatten().min().filter(|_| !is_full(fiber)).unwrap_or(now).max(admitted);
    }

    fn add_key(&mut self, id: FiberId, keys: u32) {
        let fiber = &mut self.fibers[id];
        if fiber.queue_key == NONE {
            fiber.queue_key = Draw::QueueKey.of(fiber.key).below(keys);
        }
        let state = self.key_state(id);
        match state.pending {
            Some(pending) => {
                self.merge(id, pending);
                // A new event does not wait out its key's back-off.
                if self.fibers[pending].blocked == Blocked::Parked(Cause::RetryBackoff) {
                    self.unpark(pending);
                }
            }
            None => {
                state.pending = Some(id);
                if state.in_progress { self.park(id, Cause::WorkerQueue) } else { self.line_up(id) }
            }
        }
    }

    fn park(&mut self, id: FiberId, cause: Cause) {
        self.fibers[id].blocked = Blocked::Parked(cause);
        self.desks[self.fibers[id].desk as usize].keep(id, &mut self.fibers);
    }

    /// Sends a parked operation to the back of the line.
    pub fn unpark(&mut self, id: FiberId) {
        let (now, fiber) = (self.now(), &mut self.fibers[id]);
        if let Blocked::Parked(cause) = fiber.blocked {
            fiber.charge(cause, now);
        }
        if fiber.blocked == Blocked::Parked(Cause::RetryBackoff) {
            fiber.due = now;
        }
        self.leave_desk(id);
        self.line_up(id);
        self.start_waiting(self.fibers[id].desk);
    }

    /// From now on, an event for this operation's key makes a new operation.
    pub fn take_key(&mut self, id: FiberId) {
        if self.fibers[id].queue_key != NONE {
            let state = self.key_state(id);
            (state.pending, state.in_progress) = (None, true);
        }
    }

    #[inline(always)]
    pub fn requeues(&self, id: FiberId) -> bool {
        self.fibers[id].queue_key != NONE && self.job_of(id).queue.is_some_and(|queue| queue.requeue)
    }

    /// The same operation starts over after its back-off, so its latency is the time until its key was dealt with.
    pub fn requeue(&mut self, id: FiberId) {
        let now = self.now();
        self.leave_desk(id);
        self.park(id, Cause::RetryBackoff);
        let state = self.key_state(id);
        let newer = state.pending.replace(id);
        (state.in_progress, state.failures) = (false, state.failures + 1);
        let failures = state.failures;
        let back_off = (FIRST_BACK_OFF * (1 << (failures - 1).min(20))).min(LONGEST_BACK_OFF);
        let turn = self.inbox(id).retries.take(RETRY_BUCKET, now);
        let fiber = &mut self.fibers[id];
        // Its tries count as an outermost loop, so that each draws afresh.
        (fiber.pc, fiber.iteration, fiber.due) = (0, failures.into(), turn.max(now + back_off));
        match newer {
            Some(newer) => {
                self.leave_desk(newer);
                self.merge(newer, id);
                self.unpark(id);
            }
            None => {
                self.agenda.schedule(self.fibers[id].due, Event::Wake(self.fibers[id].tag(), id));
                self.start_waiting(self.fibers[id].desk);
            }
        }
    }

    /// An operation is about to leave its desk for good.
    pub fn leave_inbox(&mut self, id: FiberId, result: Result<(), Failure>) {
        let (now, Fiber { task, queue_key, has_worker, arrived, .. }) = (self.now(), self.fibers[id]);
        if let Some(Shed::Latency { half_life, .. }) = task.job.and_then(|job| job.shed)
            && result != Err(Failure::Errored)
        {
            self.inbox(id).mean_latency.add(now, half_life, now - arrived);
        }
        if queue_key == NONE {
            return;
        }
        let state = self.key_state(id);
        if has_worker {
            (state.in_progress, state.failures) = (false, 0);
        } else {
            state.pending = None;
        }
        match (state.pending, state.in_progress) {
            (Some(next), _) => self.unpark(next),
            (None, false) => drop(self.inbox(id).keys.remove(&queue_key)),
            (None, true) => {}
        }
    }
}
