//! clusterloader2's `APIResponsivenessPrometheus` summaries.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Calendar, Export};
use crate::engine::{Nanos, Time};
use crate::measure::Exchange;
use crate::measure::sli::prometheus::Scraped;
use crate::measure::sli::{SLI_BOUNDS, Scope, SliKey, SliSeries};
use crate::source::{Existing, Result, write_together};

#[derive(Clone, Copy)]
enum Query {
    Simple,
    Windowed,
}

pub struct ApiResponsiveness {
    files: [(Query, PathBuf); 2],
    existing: Existing,
    series: IndexMap<SliKey, SliSeries>,
    /// An index into `series` for each kind of exchange.
    known: HashMap<(u32, u32), usize>,
}

impl ApiResponsiveness {
    pub fn new(folder: &Path, calendar: Calendar, existing: Existing) -> Result<Self> {
        // Windows allows no colon in a file's name.
        let date = calendar.date(Time::ZERO).to_string().replace(':', if cfg!(windows) { "-" } else { ":" });
        let path = |query| folder.join(format!("APIResponsivenessPrometheus_{query}throttlesim_{date}.json"));
        let files = [(Query::Simple, path("simple_")), (Query::Windowed, path(""))];
        files.iter().try_for_each(|(_, path)| existing.check(path))?;
        Ok(Self { files, existing, series: IndexMap::new(), known: HashMap::new() })
    }

    /// The slowest call first.
    fn summary(&self, query: Query, end: Time) -> Value {
        let by_key: BTreeMap<_, _> = self.series.iter().collect();
        let mut items: Vec<_> = by_key.into_iter().filter_map(|(key, series)| item(key, series, query, end)).collect();
        let p99 = |item: &Value| item["data"]["Perc99"].as_f64().unwrap_or_default();
        items.sort_by(|a, b| p99(b).total_cmp(&p99(a)));
        json!({"version": "v1", "dataItems": (!items.is_empty()).then_some(items)})
    }
}

impl Export for ApiResponsiveness {
    fn exchange(&mut self, exchange: &Exchange) -> Result<()> {
        let Some(sli) = exchange.sli else { return Ok(()) };
        let index = *self.known.entry(exchange.kind).or_insert_with(|| {
            let entry = self.series.entry(SliKey::of(exchange.request).expect("the SLI counts it"));
            let index = entry.index();
            entry.or_insert(SliSeries::new(Nanos::MAX));
            index
        });
        self.series[index].observe(exchange.ended, sli, exchange.ended - exchange.arrived, exchange.in_window);
        Ok(())
    }

    fn finish(self: Box<Self>, end: Time) -> Result<()> {
        let files = self.files.iter().map(|(query, path)| (path, format!("{:#}\n", self.summary(*query, end))));
        write_together(files, self.existing)
    }
}

fn item(key: &SliKey, series: &SliSeries, query: Query, end: Time) -> Option<Value> {
    let percentile = |q| {
        milliseconds(match query {
            Query::Simple => series.simple(q, Time::ZERO, end),
            Query::Windowed => series.windowed(q, Nanos::secs(60), Time::ZERO, end),
        })
    };
    // What clusterloader2 counts as slow is older than the SLO's present thresholds.
    let fast = Nanos::secs(match (key.verb, key.scope) {
        ("LIST", Scope::Cluster) => 30,
        ("LIST", _) => 5,
        _ => 1,
    });
    let increase = series.increase(end, end - Time::ZERO)?;
    let [count, fast] =
        [Nanos::MAX, fast].map(|most| increase[SLI_BOUNDS.partition_point(|&bound| bound < most)].round() as i64);
    Some(json!({
        "data": {"Perc50": percentile(0.5), "Perc90": percentile(0.9), "Perc99": percentile(0.99)},
        "unit": "ms",
        "labels": {
            "Count": count.to_string(),
            "Resource": key.resource,
            "Scope": key.scope.to_string(),
            "SlowCount": (count - fast).to_string(),
            "Subresource": key.subresource,
            "Verb": key.verb,
        },
    }))
}

/// As Go prints it: cut to whole nanoseconds, with no `.0`, and 0 for NaN or nothing.
fn milliseconds(seconds: Option<f64>) -> Value {
    let nanos = (seconds.unwrap_or_default() * 1e9) as i64;
    if nanos % 1_000_000 == 0 { json!(nanos / 1_000_000) } else { json!(nanos as f64 / 1e6) }
}
