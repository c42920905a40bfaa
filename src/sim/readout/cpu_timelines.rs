//! What a container's CPUs did over a few CFS periods, for plots.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::cpu::{CpuSpan, SpanRecorder};
use crate::engine::{Nanos, Time};
use crate::measure::CpuTimeline;
use crate::model::{ContainerRef, Model};
use crate::sim::containers::Containers;

/// CPUs are recorded over this many periods around the middle of the window, and the most throttled few are kept.
const PERIODS_RECORDED: i64 = 100;
const PERIODS_SHOWN: i64 = 4;

fn all_containers(model: &Model) -> impl Iterator<Item = ContainerRef> {
    (0..model.workloads.len()).map(ContainerRef::Workload).chain([ContainerRef::Apiserver])
}

/// Call this as the window opens.
pub(in crate::sim) fn record_cpu_timelines(model: &Model, containers: &mut Containers) {
    let middle = Time::ZERO + model.duration / 2;
    for of in all_containers(model) {
        let Some(half) = containers.spec(of).map(|spec| spec.period * (PERIODS_RECORDED / 2)) else { continue };
        let asked = middle - half.min(model.duration / 2)..middle + half;
        containers.record_spans(of, SpanRecorder::new(asked, Time::ZERO..Time::ZERO + model.duration));
    }
}

/// The timelines of the workloads with a CPU table, and of the apiserver if it had a limit at the end of the window.
pub(super) fn cpu_timelines(model: &Model, containers: &mut Containers) -> IndexMap<ContainerRef, CpuTimeline> {
    let timeline = |of| {
        let spec = containers.spec(of)?;
        (of != ContainerRef::Apiserver || spec.limit_millicores.is_some()).then_some(())?;
        let (spans, boundary) = containers.take_spans(of)?;
        Some((of, most_throttled(&spans, boundary, spec.period)))
    };
    all_containers(model).filter_map(timeline).collect()
}

/// The few periods in a row with the most throttling, or failing that, with the most work. One begins at `origin`.
fn most_throttled(spans: &[CpuSpan], origin: Time, period: Nanos) -> CpuTimeline {
    let period_of = |span: &CpuSpan| (span.from - origin).0.div_euclid(period.0);
    let mut busy = BTreeMap::<i64, (Nanos, Nanos)>::new();
    for span in spans {
        for first in period_of(span) - PERIODS_SHOWN + 1..=(span.to - origin).0.div_euclid(period.0) {
            let [from, to] = [first, first + PERIODS_SHOWN].map(|number| origin + period * number);
            let (throttled, running) = busy.entry(first).or_default();
            *(if span.throttled { throttled } else { running }) += span.to.min(to) - span.from.max(from);
        }
    }
    // A stretch that begins before the recording would show idle time where there was none.
    let recorded_from = spans.iter().map(period_of).min().map_or(0, |first| first + 1);
    let best =
        busy.range(recorded_from..).rev().max_by_key(|&(_, time)| time).map_or(recorded_from - 1, |(&first, _)| first);
    let boundary = |number| origin + period * (best + number);
    let (from, to) = (boundary(0), boundary(PERIODS_SHOWN));
    let clipped = spans.iter().map(|&span| CpuSpan { from: span.from.max(from), to: span.to.min(to), ..span });
    let spans = clipped.filter(|span| span.from < span.to).collect();
    CpuTimeline { from, to, boundaries: (0..=PERIODS_SHOWN).map(boundary).collect(), spans }
}
