//! The JSON with which Prometheus' HTTP API answers a query.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::query::SCRAPED_AT;
use super::series::{Labels, Point, Series, put_in_order};
use crate::import::wrong_kind;
use crate::source::{Diagnostic, Result, Source};

const USE_OUR_QUERIES: &str = "save the answers to the queries that --print-queries shows";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    status: String,
    data: Option<Data>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says so in place of a warning.
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Row>,
}

/// A row of a matrix has `values`, and one of a vector has `value`.
#[derive(Deserialize)]
struct Row {
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<(f64, Value)>,
    value: Option<(f64, Value)>,
}

/// A number in quotes, since JSON has no NaN.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Value(f64);

impl TryFrom<String> for Value {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not a number"))
    }
}

/// The server's own words, if this is an answer that reports an error.
pub(super) fn error_in(text: &str) -> Option<String> {
    serde_json::from_str::<Answer>(text).ok()?.error
}

pub(super) fn parse(source: &Source) -> Result<Vec<Series>> {
    let name = source.name();
    let answer: Answer = serde_json::from_str(source.text()).map_err(|error| unreadable(source, &error))?;
    let Some(data) = answer.data.filter(|_| answer.status == "success") else {
        let reason = answer.error.unwrap_or(answer.status);
        return Err(Diagnostic::error(format!("{name} reports that the query failed: {reason}")));
    };
    let warning = answer.warnings.into_iter().flatten().next();
    if let Some(warning) = warning.or(answer.is_partial.then(|| "the result is partial".into())) {
        return Err(Diagnostic::error(format!("{name} may be incomplete, since the server warns: {warning}"))
            .help("ask again later; to use an answer as it is, save it and delete the warning from it"));
    }
    let mut all = Vec::new();
    for Row { mut metric, values, value } in data.result {
        let points = values.into_iter().chain(value).map(|(at, Value(value))| Point { at, value });
        let mut points: Vec<_> = points.filter(|point| point.value.is_finite()).collect();
        put_in_order(&mut points);
        let metric_name = metric.remove("__name__").or_else(|| metric.get(SCRAPED_AT).map(|_| SCRAPED_AT.into()));
        let name = metric_name.ok_or_else(|| {
            Diagnostic::error(format!("{name} has a series without a metric's name, as `rate` and `sum` return"))
                .help(USE_OUR_QUERIES)
        })?;
        all.extend((!points.is_empty()).then(|| Series {
            name,
            labels: Labels::new(&metric),
            points,
            absent_at: None,
        }));
    }
    move_to_scrape_times(&mut all);
    mark_births(&mut all);
    Ok(all)
}

/// Where the answer says when each step's sample was scraped, puts the points at those times. Repeats then fall together.
fn move_to_scrape_times(all: &mut Vec<Series>) {
    let clocks: Vec<_> = all.extract_if(.., |series| series.name == SCRAPED_AT).collect();
    let clocks: BTreeMap<_, _> = clocks.iter().map(|clock| (clock.labels.target(), &clock.points)).collect();
    for series in all {
        let Some(clock) = clocks.get(&series.labels.target()) else { continue };
        for point in &mut series.points {
            let step = clock.binary_search_by(|tick| tick.at.total_cmp(&point.at));
            point.at = step.map_or(point.at, |step| clock[step].value);
        }
        put_in_order(&mut series.points);
    }
}

/// A labelled counter appears only with its first event. Without its 0, the start of an incident would be lost.
fn mark_births(all: &mut [Series]) {
    let key = |series: &Series| series.labels.target().map(String::from);
    let mut scrapes = BTreeMap::<_, Vec<Point>>::new();
    all.iter().for_each(|series| scrapes.entry(key(series)).or_default().extend(&series.points));
    scrapes.values_mut().for_each(put_in_order);
    for series in all {
        let scrapes = &scrapes[&key(series)];
        let earlier = &scrapes[..scrapes.partition_point(|scrape| scrape.at < series.points[0].at)];
        series.absent_at = earlier.last().map(|scrape| scrape.at);
    }
}

fn unreadable(source: &Source, error: &serde_json::Error) -> Diagnostic {
    let name = source.name();
    if error.is_eof() {
        return Diagnostic::error(format!("{name} is cut off before its end")).help("fetch it again");
    }
    wrong_kind::not_an_answer(name, source.text()).unwrap_or_else(|| {
        let at = source.line(error.line()).span().start + error.column().saturating_sub(1);
        Diagnostic::error(format!("{name} is not one answer of Prometheus to a query: {error}"))
            .at(source.at(at..at))
            .help(format!("{USE_OUR_QUERIES}, each in a file of its own"))
    })
}
