//! Cutting a sweep into shards, and putting their output together again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use indexmap::{IndexMap, IndexSet};

use super::{Place, Point};
use crate::source::{Diagnostic, Position, Result, Source, listed};
use crate::study::range::{Dimension, MAX_POINTS};

/// Every `count`th point, from `index` on. Neighbours cost about the same, so the shards do too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub(super) index: usize,
    pub(super) count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Reads `I/N`, or `N` alone if the Job has given this pod an index.
    pub fn parse(text: &str, job_index: Option<&str>) -> Result<Self> {
        let help =
            "write I/N, with I from 0 to N-1. N alone works only in an Indexed Job, which sets JOB_COMPLETION_INDEX";
        let refuse = |why: String| Diagnostic::error(why).help(help);
        let (index, count) = text.split_once('/').unwrap_or(("", text));
        let index = Some(index).filter(|index| !index.is_empty()).or(job_index);
        let index = index.ok_or_else(|| refuse(format!("`--shard {text}` does not say which shard this is")))?;
        match (index.trim().parse(), count.trim().parse()) {
            (Ok(index), Ok(count)) if index < count => Ok(Self { index, count }),
            _ => Err(refuse(format!("there is no shard {index} of {count}"))),
        }
    }
}

/// A whole sweep, in order.
pub enum Parts {
    Points(Vec<Point>),
    /// The header, then the rows.
    Csv(Vec<csv::StringRecord>),
}

/// Takes JSON lines or CSV in any order and grouping. A point that came twice, as after a pod's retry, counts once.
pub fn merge(parts: &[Source]) -> Result<Parts> {
    if parts.iter().any(|part| part.text().trim_start().starts_with('{')) {
        let (mut keys, mut points) = (None, Collector::default());
        parts.iter().try_for_each(|part| read_lines(part, &mut keys, &mut points))?;
        return points.finish().map(Parts::Points);
    }
    let (mut header, mut rows) = (None, Collector::default());
    parts.iter().try_for_each(|part| read_csv(part, &mut header, &mut rows))?;
    Ok(Parts::Csv(header.into_iter().chain(rows.finish()?).collect()))
}

/// The keys and values of the sweep that these points make up.
pub fn dimensions_of(points: &[Point]) -> Vec<Dimension> {
    let mut found = IndexMap::<_, IndexSet<_>>::new();
    for (key, value) in points.iter().flat_map(|point| &point.values) {
        found.entry(key).or_default().insert(value);
    }
    found
        .into_iter()
        .map(|(key, values)| Dimension { key: key.clone(), values: values.into_iter().cloned().collect() })
        .collect()
}

fn not_a_point(at: Position) -> Diagnostic {
    Diagnostic::error("this is not a whole point of a sweep")
        .at(at)
        .help("give the unedited output of `sweep`, with every part in the same format: `-o jsonl` or `-o csv`")
}

fn read_lines(part: &Source, keys: &mut Option<usize>, points: &mut Collector<Point>) -> Result<()> {
    for (number, line) in (1..).zip(part.text().lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let point: Point = serde_json::from_str(line).map_err(|_| not_a_point(part.line(number)))?;
        if *keys.get_or_insert_with(|| point.values.len()) != point.values.len() {
            return Err(not_a_point(part.line(number)));
        }
        points.add(point.place.clone(), point).map_err(|problem| problem.at(part.line(number)))?;
    }
    Ok(())
}

fn read_csv(
    part: &Source,
    header: &mut Option<csv::StringRecord>,
    rows: &mut Collector<csv::StringRecord>,
) -> Result<()> {
    let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(part.text().as_bytes());
    for row in reader.into_records() {
        let row = row.expect("text of any width is a record");
        let at = || part.line(row.position().map_or(1, |position| position.line() as usize));
        if row.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        // `cat` leaves each part's header in.
        let header = header.get_or_insert_with(|| row.clone());
        if row.get(0) == Some("point") {
            continue;
        }
        let cell =
            |name| row.get(header.iter().position(|column| column == name)?).filter(|_| row.len() == header.len());
        let number = |name| cell(name)?.parse().ok();
        let place = || Some(Place { point: number("point")?, points: number("points")?, sweep: cell("sweep")?.into() });
        rows.add(place().ok_or_else(|| not_a_point(at()))?, row.clone()).map_err(|problem| problem.at(at()))?;
    }
    Ok(())
}

struct Collector<T> {
    first: Option<Place>,
    by_index: BTreeMap<usize, T>,
}

impl<T> Default for Collector<T> {
    fn default() -> Self {
        Self { first: None, by_index: BTreeMap::new() }
    }
}

impl<T: PartialEq> Collector<T> {
    fn add(&mut self, place: Place, point: T) -> Result<()> {
        let first = self.first.get_or_insert_with(|| place.clone());
        let fits = place.sweep == first.sweep && place.points == first.points && place.point < place.points;
        let why = match self.by_index.entry(place.point) {
            _ if !fits || place.points > MAX_POINTS => "this point is from another sweep",
            Entry::Occupied(known) if *known.get() != point => "this point appears twice, with different figures",
            entry => {
                entry.or_insert(point);
                return Ok(());
            }
        };
        Err(Diagnostic::error(why).help("all parts need the same scenario, flags, program and platform"))
    }

    fn finish(self) -> Result<Vec<T>> {
        let points = self.first.ok_or_else(|| Diagnostic::error("the parts hold no point"))?.points;
        match listed((0..points).filter(|index| !self.by_index.contains_key(index))) {
            Some(missing) => Err(Diagnostic::error(format!("of {points} points, the parts lack {missing}"))
                .help("add the missing part: shard I of N has the points I, I+N, I+2N…")),
            None => Ok(self.by_index.into_values().collect()),
        }
    }
}
