//! Multiplies a task's traffic by its `load`.

use std::sync::Arc;

use crate::engine::{Nanos, StreamKey, Time};
use crate::scenario::Arrival;
use crate::scenario::TraceRow;
use crate::scenario::limits::{MAX_COUNT, MAX_TIME, MAX_TRACE_CELLS};
use crate::scenario::trace::Trace;

/// A copy of a row lands up to this many of the usual gaps around that row away from it.
const REACH: usize = 8;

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
        let (original, reach) = (rows[index], usual_gap(rows, index) * REACH as i64);
        let (earliest, latest) =
            (rows[0].at.max(original.at - reach), rows[rows.len() - 1].at.min(original.at + reach));
        (original.replica..self.replicas).step_by(self.recorded as usize).flat_map(move |replica| {
            let key = self.key.child(index as u64).child(replica.into());
            (0..(self.load + key.unit()) as u64).map(move |copy| {
                let moved = || -> Time { earliest + (latest - earliest).scaled(key.child(copy).unit()) };
                let at = if copy == 0 && replica == original.replica { original.at } else { moved() };
                (TraceRow { at, replica }, index)
            })
        })
    }
}

/// The median gap around a row. In a burst it is short, so that copies stay in the burst.
fn usual_gap(rows: &[TraceRow], index: usize) -> Nanos {
    let near = &rows[index.saturating_sub(REACH)..rows.len().min(index + REACH + 1)];
    let mut gaps: Vec<_> = near.windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}
