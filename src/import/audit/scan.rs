//! The work on a line that needs no other line, and is done on all cores: parsing its events, and fingerprinting them.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};

use foldhash::quality::RandomState;
use rayon::prelude::*;

use super::batch::MAX_LINE_BYTES;
use super::event::{Event, Stage};
use super::wrapping::{Found, find_events};
use super::{Fate, Record, Shape, Window};

const LINES_IN_A_JOB: usize = 32;

/// What is kept of an event. It holds none of the event's names, so its line is parsed again if those are new.
pub(super) struct Sighting {
    /// The apiserver that its line names.
    pub server: Option<Box<str>>,
    pub shows_version: bool,
    /// `None` unless it is the one event that stands for a request in the window.
    pub request: Option<Request>,
}

pub(super) struct Request {
    /// Its client and shape are still to be set.
    pub record: Record,
    /// Fingerprints. Within the limits, two collide in one log of 10^8.
    pub shape: u64,
    pub sender: u64,
}

/// What some lines in a row held.
pub(super) struct Scanned {
    found: Vec<Found>,
    sightings: Vec<Sighting>,
}

impl Scanned {
    pub(super) fn by_line(&self) -> impl Iterator<Item = (Found, &[Sighting])> {
        let mut rest = &self.sightings[..];
        let with_own = move |&found: &Found| (found, rest.split_off(..found.events as usize).unwrap_or_default());
        self.found.iter().map(with_own)
    }
}

#[derive(Default)]
pub(super) struct Scanner {
    window: Window,
    hashing: RandomState,
}

impl Scanner {
    pub(super) fn new(window: Window) -> Self {
        Self { window, ..Self::default() }
    }

    /// In the order of the lines. A line that is too long holds nothing.
    pub(super) fn scan(&self, lines: &[&[u8]]) -> Vec<Scanned> {
        let job = |lines: &[&[u8]]| {
            let mut sightings = Vec::with_capacity(lines.len());
            let find = |line: &&[u8]| match line.len() {
                MAX_LINE_BYTES.. => Found::default(),
                _ => find_events(&text_of(line), |server, event| sightings.push(self.sighting(server, event))),
            };
            Scanned { found: lines.iter().map(find).collect(), sightings }
        };
        lines.par_chunks(LINES_IN_A_JOB).map(job).collect()
    }

    fn sighting(&self, server: Option<&str>, event: &Event) -> Sighting {
        Sighting {
            server: server.map(Into::into),
            shows_version: event.version().is_some(),
            request: self.request(event),
        }
    }

    fn request(&self, event: &Event) -> Option<Request> {
        let (at, end) = (event.received, event.reached_stage);
        let fate = match (event.stage, &*event.verb) {
            (Stage::RequestReceived, _) => return None,
            // Authentication comes before APF.
            _ if event.code == 401 => return None,
            _ if event.is_rejected_by_apf() => Fate::Rejected { retry_after: 0 },
            (Stage::ResponseStarted, "watch") => Fate::WatchOpened,
            (Stage::ResponseStarted, _) => return None,
            (_, "watch") => Fate::WatchClosed,
            _ => Fate::Served { queued: false },
        };
        if !self.window.admits(at, if fate == Fate::WatchClosed { end } else { at }) {
            return None;
        }
        let mut record = Record { id: event.id_hash(), stream: event.url_hash(), ..Record::new(at, end - at, fate) };
        if let Some(waited) = event.queue_wait {
            record.set_times(end - at, waited);
        }
        let mut shape = self.hashing.build_hasher();
        Shape::write_key(event, |piece| shape.write(piece.as_bytes()));
        Some(Request {
            record,
            shape: shape.finish(),
            sender: self.hashing.hash_one((&event.address, event.identity())),
        })
    }
}

pub(super) fn text_of(line: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into)
}
