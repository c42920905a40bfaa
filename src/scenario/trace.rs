//! Recorded arrivals: a CSV file with the column `at_ms`, optionally `replica`, and any others.

use std::cell::Cell;
use std::io::{BufRead, Cursor, Read};
use std::sync::Arc;

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::TraceRow;
use super::inputs::File;
use super::limits::{MAX_REPLICAS, MAX_TIME, MAX_TRACE_BYTES, MAX_TRACE_CELLS};
use crate::engine::{Nanos, Time};
use crate::source::{self, Diagnostic, Position, Result, Source};

const AT: &str = "at_ms";
const REPLICA: &str = "replica";
const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header must be within this much of the start.
const PREAMBLE_BYTES: u64 = 1 << 20;
/// No row is longer.
const MAX_ROW_BYTES: u64 = 1 << 20;

/// The rows of a trace, in order of time.
#[derive(Debug)]
pub struct Trace {
    pub rows: Arc<[TraceRow]>,
    /// The highest `replica`, and the first row that has it.
    pub highest_replica: Option<(u32, Position)>,
    /// By [`title`]. A column that is not all times is a problem only for a step that uses it.
    pub columns: Vec<(String, Result<Arc<[Nanos]>>)>,
}

impl Trace {
    pub fn read(file: &File) -> Result<Self> {
        match file {
            File::Path(path) => Reader::start(source::display_name(path), 1, source::open(path)?)?.finish(),
            File::Text(source) => {
                Reader::start(source.name().into(), source.at(0..0).line(), source.text().as_bytes())?.finish()
            }
        }
    }
}

struct Reader<R> {
    csv: csv::Reader<std::io::Take<std::io::Chain<Cursor<Vec<u8>>, R>>>,
    name: String,
    header_line: usize,
    separator: u8,
    record: ByteRecord,
    /// Whether a number like `1,5` has been read, and one like `1.234`.
    has_decimal_comma: Cell<bool>,
    has_doubtful_point: Cell<bool>,
}

impl<R: BufRead> Reader<R> {
    /// Skips whatever stands above the header, whose separator is the one that sets `at_ms` apart.
    fn start(name: String, first_line: usize, mut input: R) -> Result<Self> {
        let mut preamble = input.by_ref().take(PREAMBLE_BYTES);
        let mut first = None;
        for header_line in first_line.. {
            let mut line = Vec::new();
            match preamble.read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) => return Err(Diagnostic::error(format!("cannot read {name}: {error}"))),
            }
            let text = String::from_utf8_lossy(&line);
            let has_at = |separator: &u8| text.split([char::from(*separator), '\r']).any(|cell| title(cell) == AT);
            if let Some(separator) = SEPARATORS.into_iter().find(has_at) {
                let mut builder = ReaderBuilder::new();
                builder.has_headers(false).flexible(true).delimiter(separator);
                // Its usual terminator would count the lines of a CRLF file one row late.
                if !text.trim_end().contains('\r') {
                    builder.terminator(Terminator::Any(b'\n'));
                }
                let csv = builder.from_reader(Cursor::new(line).chain(input).take(0));
                let (record, has_decimal_comma, has_doubtful_point) = Default::default();
                return Ok(Self { csv, name, header_line, separator, record, has_decimal_comma, has_doubtful_point });
            }
            first.get_or_insert_with(|| Source::excerpt(&name, text, header_line).line(header_line));
        }
        Err(Diagnostic::error(format!("{name} has no column `{AT}`"))
            .at(first)
            .help(format!("a trace starts with a header such as `{AT},{REPLICA},cpu_ms`")))
    }

    fn finish(mut self) -> Result<Trace> {
        self.next_row()?;
        let names: Vec<_> = self.record.iter().map(|cell| title(&String::from_utf8_lossy(cell))).collect();
        let index = |name: &str| names.iter().position(|other| other == name);
        let mut sorted = names.iter().filter(|name| !name.is_empty()).collect::<Vec<_>>();
        sorted.sort();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(self.error(format!("two columns are named `{}`", pair[0])).help("rename one"));
        }
        let at = index(AT).ok_or_else(|| self.error(format!("the header has no column `{AT}`")))?;
        let replica = index(REPLICA);
        let others = (0..names.len()).filter(|&column| column != at && Some(column) != replica);
        let mut columns: Vec<_> = others.map(|column| (column, Ok(Vec::new()))).collect();
        let (mut rows, mut highest_replica) = (Vec::new(), None::<(u32, Position)>);
        while self.next_row()? {
            self.check_size(rows.len(), names.len())?;
            let row = TraceRow {
                at: Time::ZERO + self.time(at, AT, -MAX_TIME.as_millis())?,
                replica: self.replica(replica)?,
            };
            if highest_replica.as_ref().is_none_or(|(highest, _)| row.replica > *highest) {
                highest_replica = Some((row.replica, self.position()));
            }
            rows.push(row);
            for (column, values) in &mut columns {
                if let Ok(so_far) = values {
                    match self.time(*column, &names[*column], 0.0) {
                        Ok(value) => so_far.push(value),
                        Err(problem) => *values = Err(problem),
                    }
                }
            }
        }
        let mut order: Vec<u32> = (0..rows.len() as u32).collect();
        order.sort_by_key(|&row| rows[row as usize].at);
        let columns = columns.into_iter().filter(|(column, _)| !names[*column].is_empty());
        let columns = columns.map(|(column, values)| (names[column].clone(), values.map(|all| pick(&all, &order))));
        Ok(Trace { rows: pick(&rows, &order), highest_replica, columns: columns.collect() })
    }

    /// Moves to the next row that is not blank.
    fn next_row(&mut self) -> Result<bool> {
        loop {
            self.csv.get_mut().set_limit(MAX_ROW_BYTES);
            let found = self.csv.read_byte_record(&mut self.record);
            let found = found.map_err(|error| Diagnostic::error(format!("cannot read {}: {error}", self.name)))?;
            if self.csv.get_ref().limit() == 0 {
                return Err(self.error("this row is longer than 1 MiB").help("check for a quote that is not closed"));
            }
            if self.csv.position().byte() > MAX_TRACE_BYTES {
                return Err(self.too_large());
            }
            if !found || !self.record.as_slice().trim_ascii().is_empty() {
                return Ok(found);
            }
        }
    }

    fn check_size(&self, rows: usize, columns: usize) -> Result<()> {
        if self.record.iter().skip(columns).any(|cell| !cell.trim_ascii().is_empty()) {
            return Err(self
                .error(format!("this row has more cells than the header's {columns}"))
                .help("write numbers with a decimal point and no thousands separator"));
        }
        if (rows + 1) * columns.max(2) > MAX_TRACE_CELLS { Err(self.too_large()) } else { Ok(()) }
    }

    fn too_large(&self) -> Diagnostic {
        let (name, mebibytes) = (&self.name, MAX_TRACE_BYTES >> 20);
        Diagnostic::error(format!("{name} is larger than {mebibytes} MiB or {MAX_TRACE_CELLS} cells"))
            .help("replay a shorter time, or describe the load by its rate")
    }

    fn number(&self, column: usize, name: &str) -> Result<f64> {
        let cell = self.record.get(column).unwrap_or_default().trim_ascii();
        if cell.is_empty() {
            return Err(self.error(format!("this row has no `{name}`")).help("fill in the cell, or remove the row"));
        }
        let text = str::from_utf8(cell).unwrap_or_default();
        let (with_comma, with_point) = (text.contains(','), text.contains('.'));
        let value = match with_comma {
            false => text.parse().ok(),
            // Spreadsheets that separate cells with semicolons write decimal commas.
            true if self.separator == b';' || (self.separator != b',' && !may_be_thousands(text, ',')) => {
                text.replace(',', ".").parse().ok()
            }
            true => None,
        };
        if value.is_some() && self.separator != b',' {
            self.has_decimal_comma.update(|seen| seen || with_comma);
            self.has_doubtful_point.update(|seen| seen || may_be_thousands(text, '.'));
        }
        if (with_comma || with_point) && self.has_decimal_comma.get() && self.has_doubtful_point.get() {
            return Err(self
                .error("this file has decimal commas, so its points may separate thousands")
                .help("save it with no thousands separator"));
        }
        value.ok_or_else(|| {
            self.error(format!("`{}` in the column `{name}` is not a plain number", String::from_utf8_lossy(cell)))
                .help("write digits with a decimal point, and no unit or thousands separator")
        })
    }

    fn time(&self, column: usize, name: &str, least: f64) -> Result<Nanos> {
        match self.number(column, name)? {
            millis if (least..=MAX_TIME.as_millis()).contains(&millis) => Ok(Nanos((millis * 1e6).round() as i64)),
            millis => Err(self
                .error(format!("`{millis}` in the column `{name}` is out of range"))
                .help(format!("give milliseconds from 0 to {MAX_TIME}; `{AT}` counts from time 0, not from 1970"))),
        }
    }

    fn replica(&self, column: Option<usize>) -> Result<u32> {
        match column.map_or(Ok(0.0), |column| self.number(column, REPLICA))? {
            index if index.fract() == 0.0 && (0.0..f64::from(MAX_REPLICAS)).contains(&index) => Ok(index as u32),
            index => Err(self.error(format!("`{index}` is not a replica")).help("replicas are numbered from 0")),
        }
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.position())
    }

    fn position(&self) -> Position {
        let cells: Vec<_> = self.record.iter().map(String::from_utf8_lossy).collect();
        // A record's own position is above the blank lines before it.
        let end = self.csv.position().line() as usize;
        let line =
            self.header_line + end.saturating_sub(2).max(self.record.position().map_or(0, |at| at.line() as usize - 1));
        Source::excerpt(&self.name, cells.join(&char::from(self.separator).to_string()), line).line(line)
    }
}

/// A column's name, whatever its case and the way its words are joined.
pub fn title(cell: &str) -> String {
    cell.trim().trim_matches('"').trim().to_lowercase().replace([' ', '-'], "_")
}

fn may_be_thousands(number: &str, mark: char) -> bool {
    number.split_once(mark).is_some_and(|(whole, rest)| whole.len() <= 3 && whole != "0" && rest.len() == 3)
}

fn pick<T: Copy>(values: &[T], order: &[u32]) -> Arc<[T]> {
    order.iter().map(|&index| values[index as usize]).collect()
}
