//! The flags by which `cpu` reads a pod's figures from Prometheus.

use jiff::{SignedDuration, Timestamp};

use crate::cli::prometheus;
use crate::import::{PodMetrics, Window};
use crate::source::{Diagnostic, Result};
use crate::study::cpu::Question;

const USUAL_WINDOW: SignedDuration = SignedDuration::from_mins(30);

#[derive(clap::Args)]
#[group(id = "pod_flags")]
pub(super) struct Flags {
    /// The pod whose figures and settings are read. A manifest and the other flags override them
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = pod_name)]
    pod: Option<(String, String)>,
    /// The histogram of its latency, in seconds
    #[arg(long, value_name = "NAME", default_value = "http_request_duration_seconds", value_parser = metric_name)]
    #[arg(requires = "pod")]
    latency_metric: String,
    /// The start of a stretch of steady load, such as 2026-03-01T14:00:00Z [default: 30 minutes before --until]
    #[arg(long, value_name = "TIME", requires = "pod")]
    since: Option<Timestamp>,
    /// Its end [default: now]
    #[arg(long, value_name = "TIME", requires = "pod")]
    until: Option<Timestamp>,
    #[command(flatten)]
    pub prometheus: prometheus::Flags,
}

impl Flags {
    fn window(&self) -> Window {
        let until = self.until.unwrap_or_else(Timestamp::now);
        Window { since: self.since.or(until.checked_sub(USUAL_WINDOW).ok()), until: Some(until) }
    }

    fn metrics(&self, container: Option<&str>) -> Result<PodMetrics> {
        let missing =
            || Diagnostic::error("Prometheus has to be asked about one pod").help("give --pod NAMESPACE/NAME");
        let (namespace, pod) = self.pod.clone().ok_or_else(missing)?;
        let (latency_metric, labels) = (self.latency_metric.clone(), self.prometheus.labels.clone());
        Ok(PodMetrics { namespace, pod, container: container.map(Into::into), latency_metric, labels })
    }

    pub(super) fn print_queries(&self) -> Result<()> {
        self.prometheus.print(&self.metrics(None)?.queries(), self.window())
    }

    /// What Prometheus says, with notes on it. Without `--prometheus`, nothing is known.
    pub(super) fn read(&self, container: Option<&str>) -> Result<(Question, Vec<String>)> {
        match (self.prometheus.source()?, &self.pod) {
            (Some(_), _) if self.since.or(self.until).is_some() && !self.prometheus.is_server() => {
                Err(Diagnostic::error("saved answers are read whole")
                    .help("give --since and --until to --print-queries"))
            }
            (Some(source), _) => self.metrics(container)?.read(&source, self.window()),
            (None, Some(_)) => {
                Err(Diagnostic::error("--pod needs --prometheus").help("give its address, or saved answers"))
            }
            (None, None) => Ok(Default::default()),
        }
    }
}

fn pod_name(text: &str) -> std::result::Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| (namespace.into(), name.into())).ok_or("give both, as in shop/web-5d8f7c9b4-x2x7q")
}

fn metric_name(text: &str) -> std::result::Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
    is_name.then(|| text.trim_end_matches("_bucket").into()).ok_or("give a metric's name, without labels")
}
