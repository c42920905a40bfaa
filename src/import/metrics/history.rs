//! The apiservers' series over time, mended where an instance restarted or a scrape is missing or repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{DISPATCHED, STARTED};
use crate::import::prometheus::{Labels, Point, Series};

/// A count that falls by less has not restarted: two Prometheus servers that are read as one differ a little.
const RESTARTED_BELOW: f64 = 0.9;

/// A stretch of time, on one apiserver or on all.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub time: Range<f64>,
    pub apiserver: Option<u32>,
}

/// One address that was scraped.
#[derive(Debug, Default)]
pub(super) struct Instance {
    /// The times of its scrapes.
    pub scrapes: Vec<f64>,
    /// The first scrape after each restart.
    pub restarts: Vec<f64>,
    /// Its number. An instance that replaces another takes over that one's number.
    pub apiserver: u32,
    /// The steps of a range query that only repeat the scrape before them.
    repeats: Vec<f64>,
}

/// One series.
#[derive(Debug)]
struct Track {
    labels: Labels,
    apiserver: u32,
    points: Vec<Point>,
    /// As a counter: all that it had gained by each time.
    gained: Vec<Point>,
}

#[derive(Debug)]
pub(super) struct History {
    families: BTreeMap<String, Vec<Track>>,
    pub instances: Vec<Instance>,
    /// The mean number of instances that ran side by side.
    pub apiservers: u32,
    /// From the first scrape to the last, within the window.
    pub time: Range<f64>,
}

impl History {
    /// `None` unless the window overlaps the time between two scrapes.
    pub(super) fn new(all: Vec<Series>, window: Range<f64>) -> Option<Self> {
        let mut by_instance = BTreeMap::<_, Vec<_>>::new();
        for series in all {
            by_instance.entry(series.labels.get("instance").to_owned()).or_default().push(series);
        }
        let mut found: Vec<_> = by_instance.into_values().map(|series| (Instance::new(&series), series)).collect();
        let life = |instance: &Instance| {
            Some(instance.scrapes.first()?.max(window.start)..instance.scrapes.last()?.min(window.end))
        };
        found.retain(|(instance, _)| life(instance).is_some_and(|life| !life.is_empty()));
        found.sort_by(|a, b| a.0.scrapes[0].total_cmp(&b.0.scrapes[0]));
        let lives: Vec<_> = found.iter().filter_map(|(instance, _)| life(instance)).collect();
        let time = lives.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        let lived: f64 = lives.iter().map(|life| life.end - life.start).sum();
        let apiservers = (lived / (time.end - time.start)).round().max(1.0) as u32;

        let mut history = Self { families: BTreeMap::new(), instances: Vec::new(), apiservers, time };
        let mut free_from = vec![f64::MIN; apiservers as usize];
        for ((mut instance, series), life) in found.into_iter().zip(lives) {
            let number = (0..free_from.len()).min_by(|&a, &b| free_from[a].total_cmp(&free_from[b]))?;
            (free_from[number], instance.apiserver) = (life.end, number as u32);
            for series in series {
                history.families.entry(series.name.clone()).or_default().push(instance.track(series));
            }
            history.instances.push(instance);
        }
        Some(history)
    }

    pub(super) fn whole(&self) -> Part {
        Part { time: self.time.clone(), apiserver: None }
    }

    fn tracks(&self, name: &str, only: Option<u32>) -> impl Iterator<Item = &Track> + Clone + use<'_> {
        let all = self.families.get(name).into_iter().flatten();
        all.filter(move |track| only.is_none_or(|apiserver| apiserver == track.apiserver))
    }

    /// What each series of a counter gained. Between two scrapes, it is taken to have risen evenly.
    pub(super) fn gains(&self, name: &str, part: &Part) -> impl Iterator<Item = (&Labels, f64)> + use<'_> {
        let Range { start, end } = part.time;
        let gain = move |track: &Track| between(&track.gained, end) - between(&track.gained, start);
        self.tracks(name, part.apiserver).map(move |track| (&track.labels, gain(track)))
    }

    /// How far each series of a gauge moved.
    pub(super) fn changes(&self, name: &str, part: &Part) -> impl Iterator<Item = (&Labels, f64)> + use<'_> {
        let Range { start, end } = part.time;
        let change = move |track: &Track| between(&track.points, end) - between(&track.points, start);
        self.tracks(name, part.apiserver).map(move |track| (&track.labels, change(track)))
    }

    /// Each series of a gauge, as the time began.
    pub(super) fn first(&self, name: &str) -> impl Iterator<Item = (&Labels, f64)> + use<'_> {
        self.tracks(name, None).map(|track| (&track.labels, between(&track.points, self.time.start)))
    }

    /// Each series' last value in the part, unless the series had gone by then.
    pub(super) fn last(&self, name: &str, part: &Part) -> impl Iterator<Item = (&Labels, f64)> + use<'_> {
        let end = part.time.end;
        let seen = self.tracks(name, part.apiserver).filter_map(move |track| {
            Some((track, track.points[..track.points.partition_point(|point| point.at <= end)].last()?))
        });
        let mut newest = vec![f64::MIN; self.apiservers as usize];
        for (track, point) in seen.clone() {
            newest[track.apiserver as usize] = point.at.max(newest[track.apiserver as usize]);
        }
        seen.filter(move |(track, point)| point.at == newest[track.apiserver as usize])
            .map(|(track, point)| (&track.labels, point.value))
    }

    /// Makes every counter gain this share of what it did.
    pub(super) fn scale(&mut self, share: f64) {
        let points = self.families.values_mut().flatten().flat_map(|track| &mut track.gained);
        points.for_each(|point| point.value *= share);
    }

    pub(super) fn covers_a_start(&self) -> bool {
        let mut starts =
            self.instances.iter().flat_map(|instance| instance.restarts.iter().chain(&instance.scrapes[..1]));
        starts.any(|&at| at > self.time.start + self.usual_step() && at <= self.time.end)
    }

    /// The median time from one scrape of an instance to the next.
    pub(super) fn usual_step(&self) -> f64 {
        let steps =
            self.instances.iter().flat_map(|instance| instance.scrapes.windows(2).map(|pair| pair[1] - pair[0]));
        let mut steps: Vec<_> = steps.collect();
        steps.sort_by(f64::total_cmp);
        steps[(steps.len() - 1) / 2]
    }
}

impl Instance {
    fn new(series: &[Series]) -> Self {
        let named = |name| series.iter().filter(move |series| series.name == name);
        let mut counts: Vec<_> = named(DISPATCHED).flat_map(Series::counts).collect();
        counts.sort_by(|a, b| a.at.total_cmp(&b.at));
        let starts: BTreeSet<_> = named(STARTED).flat_map(|series| &series.points).map(|at| at.value as i64).collect();
        let (mut instance, mut before) = (Self::default(), None);
        for scrape in counts.chunk_by(|a, b| a.at == b.at) {
            let now = Point { at: scrape[0].at, value: scrape.iter().map(|count| count.value).sum() };
            // A scrape is itself a request, so two real ones never count the same.
            if before.is_some_and(|then: Point| then.value == now.value) {
                instance.repeats.push(now.at);
                continue;
            }
            let has_restarted = |then: Point| {
                let started = starts.range(then.at as i64..).next().is_some_and(|&start| (start as f64) < now.at);
                started || now.value < RESTARTED_BELOW * then.value
            };
            instance.restarts.extend(before.is_some_and(has_restarted).then_some(now.at));
            instance.scrapes.push(now.at);
            before = Some(now);
        }
        instance
    }

    fn track(&self, series: Series) -> Track {
        let is_new = |point: &Point| self.repeats.binary_search_by(|at| at.total_cmp(&point.at)).is_err();
        let last_scrape_before = |at: f64| self.scrapes[..self.scrapes.partition_point(|&scrape| scrape < at)].last();
        let mut counts = series.counts();
        let first = counts.next().expect("a series has a point");
        let (mut gained, mut highest) = (vec![Point { value: 0.0, ..first }], first.value);
        for now in counts.filter(is_new) {
            let then = gained[gained.len() - 1];
            if self.restarts.iter().any(|&restart| then.at < restart && restart <= now.at) {
                highest = 0.0;
                // The new process shows a labelled series only from its first event on.
                gained.extend(last_scrape_before(now.at).filter(|&&at| at > then.at).map(|&at| Point { at, ..then }));
            }
            gained.push(Point { at: now.at, value: then.value + (now.value - highest).max(0.0) });
            highest = highest.max(now.value);
        }
        Track { labels: series.labels, apiserver: self.apiserver, points: series.points, gained }
    }
}

/// The value on the straight line between the points around this time, or else that of the nearest point.
fn between(points: &[Point], at: f64) -> f64 {
    let next = points.partition_point(|point| point.at <= at);
    match (points[..next].last(), points.get(next)) {
        (Some(a), Some(b)) => a.value + (b.value - a.value) * (at - a.at) / (b.at - a.at),
        (a, b) => a.or(b).map_or(0.0, |point| point.value),
    }
}
