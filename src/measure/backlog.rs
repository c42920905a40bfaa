//! Whether a task's backlog is still growing at the end of the window.

/// Readings of a task at the ends of [`Backlog::STEPS`] equal parts of the window.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    readings: Vec<Reading>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    started: u64,
    in_progress: u64,
}

impl Backlog {
    pub const STEPS: usize = 16;

    pub fn read(&mut self, started: u64, in_progress: u64) {
        self.readings.push(Reading { started, in_progress });
    }

    /// The final backlog, if it rose at each of four steps over the last quarter or the last half of the window.
    ///
    /// The rise must exceed 1% of the arrivals meanwhile. A stable queue's swings and a rising rate stay below that.
    pub fn growing(&self) -> Option<u64> {
        let grew_over = |stride| {
            let newest_first: Vec<_> = self.readings.iter().rev().step_by(stride).take(5).collect();
            let [last, _, _, _, first] = newest_first[..] else { return None };
            let steadily = newest_first.is_sorted_by(|later, earlier| later.in_progress > earlier.in_progress);
            let noise = 10.max((last.started - first.started) / 100);
            (steadily && last.in_progress > first.in_progress + noise).then_some(last.in_progress)
        };
        grew_over(1).or_else(|| grew_over(2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn growing(arrivals_a_step: u64, in_progress: impl Fn(u64) -> u64) -> Option<u64> {
        let mut backlog = Backlog::default();
        (1..=Backlog::STEPS as u64).for_each(|step| backlog.read(step * arrivals_a_step, in_progress(step)));
        backlog.growing()
    }

    #[test]
    fn a_tenth_more_arrivals_than_completions_is_growth() {
        assert_eq!(growing(1_000, |step| 100 * step), Some(1_600));
    }

    #[test]
    fn a_full_queue_a_late_burst_and_a_slight_rise_are_not() {
        assert_eq!(growing(1_000, |step| 100 * step.min(12)), None);
        assert_eq!(growing(1_000, |step| if step == 16 { 900 } else { 3 }), None);
        assert_eq!(growing(1_000, |step| 5 * step), None);
    }
}
