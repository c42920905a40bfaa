//! A record of when each CPU ran and when it was throttled, for plots.

use crate::engine::Time;

/// What a CPU did with the container's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneState {
    Running,
    Throttled,
}

/// An unbroken stretch of one state on one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneSpan {
    pub cpu: u32,
    pub from: Time,
    pub to: Time,
    pub state: LaneState,
}

#[derive(Clone, Debug)]
pub(super) struct Lanes {
    from: Time,
    to: Time,
    by_cpu: Vec<Vec<LaneSpan>>,
}

impl Lanes {
    pub fn new(from: Time, to: Time) -> Box<Self> {
        Box::new(Self { from, to, by_cpu: Vec::new() })
    }

    #[cold]
    pub fn record(&mut self, cpu: u32, from: Time, to: Time, throttled: bool) {
        let (from, to) = (from.max(self.from), to.min(self.to));
        if from >= to {
            return;
        }
        let state = if throttled { LaneState::Throttled } else { LaneState::Running };
        self.by_cpu.resize_with(self.by_cpu.len().max(cpu as usize + 1), Vec::new);
        let spans = &mut self.by_cpu[cpu as usize];
        match spans.last_mut() {
            Some(last) if last.to == from && last.state == state => last.to = to,
            _ => spans.push(LaneSpan { cpu, from, to, state }),
        }
    }

    /// Ends a recording. The spans are ordered by CPU, then by time.
    pub fn take(lanes: &mut Option<Box<Self>>) -> Vec<LaneSpan> {
        lanes.take().map_or_else(Vec::new, |lanes| lanes.by_cpu.concat())
    }
}
