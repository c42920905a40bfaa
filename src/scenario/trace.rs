//! Recorded arrivals: a CSV file with the column `at_ms`, optionally `replica`, and any others.

use std::io::BufRead;
use std::sync::Arc;

use super::TraceRow;
use super::inputs::File;
use super::limits::{MAX_REPLICAS, MAX_TIME, MAX_TRACE_BYTES, MAX_TRACE_CELLS};
use crate::engine::{Nanos, Time};
use crate::source::csv::Sheet;
use crate::source::{self, Diagnostic, Position, Result};

const AT: &str = "at_ms";
const REPLICA: &str = "replica";

/// The rows of a trace, in order of time.
#[derive(Debug)]
pub(super) struct Trace {
    pub rows: Arc<[TraceRow]>,
    /// The highest `replica`, and the first row that has it.
    pub highest_replica: Option<(u32, Position)>,
    /// By [`title`](source::csv::title). A column that is not all times is a problem only for a step that uses it.
    pub columns: Vec<(String, Result<Arc<[Nanos]>>)>,
}

impl Trace {
    pub(super) fn read(file: &File) -> Result<Self> {
        match file {
            File::Path(path) => Reader::start(source::display_name(path), 1, source::open(path)?)?.finish(),
            File::Text(source) => {
                Reader::start(source.name().into(), source.at(0..0).line(), source.text().as_bytes())?.finish()
            }
        }
    }
}

struct Reader<R> {
    sheet: Sheet<R>,
}

impl<R: BufRead> Reader<R> {
    fn start(name: String, first_line: usize, input: R) -> Result<Self> {
        let remedy = format!("a trace starts with a header such as `{AT},{REPLICA},cpu_ms`");
        Ok(Self { sheet: Sheet::open(name, first_line, input, AT, &remedy)? })
    }

    fn finish(mut self) -> Result<Trace> {
        self.next_row()?;
        let names = self.sheet.titles();
        let index = |name: &str| names.iter().position(|other| other == name);
        let mut sorted = names.iter().filter(|name| !name.is_empty()).collect::<Vec<_>>();
        sorted.sort();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(self.sheet.error(format!("two columns are named `{}`", pair[0])).help("rename one"));
        }
        let at = index(AT).ok_or_else(|| self.sheet.error(format!("the header has no column `{AT}`")))?;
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
                highest_replica = Some((row.replica, self.sheet.position()));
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
            let found = self.sheet.next_row()?;
            if self.sheet.bytes_read() > MAX_TRACE_BYTES {
                return Err(self.too_large());
            }
            if !found || !self.sheet.is_blank_from(0) {
                return Ok(found);
            }
        }
    }

    fn check_size(&self, rows: usize, columns: usize) -> Result<()> {
        if !self.sheet.is_blank_from(columns) {
            return Err(self
                .sheet
                .error(format!("this row has more cells than the header's {columns}"))
                .help("write numbers with a decimal point and no thousands separator"));
        }
        if (rows + 1) * columns.max(2) > MAX_TRACE_CELLS { Err(self.too_large()) } else { Ok(()) }
    }

    fn too_large(&self) -> Diagnostic {
        let (name, mebibytes) = (self.sheet.name(), MAX_TRACE_BYTES >> 20);
        Diagnostic::error(format!("{name} is larger than {mebibytes} MiB or {MAX_TRACE_CELLS} cells"))
            .help("replay a shorter time, or describe the load by its rate")
    }

    fn time(&mut self, column: usize, name: &str, least: f64) -> Result<Nanos> {
        match self.sheet.number(column, name)? {
            millis if (least..=MAX_TIME.as_millis()).contains(&millis) => Ok(Nanos((millis * 1e6).round() as i64)),
            millis => Err(self
                .sheet
                .error(format!("`{millis}` in the column `{name}` is out of range"))
                .help(format!("give milliseconds from 0 to {MAX_TIME}; `{AT}` counts from time 0, not from 1970"))),
        }
    }

    fn replica(&mut self, column: Option<usize>) -> Result<u32> {
        match column.map_or(Ok(0.0), |column| self.sheet.number(column, REPLICA))? {
            index if index.fract() == 0.0 && (0.0..f64::from(MAX_REPLICAS)).contains(&index) => Ok(index as u32),
            index => Err(self.sheet.error(format!("`{index}` is not a replica")).help("replicas are numbered from 0")),
        }
    }
}

fn pick<T: Copy>(values: &[T], order: &[u32]) -> Arc<[T]> {
    order.iter().map(|&index| values[index as usize]).collect()
}
