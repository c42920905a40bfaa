//! `serve`: a local page on which controls change a scenario and its result follows.

mod http;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use super::flags::Overrides;
use super::{Status, terminal};
use crate::page::Playground;
use crate::scenario::EXAMPLES;
use crate::source::{Diagnostic, Result};

/// Explore scenarios in a browser: move a control and see the result change
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim serve
  throttlesim serve my-scenario.toml -f new-levels.yaml --port 9000")]
pub(super) struct Args {
    /// The scenario to show first, beside the built-in ones. -f, --set and --seed apply to it
    #[arg(default_value = EXAMPLES[0].name)]
    scenario: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 8429)]
    port: u16,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let playground =
            Playground::new(self.overrides.load(&self.scenario)?, self.overrides.arguments(&self.scenario))?;
        let server = tiny_http::Server::http((Ipv4Addr::LOCALHOST, self.port)).map_err(|error| {
            Diagnostic::error(format!("cannot listen on port {}: {error}", self.port))
                .help("`--port 0` picks a free one")
        })?;
        terminal::print(format!("http://{}/\n", server.server_addr()))?;
        terminal::note("Open this address in a browser. Ctrl-C stops the server.");
        std::thread::scope(|scope| {
            // A client that stalls must not hold up the others.
            server.incoming_requests().for_each(|request| _ = scope.spawn(|| http::answer(request, &playground)));
        });
        Ok(Status::Done)
    }
}
