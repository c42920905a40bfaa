//! The flags of the commands that read from Prometheus.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use super::flags::value_of;
use super::terminal;
use crate::engine::Nanos;
use crate::import::Window;
use crate::import::prometheus::{Matcher, Prometheus, Query, Request, Server, Span, Token};
use crate::kube::parse_duration;
use crate::report::format::shell_word;
use crate::source::{Diagnostic, Result, Source};

const TOKEN_VARIABLE: &str = "PROMETHEUS_TOKEN";
/// As long as Prometheus itself allows a query by default.
const TIMEOUT: Nanos = Nanos::secs(120);

#[derive(clap::Args)]
#[group(id = "prometheus_flags")]
pub(super) struct Flags {
    /// The address of a Prometheus to query, or files with its saved answers
    #[arg(long, value_name = "URL|FILE", num_args = 1..)]
    prometheus: Vec<PathBuf>,
    /// Use only the series with this label, such as cluster=prod (repeatable)
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = value_of(str::parse::<Matcher>))]
    pub labels: Vec<Matcher>,
    /// A file with the token for that address [default: the variable PROMETHEUS_TOKEN]
    #[arg(long, value_name = "FILE", requires = "prometheus")]
    token_file: Option<PathBuf>,
    /// The time that each query may take [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = value_of(parse_duration), requires = "prometheus")]
    query_timeout: Option<Nanos>,
    /// Only print the curl commands that save the answers, for fetching them by hand
    #[arg(long, conflicts_with_all = ["token_file", "query_timeout"])]
    pub print_queries: bool,
}

impl Flags {
    fn address(&self) -> Option<&str> {
        self.prometheus.iter().filter_map(|word| word.to_str()).find(|word| word.contains("://"))
    }

    /// As `localhost:9090` does.
    fn lacks_scheme(&self) -> bool {
        let word = &self.prometheus[0];
        let has_port = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
        !word.exists() && word.to_string_lossy().split(':').skip(1).any(has_port)
    }

    pub(super) fn is_server(&self) -> bool {
        self.address().is_some()
    }

    /// `None` without `--prometheus`.
    pub(super) fn source(&self) -> Result<Option<Prometheus>> {
        let refuse = |problem: &str| Err(Diagnostic::error(problem));
        match (self.address(), self.prometheus.len()) {
            (_, 0) if self.labels.is_empty() => Ok(None),
            (_, 0) => refuse("--label needs --prometheus"),
            (Some(address), 1) => {
                let timeout = Duration::from_secs_f64(self.query_timeout.unwrap_or(TIMEOUT).as_secs().max(0.0));
                Ok(Some(Prometheus::Server(Server::new(address, self.token()?, timeout)?)))
            }
            (Some(_), _) => refuse("--prometheus takes either one address or files"),
            (None, 1) if self.lacks_scheme() => {
                refuse("an address for --prometheus must start with http:// or https://")
            }
            (None, _) if self.token_file.is_some() || self.query_timeout.is_some() => {
                refuse("--token-file and --query-timeout need an address, such as --prometheus http://localhost:9090")
            }
            (None, _) => Ok(Some(Prometheus::Saved(self.prometheus.clone()))),
        }
    }

    fn token(&self) -> Result<Option<Token>> {
        let text = match &self.token_file {
            // A position would show the line.
            Some(file) => Some(Source::read(file).map_err(Diagnostic::without_positions)?.text().into()),
            None => {
                env::var_os(TOKEN_VARIABLE).map(|text| text.to_string_lossy().into_owned()).filter(|it| !it.is_empty())
            }
        };
        text.as_deref().map(Token::new).transpose()
    }

    /// What `--print-queries` does.
    pub(super) fn print(&self, queries: &[Query], window: Window) -> Result<()> {
        let span = Span::of(window)?;
        let server = Server::new(self.address().unwrap_or("http://localhost:9090"), None, Duration::ZERO)?;
        let mut text = format!(
            "# Run these commands, and then pass the answers with --prometheus prometheus-*.json\nPROMETHEUS={}\n",
            shell_word(server.address())
        );
        for (query, number) in queries.iter().zip(1..) {
            text += &format!("\ncurl -sS -G \"$PROMETHEUS{}\" -o prometheus-{number}.json", Request::PATH);
            for (name, value) in query.request(span).0 {
                text += &format!(" \\\n  --data-urlencode {}", shell_word(&format!("{name}={value}")));
            }
            text.push('\n');
        }
        terminal::print(text)
    }
}
