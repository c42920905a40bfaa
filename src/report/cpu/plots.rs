//! The table as pictures.

use indexmap::IndexMap;

use super::table::quota_text;
use crate::cpu::Gomaxprocs;
use crate::report::Plot;
use crate::report::plot::{Axis, Cell, HeatMap, Lines, Mark, Panel, Series, Stroke, Unit};
use crate::study::cpu::{Answer, Row};
use crate::units::millis;

fn under_rule<'a>(group: &'a [Row], rule: &str) -> Option<&'a Row> {
    group.iter().find(|row| row.rules.iter().any(|name| name == rule))
}

pub(super) fn heat_map(answer: &Answer) -> Plot {
    let columns: Vec<_> = Gomaxprocs::RULES.iter().map(ToString::to_string).collect();
    let recommended = answer.recommendation.met.then(|| answer.rows[answer.recommendation.row].setting);
    let cell = |row: &Row| Cell {
        value: row.figures.p99_ms.unwrap_or(f64::INFINITY),
        text: format!("{} ({})", row.figures.p99_ms.map_or("overloaded".into(), millis), row.setting.gomaxprocs),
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

pub(super) fn curves(answer: &Answer) -> Plot {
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
    let aim = answer.quiet_node.plan.target_ms.map(|ms| Mark::Y(ms, "target".into()));
    let lines = Lines {
        title: "Latency by CPU limit, for each GOMAXPROCS rule".into(),
        x: Axis::categories("CPU limit", groups.iter().map(|group| quota_text(&group[0]))),
        y: Axis::new("latency", Unit::Millis).log(),
        panels: vec![
            panel("p99", |row| row.figures.p99_ms, aim.into_iter().collect()),
            panel("p50", |row| row.figures.p50_ms, Vec::new()),
        ],
    };
    lines.draw("latency-by-limit")
}
