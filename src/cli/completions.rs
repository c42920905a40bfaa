use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Status, terminal};
use crate::source::Result;

/// Print a script that completes commands and flags in your shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(throttlesim completions bash)
  throttlesim completions fish > ~/.config/fish/completions/throttlesim.fish")]
pub(super) struct Args {
    shell: Shell,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "throttlesim", &mut script);
        terminal::print(script)?;
        Ok(Status::Done)
    }
}
