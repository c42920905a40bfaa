//! Turns what a cluster recorded into a scenario, and tests that scenario against the recording.
//!
//! `audit` and `metrics` read the inputs. `server`, `traffic` and `pods` work out a `twin` from them, which `fit`
//! calibrates and `write` prints. No body, token, address or object's name is copied, and `privacy` replaces personal names and paths.

mod audit;
mod backtest;
mod draft;
mod fit;
mod metrics;
mod pod_metrics;
mod pods;
mod privacy;
pub mod prometheus;
mod server;
mod server_pod;
mod traffic;
mod twin;
mod write;
mod wrong_kind;

use std::path::{Path, PathBuf};

use self::audit::Log;
pub use self::audit::Window;
pub use self::backtest::{Backtest, ClientCheck, ClientFigures, LevelCheck, LevelFigures};
use self::draft::Known;
use self::metrics::Metrics;
pub use self::metrics::queries;
pub use self::pod_metrics::PodMetrics;
use self::privacy::Privacy;
use self::prometheus::{Matcher, Prometheus};
use self::server::Server;
use self::server_pod::ServerPod;
use self::twin::Twin;
use crate::engine::Nanos;
use crate::kube::{Manifests, Objects, Version};
use crate::scenario::limits::MAX_TIME;
use crate::source::{Diagnostic, Existing, Result, write_together};
use crate::units::number;

/// The file that an import is run by.
pub const SCENARIO: &str = "scenario.toml";

/// A scenario with more would take minutes for each run.
const MAX_REQUESTS: f64 = 1e8;

const PASS_OBJECTS: &str = "pass the output of `kubectl get flowschemas,prioritylevelconfigurations -o yaml` with -f";

/// What the user has. Any part may be missing.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub audit: Vec<PathBuf>,
    pub window: Window,
    /// Up to two scrapes, the earlier first.
    pub metrics: Vec<PathBuf>,
    /// The time between them, if they do not show it.
    pub interval: Option<Nanos>,
    /// In place of scrapes. Where the window is open, it is that of the audit logs.
    pub prometheus: Option<Prometheus>,
    /// Only its series with these labels.
    pub labels: Vec<Matcher>,
    /// APF objects and pod templates.
    pub manifests: Vec<PathBuf>,
    pub version: Option<Version>,
    /// `--max-requests-inflight` and `--max-mutating-requests-inflight`.
    pub flags: [Option<u32>; 2],
    pub apiservers: Option<u32>,
    /// Whether logged arrivals become rates, which can be edited, instead of traces.
    pub rates: bool,
    /// Whether the log's user names, groups and paths are written even where no FlowSchema needs them.
    pub keep_names: bool,
}

/// A scenario that is ready to be saved.
#[derive(Debug)]
pub struct Imported {
    /// Paths within its folder, and their contents. The last is [`SCENARIO`].
    pub files: Vec<(String, String)>,
    backtest: Backtest,
    /// What was recognised in the traffic.
    pub findings: Vec<String>,
    /// What was skipped or is in doubt, each with its remedy.
    pub warnings: Vec<String>,
}

impl Imported {
    /// Warns of traces in the folder that this import will not replace. They may hold names that it hides.
    pub fn note_leftovers(&mut self, folder: &Path) {
        let traces = std::fs::read_dir(folder.join("traces")).into_iter().flatten().flatten().map(|entry| entry.path());
        let count = traces.filter(|trace| self.files.iter().all(|(path, _)| folder.join(path) != *trace)).count();
        self.warnings.extend((count > 0).then(|| {
            format!(
                "the folder `traces` also holds {} that this scenario does not use, perhaps with real names; delete the \
                 folder and import again before you share it",
                crate::units::counted(count as f64, "older file")
            )
        }));
    }

    /// Writes all the files, or none.
    pub fn save(self, folder: &Path, existing: Existing) -> Result<Backtest> {
        write_together(self.files.iter().map(|(path, text)| (folder.join(path), text)), existing)?;
        let scenario = folder.join(SCENARIO).display().to_string();
        Ok(Backtest { scenario, findings: self.findings, warnings: self.warnings, ..self.backtest })
    }
}

/// Reads the inputs and works out their scenario. It writes nothing.
pub fn import(inputs: &Inputs) -> Result<Imported> {
    let mut warnings = Vec::new();
    let earlier = inputs.metrics.iter().rev().nth(1).map(PathBuf::as_path);
    let read_metrics = |later: &PathBuf| Metrics::read(earlier, later, inputs.interval, &mut warnings);
    let metrics = inputs.metrics.last().map(read_metrics).transpose()?;
    let log = (!inputs.audit.is_empty()).then(|| Log::read(&inputs.audit, inputs.window, &mut warnings)).transpose()?;
    let query = |source| Metrics::query(source, &inputs.labels, inputs.window.or_that_of(log.as_ref()), &mut warnings);
    let metrics = inputs.prometheus.as_ref().map(query).transpose()?.or(metrics);
    let (title, duration) = window(log.as_ref(), metrics.as_ref())?;
    let is_logged = log.is_some();

    let version = server::version(inputs, log.as_ref(), metrics.as_ref(), &mut warnings);
    let mut manifests = Manifests::read(&inputs.manifests, version.value)?;
    let pod = ServerPod::take_from(&mut manifests.workloads);
    let version = pod.as_ref().and_then(ServerPod::version).filter(|_| version.is_default()).unwrap_or(version);
    let of_pod = pod.as_ref().map_or([None; 2], ServerPod::inflight_flags);
    let inputs = &Inputs { flags: [0, 1].map(|index| inputs.flags[index].or(of_pod[index])), ..inputs.clone() };
    let defaults = Objects::defaults(version.value);
    let mut objects = defaults.clone();
    if manifests.objects.is_empty() && metrics.is_none() {
        warnings.push(format!("no APF objects were given, so Kubernetes' defaults are assumed; {PASS_OBJECTS}"));
    }
    objects.apply(manifests.objects);
    if let Some(metrics) = &metrics {
        server::add_missing_levels(&mut objects, metrics, &mut warnings);
        if log.is_none() {
            traffic::add_missing_schemas(&mut objects, metrics);
        }
    }

    let server = Server::new(inputs, version, &objects, log.as_ref(), metrics.as_ref(), &mut warnings);
    if log.is_some() && server.flags.is_default() {
        warnings.push(
            "the server's seats are assumed, and a log fits many numbers of seats alike, so a close fit does not confirm \
             them; add --metrics, or the apiserver's Pod with -f"
                .into(),
        );
    }
    warnings.extend(server_pod::unknown_limit(pod.as_ref(), metrics.as_ref()));
    let changed = objects.changed_from(&defaults);
    let mut privacy = Privacy::new(objects.schemas());
    let mut draft = |log: Option<Log>, first_adjustment: Option<Known<Nanos>>| -> Result<_> {
        let privacy = (!inputs.keep_names).then_some(&mut privacy);
        let timer = first_adjustment.as_ref().map(|time| time.value);
        let mut traffic = match (log, &metrics) {
            (Some(log), _) => traffic::from_log(log, &server, timer, &manifests.workloads, inputs.rates, privacy),
            (None, Some(metrics)) => traffic::from_scrapes(metrics, &server),
            (None, None) => traffic::Traffic::default(),
        };
        pods::add(&mut traffic.workloads, &manifests.workloads, server.nodes(), &mut traffic.warnings);
        draft::settle_names(&mut traffic.workloads);
        let mut twin = Twin {
            title,
            duration: duration.clone(),
            is_logged,
            course: traffic.course.take(),
            server: &server,
            pod: pod.clone(),
            manifests: (!changed.is_empty()).then(|| changed.to_yaml()),
            factors: fit::Factors { first_adjustment, ..fit::Factors::default() },
            workloads: std::mem::take(&mut traffic.workloads),
            readings: Vec::new(),
        };
        fit::fit(&mut twin)?;
        Ok((twin, traffic))
    };
    // Which requests queued depends on the borrowing timer, and only a first twin can find that.
    let copy = log.as_ref().filter(|log| log.records.len() <= fit::MOST_REQUESTS_FOR_CANDIDATES).cloned();
    let (mut twin, mut traffic) = draft(log, None)?;
    if let Some(time) = twin.factors.first_adjustment.clone() {
        (twin, traffic) = draft(copy, Some(time))?;
    }
    warnings.append(&mut traffic.warnings);
    let backtest = Backtest { names_replaced: privacy.replaced(), ..Backtest::of(&twin, &traffic.observed)? };
    let (text, mut files) = write::files(&twin, MAX_TIME, Some(&backtest));
    files.push((SCENARIO.into(), text));
    Ok(Imported { files, backtest, findings: traffic.findings, warnings })
}

/// The scenario's title and duration.
fn window(log: Option<&Log>, metrics: Option<&Metrics>) -> Result<(&'static str, Known<Nanos>)> {
    // The last arrival must fall inside it.
    let just_over = |time: Nanos| Nanos::millis(time.0 / 1_000_000 + 1);
    let (title, duration) = match (log, metrics) {
        (Some(log), _) => {
            let start = jiff::Timestamp::from_nanosecond(log.start.0.into()).expect("it was read from a timestamp");
            let how = format!("from the first arrival, at {start:.3}, to the last");
            ("Imported from an audit log", Known::observed(just_over(log.end - log.start), how))
        }
        (None, Some(metrics)) => {
            (metrics.title, Known { value: just_over(metrics.interval), source: metrics.interval_source.clone() })
        }
        (None, None) => ("Imported from manifests", Known::default(Nanos::secs(600), "no traffic was recorded")),
    };
    let requests = metrics.filter(|_| log.is_none()).map_or(0.0, Metrics::requests);
    if requests > MAX_REQUESTS {
        return Err(Diagnostic::error(format!(
            "the window holds {} requests, and at most {} are simulated",
            number(requests.round()),
            number(MAX_REQUESTS)
        ))
        .help("import a shorter stretch, with --since and --until"));
    }
    if duration.value > MAX_TIME {
        return Err(Diagnostic::error(format!("the recording covers {:.0} days", duration.value.as_secs() / 86_400.0))
            .help("import a shorter stretch, with --since and --until"));
    }
    Ok((title, duration))
}
