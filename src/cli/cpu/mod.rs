//! `cpu`.

mod pod;

use std::path::PathBuf;

use clap::{ArgGroup, value_parser};

use super::Status;
use super::files::Files;
use super::flags::{Output, Runs};
use super::terminal::{self, Progress, with_format};
use crate::cpu::Gomaxprocs;
use crate::kube::Version;
use crate::report;
use crate::source::{Diagnostic, Result, Source};
use crate::study::cpu::values::{self, OrNone, Percentiles};
use crate::study::cpu::{Heap, Load, Question};
use crate::study::tune::WorkloadManifest;

/// Each of the two lists of things to try.
const MOST_TRIES: usize = 32;

/// Choose the CPU request, limit, GOMAXPROCS and replicas of a Go service, with no scenario file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim cpu --node-cores 32 --rate 400 --cpu 3ms --p99 30ms
  throttlesim cpu --node-cores 8 --batch 200 --every 5s --cpu 8ms --limit 4
  throttlesim cpu -f web.yaml --rate 200 --usage 365m --throttled 5% --latency p50=2ms,p99=14ms
  throttlesim cpu -f web.yaml --prometheus http://localhost:9090 --pod shop/web-5d8f7c9b4-x2x7q")]
#[command(group(ArgGroup::new("load").args(["rate", "clients", "batch"])))]
#[command(group(ArgGroup::new("cost").args(["cpu", "usage", "pod", "prometheus"]).required(true).multiple(true)))]
pub(super) struct Args {
    /// The p99 to hold, with a fifth more load or CPU [default: 25% above the p99 without a limit]
    #[arg(long, value_name = "DURATION", value_parser = values::request_millis)]
    p99: Option<f64>,
    /// Limits to choose from [default: all usual ones]
    #[arg(long, value_name = "CORES,...", value_delimiter = ',', value_parser = values::cores_or_none)]
    try_limits: Vec<OrNone>,
    /// Values of GOMAXPROCS to compare, beside those that the rules give
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = count())]
    try_gomaxprocs: Vec<u32>,
    /// Seed of the table's first run. The advice does not depend on it
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    runs: Runs<6>,
    /// Print the recommended setting as a scenario file, instead of the table
    #[arg(long, conflicts_with = "format")]
    show_config: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    files: Files,

    /// The Deployment, StatefulSet or DaemonSet that runs today. The other flags override it
    #[arg(short = 'f', long, value_name = "FILE|-", help_heading = TODAY)]
    filename: Option<PathBuf>,
    /// The container that is meant, if the pod has several
    #[arg(long, value_name = "NAME", help_heading = TODAY)]
    container: Option<String>,
    /// Logical CPUs of the node [default: 16]
    #[arg(long, value_name = "N", value_parser = count(), help_heading = TODAY)]
    node_cores: Option<u32>,
    /// The CPU request [default: the limit]
    #[arg(long, value_name = "CORES", value_parser = values::cores_or_none, help_heading = TODAY)]
    request: Option<OrNone>,
    /// The CPU limit, such as 500m or 2 [default: none]
    #[arg(long, value_name = "CORES", value_parser = values::cores_or_none, help_heading = TODAY)]
    limit: Option<OrNone>,
    /// A number, node (Go up to 1.24), limit (automaxprocs), downward-api or go1.25 [default: go1.25]
    #[arg(long, value_name = "RULE", help_heading = TODAY)]
    gomaxprocs: Option<Gomaxprocs>,
    /// How many replicas each have this load
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000), help_heading = TODAY)]
    replicas: Option<u32>,

    /// Requests a second, arriving at random
    #[arg(long, value_name = "PER_SECOND", value_parser = values::rate, help_heading = LOAD)]
    rate: Option<f64>,
    /// Clients that each wait for an answer before they send again
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = LOAD)]
    clients: Option<u32>,
    /// A client's mean pause between requests [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = values::millis, help_heading = LOAD)]
    #[arg(requires = "clients", conflicts_with_all = ["rate", "batch"])]
    think: Option<f64>,
    /// Requests that arrive together
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), requires = "every", help_heading = LOAD)]
    batch: Option<u32>,
    /// The time between batches
    #[arg(long, value_name = "DURATION", value_parser = values::positive_millis, help_heading = LOAD)]
    #[arg(requires = "batch", conflicts_with_all = ["rate", "clients"])]
    every: Option<f64>,

    /// Mean CPU time of one request
    #[arg(long, value_name = "DURATION", value_parser = values::request_millis, requires = "load", help_heading = SEEN)]
    #[arg(conflicts_with_all = ["usage", "pod"])]
    cpu: Option<f64>,
    /// Instead of --cpu: mean cores used
    #[arg(long, value_name = "CORES", value_parser = values::cores, help_heading = SEEN)]
    usage: Option<u32>,
    /// The share of periods that are throttled, such as 25%
    #[arg(long, value_name = "SHARE", value_parser = values::share, help_heading = SEEN)]
    throttled: Option<f64>,
    /// Any of p50, p90 and p99, as in p50=2ms,p99=14ms
    #[arg(long, value_name = "PERCENTILES", value_parser = values::percentiles, help_heading = SEEN)]
    latency: Option<Percentiles>,
    /// A request's mean wait for other services [default: what --latency leaves unexplained]
    #[arg(long, value_name = "DURATION", value_parser = values::millis, help_heading = SEEN)]
    wait: Option<f64>,
    /// Every request takes the same time [default: as varied as --latency shows, or else exponential]
    #[arg(long, help_heading = SEEN)]
    constant: bool,

    /// Heap that survives a garbage collection
    #[arg(long, value_name = "SIZE", value_parser = values::size, help_heading = HEAP)]
    live_heap: Option<u64>,
    /// Collections a second
    #[arg(long, value_name = "PER_SECOND", value_parser = values::rate, help_heading = HEAP)]
    gc_rate: Option<f64>,
    /// Instead of --gc-rate: bytes that one request allocates
    #[arg(long, value_name = "SIZE", value_parser = values::size, conflicts_with = "gc_rate", help_heading = HEAP)]
    alloc: Option<u64>,
    /// GOGC, or off [default: 100]
    #[arg(long, value_name = "PERCENT", value_parser = values::gogc, help_heading = HEAP)]
    gogc: Option<OrNone>,
    /// GOMEMLIMIT [default: none]
    #[arg(long, value_name = "SIZE", value_parser = values::size, help_heading = HEAP)]
    gomemlimit: Option<u64>,

    #[command(flatten, next_help_heading = "Prometheus (in place of most other flags)")]
    pod: pod::Flags,
}

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=Gomaxprocs::MAX.into())
}

const TODAY: &str = "Today's settings";
const LOAD: &str = "Load on one replica (give one kind)";
const SEEN: &str = "What one replica shows today";
const HEAP: &str = "Heap";

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        self.files.check()?;
        if self.pod.prometheus.print_queries {
            return self.pod.print_queries().map(|()| Status::Done);
        }
        let (question, notes) = self.question()?;
        let explained = |problem: Diagnostic| notes.iter().fold(problem, |problem, note| problem.help(note));
        let mut answer = question.answer(&Progress::new("simulating", 0)).map_err(explained)?;
        answer.assumptions.extend(notes);
        let scenario = answer.scenario()?;
        if self.show_config {
            terminal::print(&scenario)?;
        } else {
            self.output.print(&with_format(&answer), || report::cpu::report(&answer))?;
        }
        if self.files.wanted() {
            let inputs = [("The recommended setting, as a scenario".into(), scenario)];
            self.files.write(report::cpu::illustrated(&answer), &inputs)?;
        }
        Ok(Status::Done)
    }

    /// Flags override the manifest, which overrides Prometheus. With the question come notes on what that lacked.
    fn question(&self) -> Result<(Question, Vec<String>)> {
        if self.try_limits.len().max(self.try_gomaxprocs.len()) > MOST_TRIES {
            return Err(Diagnostic::error(format!(
                "at most {MOST_TRIES} limits and {MOST_TRIES} GOMAXPROCS can be tried"
            ))
            .help("`--show-config` prints a scenario for `throttlesim sweep`"));
        }
        let read = |file| WorkloadManifest::parse(&Source::read(file)?, self.container.as_deref(), Version::default());
        let manifest = self.filename.as_ref().map(read).transpose()?;
        let container = manifest.as_ref().map(|manifest| &manifest.container().name).or(self.container.as_ref());
        let (mut question, notes) = self.pod.read(container.map(String::as_str))?;
        if let Some(bytes) = self.live_heap {
            question.heap.get_or_insert(Heap::new(bytes, 0)).live_bytes = bytes;
        }
        if let Some(manifest) = &manifest {
            question.take_settings(manifest);
        } else if let Some(container) = &self.container {
            question.target.container.clone_from(container);
        }
        self.overlay_heap(&mut question)?;
        let (seen, latency) = (&mut question.observed, self.latency.unwrap_or_default());
        seen.cpu_cores_used = self.usage.map(|millicores| f64::from(millicores) / 1e3).or(seen.cpu_cores_used);
        seen.throttled_share = self.throttled.or(seen.throttled_share);
        if self.latency.is_some() {
            (seen.p50_ms, seen.p90_ms, seen.p99_ms) = (latency.p50, latency.p90, latency.p99);
        }
        let question = Question {
            node_cores: self.node_cores.unwrap_or(question.node_cores),
            load: self.load().or(question.load),
            cpu_ms: self.cpu,
            is_constant: self.constant,
            wait_ms: self.wait,
            request_millicores: self.request.map_or(question.request_millicores, |request| request.0),
            limit_millicores: self.limit.map_or(question.limit_millicores, |limit| limit.0),
            gomaxprocs: self.gomaxprocs.or(question.gomaxprocs),
            replicas: self.replicas.or(question.replicas),
            other_limits: self.try_limits.iter().filter_map(|limit| limit.0).collect(),
            other_gomaxprocs: self.try_gomaxprocs.clone(),
            p99_target_ms: self.p99,
            seed: self.seed,
            runs: self.runs.runs,
            ..question
        };
        Ok((question, notes))
    }

    fn overlay_heap(&self, question: &mut Question) -> Result<()> {
        let Some(heap) = &mut question.heap else {
            let is_needed = self.gc_rate.is_some() || self.gogc.is_some() || self.alloc.or(self.gomemlimit).is_some();
            let problem = Diagnostic::error("the flags for the heap need its size").help("give --live-heap");
            return if is_needed { Err(problem) } else { Ok(()) };
        };
        heap.bytes_per_request = self.alloc.unwrap_or(0);
        heap.gogc = self.gogc.map_or(heap.gogc, |gogc| gogc.0);
        heap.gomemlimit_bytes = self.gomemlimit.or(heap.gomemlimit_bytes);
        let collections = &mut question.observed.collections_per_s;
        *collections = self.gc_rate.or(*collections).filter(|_| self.alloc.is_none());
        Ok(())
    }

    fn load(&self) -> Option<Load> {
        let rate = self.rate.map(|per_second| Load::Rate { per_second, together: 1.0 });
        let clients = self.clients.map(|count| Load::Clients { count, think_ms: self.think.unwrap_or(0.0) });
        rate.or(clients).or(self.batch.zip(self.every).map(|(size, every_ms)| Load::Batches { size, every_ms }))
    }
}
