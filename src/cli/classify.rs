//! `classify`.

use std::path::{Path, PathBuf};

use clap::ArgGroup;
use serde::Deserialize;

use super::Status;
use super::flags::{Format, Manifests, Output, Server, value_of};
use super::terminal::{self, with_format};
use crate::apf::{Config, classify};
use crate::engine::Nanos;
use crate::kube::{Call, Objects, RequestInfo, Resource, User, parse_bytes, parse_duration};
use crate::report::{self, Report, Table};
use crate::source::{Diagnostic, Result, Source};
use crate::study::explain::{self, Placement, Pricing};

/// Explain which FlowSchema and priority level a request gets, and what it is charged
#[derive(clap::Args)]
#[command(group = ArgGroup::new("who").required(true).args(["user", "service_account", "requests"]))]
#[command(after_help = "Examples:
  throttlesim classify --service-account default/my-app list pods --count 3000 -f apf.yaml
  throttlesim classify --as system:node:n1 --as-group system:nodes patch nodes/status
  throttlesim classify --as alice GET '/api/v1/namespaces/ci/pods?limit=500'
  throttlesim classify --requests requests.jsonl -o json")]
pub(super) struct Args {
    /// A Kubernetes verb, or an HTTP method before a URL
    #[arg(value_name = "VERB|METHOD", required_unless_present = "requests", conflicts_with = "requests")]
    verb: Option<String>,
    /// The resource or URL, such as pods, pods/status, widgets.example.com, or a path with its query
    #[arg(value_name = "RESOURCE|URL", required_unless_present = "requests")]
    target: Option<String>,
    /// The object's name
    name: Option<String>,
    /// The user who sends the request
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// The service account that sends the request
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service_account: Option<String>,
    /// A group of the user, beside those that authentication adds (repeatable)
    #[arg(long = "as-group", value_name = "GROUP", conflicts_with = "requests")]
    groups: Vec<String>,
    /// The request's namespace [default: all namespaces for a list or watch, otherwise `default`]
    #[arg(short, long, conflicts_with = "requests")]
    namespace: Option<String>,
    /// List or watch across all namespaces, as without --namespace
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "requests"])]
    all_namespaces: bool,
    /// The URL's query, such as limit=500&resourceVersion=0
    #[arg(long, conflicts_with = "requests")]
    query: Option<String>,
    /// Classify each line of a file: JSON with user, groups, method and url
    #[arg(long, value_name = "FILE|-")]
    requests: Option<PathBuf>,
    /// The number of the resource's objects in all namespaces, which decides the seats of a list
    #[arg(long, value_name = "N", conflicts_with = "requests")]
    count: Option<u64>,
    /// The mean stored size of those objects [default: a typical one, where known]
    #[arg(long, value_parser = value_of(parse_bytes), conflicts_with = "requests")]
    size: Option<u64>,
    /// The number of watches that see the object, which decides the seats of a write
    #[arg(long, value_name = "N", conflicts_with = "requests")]
    watchers: Option<u32>,
    /// etcd is older than 3.4.31 or 3.5.13, so lists with no resource version bypass the watch cache
    #[arg(long)]
    old_etcd: bool,
    /// The apiserver's --request-timeout. A request waits in a queue for at most a quarter of it
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = value_of(parse_duration))]
    request_timeout: Nanos,
    #[command(flatten)]
    manifests: Manifests,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    output: Output,
}

/// A line of `--requests`.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Request {
    user: String,
    groups: Option<Vec<String>>,
    method: String,
    url: String,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let version = self.server.version();
        let mut objects = Objects::defaults(version);
        objects.apply(Objects::read(&self.manifests.paths, version)?);
        match &self.requests {
            Some(path) => self.classify_each(path, &Config::new(&objects))?,
            None => self.explain_one(&objects)?,
        }
        Ok(Status::Done)
    }

    fn explain_one(&self, objects: &Objects) -> Result<()> {
        let text = |argument: &Option<String>| argument.clone().unwrap_or_default();
        let name = match &self.service_account {
            Some(account) => User::parse_service_account(account)?.name,
            None => text(&self.user),
        };
        let (target, object) = (text(&self.target), text(&self.name));
        let (target, object) =
            Resource::split_name(&target).filter(|_| object.is_empty()).unwrap_or((&target, &object));
        let words = format!("{} {target}", text(&self.verb));
        let call = Call::from_words(&words, &text(&self.namespace), object, &text(&self.query))?;
        let (version, seats) = (self.server.version(), self.server.seats()?);
        let server = explain::Server { version, seats, request_timeout: self.request_timeout, objects };
        let pricing =
            Pricing { count: self.count, mean_bytes: self.size, watchers: self.watchers, old_etcd: self.old_etcd };
        let explanation = server.explain(User::authenticated(name, &self.groups), call, &pricing);
        self.output.print(&with_format(&explanation), || report::classify::report(&explanation))
    }

    fn classify_each(&self, path: &Path, config: &Config) -> Result<()> {
        let source = Source::read(path)?;
        if source.text().trim().is_empty() {
            return Err(Diagnostic::error(format!("{} holds no requests", source.name())));
        }
        if source.text().trim_start().starts_with('[') {
            let problem =
                Diagnostic::error(format!("{} is a JSON array, but must have one request on each line", source.name()));
            return Err(problem.help("`jq -c '.[]'` turns it into lines"));
        }
        let (mut lines, mut table) = (String::new(), Table::new(["user", "request", "schema", "level"]));
        for (index, line) in source.text().lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let (user, Call { method, url }) = read_request(line).map_err(|error| error.at(source.line(index + 1)))?;
            let request = RequestInfo::parse(method, &url);
            let placement = Placement::new(classify(config, &user, &request).as_ref());
            if self.output.format == Format::Json {
                lines += &(serde_json::to_string(&with_format(placement)).expect("a placement has string keys") + "\n");
            } else {
                let [schema, level] =
                    [placement.flow_schema, placement.priority_level].map(|name| name.unwrap_or("(bypass)".into()));
                table.row([user.name, format!("{method} {url}"), schema, level]);
            }
        }
        if self.output.format == Format::Json {
            return terminal::print(lines);
        }
        let mut report = Report::new("Classification");
        report.table(table);
        self.output.print(&(), || report)
    }
}

fn read_request(line: &str) -> Result<(User, Call)> {
    const EXAMPLE: &str =
        r#"{"user": "alice", "groups": ["system:authenticated"], "method": "GET", "url": "/api/v1/pods"}"#;
    let Request { user, groups, method, url } = serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line").map_or(&*cause, |(cause, _)| cause);
        Diagnostic::error(format!("not a request: {cause}"))
            .help(format!("write one request on each line, like {EXAMPLE}"))
    })?;
    Ok((User { name: user, groups: groups.unwrap_or_default() }, Call::new(method.trim(), url.trim())?))
}
