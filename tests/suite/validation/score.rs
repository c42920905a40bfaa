//! Predicted figures beside measured ones, and the errors between them.

use serde_json::Value;
use throttlesim::measure::{Outcome, share};

use super::recording::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    P50,
    P99,
    Mean,
    /// Successes of a closed loop.
    Served,
    FailedShare,
    SliP99,
    ServerP99,
    /// Milliseconds for one request.
    ServerCpu,
    CoresUsed,
    ThrottledShare,
    /// Milliseconds until something happened, or that it took.
    Time,
    Count,
    /// Bytes.
    PeakMemory,
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::P50 => "p50",
            Self::P99 => "p99",
            Self::Mean => "mean",
            Self::PeakMemory => "peak memory",
            Self::Served => "served",
            Self::FailedShare => "failed share",
            Self::SliP99 => "SLI p99",
            Self::ServerP99 => "server p99",
            Self::ServerCpu => "server CPU",
            Self::CoresUsed => "cores used",
            Self::ThrottledShare => "throttled share",
            Self::Time => "time",
            Self::Count => "count",
        }
    }

    pub fn is_share(self) -> bool {
        matches!(self, Self::FailedShare | Self::ThrottledShare)
    }
}

/// One figure of one case. Latencies are in milliseconds.
#[derive(Clone, Debug)]
pub struct Figure {
    pub subject: String,
    pub metric: Metric,
    pub measured: f64,
    /// The median over the seeds.
    pub predicted: f64,
    /// Added to both sides, so that tiny values do not dominate.
    pub slack: f64,
    /// False where the real run has too few samples, or nothing happened on either side.
    pub scored: bool,
}

impl Figure {
    pub fn new<Run>(
        subject: &str,
        metric: Metric,
        measured: f64,
        runs: &[Run],
        read: impl Fn(&Run) -> Option<f64>,
    ) -> Self {
        let predicted = median(runs.iter().map(|run| read(run).unwrap_or(0.0)));
        Self { subject: subject.to_owned(), metric, measured, predicted, slack: 0.0, scored: true }
    }

    pub fn slack(self, slack: f64) -> Self {
        Self { slack, ..self }
    }

    pub fn scored_if(self, scored: bool) -> Self {
        Self { scored, ..self }
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.subject, self.metric.name()).trim_start().to_owned()
    }

    pub fn error(&self) -> f64 {
        self.error_of(self.predicted)
    }

    /// For a share, the difference. Otherwise twice and half the truth both count as 100%.
    pub fn error_of(&self, value: f64) -> f64 {
        let (low, high) = (self.measured.min(value), self.measured.max(value));
        if self.metric.is_share() { high - low } else { (high + self.slack) / (low + self.slack) - 1.0 }
    }
}

/// The CPU use of a workload, and its throttling if `cpu_stat` counts any periods.
pub fn cpu_figures(subject: &str, workload: &str, cores: f64, cpu_stat: &Value, runs: &[Outcome]) -> [Figure; 2] {
    let periods = cpu_stat["nr_periods"].number();
    let throttled = share(cpu_stat["nr_throttled"].number(), periods);
    let cpu = |run: &Outcome| run.workloads[workload].cpu;
    [
        Figure::new(subject, Metric::CoresUsed, cores, runs, |run| Some(cpu(run).cpu_cores_used)).slack(0.001),
        Figure::new(subject, Metric::ThrottledShare, throttled, runs, |run| Some(cpu(run).throttled_share()))
            .scored_if(periods > 0.0),
    ]
}

/// The median and the 90th percentile of some errors.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub median: f64,
    pub p90: f64,
}

impl Spread {
    pub fn of(errors: impl IntoIterator<Item = f64>) -> Option<Self> {
        let errors = sorted(errors);
        let rank = (9 * errors.len()).div_ceil(10).checked_sub(1)?;
        Some(Self { p90: errors[rank], median: median(errors) })
    }
}

/// 0 without values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = sorted(values);
    let count = values.len();
    if count == 0 { 0.0 } else { values[(count - 1) / 2].midpoint(values[count / 2]) }
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}
