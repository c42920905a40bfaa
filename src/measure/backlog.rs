//! Whether a task's backlog is still growing at the end of the window.

/// Readings of a task as the window opens, and at the ends of [`Backlog::STEPS`] equal parts of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Backlog {
    /// Operations that have begun and not ended, whenever they arrived.
    in_progress: u64,
    /// The fewest since the last reading. Unlike a single reading, it is blind to bursts that clear.
    lowest: u64,
    readings: Vec<Reading>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    started: u64,
    in_progress: u64,
    lowest: u64,
}

impl Backlog {
    pub(crate) const STEPS: usize = 8;

    #[inline(always)]
    pub(crate) fn grow(&mut self) {
        self.in_progress += 1;
    }

    #[inline(always)]
    pub(crate) fn shrink(&mut self) {
        self.in_progress -= 1;
        self.lowest = self.lowest.min(self.in_progress);
    }

    pub(crate) fn in_progress(&self) -> u64 {
        self.in_progress
    }

    pub(crate) fn read(&mut self, started: u64) {
        let lowest = std::mem::replace(&mut self.lowest, self.in_progress);
        self.readings.push(Reading { started, in_progress: self.in_progress, lowest });
    }

    /// The operations that ended during the window, whenever they arrived.
    pub(crate) fn ended(&self) -> u64 {
        let [first, .., last] = self.readings[..] else { return 0 };
        (first.in_progress + last.started).saturating_sub(last.in_progress)
    }

    /// Whether operations from the warm-up lasted through the window, while none ended and none began.
    pub(crate) fn is_stuck(&self) -> bool {
        let [first, .., last] = self.readings[..] else { return false };
        first.in_progress > 0 && last.in_progress == first.in_progress && last.started == 0
    }

    /// The final backlog, if its low-water mark rose over each of the last three quarters or eighths of the window,
    /// and it has not levelled off since.
    ///
    /// The rise must exceed 1% of the arrivals meanwhile, which a stable queue's swings do not, and be `telling`.
    pub(crate) fn growing(&self, telling: impl Fn(f64) -> bool) -> Option<u64> {
        let last = self.readings.last()?;
        let grew_over = |steps| {
            let mut parts = self.readings[1..].rchunks_exact(steps);
            let [newest, middle, oldest] = [parts.next()?, parts.next()?, parts.next()?];
            let marks =
                [oldest, middle, newest].map(|part| part.iter().map(|reading| reading.lowest).min().unwrap_or(0));
            let rise = marks[2].checked_sub(marks[0]).filter(|_| marks[0] < marks[1] && marks[1] < marks[2])?;
            let noise = 10.max(last.started.saturating_sub(oldest[steps - 1].started) / 100);
            (rise > noise && telling(rise as f64) && last.in_progress > marks[2] + rise / 8).then_some(last.in_progress)
        };
        grew_over(2).or_else(|| grew_over(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Follows a backlog through 800 moments, with 10 arrivals in each.
    fn follow(in_progress: impl Fn(u64) -> u64) -> Option<u64> {
        let mut backlog = Backlog::default();
        for moment in 0..=800 {
            (backlog.in_progress..in_progress(moment)).for_each(|_| backlog.grow());
            (in_progress(moment)..backlog.in_progress).for_each(|_| backlog.shrink());
            if moment % 100 == 0 {
                backlog.read(10 * moment);
            }
        }
        backlog.growing(|_| true)
    }

    #[test]
    fn a_tenth_more_arrivals_than_completions_is_growth_even_if_it_is_late_or_bursty() {
        assert_eq!(follow(|moment| moment), Some(800));
        assert_eq!(follow(|moment| moment.saturating_sub(550)), Some(250));
        assert_eq!(follow(|moment| moment + 5 * (90 - moment % 90)), Some(850));
    }

    #[test]
    fn a_full_queue_bursts_that_clear_and_a_slight_rise_are_not() {
        assert_eq!(follow(|moment| moment.min(600)), None);
        assert_eq!(follow(|moment| 10 * (105 - moment % 105).saturating_sub(20)), None);
        assert_eq!(follow(|moment| moment / 20), None);
    }
}
