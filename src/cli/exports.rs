//! The flags of `run` that write other tools' formats.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use super::files::Files;
use super::terminal::{self, Progress};
use crate::engine::{Nanos, Time};
use crate::kube::parse_duration;
use crate::measure::Outcome;
use crate::report::export::{self, ApiResponsiveness, Calendar, Dumps, Export, Metrics, Requests};
use crate::scenario::Model;
use crate::source::{Diagnostic, Existing, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Exports (of the first run only)")]
pub(super) struct Exports {
    /// Write the apiserver's and the containers' metrics as OpenMetrics, for promtool to load
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    /// Write clusterloader2's two APIResponsiveness summaries into this folder
    #[arg(long, value_name = "DIR")]
    api_responsiveness: Option<PathBuf>,
    /// Write APF's debug dumps into this folder
    #[arg(long, value_name = "DIR")]
    dumps: Option<PathBuf>,
    /// The simulated time of the dumps, such as 90s [default: the middle of the window]
    #[arg(long, value_name = "TIME", requires = "dumps", value_parser = duration)]
    dump_at: Option<Nanos>,
    /// Write every request as a row of a CSV file
    #[arg(long, value_name = "FILE.csv")]
    requests: Option<PathBuf>,
    /// The date of simulated time 0: in RFC 3339, or relative to now, as in now-1h
    #[arg(long, value_name = "DATE", default_value = "2025-01-01T00:00:00Z", value_parser = calendar)]
    start_time: Calendar,
}

impl Exports {
    /// Makes the first run and writes it as was asked. None if nothing was.
    pub(super) fn write(&self, model: &Model, files: &Files) -> Result<Option<Outcome>> {
        const STEPS: u64 = 100;
        let exports = self.open(model, files.existing())?;
        if exports.is_empty() {
            return Ok(None);
        }
        let (progress, mut shown) = (Progress::new("exporting", STEPS), 0);
        let (run, end) = export::write(model, files.recording(), exports, &mut |share| {
            let done = (share * STEPS as f64) as u64;
            progress.advance(done - std::mem::replace(&mut shown, done));
        })?;
        drop(progress);
        if self.metrics.is_some() {
            let [from, to] = [Time::ZERO, end].map(|at| self.start_time.date(at));
            terminal::note(&format!(
                "In the exported metrics, the run lasts {}s from time 0: from {from} to {to}.",
                end.as_secs()
            ));
        }
        Ok(Some(run))
    }

    fn open(&self, model: &Model, existing: Existing) -> Result<Vec<Box<dyn Export>>> {
        let (calendar, mut exports) = (self.start_time, Vec::<Box<dyn Export>>::new());
        if let Some(path) = &self.metrics {
            exports.push(Box::new(Metrics::new(path, model, calendar, existing)?));
        }
        if let Some(folder) = &self.api_responsiveness {
            exports.push(Box::new(ApiResponsiveness::new(folder, calendar, existing)?));
        }
        if let Some(folder) = &self.dumps {
            exports.push(Box::new(Dumps::new(folder, model, self.dump_time(model)?, calendar, existing)?));
        }
        if let Some(path) = &self.requests {
            exports.push(Box::new(Requests::new(path, existing)?));
        }
        Ok(exports)
    }

    fn dump_time(&self, model: &Model) -> Result<Time> {
        let at = self.dump_at.unwrap_or(model.duration / 2);
        if !(Nanos::ZERO..=model.duration).contains(&at) {
            let problem = Diagnostic::error(format!("--dump-at {at} is outside the measured window"));
            return Err(problem.help(format!("choose a time from 0s to {}", model.duration)));
        }
        Ok(Time::ZERO + at)
    }
}

fn duration(text: &str) -> std::result::Result<Nanos, String> {
    parse_duration(text).or(Err("give a number and a unit, such as 90s or 1h".into()))
}

/// In whole seconds, and in years that leave room for any run.
fn calendar(text: &str) -> std::result::Result<Calendar, String> {
    const FROM_1971_TO_2200: std::ops::Range<i64> = 31_536_000..7_258_118_400;
    let date = match text.strip_prefix("now") {
        Some("") => Timestamp::now(),
        Some(offset) if offset.starts_with('-') => {
            Timestamp::now() - SignedDuration::from_nanos(duration(&offset[1..])?.0)
        }
        _ => text.parse().map_err(|_| "write it as 2025-06-30T12:00:00Z, or as now-1h")?,
    };
    let whole = Timestamp::from_second(date.as_second()).ok().filter(|_| FROM_1971_TO_2200.contains(&date.as_second()));
    Ok(Calendar(whole.ok_or("the year must be from 1971 to 2199")?))
}
