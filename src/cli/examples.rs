use serde::Serialize;

use super::Status;
use super::flags::{Format, Output};
use super::terminal::{self, with_format};
use crate::report::{Report, Table};
use crate::scenario::{Document, EXAMPLES, Example};
use crate::source::{Diagnostic, Result, did_you_mean};

/// List the built-in scenarios, or print one to start your own from
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim examples
  throttlesim examples list-flood > my-scenario.toml")]
pub(super) struct Args {
    /// The scenario to print
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    title: String,
    about: String,
    scenario: &'static str,
}

impl Entry {
    fn of(example: &Example) -> Result<Self> {
        let document = Document::from_text(example.name, example.text, None)?;
        let text =
            |key| document.get(key).map(|value| value.and_then(|value| value.try_into().ok()).unwrap_or_default());
        Ok(Self { name: example.name, title: text("title")?, about: text("about")?, scenario: example.text })
    }
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        match &self.name {
            Some(name) => self.print_one(name)?,
            None => self.print_all()?,
        }
        Ok(Status::Done)
    }

    fn print_one(&self, name: &str) -> Result<()> {
        let example = Example::find(name).ok_or_else(|| {
            Diagnostic::error(format!("there is no built-in scenario `{name}`"))
                .help("`throttlesim examples` lists them")
                .maybe_help(did_you_mean(name, Example::names()))
        })?;
        if self.output.format == Format::Text {
            return terminal::print(example.text);
        }
        let entry = Entry::of(example)?;
        self.output.print(&with_format(&entry), || {
            let mut report = Report::new(&entry.title);
            report.paragraph(&entry.about).code(entry.scenario);
            report
        })
    }

    fn print_all(&self) -> Result<()> {
        let entries = EXAMPLES.iter().map(Entry::of).collect::<Result<Vec<_>>>()?;
        self.output.print(&Vec::from_iter(entries.iter().map(with_format)), || {
            let mut table = Table::new(["Name", "Shows"]);
            for entry in &entries {
                table.row([entry.name, &entry.title]);
            }
            let mut report = Report::new("Built-in scenarios");
            report
                .table(table)
                .paragraph("`throttlesim run NAME` simulates one, and `throttlesim examples NAME` prints it.");
            report
        })
    }
}
