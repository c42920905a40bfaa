//! A run in the formats of Kubernetes' own tools. Each format is an [`Export`] that watches the run as it goes.

mod clusterloader;
mod dumps;
mod metrics;
mod requests;

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};

pub use self::clusterloader::ApiResponsiveness;
pub use self::dumps::Dumps;
pub use self::metrics::Metrics;
pub use self::requests::Requests;
use crate::engine::Time;
use crate::measure::sli::last_scrape;
use crate::measure::{Exchange, Observer, Outcome, Recording, Snapshot};
use crate::scenario::Model;
use crate::sim::Simulation;
use crate::source::Result;

/// One format. Its constructor fails if a file is in the way, so that no work is wasted.
pub trait Export {
    fn exchange(&mut self, exchange: &Exchange) -> Result<()>;

    fn snapshot_times(&self) -> Vec<Time> {
        Vec::new()
    }

    /// It is also shown the snapshots of other formats, and the run's last.
    fn snapshot(&mut self, _snapshot: &Snapshot) -> Result<()> {
        Ok(())
    }

    /// Fails if the run gave it nothing to write. No format is finished before all have passed.
    fn check(&self, _run: &Outcome) -> Result<()> {
        Ok(())
    }

    /// `end` is the last scrape.
    fn finish(self: Box<Self>, end: Time) -> Result<()>;
}

/// The date and time that stand for time 0.
#[derive(Clone, Copy, Debug)]
pub struct Calendar(pub Timestamp);

impl Calendar {
    pub fn date(self, at: Time) -> Timestamp {
        self.0 + SignedDuration::from_nanos(at.0)
    }
}

/// Simulates the scenario with its own seed and writes the exports. Returns the run and the time of its last scrape.
pub fn write(
    model: &Model,
    recording: Recording,
    exports: Vec<Box<dyn Export>>,
    progress: &mut dyn FnMut(f64),
) -> Result<(Outcome, Time)> {
    let mut exporter = Exporter { exports, progress, end: Time::ZERO, status: Ok(()) };
    let run = Simulation::new(model, model.seed).record(recording).observe(&mut exporter).run();
    exporter.status?;
    exporter.exports.iter().try_for_each(|export| export.check(&run))?;
    exporter.exports.into_iter().try_for_each(|export| export.finish(exporter.end))?;
    Ok((run, exporter.end))
}

/// Shows the run to every export, until one fails.
struct Exporter<'a> {
    exports: Vec<Box<dyn Export>>,
    progress: &'a mut dyn FnMut(f64),
    end: Time,
    status: Result<()>,
}

impl Exporter<'_> {
    fn tell(&mut self, tell: impl FnMut(&mut Box<dyn Export>) -> Result<()>) {
        if self.status.is_ok() {
            self.status = self.exports.iter_mut().try_for_each(tell);
        }
    }
}

impl Observer for Exporter<'_> {
    fn progress(&mut self, done: f64) {
        (self.progress)(done);
    }

    fn wants_exchanges(&self) -> bool {
        true
    }

    fn exchange(&mut self, exchange: &Exchange) {
        self.tell(|export| export.exchange(exchange));
    }

    fn snapshot_times(&self) -> Vec<Time> {
        let mut times: Vec<_> = self.exports.iter().flat_map(|export| export.snapshot_times()).collect();
        times.sort();
        times.dedup();
        times
    }

    fn snapshot(&mut self, snapshot: &Snapshot) -> ControlFlow<()> {
        self.end = last_scrape(snapshot.at);
        self.tell(|export| export.snapshot(snapshot));
        if self.status.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

/// What an apiserver is called in labels and folders.
fn instance_name(instance: u32) -> String {
    format!("apiserver-{instance}")
}
