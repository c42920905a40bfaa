//! What a log shows as a whole, which the simulation is then held against.

use super::loops::quantiles;
use super::service::streamed;
use crate::engine::{Nanos, Time};
use crate::import::audit::{Log, Record};
use crate::import::backtest::ClientFigures;
use crate::import::draft::{Logged, Loop, Recorded};
use crate::import::fit::{Course, MOST_REQUESTS_FOR_CANDIDATES};
use crate::kube::RequestInfo;

const SAMPLES: usize = 20_000;

pub(super) fn of(request: &RequestInfo, records: &[Record]) -> Recorded {
    let served = || records.iter().filter(|record| record.is_served());
    let (count, rejected) = (served().count(), records.iter().filter(|record| record.is_rejected()).count() as f64);
    let latencies: Vec<_> = served().step_by(count.div_ceil(SAMPLES).max(1)).map(Record::latency).collect();
    let [quick] = quantiles(latencies.len(), |index| latencies[index], [0.1]);
    let cover = |(busy, until): (Nanos, Time), record: &Record| {
        (busy + (record.end() - record.at.max(until)).max(Nanos::ZERO), until.max(record.end()))
    };
    let busy = served().fold((Nanos::ZERO, Time::ZERO), cover).0.as_secs();
    let figures = ClientFigures::new(records.len() as f64, rejected, latencies);
    let logged = Some(Logged { figures, quick: quick.as_secs(), busy });
    Recorded { served: (count + streamed(request, records)) as f64, rejected, logged }
}

/// As many workers as its requests usually found in the server. `origin` is the start of the log.
pub(super) fn as_loop(records: &[Record], replicas: u32, origin: Time) -> Loop {
    let mut ends: Vec<_> = records.iter().map(Record::end).collect();
    ends.sort_unstable();
    let present = |index: usize| index + 1 - ends.partition_point(|&end| end <= records[index].at).min(index);
    let [workers] = quantiles(records.len(), present, [0.5]);
    let (start, stop) = (records[0].at - origin, records[records.len() - 1].at - origin);
    Loop { clients: (workers as u32).div_ceil(replicas), start, stop }
}

pub(super) fn course(log: &Log) -> Option<Course> {
    (log.records.len() <= MOST_REQUESTS_FOR_CANDIDATES).then(|| {
        let (mut course, served) = (Course::default(), log.records.iter().filter(|record| record.is_served()));
        served.for_each(|record| course.observe(record.at - log.start..record.end() - log.start, 1.0));
        course
    })
}
