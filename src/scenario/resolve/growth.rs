//! Multiplies a task's traffic by its `load`.

use std::sync::Arc;

use crate::engine::{Nanos, StreamKey, Time};
use crate::scenario::Arrival;
use crate::scenario::TraceRow;
use crate::scenario::limits::{MAX_COUNT, MAX_TIME, MAX_TRACE_CELLS};
use crate::scenario::trace::Trace;

/// A copy of a row lands up to the first number of gaps away from it, and where the rate is steady, up to the last.
const REACHES: [usize; 5] = [8, 16, 32, 64, 128];

/// Writes that a task follows grow with their writers, and a trace is grown before its columns are read.
pub(super) fn arrival(arrival: Arrival, load: f64) -> Arrival {
    let times = |count: u32| match f64::from(count) * load {
        0.0 => 0,
        wanted => (wanted.round() as u32).clamp(1, MAX_COUNT),
    };
    match arrival {
        Arrival::Poisson { per_second } => Arrival::Poisson { per_second: per_second * load },
        Arrival::Once { count } => Arrival::Once { count: times(count) },
        Arrival::Closed { clients, think } => Arrival::Closed { clients: times(clients), think },
        Arrival::Every { .. } if load == 0.0 => Arrival::Poisson { per_second: 0.0 },
        // The interval makes up for the rounding of the batch, so that the rate is exact.
        Arrival::Every { interval, batch } if load != 1.0 => {
            let grown = if batch == 1 { 1 } else { times(batch) };
            let interval = interval.scaled(f64::from(grown) / (f64::from(batch) * load));
            Arrival::Every { interval: interval.clamp(Nanos(1), MAX_TIME), batch: grown }
        }
        Arrival::Every { .. } | Arrival::Trace(_) | Arrival::Watch { .. } => arrival,
    }
}

/// How a trace is to grow.
pub(super) struct Growth {
    pub load: f64,
    /// Those that were recorded, and those that there are now. Neither is 0.
    pub recorded: u32,
    pub replicas: u32,
    /// The same whatever the run's seed, since the grown trace stands for a recording.
    pub key: StreamKey,
}

impl Growth {
    /// None if the trace would be too large.
    pub(super) fn of(&self, trace: Arc<Trace>) -> Option<Arc<Trace>> {
        if self.load == 1.0 && self.recorded == self.replicas {
            return Some(trace);
        }
        let most_copies = self.load.ceil().max(1.0) * f64::from(self.replicas.div_ceil(self.recorded));
        if most_copies * (trace.rows.len() * (trace.columns.len() + 2)) as f64 > MAX_TRACE_CELLS as f64 {
            return None;
        }
        let mut rows: Vec<_> = (0..trace.rows.len()).flat_map(|row| self.copies(&trace.rows, row)).collect();
        rows.sort_by_key(|(row, _)| row.at);
        let of_rows = |values: Arc<[Nanos]>| rows.iter().map(|&(_, original)| values[original]).collect();
        Some(Arc::new(Trace {
            columns: trace.columns.iter().map(|(title, values)| (title.clone(), values.clone().map(of_rows))).collect(),
            rows: rows.iter().map(|&(row, _)| row).collect(),
            highest_replica: None,
        }))
    }

    /// What becomes of one row, with that row's index. A higher load keeps all the copies of a lower one.
    fn copies(&self, rows: &[TraceRow], index: usize) -> impl Iterator<Item = (TraceRow, usize)> {
        let (original, reach) = (rows[index], reach(rows, index));
        let (first, last) = (rows[0].at, rows[rows.len() - 1].at);
        // Mirrored at the ends of the trace, which would otherwise get too few.
        let inside = move |at: Time| {
            (if at < first { first + (first - at) } else { at.min(last + (last - at)) }).clamp(first, last)
        };
        (original.replica..self.replicas).step_by(self.recorded as usize).flat_map(move |replica| {
            let key = self.key.child(index as u64).child(replica.into());
            (0..(self.load + key.unit()) as u64).map(move |copy| {
                let moved = || inside(original.at - reach + reach.scaled(2.0 * key.child(copy).unit()));
                let at = if copy == 0 && replica == original.replica { original.at } else { moved() };
                (TraceRow { at, replica }, index)
            })
        })
    }
}

/// How far a row's copies may move. They stay in a burst, but do not repeat what was only chance in a steady rate.
fn reach(rows: &[TraceRow], index: usize) -> Nanos {
    let around = |reach: usize| (index.saturating_sub(reach), (index + reach).min(rows.len() - 1));
    let (from, to) = around(REACHES[0]);
    let mut gaps: Vec<_> = rows[from..=to].windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    gaps.sort_unstable();
    let median = gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or_default();
    let (mut reach, mut usual) = (median * REACHES[0] as i64, median.scaled(1.3));
    for wider in REACHES {
        let (from, to) = around(wider);
        let mean = |from: usize, to: usize| (rows[to].at - rows[from].at) / (to - from).max(1) as i64;
        // Four standard deviations, were the arrivals random.
        let is_chance = |(from, to): (usize, usize)| {
            from == to || (mean(from, to).as_secs() / usual.as_secs()).ln().abs() < 4.0 / ((to - from) as f64).sqrt()
        };
        if ![(from, index), (index, to)].into_iter().all(is_chance) {
            break;
        }
        usual = mean(from, to);
        reach = (usual * wider as i64).min(rows[to].at - rows[from].at);
    }
    reach
}
