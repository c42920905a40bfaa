//! A cache in front of a step. Misses on one key that overlap each run the step.

use super::FiberId;
use crate::engine::Time;
use crate::model::Cache;
use crate::sim::world::World;

pub struct Entry {
    expires: Time,
    uses_left: u32,
}

impl World<'_> {
    /// Whether it is a hit.
    pub fn look_up(&mut self, id: FiberId, cache: Cache) -> bool {
        let (now, fiber) = (self.now(), &self.fibers[id]);
        let draw = fiber.key_at(fiber.pc);
        let hit = match cache {
            Cache::HitRatio(ratio) => draw.unit() < ratio,
            Cache::Keyed { keys, .. } => {
                let entry = self.desks[fiber.desk as usize].extras().cached.get_mut(&(fiber.pc, draw.below(keys)));
                let fresh = entry.filter(|entry| now < entry.expires && entry.uses_left > 0);
                fresh.map(|entry| entry.uses_left -= 1).is_some()
            }
        };
        if fiber.counted {
            let tally = &mut self.meters.caches[fiber.task.id];
            (if hit { &mut tally.hits } else { &mut tally.misses }).0 += 1.0;
        }
        hit
    }

    pub fn store(&mut self, id: FiberId, cache: Cache, look_up: u32) {
        let Cache::Keyed { keys, ttl, uses } = cache else { return };
        let fiber = &self.fibers[id];
        let entry = Entry { expires: self.now() + ttl, uses_left: uses.unwrap_or(u32::MAX) };
        self.desks[fiber.desk as usize].extras().cached.insert((look_up, fiber.key_at(look_up).below(keys)), entry);
    }
}
