//! The table of limits and GOMAXPROCS.

use crate::cpu::Gomaxprocs;
use crate::report::{Report, Table, Tone};
use crate::study::cpu::{Answer, Row};
use crate::units::{Millicores, counted, limit_text, millis, number, percent};

pub(super) fn add(report: &mut Report, answer: &Answer) {
    let up_to = if answer.rows.iter().all(|row| row.figures.runs == answer.runs) { "" } else { "up to " };
    report.heading(format!("Other settings, on a quiet node (means of {up_to}{})", counted(answer.runs.into(), "run")));
    report.table(table(answer)).list([
        "set by: who picks this GOMAXPROCS. `node` is Go up to 1.24, `go1.25` is later Go, `limit` is automaxprocs, \
         and `downward-api` is a Pod that sets the variable from `limits.cpu`.",
        "±: how far the 95% confidence interval of the p99 reaches to either side.",
        "throttled: the share of CFS periods in which the container was throttled.",
        "best: the lowest p99 under this limit, with no headroom. Go's own default wins unless it is clearly slower.",
    ]);
}

pub(super) fn quota_text(row: &Row) -> String {
    limit_text(row.setting.limit_millicores, Millicores::short) + if row.setting.burst { " + burst" } else { "" }
}

fn table(answer: &Answer) -> Table {
    let mut table = Table::new(["limit", "GOMAXPROCS", "set by", "p50", "p99", "±", "req/s", "cores", "throttled", ""]);
    for (index, row) in answer.rows.iter().enumerate() {
        let recommended = answer.recommendation.met && index == answer.recommendation.row;
        let rivals = answer.rows.iter().filter(|other| other.shares_quota_with(row)).count();
        let notes = [
            (recommended, "recommended"),
            (row.best_for_limit && rivals > 1 && !recommended, "best"),
            (row.figures.overloaded, "overloaded"),
            (Some(index) == answer.today, "today"),
        ];
        let notes: Vec<_> = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect();
        let rules = match row.rules.len() {
            0 => "by hand".into(),
            all if all == Gomaxprocs::RULES.len() => "any rule".into(),
            _ => row.rules.join(", "),
        };
        let cells = [
            quota_text(row),
            row.setting.gomaxprocs.to_string(),
            rules,
            millis(row.figures.p50_ms),
            millis(row.figures.p99_ms),
            millis(row.figures.p99_interval_ms.zip(row.figures.p99_ms).map(|((_, high), p99)| high - p99)),
            number(row.figures.requests_per_s),
            number(row.figures.cpu_cores_used),
            percent((row.figures.throttled_share * 1e3).round() / 1e3),
            notes.join(", "),
        ];
        let tone = match (recommended, row.figures.overloaded) {
            (true, _) => Tone::Good,
            (_, true) => Tone::Bad,
            _ => Tone::Plain,
        };
        table.toned_row(tone, cells);
    }
    table
}
