//! A record of when each CPU ran and when it was throttled, for plots.

use crate::engine::Time;

/// An unbroken stretch in which one CPU ran the container, or would have but for the quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuSpan {
    pub cpu: u32,
    pub from: Time,
    pub to: Time,
    pub throttled: bool,
}

#[derive(Clone, Debug)]
pub(super) struct SpanRecorder {
    from: Time,
    to: Time,
    by_cpu: Vec<Vec<CpuSpan>>,
}

impl SpanRecorder {
    pub(super) fn new(from: Time, to: Time) -> Box<Self> {
        Box::new(Self { from, to, by_cpu: Vec::new() })
    }

    #[cold]
    pub(super) fn record(&mut self, cpu: u32, from: Time, to: Time, throttled: bool) {
        let (from, to) = (from.max(self.from), to.min(self.to));
        if from >= to {
            return;
        }
        self.by_cpu.resize_with(self.by_cpu.len().max(cpu as usize + 1), Vec::new);
        let spans = &mut self.by_cpu[cpu as usize];
        match spans.last_mut() {
            Some(last) if last.to == from && last.throttled == throttled => last.to = to,
            _ => spans.push(CpuSpan { cpu, from, to, throttled }),
        }
    }

    /// Ends a recording. The spans are ordered by CPU, then by time.
    pub(super) fn take(recorder: &mut Option<Box<Self>>) -> Vec<CpuSpan> {
        recorder.take().map_or_else(Vec::new, |recorder| recorder.by_cpu.concat())
    }
}
