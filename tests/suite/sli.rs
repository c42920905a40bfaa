//! The SLI's arithmetic against values that Prometheus computed: see tests/data/sli/README.md.

use std::collections::BTreeMap;
use std::fs::File;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;
use throttlesim::engine::{Nanos, Time};
use throttlesim::measure::sli::prometheus::{Sample, Scraped, Selection};
use throttlesim::measure::sli::{SLI_BOUNDS, SliSeries};

const CASES: [&str; 6] = ["aligned", "gaps", "overflow", "short_cold", "slow_scrape", "sparse"];

#[derive(Deserialize)]
struct Case {
    params: Params,
    expected: Value,
    /// By key: when each call ended, and its latency.
    #[serde(skip)]
    calls: BTreeMap<String, Vec<(Time, Nanos)>>,
}

#[derive(Clone, Deserialize)]
struct Params {
    start_s: i64,
    end_s: i64,
    scrape_interval_s: i64,
    scrape_phase_s: i64,
    failed_scrapes_s: Vec<(i64, i64)>,
    buckets_s: Vec<f64>,
}

fn at(secs: i64) -> Time {
    Time::ZERO + Nanos::secs(secs)
}

fn read(name: &str) -> Case {
    let open = |extension| File::open(format!("tests/data/sli/{name}.{extension}")).unwrap();
    let mut case: Case = serde_json::from_reader(std::io::BufReader::new(open("json"))).unwrap();
    for row in csv::Reader::from_reader(GzDecoder::new(open("csv.gz"))).deserialize() {
        let (end_ms, resource, subresource, verb, scope, micros): (i64, String, String, String, String, i64) =
            row.unwrap();
        if verb != "WATCH" && !["log", "exec", "portforward", "attach", "proxy"].contains(&subresource.as_str()) {
            let calls = case.calls.entry([resource, subresource, verb, scope].join("|")).or_default();
            calls.push((Time::ZERO + Nanos::millis(end_ms), Nanos::micros(micros)));
        }
    }
    case
}

/// Every scrape of one key, on any schedule.
struct EveryScrape {
    bounds: Vec<Nanos>,
    samples: Vec<Sample>,
}

impl EveryScrape {
    fn new(calls: &[(Time, Nanos)], params: &Params) -> Self {
        let bounds: Vec<_> = params.buckets_s.iter().map(|&bound| Nanos::from_secs(bound)).collect();
        let sample = |at: Time| {
            let within = |bound: &Nanos| calls.iter().filter(|call| call.0 <= at && call.1 <= *bound).count() as f64;
            Sample { at, buckets: bounds.iter().chain([&Nanos::MAX]).map(within).collect() }
        };
        let scrapes = (calls[0].0.as_secs().ceil() as i64..=params.end_s)
            .filter(|second| (second - params.scrape_phase_s) % params.scrape_interval_s == 0)
            .filter(|second| !params.failed_scrapes_s.iter().any(|&(from, to)| (from..to).contains(second)));
        Self { samples: scrapes.map(at).map(sample).collect(), bounds }
    }
}

impl Scraped for EveryScrape {
    fn bounds(&self) -> &[Nanos] {
        &self.bounds
    }

    fn select(&self, from: Time, to: Time) -> Option<Selection> {
        let inside: Vec<_> = self.samples.iter().filter(|sample| (from..=to).contains(&sample.at)).collect();
        let [first, .., last] = inside[..] else { return None };
        Some(Selection { first: first.clone(), last: last.clone(), samples: inside.len() })
    }
}

fn series(calls: &[(Time, Nanos)]) -> SliSeries {
    let mut series = SliSeries::new(Nanos::secs(1));
    calls.iter().for_each(|&(now, latency)| series.observe(now, latency, latency, true));
    series
}

/// Each answer of Prometheus about a key, by its JSON pointer in a case's `expected`.
fn answers(series: &impl Scraped, key: &str, params: &Params) -> Vec<(String, Option<f64>)> {
    let (start, end) = (at(params.start_s), at(params.end_s));
    let within =
        |bound: Nanos| Some(series.increase(end, end - start)?[series.bounds().partition_point(|&b| b < bound)]);
    // clusterloader2's idea of a fast call.
    let fast = Nanos::secs(if key.ends_with("LIST|cluster") {
        30
    } else if key.contains("|LIST|") {
        5
    } else {
        1
    });
    let mut answers = vec![(format!("/count/{key}"), within(Nanos::MAX)), (format!("/count_fast/{key}"), within(fast))];
    let quantiles = [0.5, 0.9, 0.99];
    answers.extend(quantiles.map(|q| (format!("/simple/{q:.2}/{key}"), series.simple(q, start, end))));
    for minutes in [1, 5] {
        let range = Nanos::secs(60 * minutes);
        let windowed = |q| (format!("/windowed_{minutes}m/{q:.2}/{key}"), series.windowed(q, range, start, end));
        let record = |k| (format!("/trace_p99_{minutes}m/{key}/{k}"), series.quantile(0.99, at(30 * k), range));
        answers.extend(quantiles.map(windowed).into_iter().chain((0..=params.end_s / 30).map(record)));
    }
    answers
}

#[test]
fn queries_give_what_prometheus_gave() {
    for name in CASES {
        let case = read(name);
        for (key, calls) in &case.calls {
            for (pointer, answer) in answers(&EveryScrape::new(calls, &case.params), key, &case.params) {
                let expected = case.expected.pointer(&pointer).unwrap_or(&Value::Null);
                let agrees = match (answer, expected.as_f64()) {
                    (Some(answer), Some(expected)) => (answer - expected).abs() <= 1e-9 * expected.abs(),
                    (Some(answer), None) => answer.is_nan() && expected == "NaN",
                    (None, _) => expected.is_null(),
                };
                assert!(agrees, "{name} {pointer}: {answer:?}, but Prometheus gave {expected}");
            }
        }
    }
}

#[test]
fn keeping_only_the_scrapes_that_saw_a_change_alters_no_answer() {
    for name in CASES {
        let case = read(name);
        let params = Params {
            scrape_interval_s: 5,
            scrape_phase_s: 0,
            failed_scrapes_s: Vec::new(),
            buckets_s: SLI_BOUNDS.iter().map(|bound| bound.as_secs()).collect(),
            ..case.params
        };
        for (key, calls) in &case.calls {
            let kept = answers(&series(calls), key, &params);
            let every = answers(&EveryScrape::new(calls, &params), key, &params);
            assert_eq!(format!("{kept:?}"), format!("{every:?}"), "{name}");
        }
    }
}
