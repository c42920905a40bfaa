//! Time series in memory, at 8 bytes a sample, and as OpenMetrics text, which wants each series in one piece.

use std::io::{self, Write};

use indexmap::IndexMap;

use super::names::{Kind, Metric, RULES};
use crate::engine::{Nanos, Time};
use crate::measure::sli::prometheus::{RULE_INTERVAL, Sample, Scraped, Selection, ticks_between};
use crate::measure::sli::{SCRAPE_INTERVAL, scrape_time};
use crate::report::export::Calendar;

/// `name="value"` for each label, with commas between.
pub(super) fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    pairs.into_iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect::<Vec<_>>().join(",")
}

pub(super) type SeriesId = usize;

pub(super) struct Store {
    series: IndexMap<(Metric, String), Series>,
    /// The number of the next scrape. Number 0 is at time 0.
    next_scrape: i64,
}

struct Series {
    bounds: &'static [Nanos],
    /// One value, or a histogram's cumulative buckets and then its sum.
    present: Vec<f64>,
    first_scrape: i64,
    /// `present` at each scrape, end to end.
    history: Vec<f64>,
}

impl Store {
    pub(super) fn new(first_scrape: i64) -> Self {
        Self { series: IndexMap::new(), next_scrape: first_scrape }
    }

    /// As on a real server, a series is not there until it is first used.
    pub(super) fn series(&mut self, metric: Metric, labels: String) -> SeriesId {
        let (bounds, values) = match metric.kind {
            Kind::Histogram(bounds) => (bounds, bounds.len() + 2),
            _ => (&[][..], 1),
        };
        let entry = self.series.entry((metric, labels));
        let (id, first_scrape) = (entry.index(), self.next_scrape);
        entry.or_insert_with(|| Series { bounds, present: vec![0.0; values], first_scrape, history: Vec::new() });
        id
    }

    pub(super) fn set(&mut self, metric: Metric, labels: &str, value: f64) {
        let id = self.series(metric, labels.into());
        self.series[id].present[0] = value;
    }

    pub(super) fn count(&mut self, counter: SeriesId) {
        self.series[counter].present[0] += 1.0;
    }

    pub(super) fn observe(&mut self, histogram: SeriesId, time: Nanos) {
        let Series { bounds, present, .. } = &mut self.series[histogram];
        let (sum, buckets) = present.split_last_mut().expect("a histogram has a sum");
        *sum += time.as_secs();
        buckets[bounds.partition_point(|&bound| bound < time)..].iter_mut().for_each(|count| *count += 1.0);
    }

    pub(super) fn next_scrape(&self) -> Time {
        scrape_time(self.next_scrape)
    }

    /// A gauge reads 0 at the next scrape unless it is set again.
    pub(super) fn scrape(&mut self) {
        for ((metric, _), series) in &mut self.series {
            series.history.extend(&series.present);
            if metric.kind == Kind::Gauge {
                series.present[0] = 0.0;
            }
        }
        self.next_scrape += 1;
    }

    /// How many samples the present series will have by then, or have now if that is more.
    pub(super) fn samples_by(&self, end: Time) -> usize {
        let to_come = ticks_between(self.next_scrape(), end, SCRAPE_INTERVAL).count();
        self.series.values().map(|series| series.history.len() + to_come * series.present.len()).sum()
    }

    /// `calls` pairs the labels of a rule's record with those of the histograms that it reads.
    pub(super) fn write(
        mut self,
        out: &mut impl Write,
        calendar: Calendar,
        calls: &[(String, String)],
    ) -> io::Result<()> {
        self.series.sort_unstable_keys();
        let mut family = "";
        for ((metric, labels), series) in &self.series {
            if std::mem::replace(&mut family, metric.name) != metric.name {
                writeln!(out, "# TYPE {family} {}", type_name(metric.kind))?;
            }
            let lines = lines(*metric, labels);
            for (scrape, values) in (series.first_scrape..).zip(series.history.chunks(series.present.len())) {
                let stamp = calendar.date(scrape_time(scrape)).as_second().to_string();
                lines.iter().try_for_each(|(name, index)| writeln!(out, "{name} {} {stamp}", values[*index]))?;
            }
        }
        for (name, histogram, range) in RULES {
            writeln!(out, "# TYPE {name} gauge")?;
            for (labels, source) in calls {
                let series = &self.series[&(histogram, source.clone())];
                for q in [0.5, 0.9, 0.99] {
                    for (at, value) in series.records(q, range, self.next_scrape() - SCRAPE_INTERVAL) {
                        writeln!(
                            out,
                            "{name}{{{labels},quantile=\"{q:.2}\"}} {value} {}",
                            calendar.date(at).as_second()
                        )?;
                    }
                }
            }
        }
        writeln!(out, "# EOF")
    }
}

impl Series {
    /// What a rule records up to `end`.
    fn records(&self, q: f64, range: Nanos, end: Time) -> impl Iterator<Item = (Time, f64)> {
        let evaluations = ticks_between(scrape_time(self.first_scrape), end, RULE_INTERVAL);
        let times = evaluations.map(|evaluation| Time::ZERO + RULE_INTERVAL * evaluation);
        times.filter_map(move |at| Some((at, self.quantile(q, at, range)?)))
    }
}

impl Scraped for Series {
    fn bounds(&self) -> &[Nanos] {
        self.bounds
    }

    fn select(&self, from: Time, to: Time) -> Option<Selection> {
        let (first, last) = ticks_between(from.max(scrape_time(self.first_scrape)), to, SCRAPE_INTERVAL).into_inner();
        let sample = |scrape: i64| {
            let values = &self.history[(scrape - self.first_scrape) as usize * self.present.len()..];
            Sample { at: scrape_time(scrape), buckets: values[..=self.bounds.len()].into() }
        };
        (first < last).then(|| Selection {
            first: sample(first),
            last: sample(last),
            samples: (last - first + 1) as usize,
        })
    }
}

fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Counter => "counter",
        Kind::Gauge => "gauge",
        Kind::Histogram(_) => "histogram",
    }
}

/// How each of a scrape's lines starts, and which of the series' values follows.
fn lines(Metric { name, kind }: Metric, labels: &str) -> Vec<(String, usize)> {
    let line = |suffix| format!("{name}{suffix}{{{labels}}}");
    match kind {
        Kind::Counter => vec![(line("_total"), 0)],
        Kind::Gauge => vec![(line(""), 0)],
        Kind::Histogram(finite) => {
            let bounds = finite.iter().map(|bound| bound.as_secs().to_string()).chain(["+Inf".into()]);
            let buckets = bounds.map(|bound| format!("{name}_bucket{{{labels},le=\"{bound}\"}}")).zip(0..);
            buckets.chain([(line("_count"), finite.len()), (line("_sum"), finite.len() + 1)]).collect()
        }
    }
}
