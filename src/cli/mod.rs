//! The command line. Each command is one file, with its arguments as `Args` and its work as `Args::run`.

mod capacity;
mod classify;
mod compare;
mod completions;
mod cpu;
mod examples;
mod exports;
mod files;
mod flags;
mod import;
mod interrupt;
mod lint;
mod memory;
mod plot_folder;
mod prometheus;
mod run;
mod schema;
mod seats;
mod serve;
mod size;
mod sweep;
mod terminal;
mod tune;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::source::Result;

/// Simulates Kubernetes API Priority and Fairness, and Go programs under a CPU limit
///
/// It answers: if I apply this config or set this limit, what will my clients see, and why?
#[derive(Parser)]
#[command(name = "throttlesim", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "Examples:
  throttlesim run list-flood
  throttlesim run my-scenario.toml -f new-levels.yaml --check

Exit status:
  0    success
  1    an objective was missed under --check, or lint found errors
  2    bad input
  130  interrupted by Ctrl-C, with the best answer so far";

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Compare(compare::Args),
    Sweep(sweep::Args),
    Capacity(capacity::Args),
    Size(size::Args),
    Tune(tune::Args),
    Seats(seats::Args),
    Classify(classify::Args),
    Lint(lint::Args),
    Serve(serve::Args),
    Import(import::Args),
    Cpu(Box<cpu::Args>),
    Examples(examples::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Result<Status> {
        match self {
            Self::Run(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::Sweep(args) => args.run(),
            Self::Capacity(args) => args.run(),
            Self::Size(args) => args.run(),
            Self::Tune(args) => args.run(),
            Self::Seats(args) => args.run(),
            Self::Import(args) => args.run(),
            Self::Lint(args) => args.run(),
            Self::Classify(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Cpu(args) => args.run(),
            Self::Examples(args) => args.run(),
            Self::Schema(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}

/// How a command that could do its work ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    /// An objective was missed under `--check`, or `lint` found errors.
    Failed = 1,
}

/// The same status as clap gives to bad arguments.
const BAD_INPUT: u8 = 2;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    memory::share_among_threads();
    crate::source::guard_files();
    // Caught, the signal of `ulimit -f` becomes a failed write, after which no temporary file is left.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    let status = arguments().command.run().inspect_err(terminal::diagnose).map_or(BAD_INPUT, |status| status as u8);
    ExitCode::from(
        interrupt::status().inspect(|_| terminal::note("Interrupted: the work was not finished.")).unwrap_or(status),
    )
}

/// kubectl runs its plugin under a name with a hyphen, which is not what the user types.
fn arguments() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-throttlesim");
    let command = if is_plugin { Cli::command().bin_name("kubectl throttlesim") } else { Cli::command() };
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_in_its_help() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("throttlesim {}", command.get_name())), "{}", command.get_name());
            // A longer line would be wrapped, and break when it is pasted.
            assert!(examples.lines().all(|line| line.len() <= 100), "{examples}");
        }
    }
}
