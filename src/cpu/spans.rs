//! A record of when each CPU ran and when it was throttled, for plots.

use std::ops::Range;

use crate::engine::Time;

/// An unbroken stretch in which one CPU ran the container, or would have but for the quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuSpan {
    pub cpu: u32,
    pub from: Time,
    pub to: Time,
    pub throttled: bool,
}

/// Records the stretch that it is asked for. In case that one misses the trouble, it records another as long from the
/// first throttling on.
#[derive(Clone, Debug)]
pub struct SpanRecorder {
    window: Range<Time>,
    asked: Stretch,
    spare: Option<Stretch>,
}

impl SpanRecorder {
    /// Only throttling within the `window` counts.
    pub fn new(asked: Range<Time>, window: Range<Time>) -> Box<Self> {
        Box::new(Self { window, asked: Stretch { times: asked, by_cpu: Vec::new() }, spare: None })
    }

    #[cold]
    pub(super) fn record(&mut self, cpu: u32, from: Time, to: Time, throttled: bool) {
        if throttled && self.spare.is_none() && self.window.contains(&to) {
            let end = to + (self.asked.times.end - self.asked.times.start);
            self.spare = Some(Stretch { times: to..end.min(self.window.end), by_cpu: Vec::new() });
        }
        for stretch in self.spare.iter_mut().chain([&mut self.asked]) {
            stretch.record(CpuSpan { cpu, from, to, throttled });
        }
    }

    /// Ends a recording. The spans are ordered by CPU, then by time.
    pub(super) fn take(recorder: &mut Option<Box<Self>>) -> Vec<CpuSpan> {
        let Some(Self { asked, spare, .. }) = recorder.take().map(|boxed| *boxed) else { return Vec::new() };
        spare.filter(|spare| spare.is_throttled() && !asked.is_throttled()).unwrap_or(asked).by_cpu.concat()
    }
}

#[derive(Clone, Debug)]
struct Stretch {
    times: Range<Time>,
    by_cpu: Vec<Vec<CpuSpan>>,
}

impl Stretch {
    fn record(&mut self, span: CpuSpan) {
        let span = CpuSpan { from: span.from.max(self.times.start), to: span.to.min(self.times.end), ..span };
        if span.from >= span.to {
            return;
        }
        self.by_cpu.resize_with(self.by_cpu.len().max(span.cpu as usize + 1), Vec::new);
        let spans = &mut self.by_cpu[span.cpu as usize];
        match spans.last_mut() {
            Some(last) if last.to == span.from && last.throttled == span.throttled => last.to = span.to,
            _ => spans.push(span),
        }
    }

    fn is_throttled(&self) -> bool {
        self.by_cpu.iter().flatten().any(|span| span.throttled)
    }
}
