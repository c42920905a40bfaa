//! What Prometheus knows of one Go container, as the figures that `cpu` asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::Window;
use super::prometheus::{Matcher, Prometheus, Query, Series};
use crate::cpu::Gomaxprocs;
use crate::source::{Diagnostic, Result, listed};
use crate::study::cpu::{Heap, Load, Observed, Question};

const USAGE: &str = "container_cpu_usage_seconds_total";
const PERIODS: &str = "container_cpu_cfs_periods_total";
const THROTTLED: &str = "container_cpu_cfs_throttled_periods_total";
const QUOTA: &str = "container_spec_cpu_quota";
const PERIOD: &str = "container_spec_cpu_period";
const SHARES: &str = "container_spec_cpu_shares";
const REQUESTS: &str = "kube_pod_container_resource_requests";
const LIMITS: &str = "kube_pod_container_resource_limits";
const PROCS: &str = "go_sched_gomaxprocs_threads";
const COLLECTIONS: &str = "go_gc_duration_seconds_count";
const LIVE_HEAP: &str = "go_gc_heap_live_bytes";
const HEAP_GOAL: &str = "go_memstats_next_gc_bytes";
const GOGC: &str = "go_gc_gogc_percent";
const GOMEMLIMIT: &str = "go_gc_gomemlimit_bytes";
const CORES: &str = "machine_cpu_cores";
/// These tell apart the copies that a pair of Prometheus servers keeps.
const COPY_LABELS: [&str; 2] = ["prometheus_replica", "replica"];
/// Go reports "no limit" and "off" as the largest integer.
const UNSET: f64 = 1e18;

/// One container, as Prometheus names it.
#[derive(Clone, Debug)]
pub struct PodMetrics {
    pub namespace: String,
    pub pod: String,
    /// It need be named only if the pod has several.
    pub container: Option<String>,
    /// The histogram of its requests' latency, in seconds, without `_bucket`.
    pub latency_metric: String,
    pub labels: Vec<Matcher>,
}

impl PodMetrics {
    pub fn queries(&self) -> Vec<Query> {
        let own = [Matcher::is("namespace", &self.namespace), Matcher::is("pod", &self.pod)];
        let query = |metrics: &[&str], matchers: &[Matcher], by, steps| Query {
            metrics: metrics.iter().map(|&name| name.into()).collect(),
            matchers: [&self.labels, matchers].concat(),
            by,
            of_targets_with: None,
            steps,
        };
        let of_container = [USAGE, PERIODS, THROTTLED, QUOTA, PERIOD, SHARES, REQUESTS, LIMITS];
        let of_runtime = [PROCS, COLLECTIONS, LIVE_HEAP, HEAP_GOAL, GOGC, GOMEMLIMIT];
        vec![
            query(&[&of_container[..], &of_runtime].concat(), &own, &["container", "id", "node", "resource"], 60),
            query(&[&format!("{}_bucket", self.latency_metric)], &own, Query::ALL_LABELS, 60),
            query(&[CORES], &[], &["node"], 1),
        ]
    }

    /// The question, and a sentence for each thing that is missing or rough.
    pub fn read(&self, source: &Prometheus, window: Window) -> Result<(Question, Vec<String>)> {
        let all = source.read(&self.queries(), window)?;
        let container = self.choose_container(&all, source)?;
        // A program's own metrics may lack the label.
        let is_own = |series: &&Series| match series.labels.get("container") {
            "" => !series.name.starts_with("container_"),
            other => other == container,
        };
        let copies = all
            .iter()
            .filter(is_own)
            .filter(|series| ["", "cpu"].contains(&series.labels.get("resource")) || series.name.ends_with("_bucket"));
        let distinct: BTreeMap<_, _> = copies.map(|series| ((&series.name, identity(series)), series)).collect();
        // Two jobs may scrape one pod, and the kubelet has the usage at two endpoints, of which only one gives an `id`.
        let origin = |series: &Series| (!series.labels.get("id").is_empty(), series.labels.target().map(String::from));
        let best = |name: &String| distinct.values().filter(|it| it.name == *name).map(|it| origin(it)).max();
        let origins: BTreeMap<_, _> =
            BTreeSet::from_iter(distinct.keys().map(|key| key.0)).into_iter().map(|name| (name, best(name))).collect();
        let own = Own(distinct.values().copied().filter(|it| origins[&it.name] == Some(origin(it))).collect());
        let usage = own.rate(USAGE).filter(|&cores| cores > 0.0).ok_or_else(|| {
            Diagnostic::error(format!("container `{container}` used no CPU between two scrapes in this window"))
                .help("give a longer one with --since and --until")
        })?;

        let buckets = own.buckets(&format!("{}_bucket", self.latency_metric));
        let [p50_ms, p90_ms, p99_ms] =
            [0.5, 0.9, 0.99].map(|share| quantile(&buckets, share).map(|seconds| 1e3 * seconds));
        let millicores =
            |cores: Option<f64>| cores.map(|cores| (1e3 * cores).round().min(4_096e3) as u32).filter(|&it| it > 0);
        let quota = || Some(own.last(QUOTA)? / own.last(PERIOD)?);
        let limit_millicores = millicores(own.last(LIMITS).or_else(quota));
        let from_shares =
            || own.last(SHARES).filter(|&shares| shares > 2.0).map(|shares| (shares / 1.024).ceil() / 1e3);
        let (heap, collections_per_s) = own.heap().zip(own.rate(COLLECTIONS).filter(|&rate| rate > 0.0)).unzip();
        let node_cores = own.node_cores(&all);
        let mut question = Question {
            load: buckets
                .last()
                .filter(|all| all.1 > 0.0)
                .map(|&(_, per_second)| Load::Rate { per_second, together: 1.0 }),
            heap,
            observed: Observed {
                cpu_cores_used: Some(usage),
                throttled_share: own.throttled_share().filter(|_| limit_millicores.is_some()),
                p50_ms,
                p90_ms,
                p99_ms,
                collections_per_s,
            },
            request_millicores: millicores(own.last(REQUESTS).or_else(from_shares)),
            limit_millicores,
            gomaxprocs: own.last(PROCS).map(|procs| Gomaxprocs::Fixed(count(procs))),
            ..Question::default()
        };
        question.node_cores = node_cores.unwrap_or(question.node_cores);
        (question.target.namespace, question.target.container) = (Some(self.namespace.clone()), container.into());

        let histogram = &self.latency_metric;
        let notes = [
            (
                question.load.is_none(),
                format!("Prometheus counts no request in `{histogram}`. `--latency-metric` names another histogram."),
            ),
            (
                question.load.is_some(),
                format!(
                    "The latencies are only as exact as the buckets of `{histogram}`, and one in its first or last bucket is left out."
                ),
            ),
            (heap.is_none(), format!("Prometheus shows no collection in `{COLLECTIONS}` and `{HEAP_GOAL}`.")),
            (
                node_cores.is_none(),
                format!("Prometheus has no `{CORES}` for the node, so the cores are those of `--node-cores`."),
            ),
        ];
        Ok((question, notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()))
    }

    fn choose_container<'a>(&self, all: &'a [Series], source: &Prometheus) -> Result<&'a str> {
        let names = all.iter().filter(|series| series.name == USAGE).map(|series| series.labels.get("container"));
        let names: BTreeSet<_> = names.filter(|name| !["", "POD"].contains(name)).collect();
        let Some(list) = listed(&names) else {
            let (name, namespace, pod) = (source.name(), &self.namespace, &self.pod);
            return Err(Diagnostic::error(format!("there is no `{USAGE}` of pod `{namespace}/{pod}` in {name}"))
                .help("check --pod, which takes a pod and not its Deployment, and --since and --until"));
        };
        let chosen = match &self.container {
            Some(name) => names.get(name.as_str()),
            None => names.first().filter(|_| names.len() == 1),
        };
        chosen.copied().ok_or_else(|| {
            Diagnostic::error(format!("which container is it? The pod has {list}")).help("name it with --container")
        })
    }
}

fn identity(series: &Series) -> Vec<(&str, &str)> {
    series.labels.pairs().filter(|(name, _)| !COPY_LABELS.contains(name)).collect()
}

fn count(value: f64) -> u32 {
    (value as u32).clamp(1, Gomaxprocs::MAX)
}

/// The series of one container.
struct Own<'a>(Vec<&'a Series>);

impl Own<'_> {
    fn named(&self, name: &str) -> impl Iterator<Item = &Series> + Clone {
        self.0.iter().copied().filter(move |series| series.name == name)
    }

    /// Of the series that was seen last, if the container was restarted.
    fn last(&self, name: &str) -> Option<f64> {
        let end = |series: &Series| series.points[series.points.len() - 1].at;
        self.named(name).max_by(|a, b| end(a).total_cmp(&end(b))).map(Series::last)
    }

    fn mean(&self, name: &str) -> Option<f64> {
        let values: Vec<_> = self.named(name).flat_map(|series| &series.points).map(|point| point.value).collect();
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    /// The seconds for which a metric was seen.
    fn span(&self, name: &str) -> Option<f64> {
        let times = self.named(name).flat_map(|series| &series.points).map(|point| point.at);
        Some(times.clone().reduce(f64::max)? - times.reduce(f64::min)?).filter(|&span| span > 0.0)
    }

    fn rate(&self, name: &str) -> Option<f64> {
        Some(self.named(name).map(gain).sum::<f64>() / self.span(name)?)
    }

    fn throttled_share(&self) -> Option<f64> {
        Some((self.rate(THROTTLED)? / self.rate(PERIODS).filter(|&rate| rate > 0.0)?).min(1.0))
    }

    /// Each bucket's upper bound and requests a second, over all handlers and status codes.
    fn buckets(&self, name: &str) -> Vec<(f64, f64)> {
        let bound = |series: &Series| series.labels.get("le").parse::<f64>().ok().filter(|&bound| bound >= 0.0);
        let mut each: Vec<_> =
            self.named(name).filter_map(|it| Some((bound(it)?, gain(it) / self.span(name)?))).collect();
        each.sort_by(|a, b| a.0.total_cmp(&b.0));
        each.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|bucket| bucket.1).sum())).collect()
    }

    /// Most programs export only the heap's goal, from which the live heap follows.
    fn heap(&self) -> Option<Heap> {
        let gogc =
            self.last(GOGC).map_or(Some(100), |percent| (1.0..=100_000.0).contains(&percent).then_some(percent as u32));
        let from_goal = || Some(self.mean(HEAP_GOAL)? / (1.0 + f64::from(gogc?) / 100.0));
        let live = self.mean(LIVE_HEAP).or_else(from_goal).filter(|&bytes| bytes >= 1.0)?;
        let gomemlimit_bytes =
            self.last(GOMEMLIMIT).filter(|bytes| (1.0..UNSET).contains(bytes)).map(|bytes| bytes as u64);
        Some(Heap { gogc, gomemlimit_bytes, ..Heap::new(live as u64, 0) })
    }

    /// The kubelet that reports the container also reports its machine.
    fn node_cores(&self, all: &[Series]) -> Option<u32> {
        let usage = self.named(USAGE).next()?;
        let is_same_kubelet = |series: &&Series| series.labels.target() == usage.labels.target();
        all.iter().filter(|series| series.name == CORES).find(is_same_kubelet).map(|series| count(series.last()))
    }
}

fn gain(series: &Series) -> f64 {
    series.gains().map(|(.., gain)| gain).sum()
}

/// Latencies thin out within a bucket, so they are interpolated by ratio. The outer buckets have only one bound.
fn quantile(buckets: &[(f64, f64)], share: f64) -> Option<f64> {
    let rank = share * buckets.last()?.1;
    let index = buckets.iter().position(|bucket| bucket.1 >= rank)?;
    let ((low, below), (high, within)) = (buckets[index.checked_sub(1)?], buckets[index]);
    Some(low * (high / low).powf((rank - below) / (within - below))).filter(|seconds| seconds.is_normal())
}
