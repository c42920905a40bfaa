//! The series that Prometheus has of the apiservers: which of them cannot be used, and what they lack.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;

use super::container::{self, Container};
use super::history::History;
use super::{DISPATCHED, EXECUTION, LATENCY, Metrics, STARTED, queries};
use crate::engine::Nanos;
use crate::import::Window;
use crate::import::draft::Known;
use crate::import::prometheus::{Matcher, Prometheus, Series};
use crate::source::{Diagnostic, Result, listed};
use crate::units::{counted, seconds};

/// A time without a scrape is a gap if it is this many of the usual steps long.
const GAP_STEPS: f64 = 2.5;

impl Metrics {
    pub(in crate::import) fn query(
        source: &Prometheus,
        labels: &[Matcher],
        window: Window,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (name, all) = (source.name(), source.read(&queries(labels), window)?);
        let (of_container, mut all): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|series| container::METRICS.contains(&&*series.name));
        keep_one_clusters_apiservers(&mut all)?;
        let times = || all.iter().flat_map(|series| &series.points).map(|point| point.at);
        let Some((first, last)) = times().reduce(f64::min).zip(times().reduce(f64::max)) else {
            let with = listed(labels).map(|labels| format!(" with {labels}")).unwrap_or_default();
            return Err(Diagnostic::error(format!("no `{DISPATCHED}`{with} was found in {name}"))
                .help("check that Prometheus scraped kube-apiserver at that time, and keeps its `apiserver_flowcontrol` metrics"));
        };
        let at = |time: Option<Timestamp>| time.map(|time| time.as_duration().as_secs_f64());
        let asked = at(window.since).unwrap_or(first)..at(window.until).unwrap_or(last);
        let history = History::new(all, asked.clone()).ok_or_else(|| {
            Diagnostic::error(format!("fewer than two scrapes of an apiserver in that window were found in {name}"))
                .help(format!(
                    "the samples reach from {} to {}; choose a window that covers more of that time",
                    date(first),
                    date(last)
                ))
        })?;
        warnings.extend(flaws(&history, &asked));

        let Range { start, end } = history.time;
        let interval = Nanos::from_secs(end - start).max(Nanos::millis(1));
        let interval = Known::observed(interval, format!("from {} to {}", date(start), date(end)));
        let container = Container::new(&of_container, &history.time);
        let metrics = Self { container, ..Self::new(history, interval, "Imported from Prometheus") };
        warnings.extend(metrics.missing(name));
        Ok(metrics)
    }

    fn missing(&self, source: &str) -> Option<String> {
        let needed = [
            (format!("{EXECUTION}_sum"), "how long requests hold their seats"),
            (format!("{LATENCY}_sum"), "which calls were made"),
            ("apiserver_flowcontrol_nominal_limit_seats".into(), "the server's seats"),
        ];
        let absent = needed.iter().filter(|(name, _)| self.last(name).next().is_none());
        let names = listed(absent.map(|(name, use_of_it)| format!("`{name}` ({use_of_it})")))?;
        Some(format!("nothing was found in {source} of {names}, so defaults stand in; check what Prometheus drops"))
    }
}

/// Refuses series that would count a request twice, or add up what does not belong together.
fn keep_one_clusters_apiservers(all: &mut Vec<Series>) -> Result<()> {
    let counts = || all.iter().filter(|series| series.name == DISPATCHED).map(|series| &series.labels);
    let mut seen = BTreeMap::new();
    let twice = counts().find_map(|labels| {
        let other = seen.insert(["instance", "flow_schema", "priority_level"].map(|name| labels.get(name)), labels)?;
        labels.pairs().chain(other.pairs()).map(|(name, _)| name).find(|name| labels.get(name) != other.get(name))
    });
    for label in ["cluster", "job"].into_iter().chain(twice) {
        let values: BTreeSet<_> = counts().map(|labels| labels.get(label)).collect();
        let likeliest = values.iter().find(|value| value.contains("apiserver")).or(values.last());
        if let (2.., Some(likeliest)) = (values.len(), likeliest) {
            let values = listed(values.iter().map(|value| format!("`{value}`"))).unwrap_or_default();
            return Err(Diagnostic::error(format!(
                "the apiservers' series have several values of `{label}`: {values}"
            ))
            .help(format!("pick one, as in --label {label}={likeliest}")));
        }
    }
    let apiservers: BTreeSet<_> = counts().map(|labels| labels.target().map(String::from)).collect();
    all.retain(|series| apiservers.contains(&series.labels.target().map(String::from)));
    let goes_back = |series: &Series| series.points.windows(2).any(|pair| pair[1].value < pair[0].value - 2.0);
    if all.iter().any(|series| series.name == STARTED && goes_back(series)) {
        return Err(Diagnostic::error(
            "several apiservers took turns to answer one address, so their counters are mixed up",
        )
        .help("let Prometheus scrape each apiserver at its own address, or import an audit log or one scrape"));
    }
    Ok(())
}

/// Warnings about gaps and restarts. They name no instance, since its name is an address.
fn flaws(history: &History, asked: &Range<f64>) -> Vec<String> {
    let (time, longest) = (&history.time, GAP_STEPS * history.usual_step());
    let mut flaws = Vec::new();
    if time.start - asked.start > longest || asked.end - time.end > longest {
        flaws.push(format!(
            "the samples reach only from {} to {}, so the scenario covers only that time",
            date(time.start),
            date(time.end)
        ));
    }
    let restarts = history.instances.iter().flat_map(|instance| &instance.restarts);
    let restarts = restarts.filter(|&&at| time.start < at && at <= time.end).map(|&at| date(at));
    flaws.extend(listed(restarts).map(|times| {
        format!(
            "an apiserver restarted shortly before {times}; the requests are all counted, but no restart is simulated"
        )
    }));
    let steps = history.instances.iter().flat_map(|instance| instance.scrapes.windows(2));
    let gaps = steps.filter(|step| step[1] - step[0] > longest && step[1] > time.start && step[0] < time.end);
    let gaps = gaps.map(|gap| format!("{} from {}", seconds(gap[1] - gap[0]), date(gap[0])));
    flaws.extend(listed(gaps).map(|gaps| {
        format!(
            "an apiserver was not scraped for {gaps}; its requests of that time are spread evenly, which hides bursts"
        )
    }));
    if history.instances.len() > history.apiservers as usize {
        flaws.push(format!(
            "{} came and went, and the scenario has their mean number, {}; to see the load on fewer, choose a window in \
             which none was added or lost",
            counted(history.instances.len() as f64, "apiserver"),
            history.apiservers
        ));
    }
    flaws
}

fn date(seconds: f64) -> String {
    Timestamp::from_second(seconds.round() as i64).map_or_else(|_| seconds.to_string(), |time| time.to_string())
}
