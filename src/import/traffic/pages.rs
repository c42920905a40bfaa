//! Recognises closed loops of paged lists.
//!
//! A list's first page and its later pages are different calls, and neither alone follows its own answers. Together
//! they do.

use std::ops::RangeInclusive;

use super::loops::{self, Loop};
use super::streams::Group;
use crate::engine::Time;
use crate::import::audit::{Record, Shape};

pub(super) struct PagedLoop {
    /// Its `think` is that of a whole list.
    pub found: Loop,
    /// Those of all its pages.
    pub records: Vec<Record>,
    pub later_pages: u32,
}

impl PagedLoop {
    pub(super) fn time(&self) -> RangeInclusive<Time> {
        self.records[0].at..=self.records[self.records.len() - 1].at
    }
}

/// The index of the group that has the first pages of the lists that this one continues.
pub(super) fn first_of(later: &Group, groups: &[Group]) -> Option<usize> {
    let Shape { api, namespace, query, .. } = &later.shape.value;
    let (continues, others): (Vec<_>, Vec<_>) = query.split('&').partition(|part| part.starts_with("continue="));
    let query = (!continues.is_empty()).then(|| others.join("&"))?;
    groups.iter().position(|group| {
        let shape = &group.shape.value;
        group.owner == later.owner && (&shape.api, &shape.namespace, &shape.query) == (api, namespace, &query)
    })
}

pub(super) fn find(first: &[Record], later: &[Record]) -> Vec<PagedLoop> {
    let mut all = [first, later].concat();
    all.sort_by_key(|record| record.at);
    let of_pages = |found: Loop| {
        let mut paged = PagedLoop { records: all[found.range.clone()].to_vec(), found, later_pages: 0 };
        let served =
            |pages: &[Record]| pages.iter().filter(|it| it.is_served() && paged.time().contains(&it.at)).count();
        let (lists, pages) = (served(first), served(later));
        paged.later_pages = (pages + lists / 2).checked_div(lists).filter(|&each| each > 0)? as u32;
        paged.found.think.mean *= f64::from(1 + paged.later_pages);
        Some(paged)
    };
    loops::find(&all).into_iter().filter_map(of_pages).collect()
}
