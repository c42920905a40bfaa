//! `sweep`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use clap::ValueEnum;

use super::Status;
use super::files::Files;
use super::flags::{Check, Overrides, Runs};
use super::terminal::{self, Progress};
use crate::report::sweep::{Rows, conclusion, csv_line, report};
use crate::source::{Diagnostic, Result, Source};
use crate::study::Dimension;
use crate::study::sweep::{Parts, Point, Shard, Sweep, dimensions_of, merge};

/// Run a scenario at every combination of some keys' values, on one machine or in shards
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim sweep list-flood --vary workload.flood.replicas=5..40:5
  throttlesim sweep gomaxprocs-node --vary workload.app.cpu.limit=2..8:x2 \\
      --vary workload.app.cpu.gomaxprocs=2,4,node -o csv
  throttlesim sweep my-scenario.toml --vary apiserver.version=1.29..1.37 --shard 0/4 > part-0.jsonl
  throttlesim sweep --merge part-*.jsonl -o csv")]
pub(super) struct Args {
    /// A TOML file, or one of the names that `examples` lists
    #[arg(required_unless_present = "merge", requires = "vary")]
    scenario: Option<PathBuf>,
    /// A key and its values: a list such as 1,2,none, or a range such as 10..100:10 or 1s..1m:x2 (repeatable)
    #[arg(long, value_name = "KEY=VALUES")]
    vary: Vec<String>,
    /// Report only this task, by its full name WORKLOAD.TASK (repeatable)
    #[arg(long, value_name = "TASK")]
    task: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    runs: Runs<5>,
    /// Run only part I of N, counted from 0. With N alone, I is taken from $JOB_COMPLETION_INDEX
    #[arg(long, value_name = "[I/]N", conflicts_with_all = ["report", "plots"])]
    shard: Option<String>,
    /// Put the output of all shards together, as a single sweep would have written it
    #[arg(long, value_name = "PART", num_args = 1.., conflicts_with_all = ["scenario", "vary", "task", "shard", "set", "paths", "seed", "runs"])]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    check: Check,
    /// Format of the result [default: text, but jsonl with --shard, and the parts' own format with --merge]
    #[arg(short = 'o', long = "output", value_enum, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    files: Files,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Csv,
    /// One line for each point
    Jsonl,
    /// One JSON array, written when the sweep is done
    Json,
    /// At the end
    #[value(alias = "md")]
    Markdown,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        self.files.check()?;
        match &self.scenario {
            Some(scenario) => self.sweep(scenario),
            None => self.merge(),
        }
    }

    fn sweep(&self, scenario: &Path) -> Result<Status> {
        let job_index = std::env::var("JOB_COMPLETION_INDEX").ok();
        let shard = self.shard.as_ref().map(|text| Shard::parse(text, job_index.as_deref())).transpose()?;
        let dimensions = self.vary.iter().map(|text| Dimension::parse(text)).collect::<Result<Vec<_>>>()?;
        let document = self.overrides.load(scenario)?;
        document.resolve().iter().for_each(terminal::warn_of_poor_fits);
        let sweep = Sweep::new(document.clone(), dimensions, &self.task, self.runs.runs)?;
        let format = self.format.unwrap_or(if shard.is_some() { Format::Jsonl } else { Format::Text });
        let mut printer = Printer::start(format, sweep.dimensions(), &sweep.outline())?;
        printer.follow(&sweep, shard.unwrap_or(Shard::WHOLE), self.files.wanted() || self.check.check)?;
        self.conclude(&printer.finish()?, &[("The scenario:".into(), document.to_string())])
    }

    fn merge(&self) -> Result<Status> {
        match merge(&self.merge.iter().map(Source::read).collect::<Result<Vec<_>>>()?)? {
            Parts::Points(points) => {
                let mut printer =
                    Printer::start(self.format.unwrap_or(Format::Jsonl), &dimensions_of(&points), &points[0])?;
                points.into_iter().try_for_each(|point| printer.print(point).map(drop))?;
                self.conclude(&printer.finish()?, &[])
            }
            Parts::Csv(_)
                if self.format.is_some_and(|it| it != Format::Csv) || self.files.wanted() || self.check.check =>
            {
                Err(Diagnostic::error("parts in CSV merge only into CSV").help("run the shards with `-o jsonl`"))
            }
            Parts::Csv(rows) => terminal::print(rows.iter().map(csv_line).collect::<String>()).map(|()| Status::Done),
        }
    }

    fn conclude(&self, points: &[Point], inputs: &[(String, String)]) -> Result<Status> {
        if self.files.wanted() && !points.is_empty() {
            self.files.write(report(points, true), inputs)?;
        }
        Ok(self.check.status(points.iter().any(|point| point.runs_missed > 0)))
    }
}

/// Writes points to standard output, one at a time if the format allows.
struct Printer {
    format: Format,
    rows: Option<Rows>,
    points: Vec<Point>,
}

impl Printer {
    fn start(format: Format, dimensions: &[Dimension], outline: &Point) -> Result<Self> {
        let rows = match format {
            Format::Text => Some(Rows::text(dimensions, outline)),
            Format::Csv => Some(Rows::Csv),
            Format::Jsonl => Some(Rows::JsonLines),
            Format::Json | Format::Markdown => None,
        };
        rows.iter().try_for_each(|rows| terminal::print(rows.header(outline)))?;
        Ok(Self { format, rows, points: Vec::new() })
    }

    /// Says whether anyone is still reading.
    fn print(&mut self, point: Point) -> Result<bool> {
        let is_read = self.rows.as_ref().map_or(Ok(true), |rows| terminal::print_part(rows.row(&point)));
        self.points.push(point);
        is_read
    }

    fn finish(&mut self) -> Result<Vec<Point>> {
        match self.format {
            Format::Text => terminal::print("\n").and_then(|()| terminal::print_report(&conclusion(&self.points))),
            Format::Json => terminal::print_json(&self.points),
            Format::Markdown => terminal::print(report(&self.points, false).markdown()),
            Format::Csv | Format::Jsonl => Ok(()),
        }?;
        Ok(std::mem::take(&mut self.points))
    }

    /// Runs a shard, and prints each point as soon as all before it are done, or the sweep is interrupted. A closed pipe
    /// stops the work, unless it has `other_uses`.
    fn follow(&mut self, sweep: &Sweep, shard: Shard, other_uses: bool) -> Result<()> {
        let progress = &Progress::new("sweeping", 0);
        let (mut due, mut held) = (sweep.indexes(shard).peekable(), BTreeMap::new());
        std::thread::scope(|scope| {
            let (sender, finished) = mpsc::channel();
            scope.spawn(move || sweep.run(shard, progress, |point| sender.send(point).is_ok()));
            for point in finished {
                held.insert(point.place.point, point);
                while let Some(point) = due.peek().and_then(|index| held.remove(index)) {
                    due.next();
                    if !progress.suspend(|| self.print(point))? && !other_uses {
                        return Ok(());
                    }
                }
            }
            progress.suspend(|| held.into_values().try_for_each(|point| self.print(point).map(drop)))
        })
    }
}
