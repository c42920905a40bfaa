//! A cache in front of a step. Misses on one key that overlap each run the step.

use foldhash::HashMap;

use super::Workloads;
use crate::engine::Time;
use crate::model::Cache;
use crate::sim::context::Context;
use crate::sim::ids::FiberId;

/// The entries of one task on one replica, by the instruction that looks them up and by key.
#[derive(Default)]
pub(super) struct Cached(HashMap<(u32, u32), Entry>);

struct Entry {
    expires: Time,
    uses_left: u32,
}

impl Workloads<'_> {
    /// Looks a key up, and counts the hit or the miss.
    #[inline(never)]
    pub(super) fn is_cached(&mut self, id: FiberId, cache: &Cache, cx: &mut Context) -> bool {
        let fiber = &self.fibers[id];
        let draw = fiber.step_key();
        let is_hit = match *cache {
            Cache::HitRatio(ratio) => draw.unit() < ratio,
            Cache::Keyed { keys, .. } => {
                let entry =
                    self.replica_tasks[fiber.replica_task].cached().0.get_mut(&(fiber.pc as u32, draw.below(keys)));
                let fresh = entry.filter(|entry| cx.now() < entry.expires && entry.uses_left > 0);
                fresh.map(|entry| entry.uses_left -= 1).is_some()
            }
        };
        match (fiber.account.in_window, is_hit) {
            (true, true) => cx.meters.cache_hit(fiber.task.id),
            (true, false) => cx.meters.cache_missed(fiber.task.id),
            (false, _) => {}
        }
        is_hit
    }

    /// Makes the entry that the instruction at `look_up` missed.
    #[inline(never)]
    pub(super) fn add_to_cache(&mut self, id: FiberId, cache: &Cache, look_up: usize, cx: &Context) {
        let Cache::Keyed { keys, ttl, uses } = *cache else { return };
        let fiber = &self.fibers[id];
        let entry = Entry { expires: cx.now() + ttl, uses_left: uses.unwrap_or(u32::MAX) };
        let key = (look_up as u32, fiber.key_at(look_up).below(keys));
        self.replica_tasks[fiber.replica_task].cached().0.insert(key, entry);
    }
}
