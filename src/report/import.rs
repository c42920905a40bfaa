//! What `import` wrote, and how far to trust it.

use super::format::shell_word;
use super::{Report, Table, Tone};
use crate::import::{Backtest, ClientFigures, LevelFigures};
use crate::source::listed;
use crate::units::{counted, millis, number, percent};

pub fn report(result: &Backtest) -> Report {
    let (workloads, tasks) = (counted(result.workloads as f64, "workload"), counted(result.tasks as f64, "task"));
    let mut report = Report::new("Import");
    report.paragraph(format!("Wrote {}, with {workloads} and {tasks}.", result.scenario));
    let clients = result.clients.iter().map(|(name, check)| (check.close, name.clone()));
    let fits: Vec<_> =
        clients.chain(result.levels.iter().map(|(name, it)| (it.close, format!("level {name}")))).collect();
    let far = listed(fits.iter().filter(|(close, _)| *close == Some(false)).map(|(_, name)| name));
    match &far {
        Some(far) => report.verdict(Tone::Bad, format!("The scenario does not reproduce the recording for {far}.")),
        None if fits.iter().all(|(close, _)| close.is_none()) => {
            report.verdict(Tone::Doubtful, "Too little traffic was recorded to test the scenario against.")
        }
        None => report.verdict(Tone::Good, "The scenario reproduces the recording."),
    };
    if !result.untested.is_empty() {
        report.paragraph(result.untested.join(" "));
    }
    if !result.levels.is_empty() {
        report.heading("Observed / predicted");
        if result.clients.values().any(|check| check.close.is_some()) {
            report.table(clients_table(result));
        }
        report.table(levels_table(result));
    }
    if far.is_some() {
        let check = "Check the figures marked `default` in the scenario, above all the seats. Also check that the APF \
                     objects are those that were in force.";
        let add = " An audit log together with scrapes of the same minutes gives a better fit than either alone.";
        report.paragraph(format!("{check}{}", if result.has_both_sources { "" } else { add }));
    }
    report.titled_list("What the recording shows", &result.findings);
    if result.names_replaced > 0 {
        report.paragraph(
            "For privacy, the user names, groups and paths that no FlowSchema names were replaced or left out. To try \
             a FlowSchema for one of them, import again with --keep-names.",
        );
    }
    let next = if result.levels.is_empty() {
        "Fill in the rates of the scenario's tasks. Then run it, and try a change"
    } else {
        "Next, see what clients saw and why, and try a change"
    };
    let scenario = shell_word(&result.scenario);
    report.heading(next).code(format!("throttlesim run {scenario}\nthrottlesim compare {scenario} -f my-levels.yaml"));
    report
}

/// The clients that are off, and then the busiest.
fn clients_table(result: &Backtest) -> Table {
    const MOST_ROWS: usize = 8;
    let mut table = Table::new(["Client", "Requests", "429s", "p50", "p99", "Fit"]);
    let mut clients: Vec<_> = result.clients.iter().filter(|(_, check)| check.close.is_some()).collect();
    clients.sort_by(|a, b| a.1.close.cmp(&b.1.close).then(b.1.observed.requests.total_cmp(&a.1.observed.requests)));
    for (name, check) in clients.into_iter().take(MOST_ROWS) {
        let pair = |show: fn(ClientFigures) -> String| format!("{} / {}", show(check.observed), show(check.predicted));
        let (requests, rejected) = (pair(|it| number(it.requests.round())), pair(|it| percent(it.rejected_share)));
        let ((tone, fit), p50, p99) = (fit(check.close), pair(|it| millis(it.p50_ms)), pair(|it| millis(it.p99_ms)));
        table.toned_row(tone, [name.clone(), requests, rejected, p50, p99, fit]);
    }
    table
}

fn fit(close: Option<bool>) -> (Tone, String) {
    match close {
        Some(true) => (Tone::Plain, "close".into()),
        Some(false) => (Tone::Bad, "off".into()),
        None => (Tone::Plain, "too few".into()),
    }
}

fn levels_table(result: &Backtest) -> Table {
    let mut table = Table::new(["Level", "Requests", "429s", "Mean queue wait", "Mean latency", "Fit"]);
    let mut levels: Vec<_> = result.levels.iter().collect();
    levels.sort_by(|a, b| b.1.observed.requests.total_cmp(&a.1.observed.requests));
    for (name, level) in levels {
        let pair = |show: fn(LevelFigures) -> String| format!("{} / {}", show(level.observed), show(level.predicted));
        let (tone, fit) = fit(level.close);
        let (requests, rejected) =
            (pair(|level| number(level.requests.round())), pair(|level| percent(level.rejected_share)));
        let (wait, latency) = (pair(|level| millis(level.wait_ms)), pair(|level| millis(level.latency_ms)));
        table.toned_row(tone, [name.clone(), requests, rejected, wait, latency, fit]);
    }
    table
}
