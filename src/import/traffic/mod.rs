//! Workloads and their tasks, from an audit log or else from metrics.

mod backoff;
mod families;
mod logged;
mod loops;
mod occupancy;
mod pages;
mod phases;
mod rates;
mod recorded;
mod retries;
mod scraped;
mod service;
mod streams;
#[cfg(test)]
mod tests;
mod waits;

pub(super) use self::families::NODE_PATTERN;
pub(super) use self::logged::from_log;
pub(super) use self::retries::RETRIES;
pub(super) use self::scraped::{add_missing_schemas, from_scrapes};
use super::backtest::Observed;
use super::draft::Workload;
use super::fit::Course;

#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub workloads: Vec<Workload>,
    pub observed: Observed,
    pub course: Option<Course>,
    pub findings: Vec<String>,
    pub warnings: Vec<String>,
}
