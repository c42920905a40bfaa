//! Reads one audit log, and accounts for each line that holds no event.

use std::io::{BufRead, ErrorKind};
use std::path::Path;

use super::batch::{Batch, MAX_LINE_BYTES};
use super::event::Event;
use super::requests::Requests;
use super::scan::{Scanned, Scanner, Sighting, text_of};
use super::wrapping::{Found, apiserver_name};
use crate::import::wrong_kind;
use crate::source::{self, Diagnostic, Result};

/// A file with no event in this much text is something else.
const PREAMBLE_BYTES: usize = 1 << 20;

/// Adds the requests of a file. Returns warnings of what was skipped.
pub(super) fn read(path: &Path, scanner: &Scanner, requests: &mut Requests) -> Result<Vec<String>> {
    let (name, input) = (source::display_name(path), source::open(path)?);
    requests.switch_to(&name);
    let (number, damaged, other, is_indented, warnings) = Default::default();
    let mut reader =
        Reader { name, requests, number, preamble: Some(String::new()), damaged, other, is_indented, warnings };
    // From outside the thread pool, each batch would have to wake it.
    rayon::scope(|_| reader.read(input, scanner))?;
    reader.finish()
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

struct Reader<'a> {
    name: String,
    requests: &'a mut Requests,
    /// That of the last line.
    number: u64,
    /// All the text so far, until there is an event.
    preamble: Option<String>,
    damaged: Lines,
    other: Lines,
    /// Whether some event was.
    is_indented: bool,
    warnings: Vec<String>,
}

impl Reader<'_> {
    fn read(&mut self, mut input: impl BufRead + Send, scanner: &Scanner) -> Result<()> {
        let (mut batch, mut next) = (Batch::default(), Batch::default());
        batch.refill(&mut input);
        while !batch.is_past_end() {
            let lines = batch.lines();
            let (scanned, _) =
                rayon::join(|| scanner.scan(&lines), || batch.error.is_none().then(|| next.refill(&mut input)));
            for (line, (found, sightings)) in lines.iter().zip(scanned.iter().flat_map(Scanned::by_line)) {
                self.take(line, found, sightings)?;
                if self.preamble.as_ref().is_some_and(|text| text.len() > PREAMBLE_BYTES) {
                    return Ok(());
                }
            }
            let (name, number) = (&self.name, self.number + 1);
            match &batch.error {
                None => std::mem::swap(&mut batch, &mut next),
                Some(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.warnings.push(format!("{name} is cut off at line {number}; the lines before it were read"));
                    break;
                }
                Some(error) => return Err(Diagnostic::error(format!("cannot read {name}, at line {number}: {error}"))),
            }
        }
        Ok(())
    }

    fn take(&mut self, line: &[u8], found: Found, sightings: &[Sighting]) -> Result<()> {
        self.number += 1;
        let (name, number) = (&self.name, self.number);
        if line.len() >= MAX_LINE_BYTES {
            return Err(Diagnostic::error(format!("{name}: line {number} is longer than 64 MiB"))
                .help("an audit log has one event on each line"));
        }
        self.requests.add(line, sightings);
        if let Some(excess) = self.requests.excess() {
            return Err(Diagnostic::error(format!("{name}: by line {number}, the logs hold over {excess}"))
                .help("import a shorter stretch, with --since and --until"));
        }
        if found.broken {
            self.damaged.add(Lines { count: 1, first: number });
        }
        if found.events > 0 {
            self.preamble = None;
            self.is_indented |= matches!(line, [b' ' | b'\t', ..]);
        } else {
            self.take_other(&text_of(line), found);
        }
        Ok(())
    }

    /// A line without an event.
    fn take_other(&mut self, line: &str, found: Found) {
        if let Some(text) = &mut self.preamble {
            text.push_str(line);
        }
        let is_csv_header = self.number == 1 && line.contains(',') && !line.contains(['{', '}']);
        if !found.broken && !is_csv_header && !line.trim().is_empty() {
            self.other.add(Lines { count: 1, first: self.number });
        }
        if let Some(server) = apiserver_name(line).filter(|_| !found.broken && line.starts_with(' ')) {
            self.requests.switch_to(server);
        }
    }

    fn finish(mut self) -> Result<Vec<String>> {
        let name = self.name;
        match self.preamble {
            Some(text) if text.trim().is_empty() => self.warnings.push(format!("{name} is empty")),
            Some(text) => {
                let fault_of = |line: &str| Event::parse(line).err().map(|fault| fault.to_string());
                return Err(wrong_kind::not_an_audit_log(&name, &text, fault_of));
            }
            // Between indented events, the other lines are the provider's own records.
            None if self.is_indented => {}
            None => self.damaged.add(self.other),
        }
        if let Lines { count: count @ 1.., first } = self.damaged {
            let lines = if count == 1 { "line" } else { "lines" };
            self.warnings.push(format!("{name}: skipped {count} damaged {lines}; the first is line {first}"));
        }
        Ok(self.warnings)
    }
}
