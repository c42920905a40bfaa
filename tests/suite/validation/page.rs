//! The generated parts of `docs/validation.md` and of the README.

use std::collections::BTreeSet;

use throttlesim::report::{Report, Table};

use super::score::{Figure, Metric, Spread};
use super::services::{Trial, advice_table};
use super::suites::{Case, Results, Suite};
use throttlesim::units::{ABSENT, bytes, millis, number};

const MISSES_PER_SUITE: usize = 3;

/// Markdown, by the marker that it stands between.
pub fn tables(results: &Results) -> Vec<(&'static str, String)> {
    let tables = [
        ("errors", errors(results)),
        ("repeats", repeats(&results.cfs)),
        ("misses", misses(results)),
        ("blind-errors", blind_errors(&results.blind)),
        ("blind", latencies(&results.blind)),
        ("tuned", tuned(results.apf.case("what-if-a"), results.blind.case("what-if-tuned"))),
        ("clients", each_figure(&results.clients)),
        ("at-capacity", each_figure(&results.at_capacity)),
        ("fitted-mixes", latencies(&results.fitted_mixes)),
        ("other-mixes", latencies(&results.other_mixes)),
        ("costs", costs(&results.costs)),
        ("apf", latencies(&results.apf)),
        ("cfs", latencies(&results.cfs)),
        ("short-requests", latencies(&results.short_requests)),
        ("neighbours", latencies(&results.neighbours)),
        ("gomemlimit", latencies(&results.gomemlimit)),
        ("services", latencies(&results.services)),
        ("blind-services", each_figure(&results.blind_services)),
        ("blind-advice", advice_table(&results.blind_services.cases)),
        ("server-cpu", latencies(&results.server_cpu)),
        ("built-in", latencies(&results.built_in)),
        ("built-in-two-cores", latencies(&results.built_in_two_cores)),
    ];
    let markdown = |table| {
        let page = Report::new("").table(table).markdown();
        format!("\n{}", page.split_once("\n\n").map_or("", |(_title, table)| table))
    };
    tables.into_iter().map(|(marker, table)| (marker, markdown(table))).collect()
}

pub fn headline(results: &Results) -> String {
    let error = |suite: &Suite| percent(suite.spread(Metric::P99).unwrap().median);
    let first = Spread::of(results.blind.of(Metric::P99).filter_map(first_error)).unwrap();
    let servers = results.services.spread(Metric::P99).unwrap();
    let blind_servers = Spread::of(results.blind_services.of(Metric::P99).filter_map(first_error)).unwrap();
    let advised: Vec<_> =
        results.blind_services.cases.iter().flat_map(Trial::all).filter(|trial| trial.is_advised).collect();
    format!(
        "\nWhen the simulator is told the truth about a real kube-apiserver or a real kernel, the median error of \
         the p99 is:\n\n\
         - **{}** for APF under load ({} recordings);\n\
         - **{}** for a Go program that spins under a CPU limit ({} recordings);\n\
         - **{}** for the same program beside busy neighbours ({} recordings);\n\
         - **{}** for an apiserver that is short of CPU ({} recordings).\n\n\
         On {} further recordings, which were predicted before their results were read, the median error was **{}**, \
         and one error in ten\nwas above {}. For every prediction, the simulator was given the recorded arrivals and \
         the cost of one request on the idle system.\n\n\
         For real HTTP servers, `cpu` was given only the dashboard of one run. Its median error of the p99 was **{}** on the \
         servers that\nit was developed on, and one error in ten was above {}. On two more servers, which it predicted blind, the \
         median error was **{}**,\nand one error in ten was above {}. The limit that it advised for them met its target in {} of {} real runs.\n",
        error(&results.apf),
        results.apf.cases.len(),
        error(&results.cfs),
        results.cfs.cases.len(),
        error(&results.neighbours),
        results.neighbours.cases.len(),
        error(&results.server_cpu),
        results.server_cpu.cases.len(),
        results.blind.cases.len(),
        percent(first.median),
        percent(first.p90),
        percent(servers.median),
        percent(servers.p90),
        percent(blind_servers.median),
        percent(blind_servers.p90),
        advised.iter().map(Trial::met).sum::<usize>(),
        advised.iter().map(|trial| trial.p99s_ms.len()).sum::<usize>(),
    )
}

fn errors(results: &Results) -> Table {
    let mut table = Table::new(["Suite", "Figure", "Compared", "Error", "Test's limit", "Real against real"]);
    for suite in results
        .under_load()
        .into_iter()
        .chain([&results.short_requests, &results.neighbours, &results.gomemlimit, &results.services])
        .chain([&results.clients, &results.request_cpu, &results.memory, &results.etcd])
        .filter(|suite| !suite.limits.is_empty())
    {
        for (row, metric) in metrics(suite).into_iter().enumerate() {
            let limit = suite.limits.iter().find(|limit| limit.0 == metric);
            table.row([
                if row == 0 { suite.title.to_owned() } else { String::new() },
                metric.name().to_owned(),
                suite.of(metric).count().to_string(),
                spread(suite.spread(metric)),
                spread(limit.map(|&(_, median, p90)| Spread { median, p90 })),
                spread(noise(suite, metric)),
            ]);
        }
    }
    table
}

fn blind_errors(suite: &Suite) -> Table {
    let mut table = Table::new(["Figure", "Compared", "Error of the first prediction", "Error now"]);
    for metric in metrics(suite) {
        table.row([
            metric.name().to_owned(),
            suite.of(metric).count().to_string(),
            spread(Spread::of(suite.of(metric).filter_map(first_error))),
            spread(suite.spread(metric)),
        ]);
    }
    table
}

fn repeats(suite: &Suite) -> Table {
    let mut table = Table::new(["Case", "Real runs", "Lowest p99", "Highest p99", "Predicted", "Within their range"]);
    for (case, figure) in suite.of(Metric::P99) {
        let mut runs: Vec<_> = case.repeats_of(figure).chain([figure.measured]).collect();
        runs.sort_by(f64::total_cmp);
        if let [low, .., high] = runs[..] {
            let within = if (low..=high).contains(&figure.predicted) { "yes" } else { "no: a miss" };
            let [low, high, predicted] = [low, high, figure.predicted].map(millis);
            table.row([case.name.clone(), runs.len().to_string(), low, high, predicted, within.to_owned()]);
        }
    }
    table
}

fn misses(results: &Results) -> Table {
    let mut table = Table::new(["Suite", "Case", "Figure", "Measured", "Predicted", "Error"]);
    for suite in results.under_load().into_iter().chain([
        &results.neighbours,
        &results.gomemlimit,
        &results.services,
        &results.memory,
        &results.etcd,
    ]) {
        let mut figures: Vec<_> = suite.scored().collect();
        figures.sort_by(|a, b| b.1.error().total_cmp(&a.1.error()));
        for (row, (case, figure)) in figures.into_iter().take(MISSES_PER_SUITE).enumerate() {
            table.row([
                if row == 0 { suite.title.to_owned() } else { String::new() },
                case.name.clone(),
                figure.label(),
                value(figure, figure.measured),
                value(figure, figure.predicted),
                percent(figure.error()),
            ]);
        }
    }
    table
}

/// Two cases with the same streams, and so the same figures in the same order.
fn tuned(before: &Case, after: &Case) -> Table {
    let mut table = Table::new(["Figure", "Before: real", "predicted", "After: real", "predicted"]);
    for (before, after) in before.figures.iter().zip(&after.figures) {
        if before.scored && matches!(before.metric, Metric::P50 | Metric::P99 | Metric::FailedShare) {
            let values = [before.measured, before.predicted, after.measured, after.predicted];
            table.row([before.label()].into_iter().chain(values.map(|number| value(before, number))));
        }
    }
    table
}

fn costs(suite: &Suite) -> Table {
    let mut table = Table::new(["Case", "Request", "Measured", "First prediction", "Predicted", "Error"]);
    for (case, figure) in suite.scored() {
        let [measured, first, now] =
            [Some(figure.measured), case.first_prediction(figure), Some(figure.predicted)].map(millis);
        table.row([case.name.clone(), figure.subject.clone(), measured, first, now, percent(figure.error())]);
    }
    table
}

fn each_figure(suite: &Suite) -> Table {
    let mut table = Table::new(["Case", "Figure", "Measured", "First prediction", "Predicted now", "Error now"]);
    for (case, figure) in suite.scored() {
        let values = [Some(figure.measured), case.first_prediction(figure), Some(figure.predicted)];
        let [measured, first, now] = values.map(|number| number.map_or(ABSENT.into(), |number| value(figure, number)));
        table.row([case.name.clone(), figure.label(), measured, first, now, percent(figure.error())]);
    }
    table
}

/// A row for each stream, with the first predictions if the suite has any.
fn latencies(suite: &Suite) -> Table {
    let blind = suite.cases.iter().any(|case| case.first.is_some());
    let columns: &[&str] = if blind { &["first", "now"] } else { &["predicted"] };
    let header = [&["Case", "Real p50"], columns, &["Real p99"], columns].concat();
    let mut table = Table::new(header);
    for (case, p50) in suite.of(Metric::P50) {
        let p99 = case.scored().find(|figure| figure.subject == p50.subject && figure.metric == Metric::P99);
        let cells = [p50].into_iter().chain(p99).flat_map(|figure| {
            [Some(figure.measured), case.first_prediction(figure), Some(figure.predicted)].into_iter().flatten()
        });
        let name = if p50.subject.is_empty() { case.name.clone() } else { format!("{}: {}", case.name, p50.subject) };
        table.row([name].into_iter().chain(cells.map(millis)));
    }
    table
}

fn metrics(suite: &Suite) -> BTreeSet<Metric> {
    suite.scored().map(|(_, figure)| figure.metric).collect()
}

/// The error that one real run makes as a prediction of another.
fn noise(suite: &Suite, metric: Metric) -> Option<Spread> {
    Spread::of(suite.of(metric).flat_map(|(case, figure)| case.repeats_of(figure).map(|again| figure.error_of(again))))
}

fn first_error((case, figure): (&Case, &Figure)) -> Option<f64> {
    case.first_error(figure)
}

fn spread(spread: Option<Spread>) -> String {
    spread.map_or(ABSENT.to_owned(), |spread| format!("{} / {}", percent(spread.median), percent(spread.p90)))
}

fn value(figure: &Figure, value: f64) -> String {
    match figure.metric {
        Metric::FailedShare | Metric::ThrottledShare => percent(value),
        Metric::Served | Metric::CoresUsed | Metric::Count => number(value),
        Metric::PeakMemory => bytes(value),
        _ => millis(value),
    }
}

/// Two digits are all that an error deserves.
fn percent(share: f64) -> String {
    let decimals = usize::from(share < 0.0995);
    format!("{:.decimals$}%", 100.0 * share)
}
