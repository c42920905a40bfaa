//! Reads audit logs line by line, and keeps 32 bytes of each request.

use std::hash::{BuildHasher, Hasher};
use std::io::{self, BufRead, ErrorKind, Read};
use std::path::Path;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use indexmap::IndexSet;

use super::event::{Event, Stage};
use super::wrapping::{apiserver_name, find_events};
use super::{Fate, Record, Shape, Window};

use crate::import::wrong_kind;
use crate::kube::User;
use crate::source::{self, Diagnostic, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;
const MAX_REQUESTS: usize = 20_000_000;
/// Distinct shapes, and distinct clients.
const MAX_DISTINCT: usize = 500_000;
/// A file with no event in this much text is something else.
const PREAMBLE_BYTES: usize = 1 << 20;

/// One process, as one file or log stream saw it.
pub(super) struct Sender {
    pub user: u32,
    pub address: u32,
    pub origin: u32,
}

#[derive(Default)]
pub(super) struct Reader {
    pub window: Window,
    pub records: Vec<Record>,
    pub shapes: Vec<Shape>,
    pub users: IndexSet<User>,
    pub senders: Vec<Sender>,
    /// The files and log streams.
    pub origins: IndexSet<String, RandomState>,
    /// From the user agent of the apiserver's own requests.
    pub version: Option<String>,
    /// Requests that a scenario cannot express.
    pub strange: u64,
    pub warnings: Vec<String>,
    addresses: IndexSet<String, RandomState>,
    /// By the fingerprints of their keys, since comparing whole keys would cost a cache miss for each line. Within the
    /// limits, two collide in one log of 10^8.
    shape_ids: HashMap<u64, Known>,
    sender_ids: HashMap<u64, u32>,
    hashing: RandomState,
    origin: u32,
}

#[derive(Clone, Copy)]
enum Known {
    Shape(u32),
    Bypass,
    Strange,
}

/// Lines of one kind: how many, and the first one's number.
#[derive(Clone, Copy, Default)]
struct Lines {
    count: u64,
    first: u64,
}

impl Lines {
    fn add(&mut self, other: Self) {
        self.first =
            if self.count == 0 || (other.count > 0 && other.first < self.first) { other.first } else { self.first };
        self.count += other.count;
    }
}

/// Hands out lines where they lie in the input's buffer, and copies only those that cross its end.
struct LineReader<R> {
    input: R,
    lent: usize,
    copy: Vec<u8>,
}

impl<R: BufRead> LineReader<R> {
    /// With its line feed, and at most [`MAX_LINE_BYTES`]. Empty at the end.
    fn next(&mut self) -> io::Result<&[u8]> {
        self.input.consume(std::mem::take(&mut self.lent));
        if let Some(end) = memchr::memchr(b'\n', self.input.fill_buf()?) {
            self.lent = end + 1;
            return Ok(&self.input.fill_buf()?[..=end]);
        }
        self.copy.clear();
        self.input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.copy)?;
        Ok(&self.copy)
    }
}

impl Reader {
    pub(super) fn new(window: Window) -> Self {
        Self { window, ..Self::default() }
    }

    pub(super) fn read(&mut self, path: &Path) -> Result<()> {
        let name = source::display_name(path);
        let mut lines = LineReader { input: source::open(path)?, lent: 0, copy: Vec::new() };
        self.switch_to(&name);
        let mut preamble = Some(String::new());
        let (mut damaged, mut other, mut indented) = (Lines::default(), Lines::default(), false);
        for number in 1.. {
            let this = Lines { count: 1, first: number };
            let bytes = match lines.next() {
                Ok([]) => break,
                Ok(bytes) if bytes.len() as u64 == MAX_LINE_BYTES => {
                    return Err(Diagnostic::error(format!("{name}: line {number} is longer than 64 MiB"))
                        .help("an audit log has one event on each line"));
                }
                Ok(bytes) => bytes,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.warnings.push(format!("{name} is cut off at line {number}; the lines before it were read"));
                    break;
                }
                Err(error) => return Err(Diagnostic::error(format!("cannot read {name}, at line {number}: {error}"))),
            };
            let line = simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
            let found = find_events(&line, |server, event| self.take(server, event));
            if found.events > 0 {
                preamble = None;
                indented |= line.starts_with([' ', '\t']);
                self.check_limits(&name, number)?;
            } else if let Some(server) = apiserver_name(&line).filter(|_| !found.broken && line.starts_with(' ')) {
                self.switch_to(server);
            }
            let is_csv_header = number == 1 && line.contains(',') && !line.contains(['{', '}']);
            if found.broken {
                damaged.add(this);
            } else if found.events == 0 && !is_csv_header && !line.trim().is_empty() {
                other.add(this);
            }
            if let Some(text) = &mut preamble {
                text.push_str(&line);
                if text.len() > PREAMBLE_BYTES {
                    break;
                }
            }
        }
        match preamble {
            Some(text) if text.trim().is_empty() => self.warnings.push(format!("{name} is empty")),
            Some(text) => {
                let fault_of = |line: &str| Event::parse(line).err().map(|fault| fault.to_string());
                return Err(wrong_kind::not_an_audit_log(&name, &text, fault_of));
            }
            // Between indented events, the other lines are the provider's own records.
            None if indented => {}
            None => damaged.add(other),
        }
        if damaged.count > 0 {
            let Lines { count, first } = damaged;
            let lines = if count == 1 { "line" } else { "lines" };
            self.warnings.push(format!("{name}: skipped {count} damaged {lines}; the first is line {first}"));
        }
        Ok(())
    }

    fn check_limits(&self, name: &str, line: u64) -> Result<()> {
        let excess = match (self.records.len(), self.shape_ids.len().max(self.senders.len())) {
            (requests, _) if requests > MAX_REQUESTS => format!("{MAX_REQUESTS} requests"),
            (_, distinct) if distinct > MAX_DISTINCT => format!("{MAX_DISTINCT} different clients or calls"),
            _ => return Ok(()),
        };
        Err(Diagnostic::error(format!("{name}: by line {line}, the logs hold over {excess}"))
            .help("import a shorter stretch, with --since and --until"))
    }

    fn switch_to(&mut self, origin: &str) {
        self.origin = intern(&mut self.origins, origin);
    }

    fn take(&mut self, server: Option<&str>, event: &Event) {
        let (at, end) = (event.received, event.reached_stage);
        if let Some(server) = server {
            self.switch_to(server);
        }
        if self.version.is_none() {
            let release = event.user_agent.strip_prefix("kube-apiserver/v");
            self.version = release.and_then(|rest| rest.split(' ').next()).map(Into::into);
        }
        let fate = match (event.stage, &*event.verb) {
            (Stage::RequestReceived, _) => return,
            // Authentication comes before APF.
            _ if event.code == 401 => return,
            _ if event.is_rejected_by_apf() => Fate::Rejected { retry_after: 0 },
            (Stage::ResponseStarted, "watch") => Fate::WatchOpened,
            (Stage::ResponseStarted, _) => return,
            (_, "watch") => Fate::WatchClosed,
            _ => Fate::Served { queued: false },
        };
        if !self.window.admits(at, if fate == Fate::WatchClosed { end } else { at }) {
            return;
        }
        let (shape_print, sender_print) = self.fingerprints(event);
        // Looked up together, their cache misses overlap.
        let (known, sender) = (self.shape_ids.get(&shape_print).copied(), self.sender_ids.get(&sender_print).copied());
        match known.unwrap_or_else(|| self.add_shape(shape_print, event)) {
            Known::Shape(shape) => {
                let mut record = Record {
                    client: sender.unwrap_or_else(|| self.add_sender(sender_print, event)),
                    shape,
                    id: event.id_hash(),
                    stream: event.url_hash(),
                    ..Record::new(at, end - at, fate)
                };
                if let Some(waited) = event.queue_wait {
                    record.set_times(end - at, waited);
                }
                self.records.push(record);
            }
            Known::Bypass => {}
            Known::Strange => self.strange += 1,
        }
    }

    /// Of the event's shape and of its sender.
    fn fingerprints(&self, event: &Event) -> (u64, u64) {
        let mut shape = self.hashing.build_hasher();
        Shape::write_key(event, |piece| shape.write(piece.as_bytes()));
        (shape.finish(), self.hashing.hash_one((self.origin, &event.address, event.identity())))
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
        self.sender_ids.insert(fingerprint, self.senders.len() as u32 - 1);
        self.senders.len() as u32 - 1
    }
}

fn intern(set: &mut IndexSet<String, RandomState>, text: &str) -> u32 {
    set.get_index_of(text).unwrap_or_else(|| set.insert_full(text.into()).0) as u32
}
