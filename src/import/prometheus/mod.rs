//! Time series from Prometheus: from a server's HTTP API, or from saved answers of that API.
//!
//! The caller says what it wants as [`Query`] values. A server is asked for just that, and saved answers are searched for it.

mod answer;
mod query;
mod series;
mod server;

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::PathBuf;

pub use self::query::{Matcher, Query, Request, Span};
pub use self::series::{Labels, Point, Series};
pub use self::server::{Server, Token};
use super::Window;
use crate::source::{Result, Source};

/// Where the series come from.
#[derive(Clone, Debug)]
pub enum Prometheus {
    Server(Server),
    /// Answers of `/api/v1/query_range` or `/api/v1/query`, one in each file.
    Saved(Vec<PathBuf>),
}

impl Prometheus {
    /// The series that the queries select, in order of name and labels. A server needs the window's `since`.
    ///
    /// Saved answers are not cut to the window, and their series may have more labels than a query keeps.
    pub fn read(&self, queries: &[Query], window: Window) -> Result<Vec<Series>> {
        let mut all = BTreeMap::<_, Series>::new();
        let is_wanted = |series: &Series| queries.iter().any(|query| query.selects(series));
        let mut add = |answer: Vec<Series>| {
            for series in answer.into_iter().filter(is_wanted) {
                match all.entry((series.name.clone(), series.labels.clone())) {
                    Entry::Occupied(mut known) => known.get_mut().merge(series),
                    Entry::Vacant(new) => _ = new.insert(series),
                }
            }
        };
        match self {
            Self::Server(server) => {
                let span = Span::of(window)?;
                queries.iter().try_for_each(|query| server.read(&query.request(span)).map(&mut add))?;
            }
            Self::Saved(paths) => {
                paths.iter().try_for_each(|path| answer::parse(&Source::read(path)?).map(&mut add))?
            }
        }
        Ok(all.into_values().collect())
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        match self {
            Self::Server(server) => server.address(),
            Self::Saved(_) => "the saved answers",
        }
    }
}
