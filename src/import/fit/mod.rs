//! Fits the built-in model to a recording, so that every later change acts on every request.
//!
//! `cpu` and `etcd` follow from the recording by arithmetic. The rest is found by simulating the draft.

mod course;
mod cpu;
mod delays;
mod etcd;
mod rivals;
mod trial;
mod waits;

pub(super) use self::course::Course;
use self::cpu::Prices;
pub(super) use self::trial::Trial;
use super::draft::Known;
use super::twin::Twin;
use crate::apf::ADJUSTMENT_PERIOD;
use crate::engine::Nanos;
use crate::model::footprint::server_at_rest;
use crate::source::Result;

/// The rounds in which delays are adjusted, and the requests that they may simulate unless one round has more.
const MOST_ROUNDS: f64 = 4.0;
const REQUESTS_IN_ROUNDS: f64 = 1e6;
/// A larger recording is not simulated again for each candidate.
pub(super) const MOST_REQUESTS_FOR_CANDIDATES: usize = 200_000;

pub(super) fn fit(twin: &mut Twin) -> Result<()> {
    let use_of_cores = cpu::fit(twin);
    twin.factors.etcd = etcd::fit(twin, use_of_cores);
    delays::guess(twin, use_of_cores);
    let requests = twin.requests();
    if requests == 0.0 {
        return Ok(());
    }
    let rounds = (REQUESTS_IN_ROUNDS / requests).clamp(1.0, MOST_ROUNDS) as u32;
    let trial = delays::adjust(twin, rounds)?;
    twin.factors.heap_scale = heap_scale(twin, &trial);
    if twin.course.is_some() {
        find_first_adjustment(twin, &trial)?;
        waits::remove(twin)?;
        rivals::choose(twin)?;
    }
    rivals::guess_retries(twin);
    Ok(())
}

fn heap_scale(twin: &Twin, trial: &Trial) -> Option<Known<f64>> {
    let (live, rest) = (twin.server.metrics?.live_heap()?, server_at_rest(&trial.model));
    Some(Known::inferred((live / (rest.empty + rest.objects)).clamp(0.2, 20.0), "from the server's live heap"))
}

/// When a burst begins, its level is short of seats until the next adjustment. No input says when that was.
fn find_first_adjustment(twin: &mut Twin, trial: &Trial) -> Result<()> {
    let has_queued = trial.outcome.levels.values().any(|level| level.wait_ms.mean > Some(1.0));
    if twin.factors.first_adjustment.is_some() || twin.server.apiservers.value > 1 || !has_queued {
        return Ok(());
    }
    let rate = |time: Nanos| -> Result<_> {
        twin.factors.first_adjustment = Some(Known::default(time, "a candidate"));
        let simulated = Trial::of(twin)?.course;
        Ok((twin.course.as_ref().map_or(0.0, |logged| logged.distance(&simulated)), time))
    };
    let mut tried = (1..=20).map(|steps| ADJUSTMENT_PERIOD / 20 * steps).map(rate).collect::<Result<Vec<_>>>()?;
    tried.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((least, best), (usual, _)) = (tried[0], tried[tried.len() / 2]);
    twin.factors.first_adjustment =
        (usual - least > 1.0).then(|| Known::inferred(best, "this fits the recording best"));
    Ok(())
}

/// What is fitted for the whole server. `None` leaves the default.
#[derive(Clone, Debug, Default)]
pub(super) struct Factors {
    pub cores: Option<Known<u32>>,
    pub speed: Option<Known<f64>>,
    pub cost_error: Option<Known<f64>>,
    pub hand_off_scale: Option<Known<f64>>,
    pub heap_scale: Option<Known<f64>>,
    pub first_adjustment: Option<Known<Nanos>>,
    pub etcd: Option<Known<EtcdTimes>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct EtcdTimes {
    pub members: u32,
    pub round_trip: Nanos,
    /// The median.
    pub sync: Nanos,
}
