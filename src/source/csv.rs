//! CSV as spreadsheets and scripts write it: any common separator, lines above the header, and decimal commas.

use std::io::{BufRead, Cursor, Read};

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::{Diagnostic, Position, Result, Source};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header must be within this much of the start.
const PREAMBLE_BYTES: u64 = 1 << 20;
/// No row is longer.
const MAX_ROW_BYTES: u64 = 1 << 20;

/// A table that is read row by row. After [`Sheet::open`] the first row is the header.
pub(crate) struct Sheet<R> {
    csv: csv::Reader<std::io::Take<std::io::Chain<Cursor<Vec<u8>>, R>>>,
    name: String,
    header_line: usize,
    separator: u8,
    record: ByteRecord,
    /// Whether a number like `1,5` has been read, and one like `1.234`.
    has_decimal_comma: bool,
    has_doubtful_point: bool,
}

impl<R: BufRead> Sheet<R> {
    /// Skips whatever stands above the header, whose separator is the one that sets the column `key` apart.
    /// `remedy` is the help to give if no line has that column.
    pub(crate) fn open(name: String, first_line: usize, mut input: R, key: &str, remedy: &str) -> Result<Self> {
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
            let has_key = |separator: &u8| text.split([char::from(*separator), '\r']).any(|cell| title(cell) == key);
            if let Some(separator) = SEPARATORS.into_iter().find(has_key) {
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
        Err(Diagnostic::error(format!("{name} has no column `{key}`")).at(first).help(remedy))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.csv.position().byte()
    }

    /// Moves to the next row. False at the end of the input.
    pub(crate) fn next_row(&mut self) -> Result<bool> {
        self.csv.get_mut().set_limit(MAX_ROW_BYTES);
        let found = self.csv.read_byte_record(&mut self.record);
        let found = found.map_err(|error| Diagnostic::error(format!("cannot read {}: {error}", self.name)))?;
        if self.csv.get_ref().limit() == 0 {
            return Err(self.error("this row is longer than 1 MiB").help("check for a quote that is not closed"));
        }
        Ok(found)
    }

    /// The present row's cells, each as a column's [`title`].
    pub(crate) fn titles(&self) -> Vec<String> {
        self.record.iter().map(|cell| title(&String::from_utf8_lossy(cell))).collect()
    }

    /// Whether the present row holds nothing from this column on.
    pub(crate) fn is_blank_from(&self, column: usize) -> bool {
        self.record.iter().skip(column).all(|cell| cell.trim_ascii().is_empty())
    }

    /// The present row's number in a column, which messages call `name`.
    pub(crate) fn number(&mut self, column: usize, name: &str) -> Result<f64> {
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
            self.has_decimal_comma |= with_comma;
            self.has_doubtful_point |= may_be_thousands(text, '.');
        }
        if (with_comma || with_point) && self.has_decimal_comma && self.has_doubtful_point {
            return Err(self
                .error("this file has decimal commas, so its points may separate thousands")
                .help("save it with no thousands separator"));
        }
        value.ok_or_else(|| {
            self.error(format!("`{}` in the column `{name}` is not a plain number", String::from_utf8_lossy(cell)))
                .help("write digits with a decimal point, and no unit or thousands separator")
        })
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.position())
    }

    pub(crate) fn position(&self) -> Position {
        let cells: Vec<_> = self.record.iter().map(String::from_utf8_lossy).collect();
        // A record's own position is above the blank lines before it.
        let end = self.csv.position().line() as usize;
        let line =
            self.header_line + end.saturating_sub(2).max(self.record.position().map_or(0, |at| at.line() as usize - 1));
        Source::excerpt(&self.name, cells.join(&char::from(self.separator).to_string()), line).line(line)
    }
}

/// A column's name, whatever its case and the way its words are joined.
pub(crate) fn title(cell: &str) -> String {
    cell.trim().trim_matches('"').trim().to_lowercase().replace([' ', '-'], "_")
}

fn may_be_thousands(number: &str, mark: char) -> bool {
    number.split_once(mark).is_some_and(|(whole, rest)| whole.len() <= 3 && whole != "0" && rest.len() == 3)
}
