//! The requests that have been read, at 32 bytes each, and the distinct shapes and senders that they refer to.

use foldhash::HashMap;
use foldhash::quality::RandomState;
use indexmap::IndexSet;

use super::event::Event;
use super::scan::{Request, Sighting, text_of};
use super::wrapping::find_events;
use super::{Record, Shape};
use crate::kube::User;

const MAX_REQUESTS: usize = 20_000_000;
/// Distinct shapes, and distinct clients.
const MAX_DISTINCT: usize = 500_000;

/// One process, as one file or log stream saw it.
pub(super) struct Sender {
    pub user: u32,
    pub address: u32,
    pub origin: u32,
}

#[derive(Default)]
pub(super) struct Requests {
    pub records: Vec<Record>,
    pub shapes: Vec<Shape>,
    pub users: IndexSet<User>,
    pub senders: Vec<Sender>,
    /// The files and log streams.
    pub origins: IndexSet<String, RandomState>,
    /// From the user agent of the apiserver's own requests.
    pub version: Option<String>,
    /// Those that a scenario cannot express.
    pub strange: u64,
    addresses: IndexSet<String, RandomState>,
    /// By fingerprint.
    shape_ids: HashMap<u64, Known>,
    /// By fingerprint and origin.
    sender_ids: HashMap<(u64, u32), u32>,
    origin: u32,
}

#[derive(Clone, Copy)]
enum Known {
    Shape(u32),
    Bypass,
    Strange,
}

impl Requests {
    /// The events from now on come from this file or log stream.
    pub(super) fn switch_to(&mut self, origin: &str) {
        self.origin = intern(&mut self.origins, origin);
    }

    /// The limit that has been passed.
    pub(super) fn excess(&self) -> Option<String> {
        match (self.records.len(), self.shape_ids.len().max(self.senders.len())) {
            (requests, _) if requests > MAX_REQUESTS => Some(format!("{MAX_REQUESTS} requests")),
            (_, distinct) if distinct > MAX_DISTINCT => Some(format!("{MAX_DISTINCT} different clients or calls")),
            _ => None,
        }
    }

    /// Adds the events of a line.
    pub(super) fn add(&mut self, line: &[u8], sightings: &[Sighting]) {
        let added = sightings.iter().take_while(|sighting| self.try_add(sighting, None).is_some()).count();
        if added < sightings.len() {
            let mut all = sightings.iter().enumerate();
            find_events(&text_of(line), |_, event| {
                if let Some((_, sighting)) = all.next().filter(|&(index, _)| index >= added) {
                    self.try_add(sighting, Some(event));
                }
            });
        }
    }

    /// `None` if it has a new name, which only its `event` can give.
    fn try_add(&mut self, sighting: &Sighting, event: Option<&Event>) -> Option<()> {
        if let Some(server) = &sighting.server {
            self.switch_to(server);
        }
        if sighting.shows_version && self.version.is_none() {
            self.version = event?.version().map(Into::into);
        }
        let Some(Request { record, shape, sender }) = sighting.request else { return Some(()) };
        // Looked up together, their cache misses overlap.
        let (known, client) =
            (self.shape_ids.get(&shape).copied(), self.sender_ids.get(&(sender, self.origin)).copied());
        match known.or_else(|| Some(self.add_shape(shape, event?)))? {
            Known::Shape(shape) => {
                let client = client.or_else(|| Some(self.add_sender(sender, event?)))?;
                self.records.push(Record { client, shape, ..record });
            }
            Known::Bypass => {}
            Known::Strange => self.strange += 1,
        }
        Some(())
    }

    fn add_shape(&mut self, fingerprint: u64, event: &Event) -> Known {
        let known = match Shape::of(event).and_then(|shape| Some((shape.request()?, shape))) {
            None if event.verb == "proxy" => Known::Bypass,
            None => Known::Strange,
            Some((request, _)) if request.bypasses_apf() => Known::Bypass,
            Some((_, shape)) => {
                self.shapes.push(shape);
                Known::Shape(self.shapes.len() as u32 - 1)
            }
        };
        self.shape_ids.insert(fingerprint, known);
        known
    }

    fn add_sender(&mut self, fingerprint: u64, event: &Event) -> u32 {
        let (identity, address) = (event.identity(), &event.address);
        let name = if identity.name.is_empty() { User::ANONYMOUS } else { &identity.name };
        let user =
            self.users.insert_full(User::authenticated(name, identity.groups.iter().map(|group| &**group))).0 as u32;
        self.senders.push(Sender { user, address: intern(&mut self.addresses, address), origin: self.origin });
        self.sender_ids.insert((fingerprint, self.origin), self.senders.len() as u32 - 1);
        self.senders.len() as u32 - 1
    }
}

fn intern(set: &mut IndexSet<String, RandomState>, text: &str) -> u32 {
    set.get_index_of(text).unwrap_or_else(|| set.insert_full(text.into()).0) as u32
}
