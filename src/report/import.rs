//! What `import` wrote, and how far to trust it.

use super::format::shell_word;
use super::{Report, Table, Tone};
use crate::import::{Backtest, LevelFigures};
use crate::units::{counted, millis, number, percent};

pub fn report(result: &Backtest) -> Report {
    let (workloads, tasks) = (counted(result.workloads as f64, "workload"), counted(result.tasks as f64, "task"));
    let mut report = Report::new("Import");
    report.paragraph(format!("Wrote {}, with {workloads} and {tasks}.", result.scenario));
    let named = |close| {
        result.levels.iter().filter(move |(_, level)| level.close == Some(close)).map(|(name, _)| name.as_str())
    };
    let far: Vec<_> = named(false).collect();
    match (named(true).count(), far.len()) {
        (0, 0) => report.verdict(Tone::Doubtful, "Too little traffic was recorded to test the scenario against."),
        (_, 0) => report.verdict(Tone::Good, "The scenario reproduces the recording."),
        _ => report.verdict(
            Tone::Bad,
            format!("The scenario does not reproduce the recording for these priority levels: {}.", far.join(", ")),
        ),
    };
    if !result.levels.is_empty() {
        report.heading("Observed / predicted").table(table(result));
    }
    if !far.is_empty() {
        report.paragraph(
            "Check the figures marked `default` in the scenario, above all the seats. Also check that the APF objects \
             are those that were in force. An audit log together with scrapes of the same minutes gives a better fit \
             than either alone.",
        );
    }
    report.titled_list("Clients that react to the server", &result.findings);
    if result.names_replaced > 0 {
        report.paragraph(
            "For privacy, the user names, groups and paths that no FlowSchema names were replaced or left out. To try \
             a FlowSchema for one of them, import again with --keep-names.",
        );
    }
    let next = if result.levels.is_empty() {
        "Fill in the rates of the scenario's tasks, and then try a change"
    } else {
        "Next, try a change"
    };
    report.heading(next).code(format!("throttlesim run {} -f my-levels.yaml", shell_word(&result.scenario)));
    report
}

fn table(result: &Backtest) -> Table {
    let mut table = Table::new(["Level", "Requests", "429s", "Mean queue wait", "Mean latency", "Fit"]);
    let mut levels: Vec<_> = result.levels.iter().collect();
    levels.sort_by(|a, b| b.1.observed.requests.total_cmp(&a.1.observed.requests));
    for (name, level) in levels {
        let pair = |show: fn(LevelFigures) -> String| format!("{} / {}", show(level.observed), show(level.predicted));
        let (tone, fit) = match level.close {
            Some(true) => (Tone::Plain, "close"),
            Some(false) => (Tone::Bad, "off"),
            None => (Tone::Plain, "too few"),
        };
        let (requests, rejected) =
            (pair(|level| number(level.requests.round())), pair(|level| percent(level.rejected_share)));
        let (wait, latency) = (pair(|level| millis(level.wait_ms)), pair(|level| millis(level.latency_ms)));
        table.toned_row(tone, [name.clone(), requests, rejected, wait, latency, fit.into()]);
    }
    table
}
