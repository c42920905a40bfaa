//! `serve`: the playground and the course, over this program and the user's own files.

mod http;
mod stream;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use super::flags::Overrides;
use super::{Status, memory, terminal};
use crate::page::{Playground, Served};
use crate::scenario::EXAMPLES;
use crate::source::{Diagnostic, Result};

/// Open the playground and the course in a browser, with your own scenario if you name one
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
        let port = self.port;
        let playground = Playground::new(Some(self.served()?), memory::budget());
        let server = tiny_http::Server::http((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Diagnostic::error(format!("cannot listen on port {port}: {error}")).help("`--port 0` picks a free one")
        })?;
        terminal::print(format!("http://{}/\n", server.server_addr()))?;
        terminal::note("Open this address in a browser. Ctrl-C stops the server.");
        std::thread::scope(|scope| {
            // A client that stalls must not hold up the others.
            server.incoming_requests().for_each(|request| _ = scope.spawn(|| http::answer(request, &playground)));
        });
        Ok(Status::Done)
    }

    fn served(self) -> Result<Served> {
        let Self { scenario, overrides, .. } = self;
        let first = overrides.load(&scenario)?;
        first.resolve()?;
        let (name, arguments) = (first.name().into(), overrides.arguments(&scenario));
        let reads_once = overrides.manifests.paths.iter().chain([&scenario]).any(|path| is_pipe(path));
        let load = move || if reads_once { Ok(first.clone()) } else { overrides.load(&scenario) };
        Ok(Served { name, arguments, load: Box::new(load) })
    }
}

fn is_pipe(path: &Path) -> bool {
    path == "-" || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}
