use super::{Status, terminal};
use crate::scenario;
use crate::source::Result;

/// Print the JSON Schema of scenario files, with which editors complete and check them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim schema > scenario.schema.json
  # then start a scenario with the line  #:schema ./scenario.schema.json")]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        terminal::print_json(&scenario::schema())?;
        Ok(Status::Done)
    }
}
