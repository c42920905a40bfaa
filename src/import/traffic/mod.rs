//! Workloads and their tasks, from an audit log or else from metrics.

mod backoff;
mod families;
mod logged;
mod loops;
mod occupancy;
mod pages;
mod phases;
mod rates;
mod retries;
mod scraped;
mod service;
mod streams;
#[cfg(test)]
mod tests;

pub(super) use self::logged::from_log;
pub(super) use self::scraped::{add_missing_schemas, from_scrapes};
use super::backtest::Observed;
use super::draft::Workload;

#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub workloads: Vec<Workload>,
    pub observed: Observed,
    pub findings: Vec<String>,
    pub warnings: Vec<String>,
}
