//! Where runnable goroutines wait for a P, and the order in which a P looks there.

use std::collections::VecDeque;

use super::bits::Bits;
use crate::engine::Time;

const LOCAL_CAPACITY: usize = 256;
/// A P looks at the global queue first on one pick in this many.
const GLOBAL_TURN: u32 = 61;
/// Stands in the queues for the goroutine that reads requests and starts a goroutine for each.
const READER: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
struct Local {
    next_slot: Option<u32>,
    queue: VecDeque<u32>,
    picks: u32,
}

/// A goroutine that a P has found.
pub(super) struct Pick {
    pub goroutine: u32,
    /// One from the next slot goes on with its predecessor's time slice.
    pub inherits_slice: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct RunQueues {
    /// Goroutines in all the places below.
    waiting: usize,
    locals: Vec<Local>,
    /// Ps whose next slot or queue may hold something.
    stocked: Bits,
    global: VecDeque<u32>,
    /// Goroutines whose timers are due.
    timers: Vec<u32>,
    /// Goroutines with network input that the poller has not seen yet.
    unpolled: VecDeque<u32>,
    /// Requests that the reader has not read yet. It is runnable while there are any.
    unread: Vec<u32>,
    pub polled_at: Time,
}

impl RunQueues {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting == 0
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.waiting
    }

    #[inline]
    pub(super) fn push_request(&mut self, goroutine: u32) {
        if self.unread.is_empty() {
            self.unpolled.push_back(READER);
        }
        self.unread.push(goroutine);
        self.waiting += 1;
    }

    pub(super) fn push_network(&mut self, goroutine: u32) {
        self.unpolled.push_back(goroutine);
        self.waiting += 1;
    }

    pub(super) fn push_timer(&mut self, goroutine: u32) {
        self.timers.push(goroutine);
        self.waiting += 1;
    }

    pub(super) fn push_global(&mut self, goroutine: u32) {
        self.global.push_back(goroutine);
        self.waiting += 1;
    }

    pub(super) fn push_next(&mut self, p: u32, goroutine: u32) {
        self.fill_next_slot(p, goroutine);
        self.waiting += 1;
    }

    /// Moves all network input to the global queue.
    pub(super) fn poll_network(&mut self, now: Time) {
        self.polled_at = now;
        self.global.append(&mut self.unpolled);
    }

    /// The next goroutine for `p`, one of `procs` Ps.
    #[inline]
    pub(super) fn pick(&mut self, now: Time, p: u32, procs: u32) -> Option<Pick> {
        if self.is_empty() {
            self.polled_at = now;
            return None;
        }
        Some(self.pick_waiting(now, p, procs))
    }

    fn pick_waiting(&mut self, now: Time, p: u32, procs: u32) -> Pick {
        self.waiting -= 1;
        if !self.timers.is_empty() {
            self.ready_all(p, |queues| &mut queues.timers);
        }
        loop {
            let pick = self.search(now, p, procs);
            self.local(p).picks += u32::from(!pick.inherits_slice);
            if pick.goroutine != READER {
                return pick;
            }
            self.ready_all(p, |queues| &mut queues.unread);
            // The reader began a new slice, and its goroutines inherit that.
            if let Some(goroutine) = self.local(p).next_slot.take() {
                return Pick { goroutine, inherits_slice: false };
            }
        }
    }

    fn search(&mut self, now: Time, p: u32, procs: u32) -> Pick {
        let fresh = |goroutine| Pick { goroutine, inherits_slice: false };
        let local = self.local(p);
        if local.picks >= GLOBAL_TURN {
            local.picks = 0;
            if let Some(goroutine) = self.global.pop_front() {
                return fresh(goroutine);
            }
        }
        let local = self.local(p);
        if let Some(goroutine) = local.next_slot.take() {
            return Pick { goroutine, inherits_slice: true };
        }
        let found = local.queue.pop_front().or_else(|| self.take_global(p, procs)).or_else(|| {
            let first = self.unpolled.pop_front();
            self.poll_network(now);
            first
        });
        fresh(found.unwrap_or_else(|| self.steal(p)))
    }

    /// Takes this P's share of the global queue.
    fn take_global(&mut self, p: u32, procs: u32) -> Option<u32> {
        let first = self.global.pop_front()?;
        let more = ((self.global.len() + 1) / procs as usize).min(self.global.len()).min(LOCAL_CAPACITY / 2 - 1);
        self.locals[p as usize].queue.extend(self.global.drain(..more));
        self.stocked.insert(p);
        Some(first)
    }

    /// Takes the older half of another P's queue or, failing that, its next slot.
    fn steal(&mut self, thief: u32) -> u32 {
        loop {
            let victim = self.stocked.first_from(thief + 1).or_else(|| self.stocked.first_from(0));
            let victim = victim.expect("a waiting goroutine is in some queue");
            if let Ok([from, to]) = self.locals.get_disjoint_mut([victim as usize, thief as usize]) {
                to.queue.extend(from.queue.drain(..from.queue.len().div_ceil(2)));
                if let Some(goroutine) = to.queue.pop_back().or_else(|| from.next_slot.take()) {
                    self.stocked.insert(thief);
                    return goroutine;
                }
            }
            self.stocked.remove(victim);
        }
    }

    /// Makes each of a list runnable on `p` in turn, so the last runs first.
    #[inline]
    fn ready_all(&mut self, p: u32, list: impl Fn(&mut Self) -> &mut Vec<u32>) {
        for index in 0..list(self).len() {
            let goroutine = list(self)[index];
            self.fill_next_slot(p, goroutine);
        }
        list(self).clear();
    }

    #[inline]
    fn fill_next_slot(&mut self, p: u32, goroutine: u32) {
        self.stocked.insert(p);
        let Some(displaced) = self.local(p).next_slot.replace(goroutine) else { return };
        let queue = &mut self.locals[p as usize].queue;
        if queue.len() < LOCAL_CAPACITY {
            queue.push_back(displaced);
        } else {
            self.global.extend(queue.drain(..LOCAL_CAPACITY / 2).chain([displaced]));
        }
    }

    #[inline]
    fn local(&mut self, p: u32) -> &mut Local {
        if p as usize >= self.locals.len() {
            self.locals.resize_with(p as usize + 1, Local::default);
        }
        &mut self.locals[p as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(queues: &mut RunQueues, p: u32) -> Vec<u32> {
        std::iter::from_fn(|| queues.pick(Time::ZERO, p, 2)).map(|pick| pick.goroutine).collect()
    }

    #[test]
    fn the_last_of_a_burst_runs_first() {
        let mut queues = RunQueues::default();
        (1..=3).for_each(|goroutine| queues.push_request(goroutine));
        assert_eq!(drain(&mut queues, 0), [3, 1, 2]);
    }

    #[test]
    fn a_p_looks_at_timers_then_queues_then_the_network_then_other_ps() {
        let mut queues = RunQueues::default();
        queues.push_next(1, 5);
        queues.push_network(4);
        queues.push_global(3);
        queues.push_next(0, 2);
        queues.push_timer(1);
        assert_eq!(drain(&mut queues, 0), [1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_long_local_queue_lets_the_global_one_in_once_in_61_picks() {
        let mut queues = RunQueues::default();
        (0..100).for_each(|goroutine| queues.push_next(0, goroutine));
        queues.push_global(1_000);
        assert_eq!(drain(&mut queues, 0).iter().position(|&goroutine| goroutine == 1_000), Some(62));
    }

    #[test]
    fn overflow_and_theft_lose_nothing() {
        let mut queues = RunQueues::default();
        (0..1_000).for_each(|goroutine| queues.push_next(0, goroutine));
        let mut picked = drain(&mut queues, 1);
        picked.sort_unstable();
        assert_eq!(picked, Vec::from_iter(0..1_000));
    }
}
