//! `cpu`.

use clap::{ArgGroup, value_parser};

use super::Status;
use super::files::Files;
use super::flags::{Output, Runs};
use super::terminal::{self, Progress, with_format};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::engine::Nanos;
use crate::kube::{parse_bytes, parse_duration, parse_millicores};
use crate::report::{self};
use crate::source::{Diagnostic, Result};
use crate::study::cpu::{Answer, Dashboard, Heap, Load, Question, Service, Spread};
use crate::study::seeds;
use crate::units;

/// Each of the two lists of things to try.
const MOST_TRIES: usize = 32;
/// A simulated share of throttled periods may be this far from the dashboard's without a warning.
const SHARE_TOLERANCE: f64 = 0.05;

/// Compare CPU limits and GOMAXPROCS rules for a Go service, with no scenario file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim cpu --node-cores 32 --rate 400 --cpu 3ms --p99 30ms
  throttlesim cpu --node-cores 8 --batch 200 --every 5s --cpu 8ms --limit 4
  throttlesim cpu --node-cores 64 --limit 2 --gomaxprocs node --usage 800m --throttled 25%")]
#[command(group(ArgGroup::new("load").args(["rate", "clients", "batch"])))]
#[command(group(ArgGroup::new("cost").args(["cpu", "usage"]).required(true)))]
pub(super) struct Args {
    /// Logical CPUs of the node
    #[arg(long, value_name = "N", default_value_t = CpuSpec::default().node_cores, value_parser = count())]
    node_cores: u32,
    /// Today's CPU limit, such as 500m or 2
    #[arg(long, value_name = "CORES", value_parser = limit, default_value = "none")]
    limit: Limit,
    /// Today's GOMAXPROCS: a number, node (Go up to 1.24), limit (automaxprocs), downward-api or go1.25
    #[arg(long, value_name = "RULE", default_value = "go1.25")]
    gomaxprocs: Gomaxprocs,
    /// Recommend the lowest limit with at most this p99 [default: 25% above the p99 without a limit]
    #[arg(long, value_name = "DURATION", value_parser = positive_millis)]
    p99: Option<f64>,
    /// Limits to compare [default: five that suit the load]
    #[arg(long, value_name = "CORES,...", value_delimiter = ',', value_parser = limit)]
    try_limits: Vec<Limit>,
    /// Values of GOMAXPROCS to compare, beside those that the rules give
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = count())]
    try_gomaxprocs: Vec<u32>,
    /// Seed of the first run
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

    /// Requests a second, arriving at random
    #[arg(long, value_name = "PER_SECOND", value_parser = rate, help_heading = LOAD)]
    rate: Option<f64>,
    /// Clients that each wait for an answer before they send again
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = LOAD)]
    #[arg(conflicts_with = "usage")]
    clients: Option<u32>,
    /// A client's mean pause between requests [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = millis, help_heading = LOAD)]
    #[arg(requires = "clients", conflicts_with_all = ["rate", "batch"])]
    think: Option<f64>,
    /// Requests that arrive together
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), requires = "every", help_heading = LOAD)]
    batch: Option<u32>,
    /// The time between batches
    #[arg(long, value_name = "DURATION", value_parser = positive_millis, help_heading = LOAD)]
    #[arg(requires = "batch", conflicts_with_all = ["rate", "clients"])]
    every: Option<f64>,

    /// Mean CPU time of one request
    #[arg(long, value_name = "DURATION", value_parser = positive_millis, requires = "load", help_heading = COST)]
    cpu: Option<f64>,
    /// Every request takes the same CPU time [default: exponentially distributed]
    #[arg(long, help_heading = COST)]
    constant: bool,
    /// Instead of --cpu: mean cores used, as a dashboard shows
    #[arg(long, value_name = "CORES", value_parser = cores, help_heading = COST)]
    usage: Option<u32>,
    /// The share of periods that are throttled today, such as 25%. It tells how bursty the load is
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "cpu", help_heading = COST)]
    throttled: Option<f64>,
    /// Heap that survives a garbage collection
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "alloc", help_heading = COST)]
    #[arg(conflicts_with = "usage")]
    live_heap: Option<u64>,
    /// Bytes that one request allocates
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "live_heap", help_heading = COST)]
    #[arg(conflicts_with = "usage")]
    alloc: Option<u64>,
}

const LOAD: &str = "Load on one replica (give one kind)";
const COST: &str = "Cost";

/// Millicores, or none.
#[derive(Clone, Copy)]
struct Limit(Option<u32>);

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        self.files.check()?;
        let question = self.question()?;
        let mut answer = question.answer(&Progress::new("simulating", 0))?;
        answer.warnings.extend(self.doubts_about_dashboard(&answer));
        let scenario = answer.service.scenario(answer.rows[answer.recommendation.row].setting)?;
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

    fn question(&self) -> Result<Question> {
        if self.try_limits.len().max(self.try_gomaxprocs.len()) > MOST_TRIES {
            return Err(Diagnostic::error(format!(
                "at most {MOST_TRIES} limits and {MOST_TRIES} GOMAXPROCS can be tried"
            ))
            .help("`--show-config` prints a scenario for `throttlesim sweep`"));
        }
        let usage = self.usage.map(|millicores| f64::from(millicores) / 1e3);
        let load = self.load();
        let mut question = Question {
            service: Service {
                node_cores: self.node_cores,
                load: load.unwrap_or(Load::Rate { per_second: 1.0, together: 1.0 }),
                cpu_ms: self.cpu.or(usage.zip(load).map(|(cores, load)| 1e3 * cores / load.rate(0.0))).unwrap_or(1.0),
                spread: if self.constant { Spread::Constant } else { Spread::Exponential },
                overhead: usage.is_none(),
                heap: self
                    .live_heap
                    .zip(self.alloc)
                    .map(|(live_bytes, bytes_per_request)| Heap { live_bytes, bytes_per_request }),
            },
            limit_millicores: self.limit.0,
            gomaxprocs: self.gomaxprocs,
            other_limits: self.try_limits.iter().filter_map(|limit| limit.0).collect(),
            other_gomaxprocs: self.try_gomaxprocs.clone(),
            p99_target_ms: self.p99,
            seed: self.seed,
            runs: self.runs.runs,
        };
        if let Some(cores_used) = usage
            && let Some(throttled_share) = self.share_to_fit(cores_used, &question)?
        {
            let dashboard = Dashboard { cores_used, rate: self.rate, throttled_share };
            question.service =
                dashboard.explain(question.service, question.today(), &seeds(self.seed, question.runs))?;
        }
        Ok(question)
    }

    fn load(&self) -> Option<Load> {
        let rate = self.rate.map(|per_second| Load::Rate { per_second, together: 1.0 });
        let clients = self.clients.map(|count| Load::Clients { count, think_ms: self.think.unwrap_or(0.0) });
        rate.or(clients).or(self.batch.zip(self.every).map(|(size, every_ms)| Load::Batches { size, every_ms }))
    }

    /// The throttled share that the load has to be fitted to. Batches leave nothing to fit.
    fn share_to_fit(&self, cores_used: f64, question: &Question) -> Result<Option<f64>> {
        let refuse = |problem: &str, help: &str| Err(Diagnostic::error(problem).help(help));
        if question.today().is_filled_by(cores_used, self.node_cores) {
            let help = "a saturated service would use more if it could: give its --rate and --cpu instead";
            return refuse("--usage is all the CPU that today's limit, GOMAXPROCS or node allows", help);
        }
        match (self.throttled, self.limit.0, self.load()) {
            (Some(_), None, _) => refuse("--throttled needs the limit that it was measured under", "give --limit"),
            (None, _, None) => refuse("--usage alone does not describe a load", "give --throttled, --rate or --batch"),
            (share, ..) => Ok(share.filter(|_| self.batch.is_none())),
        }
    }

    fn doubts_about_dashboard(&self, answer: &Answer) -> Vec<String> {
        let Some((given, today)) = self.throttled.zip(answer.today) else { return Vec::new() };
        let simulated = answer.rows[today].throttled_share;
        let mismatch = ((simulated - given).abs() > SHARE_TOLERANCE).then(|| {
            format!(
                "The closest load that was found is throttled in {} of periods, not {}. Check `--gomaxprocs`, and \
                 read both figures from one \
                 replica over a steady stretch.",
                units::percent(simulated),
                units::percent(given)
            )
        });
        let no_rate = self.load().is_none().then(|| {
            "The size of a request is a guess, so trust the order of the rows more than their latencies. Give \
             `--rate`."
                .into()
        });
        mismatch.into_iter().chain(no_rate).collect()
    }
}

type Parsed<T> = std::result::Result<T, &'static str>;

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=Gomaxprocs::MAX.into())
}

fn cores(text: &str) -> Parsed<u32> {
    let millicores = parse_millicores(text).ok().and_then(|millicores| millicores.try_into().ok());
    let millicores = millicores.filter(|millicores| (1..=1_000 * Gomaxprocs::MAX).contains(millicores));
    millicores.ok_or("give cores or millicores from 1m to 4096, such as 1.5 or 500m")
}

fn limit(text: &str) -> Parsed<Limit> {
    if text.trim().eq_ignore_ascii_case("none") { Ok(Limit(None)) } else { cores(text).map(Some).map(Limit) }
}

fn millis(text: &str) -> Parsed<f64> {
    parse_duration(text).map(Nanos::as_millis).or(Err("give a number and a unit, such as 250us, 5ms or 2s"))
}

fn positive_millis(text: &str) -> Parsed<f64> {
    Some(millis(text)?).filter(|&millis| millis >= 1e-3).ok_or("give at least 1us")
}

fn size(text: &str) -> Parsed<u64> {
    parse_bytes(text).ok().filter(|&bytes| bytes > 0).ok_or("give a size above 0, such as 64kB or 512Mi")
}

fn rate(text: &str) -> Parsed<f64> {
    let rate = text.trim().trim_end_matches("/s").parse().ok();
    rate.filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or("give a number above 0, such as 250")
}

fn share(text: &str) -> Parsed<f64> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse().map(|number: f64| number / whole).ok();
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("give a percentage such as 25%, or a share such as 0.25")
}
