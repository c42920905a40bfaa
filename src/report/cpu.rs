//! The report of `cpu`.

use indexmap::IndexMap;

use super::plot::{Axis, Cell, HeatMap, Lines, Mark, Panel, Series, Stroke, Unit};
use super::{Plot, Report, Table, Tone};
use crate::cpu::Gomaxprocs;
use crate::study::cpu::{Aim, Answer, Load, Row, Service, Spread};
use crate::units::{Millicores, bytes, counted, limit_text, millis, number, percent};

/// A p50 this many times another's is worth a word.
const NOTABLY_SLOWER: f64 = 1.25;

/// The recommendation, the table, and what they rest on.
pub fn report(answer: &Answer) -> Report {
    with_plots(answer, Vec::new())
}

/// The same, with plots.
pub fn illustrated(answer: &Answer) -> Report {
    with_plots(answer, vec![heat_map(answer), curves(answer)])
}

fn with_plots(answer: &Answer, plots: Vec<Plot>) -> Report {
    let mut report = Report::new("CPU limits and GOMAXPROCS");
    let tone = if answer.recommendation.met { Tone::Good } else { Tone::Bad };
    report.verdict(tone, verdict(answer)).list(remarks(answer));
    report.paragraph(format!(
        "The load: {}. Each figure is the mean of {}.",
        describe(&answer.service),
        counted(answer.runs.into(), "run")
    ));
    report.table(table(answer));
    report.list([
        "set by: who picks this GOMAXPROCS. `node` is Go up to 1.24, `go1.25` is later Go, `limit` is automaxprocs, \
         and `downward-api` is a Pod that sets the variable from `limits.cpu`.",
        "±: how far the 95% confidence interval of the p99 reaches to either side.",
        "throttled: the share of CFS periods in which the container was throttled.",
        "best: the lowest p99 under this limit. Go's own default wins unless it is clearly slower.",
    ]);
    plots.into_iter().for_each(|plot| _ = report.plot(plot));
    report.titled_list("Assumptions", &answer.assumptions).titled_list("Warnings", &answer.warnings);
    report
}

fn describe(service: &Service) -> String {
    let load = match service.load {
        Load::Rate { per_second, together: 1.0 } => format!("{} a second", counted(per_second, "request")),
        Load::Rate { per_second, together } => {
            format!(
                "{} requests a second in groups of {} (a size that explains the throttling)",
                number(per_second),
                number(together)
            )
        }
        Load::Clients { count, think_ms: 0.0 } => format!("{} with no pause", counted(count.into(), "client")),
        Load::Clients { count, think_ms } => {
            format!("{} pausing {} between requests", counted(count.into(), "client"), millis(think_ms))
        }
        Load::Batches { size, every_ms } => format!("{} every {}", counted(size.into(), "request"), millis(every_ms)),
    };
    let spread = if service.spread == Spread::Constant { "constant" } else { "exponential" };
    let heap =
        service.heap.map_or(String::new(), |heap| format!(", with a live heap of {}", bytes(heap.live_bytes as f64)));
    format!(
        "{load}, {} of CPU each ({spread}){heap}, on a node with {}",
        millis(service.cpu_ms),
        counted(service.node_cores.into(), "core")
    )
}

fn verdict(answer: &Answer) -> String {
    let advice = answer.recommendation;
    let row = &answer.rows[advice.row];
    let (p99, setting) = (millis(row.p99_ms), setting_text(row));
    match advice.aim {
        Some(Aim::TargetMs(target)) if advice.met => {
            format!("Use {setting}: its p99 of {p99} meets the target of {}", millis(target))
        }
        Some(Aim::TargetMs(target)) if !row.overloaded => {
            format!("No limit reaches a p99 of {}: even without a limit, the p99 is {p99}", millis(target))
        }
        Some(Aim::NearUnlimitedMs(_)) if row.setting.limit_millicores.is_none() => {
            format!("Use {setting}: its p99 is {p99}, and every limit tried adds over 25% to that")
        }
        Some(Aim::NearUnlimitedMs(_)) => {
            format!("Use {setting}: its p99 of {p99} is within 25% of the p99 with no limit")
        }
        _ => "This load overloads the node even without a limit: add replicas".into(),
    }
}

fn setting_text(row: &Row) -> String {
    format!("{} with GOMAXPROCS {}", limit_phrase(row), row.setting.gomaxprocs)
}

fn limit_phrase(row: &Row) -> String {
    row.setting.limit_millicores.map_or("no limit".into(), |_| format!("limit {}", quota_text(row)))
}

fn quota_text(row: &Row) -> String {
    limit_text(row.setting.limit_millicores, Millicores::short) + if row.setting.burst { " + burst" } else { "" }
}

fn remarks(answer: &Answer) -> Vec<String> {
    let advice = answer.recommendation;
    let mut remarks = Vec::new();
    if let Some(today) = answer.today.map(|today| &answer.rows[today]) {
        remarks.push(about_today(answer, today));
    }
    if let Some(row) = advice.row_for_go_default.map(|row| &answer.rows[row]) {
        let caution =
            if answer.service.heap.is_none() { " That is the safer choice if the heap is large." } else { "" };
        remarks.push(format!(
            "With the GOMAXPROCS that Go 1.25 picks by itself, you need {}.{caution}",
            limit_phrase(row)
        ));
    }
    if advice.within_noise {
        remarks.push(
            "Noise leaves it open which is the lowest limit that meets the target. More `--runs` would settle it."
                .into(),
        );
    }
    if let Some(burst) = answer.rows.iter().find(|row| row.setting.burst && row.best_for_limit) {
        let limit = burst.setting.limit_millicores;
        let mut plain = answer.rows.iter().filter(|row| row.setting.limit_millicores == limit && !row.setting.burst);
        let matters = answer.today.is_some() || burst.p99_ms <= advice.aim.map(Aim::millis);
        if matters && plain.all(|plain| plain.is_slower_than(burst)) {
            remarks.push(format!(
                "CFS burst would cut the p99 under limit {} to {}, but a Pod has no field for it.",
                limit_text(limit, Millicores::short),
                millis(burst.p99_ms)
            ));
        }
    }
    remarks
}

/// What a change of GOMAXPROCS alone would do.
fn about_today(answer: &Answer, today: &Row) -> String {
    let state =
        if today.overloaded { "cannot keep up".into() } else { format!("has a p99 of {}", millis(today.p99_ms)) };
    let rivals = answer.rows.iter().filter(|row| row.shares_quota_with(today) && today.is_slower_than(row));
    let change = match rivals.min_by(|a, b| b.best_for_limit.cmp(&a.best_for_limit)) {
        None => "No other GOMAXPROCS is clearly better.".into(),
        Some(better) => {
            let price = match today.p50_ms.zip(better.p50_ms) {
                Some((before, after)) if after > before * NOTABLY_SLOWER => {
                    format!(", but raises the p50 from {} to {}", millis(before), millis(after))
                }
                _ => String::new(),
            };
            format!(
                "Changing only GOMAXPROCS, to {}, gives a p99 of {}{price}.",
                better.setting.gomaxprocs,
                millis(better.p99_ms)
            )
        }
    };
    format!("Today, {} {state}. {change}", setting_text(today))
}

fn table(answer: &Answer) -> Table {
    let mut table = Table::new(["limit", "GOMAXPROCS", "set by", "p50", "p99", "±", "req/s", "cores", "throttled", ""]);
    for (index, row) in answer.rows.iter().enumerate() {
        let recommended = answer.recommendation.met && index == answer.recommendation.row;
        let rivals = answer.rows.iter().filter(|other| other.shares_quota_with(row)).count();
        let notes = [
            (recommended, "recommended"),
            (row.best_for_limit && rivals > 1 && !recommended, "best"),
            (row.overloaded, "overloaded"),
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
            millis(row.p50_ms),
            millis(row.p99_ms),
            millis(row.p99_interval_ms.zip(row.p99_ms).map(|((_, high), p99)| high - p99)),
            number(row.requests_per_s),
            number(row.cpu_cores_used),
            percent((row.throttled_share * 1e3).round() / 1e3),
            notes.join(", "),
        ];
        let tone = match (recommended, row.overloaded) {
            (true, _) => Tone::Good,
            (_, true) => Tone::Bad,
            _ => Tone::Plain,
        };
        table.toned_row(tone, cells);
    }
    table
}

fn under_rule<'a>(group: &'a [Row], rule: &str) -> Option<&'a Row> {
    group.iter().find(|row| row.rules.iter().any(|name| name == rule))
}

fn heat_map(answer: &Answer) -> Plot {
    let columns: Vec<_> = Gomaxprocs::RULES.iter().map(ToString::to_string).collect();
    let recommended = answer.recommendation.met.then(|| answer.rows[answer.recommendation.row].setting);
    let cell = |row: &Row| Cell {
        value: row.p99_ms.unwrap_or(f64::INFINITY),
        text: format!("{} ({})", row.p99_ms.map_or("overloaded".into(), millis), row.setting.gomaxprocs),
        marked: Some(row.setting) == recommended,
    };
    let line =
        |group: &[Row]| (quota_text(&group[0]), columns.iter().map(|rule| under_rule(group, rule).map(cell)).collect());
    let heat_map = HeatMap {
        title: "p99 latency by limit and rule, with GOMAXPROCS in brackets".into(),
        x_label: "who sets GOMAXPROCS".into(),
        y_label: "CPU limit".into(),
        unit: Unit::Millis,
        rows: answer.rows.chunk_by(Row::shares_quota_with).map(line).collect(),
        columns,
        marked: "recommended".into(),
        mark_is_good: true,
    };
    heat_map.draw("p99-by-limit-and-rule")
}

fn curves(answer: &Answer) -> Plot {
    let groups: Vec<_> = answer.rows.chunk_by(Row::shares_quota_with).filter(|group| !group[0].setting.burst).collect();
    // Rules that agree under every limit share one line, or they would hide each other.
    let mut by_procs = IndexMap::<Vec<u32>, Vec<String>>::new();
    for rule in Gomaxprocs::RULES {
        let procs = |group: &&[Row]| rule.resolve(answer.service.node_cores, group[0].setting.limit_millicores);
        by_procs.entry(groups.iter().map(procs).collect()).or_default().push(rule.to_string());
    }
    let panel = |title: &str, latency: fn(&Row) -> Option<f64>, marks| {
        let series = by_procs.values().map(|rules| {
            let at = |group: &&[Row]| under_rule(group, &rules[0]).and_then(latency).unwrap_or(f64::NAN);
            Series::new(rules.join(", "), (0..).map(f64::from).zip(groups.iter().map(at))).stroke(Stroke::Dots)
        });
        Panel { title: title.into(), series: series.collect(), marks }
    };
    let aim = answer.recommendation.aim.map(|aim| Mark::Y(aim.millis(), "target".into()));
    let lines = Lines {
        title: "Latency by CPU limit, for each GOMAXPROCS rule".into(),
        x: Axis::categories("CPU limit", groups.iter().map(|group| quota_text(&group[0]))),
        y: Axis::new("latency", Unit::Millis).log(),
        panels: vec![
            panel("p99", |row| row.p99_ms, aim.into_iter().collect()),
            panel("p50", |row| row.p50_ms, Vec::new()),
        ],
    };
    lines.draw("latency-by-limit")
}
