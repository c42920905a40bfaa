//! The report of `cpu`.

mod plots;
mod readings;
mod table;

use super::format::patch_command;
use super::{Plot, Report, Table, Tone};
use crate::study::cpu::{Advice, Answer, MORE_LOAD, Plan, Row, Setting};
use crate::units::{Millicores, counted, limit_text, millis, number};

/// A p50 this many times another's is worth a word.
const NOTABLY_SLOWER: f64 = 1.25;

/// The advice, what it rests on, the table, and the patches.
pub fn report(answer: &Answer) -> Report {
    with_plots(answer, Vec::new())
}

/// The same, with plots.
pub fn illustrated(answer: &Answer) -> Report {
    with_plots(answer, vec![plots::heat_map(answer), plots::curves(answer)])
}

fn with_plots(answer: &Answer, plots: Vec<Plot>) -> Report {
    let mut report = Report::new("CPU request, limit and GOMAXPROCS");
    let tone = if answer.quiet_node.plan.met { Tone::Good } else { Tone::Bad };
    report.verdict(tone, verdict(answer)).list(remarks(answer)).table(plans(answer));
    readings::add(&mut report, answer);
    table::add(&mut report, answer);
    plots.into_iter().for_each(|plot| _ = report.plot(plot));
    report.titled_list("Assumptions", &answer.assumptions).titled_list("Warnings", &answer.warnings);
    for (node, advice) in advised(answer) {
        report
            .heading(format!("To apply the advice for a {node} node"))
            .code(patch_command(&answer.target, &advice.patch));
    }
    report
}

/// The kinds of node that there is advice for. What no quiet node can give, a full one cannot either.
fn advised(answer: &Answer) -> impl Iterator<Item = (&'static str, &Advice)> {
    [("quiet", &answer.quiet_node), ("full", &answer.full_node)].into_iter().take_while(|(_, advice)| advice.plan.met)
}

fn verdict(answer: &Answer) -> String {
    let plan = &answer.quiet_node.plan;
    let advice = format!("Use request {}, {}", cores(plan.request_millicores), plan_text(plan, answer));
    match (plan.met, answer.p99_target_ms, plan.p99_with_headroom_ms) {
        (true, Some(target), _) => {
            format!("{advice}: on a quiet node, the p99 stays within {} with a fifth more load or CPU", millis(target))
        }
        (true, None, _) if plan.limit_millicores.is_none() => {
            format!("{advice}: every limit tried adds over 25% to the p99")
        }
        (true, None, _) => format!(
            "{advice}: on a quiet node, the p99 stays within 25% of that with no limit, with a fifth more load or CPU"
        ),
        (false, Some(target), Some(p99)) => format!(
            "No setting holds a p99 of {}: even without a limit it is {}, and {} with a fifth more load or CPU",
            millis(target),
            millis(plan.p99_ms),
            millis(p99)
        ),
        (false, ..) => "With a fifth more, this load overloads the node even without a limit: add replicas".into(),
    }
}

fn cores(millicores: u32) -> String {
    Millicores(millicores.into()).short()
}

fn plan_text(plan: &Plan, answer: &Answer) -> String {
    let replicas =
        (plan.replicas != answer.replicas).then(|| format!(", in {}", counted(plan.replicas.into(), "replica")));
    setting_text(plan.setting()) + &replicas.unwrap_or_default()
}

fn setting_text(setting: Setting) -> String {
    let limit = setting.limit_millicores.map_or("no limit".into(), |limit| format!("limit {}", cores(limit)));
    format!("{limit} and GOMAXPROCS {}", setting.gomaxprocs)
}

fn state(p99_ms: Option<f64>) -> String {
    p99_ms.map_or("cannot keep up".into(), |p99| format!("has a p99 of {}", millis(p99)))
}

fn remarks(answer: &Answer) -> Vec<String> {
    let (quiet, full) = (&answer.quiet_node, &answer.full_node.plan);
    let mut remarks = Vec::new();
    if quiet.plan.met {
        let cure = match answer.p99_target_ms {
            Some(target) if full.target_ms != Some(target) || !full.met => {
                format!("No request holds {} there.", millis(target))
            }
            _ if !full.met => "No request brings that near a quiet node's.".into(),
            _ if full.request_millicores <= quiet.plan.request_millicores && full.sets_same_as(&quiet.plan) => {
                String::new()
            }
            _ => format!(
                "If your nodes can fill up, use request {}, {}.",
                cores(full.request_millicores),
                plan_text(full, answer)
            ),
        };
        remarks.push(
            format!("On a full node, that setting {}. {cure}", state(quiet.p99_on_full_node_ms)).trim_end().into(),
        );
    }
    if !quiet.plan.met && answer.service.wait_ms > answer.service.cpu_ms {
        let wait = millis(answer.service.wait_ms);
        remarks.push(format!(
            "A request spends most of its time waiting, {wait} on average. No CPU setting shortens that."
        ));
    }
    remarks.extend(answer.today.map(|today| about_today(answer, &answer.rows[today])));
    remarks
}

/// With what a change of GOMAXPROCS alone would do.
fn about_today(answer: &Answer, today: &Row) -> String {
    let is_rival =
        |row: &&Row| row.shares_quota_with(today) && !row.setting.has_too_many_threads(answer.service.node_cores);
    let rivals = answer.rows.iter().filter(is_rival).filter(|row| today.is_slower_than(row));
    let change =
        rivals.min_by(|a, b| a.figures.p99_or_infinity().total_cmp(&b.figures.p99_or_infinity())).map(|better| {
            let price = match today.figures.p50_ms.zip(better.figures.p50_ms) {
                Some((before, after)) if after > before * NOTABLY_SLOWER => {
                    format!(", but raises the p50 from {} to {}", millis(before), millis(after))
                }
                _ => String::new(),
            };
            let (procs, p99) = (better.setting.gomaxprocs, millis(better.figures.p99_ms));
            format!(" Changing only GOMAXPROCS, to {procs}, gives a p99 of {p99}{price}.")
        });
    let nodes = match (today.figures.p99_ms, answer.today_on_full_node_p99_ms) {
        (None, _) => String::new(),
        (_, Some(full)) => format!(" on a quiet node, and {} on a full one", millis(full)),
        (_, None) => " on a quiet node, and cannot keep up on a full one".into(),
    };
    let (setting, state) = (setting_text(today.setting), state(today.figures.p99_ms));
    let request = answer.today_request_millicores.map_or("no request".into(), |it| format!("request {}", cores(it)));
    format!("Today's setting, {request}, {setting}, {state}{nodes}.{}", change.unwrap_or_default())
}

fn plans(answer: &Answer) -> Table {
    let mut table = Table::new([
        "node",
        "request",
        "limit",
        "GOMAXPROCS",
        "replicas",
        "cores reserved",
        "p99",
        "+20%",
        "target",
        "breaks at",
    ]);
    for (node, Advice { plan, .. }) in advised(answer) {
        let most = MORE_LOAD[MORE_LOAD.len() - 1];
        table.row([
            node.into(),
            cores(plan.request_millicores),
            limit_text(plan.limit_millicores, Millicores::short),
            plan.gomaxprocs.to_string(),
            plan.replicas.to_string(),
            number(plan.reserved_cores),
            millis(plan.p99_ms),
            millis(plan.p99_with_headroom_ms),
            millis(plan.target_ms),
            plan.breaks_at_load.map_or(format!(">{most} × the load"), |load| format!("{load} × the load")),
        ]);
    }
    table
}
