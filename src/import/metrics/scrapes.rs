//! One or two saved scrapes, as series of two points.

use std::path::Path;
use std::time::UNIX_EPOCH;

use super::history::History;
use super::text::Scrape;
use super::{DISPATCHED, Metrics, REJECTED, STARTED};
use crate::engine::Nanos;
use crate::import::draft::Known;
use crate::scenario::limits::MAX_TIME;
use crate::source::{Diagnostic, Result, Source};
use crate::units::counted;

/// These histograms weigh a ratio by nanoseconds, so their counts are a clock.
const CLOCKS: [&str; 3] = [
    "apiserver_flowcontrol_read_vs_write_current_requests_count",
    "apiserver_flowcontrol_priority_level_seat_utilization_count",
    "apiserver_flowcontrol_demand_seats_count",
];
/// Two scrapes show only mean rates, and simulating more requests at those rates tells nothing new.
const MAX_REQUESTS: f64 = 2e6;

impl Metrics {
    /// Without an earlier scrape, the figures cover the whole life of the process.
    pub(in crate::import) fn read(
        earlier: Option<&Path>,
        later: &Path,
        interval: Option<Nanos>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (first, second) = (earlier.map(Source::read).transpose()?, Source::read(later)?);
        let (mut before, after) = (first.as_ref().map(scrape).transpose()?.unwrap_or_default(), scrape(&second)?);
        let first = first.as_ref().map_or("the server's start", Source::name);
        let mut instances = after.series(DISPATCHED).map(|(labels, _)| labels.get("instance"));
        let is_one_server = instances.next().is_some_and(|one| instances.all(|other| other == one));

        let started = |scrape: &Scrape| scrape.series(STARTED).map(|(_, time)| time).next();
        let same_process = started(&before).zip(started(&after)).map(|(then, now)| (then - now).abs() < 2.0);
        let fell = after.series(DISPATCHED).any(|(labels, now)| before.value(DISPATCHED, labels) > Some(now));
        let is_reset = is_one_server && same_process.map_or(fell, |same| !same);
        if is_reset {
            before = Scrape::default();
            warnings.push(format!(
                "the counters were reset between the scrapes: the apiserver restarted, or another one answered; \
                 the figures therefore cover the whole life of the process in {}",
                second.name()
            ));
        } else if earlier.is_none() {
            warnings.push(
                "one scrape gives only the means over the server's whole life, which hide any busy time; \
                 take a second one some minutes later"
                    .into(),
            );
        } else if fell && is_one_server {
            return Err(Diagnostic::error(format!("{} was scraped before {first}", second.name()))
                .help("give the earlier scrape first"));
        }

        let covers_a_start = is_reset || earlier.is_none();
        let born = started(&after).filter(|_| covers_a_start);
        let stamped = before.time.map(|ms| ms / 1e3).or(born).zip(after.time).map(|(then, now)| now / 1e3 - then);
        let mut history = History::new(after.since(&before), 0.0..1.0).ok_or_else(|| {
            Diagnostic::error(format!("no request was served between {first} and {}", second.name()))
                .help("take the second scrape some minutes after the first")
        })?;
        let gains = |name| history.gains(name, &history.whole()).map(|(_, gain)| gain);
        let clocked = CLOCKS.into_iter().flat_map(gains).reduce(f64::max).map(|nanos| nanos / 1e9);
        let (shown, given) = (clocked.or(stamped).filter(|&seconds| seconds >= 1e-3), interval.map(Nanos::as_secs));
        let how = if covers_a_start { "the life of the process" } else { "between the scrapes" };
        let seconds = if is_reset { shown.or(given) } else { given.or(shown) };
        let seconds = seconds.map(|seconds| Known::observed(seconds, how));
        let seconds = seconds.or_else(|| life_until_saved(born?, later, warnings)).ok_or_else(|| {
            Diagnostic::error("the scrapes do not show how long a time they cover").help("give it, as in --interval 5m")
        })?;

        let requests: f64 = gains(DISPATCHED).chain(gains(REJECTED)).sum();
        let share = (MAX_REQUESTS / requests).min((MAX_TIME.as_secs() - 1.0) / seconds.value).min(1.0);
        history.scale(share);
        let part = if share < 1.0 { ", cut short at the same rates" } else { "" };
        let interval = Nanos::from_secs(seconds.value * share).max(Nanos::millis(1));
        let interval = Known { value: interval, source: seconds.source + part };
        Ok(Self { covers_a_start, ..Self::new(history, interval, "Imported from scrapes") })
    }
}

/// A scrape says when its process started, but not what time it is. Its file does, unless it was copied since.
fn life_until_saved(started: f64, file: &Path, warnings: &mut Vec<String>) -> Option<Known<f64>> {
    let saved = file.metadata().ok().filter(|file| file.is_file())?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    let seconds = Some(saved.as_secs_f64() - started).filter(|&seconds| seconds >= 1.0)?;
    let (unit, length) = [("day", 86_400.0), ("hour", 3_600.0), ("minute", 60.0), ("second", 0.5)]
        .into_iter()
        .find(|(_, length)| seconds >= 2.0 * length)?;
    warnings.push(format!(
        "{} does not say when it was scraped, so the time of the file is used, which gives the process a life of {}; \
         if the file was copied or edited since, all rates are too low, so give the life with --interval",
        file.display(),
        counted((seconds / f64::max(length, 1.0)).round(), unit)
    ));
    Some(Known::inferred(seconds, "from the start of the process to the time of the file"))
}

fn scrape(source: &Source) -> Result<Scrape> {
    let scrape = Scrape::parse(source)?;
    if scrape.series(DISPATCHED).next().is_none() {
        return Err(Diagnostic::error(format!("{} has no `{DISPATCHED}`", source.name()))
            .help("scrape kube-apiserver itself, with `kubectl get --raw /metrics`"));
    }
    Ok(scrape)
}
