//! Every request, as a row of a CSV file.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Export;
use crate::engine::{Nanos, Time};
use crate::measure::{Ending, Exchange};
use crate::report::format::csv_text;
use crate::source::{Draft, Existing, Result, cannot_write};

const COLUMNS: [&str; 18] = [
    "at_ms",
    "in_window",
    "task",
    "replica",
    "user",
    "method",
    "url",
    "instance",
    "flow_schema",
    "priority_level",
    "distinguisher",
    "seats",
    "wait_ms",
    "execution_ms",
    "total_ms",
    "sli_ms",
    "code",
    "ending",
];

pub struct Requests {
    path: PathBuf,
    rows: csv::Writer<Draft>,
}

impl Requests {
    pub fn new(path: &Path, existing: Existing) -> Result<Self> {
        existing.check(path)?;
        let mut requests = Self { path: path.into(), rows: csv::Writer::from_writer(Draft::new(path, existing)?) };
        requests.row(COLUMNS)?;
        Ok(requests)
    }

    fn row(&mut self, cells: impl Serialize) -> Result<()> {
        self.rows.serialize(cells).map_err(|error| cannot_write(&self.path, error.into()))
    }
}

impl Export for Requests {
    fn exchange(&mut self, exchange: &Exchange) -> Result<()> {
        let Exchange { task, flow, arrived, ended, .. } = *exchange;
        let (user, url) = (exchange.own(&task.user.name), exchange.own(exchange.url));
        let flow = flow.map_or([""; 3], |flow| [&flow.schema, &flow.level, &flow.distinguisher].map(String::as_str));
        let execution = exchange.dispatched.map(|dispatched| ended - dispatched);
        let times = [Some(exchange.wait()), execution, Some(ended - arrived), exchange.sli];
        self.row((
            (arrived - Time::ZERO).as_millis(),
            exchange.in_window,
            (csv_text(&task.name), exchange.replica, csv_text(&user), exchange.method, csv_text(&url)),
            (exchange.instance, flow.map(csv_text), exchange.dispatched.map(|_| exchange.seats)),
            times.map(|time| time.map(Nanos::as_millis)),
            (exchange.status(), ending_name(exchange.ending)),
        ))
    }

    fn finish(self: Box<Self>, _end: Time) -> Result<()> {
        self.rows.into_inner().map_err(|failure| cannot_write(&self.path, failure.into_error()))?.finish()?.publish()
    }
}

fn ending_name(ending: Ending) -> &'static str {
    match ending {
        Ending::Served => "served",
        Ending::Rejected(reason) => reason.name(),
        Ending::CacheNotFull => "cache-not-full",
        Ending::Denied => "denied",
        Ending::NotStored => "not-stored",
        Ending::GaveUp => "gave-up",
        Ending::Cancelled => "cancelled",
        Ending::Lost => "lost",
        Ending::Unfinished => "unfinished",
    }
}
