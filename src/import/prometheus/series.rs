//! One time series, and its labels.

use std::collections::BTreeMap;

/// Names and values in order of name, each ended by a NUL. A map takes several times the room.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(String);

impl Labels {
    /// A label that is empty is the same as one that is absent, and is left out.
    pub fn new(pairs: &BTreeMap<impl AsRef<str>, String>) -> Self {
        let present = pairs.iter().filter(|(_, value)| !value.is_empty());
        Self(present.flat_map(|(name, value)| [name.as_ref(), "\0", value, "\0"]).collect())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.split('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    pub fn get(&self, name: &str) -> &str {
        self.pairs().find(|&(other, _)| other == name).map_or("", |(_, value)| value)
    }

    /// The labels that tell one scraped process from another.
    pub const TARGET: [&str; 3] = ["cluster", "job", "instance"];

    pub fn target(&self) -> [&str; 3] {
        Self::TARGET.map(|name| self.get(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Seconds since 1970.
    pub at: f64,
    pub value: f64,
}

#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub labels: Labels,
    /// In order of time. There is at least one, and all are finite.
    pub points: Vec<Point>,
    /// The last time before the first point at which its target was scraped. A counter was 0 then.
    pub absent_at: Option<f64>,
}

impl Series {
    pub fn last(&self) -> f64 {
        self.points[self.points.len() - 1].value
    }

    /// The points of a counter, with the 0 from which it started if that was seen.
    pub fn counts(&self) -> impl Iterator<Item = Point> + Clone {
        self.absent_at.map(|at| Point { at, value: 0.0 }).into_iter().chain(self.points.iter().copied())
    }

    /// What a counter gained from each point to the next, as (from, to, gain). One that fell had started again from 0.
    pub fn gains(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        let gain = |then: f64, now: f64| if now < then { now } else { now - then };
        self.counts().zip(self.counts().skip(1)).map(move |(a, b)| (a.at, b.at, gain(a.value, b.value)))
    }

    /// Adds the points that another answer has of the same series.
    pub(super) fn merge(&mut self, other: Self) {
        if other.points[0].at < self.points[0].at {
            self.absent_at = other.absent_at;
        }
        self.points.extend(other.points);
        put_in_order(&mut self.points);
    }
}

pub(super) fn put_in_order(points: &mut Vec<Point>) {
    points.sort_by(|a, b| a.at.total_cmp(&b.at));
    points.dedup_by_key(|point| point.at);
}
