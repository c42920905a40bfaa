//! The report of `tune`.

mod manifests;

pub use manifests::Manifests;
use serde::Serialize;

use super::diagnosis::{self, Explained};
use super::{Length, Report, Tone, compare};
use crate::apf::{Config, SeatTable};
use crate::kube::{LevelKind, PriorityLevel, inflight_flags};
use crate::measure::{FORMAT, Miss};
use crate::scenario::Model;
use crate::source::listed;
use crate::study::tune::{Container, Edit, Finding, Options, Tuning, quantity};
use crate::study::{Bottleneck, Comparison, Diagnosis};
use crate::units::counted;

/// A terminal shows manifests of up to this many lines.
const LONGEST_YAML: usize = 60;

/// The value behind `-o json`.
#[derive(Serialize)]
pub struct Answer<'a> {
    format: u32,
    pub finding: Finding,
    /// In words.
    changes: Vec<String>,
    /// Those of them that are made on the apiserver itself, and not through `kubectl`.
    #[serde(skip)]
    pub by_hand: Vec<String>,
    /// What `-f` and `--set` take to simulate the change.
    apf_objects: String,
    pub set: Vec<String>,
    #[serde(flatten)]
    pub manifests: Manifests,
    changes_tried: usize,
    search_seeds: &'a [u64],
    comparison: &'a Comparison,
    /// Of what is still missed.
    diagnosis: Vec<Explained>,
    hints: Vec<String>,
    /// The workloads that the change holds back.
    culprits: &'a [String],
    /// The misses that no change can touch.
    set_aside: &'a [Miss],
    /// Why the requests held their seats for so long, where the reason lies outside APF.
    outside_causes: Vec<String>,
    #[serde(skip)]
    excuses: &'a [String],
}

impl<'a> Answer<'a> {
    pub fn new(tuning: &'a Tuning, options: &Options, manifests: Manifests, arguments: &str) -> Self {
        let edits = tuning.change.edits();
        let mut diagnosis = diagnosis::explain(&tuning.diagnosis, Some(arguments));
        // What is left is beyond this command.
        for one in &mut diagnosis {
            one.next.take_if(|command| command.starts_with("throttlesim tune"));
        }
        let is_stalled =
            |one: &&Diagnosis| matches!(one.bottleneck, Bottleneck::Level { stall: Some(_), .. } | Bottleneck::Webhook);
        let stalled = Vec::from_iter(tuning.todays_diagnosis.iter().filter(is_stalled).take(1).cloned());
        Self {
            culprits: &tuning.culprits,
            set_aside: &tuning.set_aside,
            outside_causes: diagnosis::explain(&stalled, None).into_iter().map(|one| one.explanation).collect(),
            excuses: &tuning.excuses,
            format: FORMAT,
            finding: tuning.finding,
            changes: edits.iter().map(|edit| describe(edit, &tuning.model)).collect(),
            by_hand: edits
                .iter()
                .filter(|edit| edit.is_on_server())
                .map(|edit| describe(edit, &tuning.model))
                .collect(),
            apf_objects: tuning.change.objects().to_yaml(),
            set: edits.iter().flat_map(Edit::assignments).chain(tuning.excuses.clone()).collect(),
            manifests,
            changes_tried: tuning.changes_tried,
            search_seeds: &tuning.search_seeds,
            comparison: &tuning.comparison,
            diagnosis,
            hints: if tuning.meets_objectives() || tuning.finding == Finding::Interrupted {
                Vec::new()
            } else {
                hints(tuning, options)
            },
        }
    }

    pub fn verdict(&self) -> (Tone, String) {
        let (tried, fresh) =
            (counted(self.changes_tried as f64, "change"), counted(self.comparison.seeds.len() as f64, "seed"));
        let but_culprits =
            listed(self.culprits.iter().map(|name| format!("`{name}`"))).filter(|_| !self.excuses.is_empty());
        let exceptions = [
            but_culprits.map(|names| format!("those of {names}")),
            (!self.set_aside.is_empty()).then(|| "those that are set aside".into()),
        ];
        let which = listed(exceptions.into_iter().flatten())
            .map_or("every objective".into(), |it| format!("every objective but {it},"));
        let meets = format!("this meets {which} on {fresh} that the search never used ({tried} tried)");
        match self.finding {
            Finding::AlreadyMet => {
                (Tone::Good, format!("NOTHING TO CHANGE: it already meets {which} on all of {fresh}"))
            }
            Finding::Repaired => (Tone::Good, format!("REPAIRED: {meets}")),
            Finding::PartlyRepaired => (Tone::Doubtful, format!("PARTLY REPAIRED: {meets}")),
            Finding::OnlyCloser => {
                (Tone::Bad, format!("NOT REPAIRED: none of the {tried} tried meets every objective"))
            }
            Finding::Interrupted => {
                (Tone::Doubtful, format!("INTERRUPTED: this is the best of {tried} tried so far, and is not confirmed"))
            }
            Finding::NothingHelps if self.changes_tried == 0 => {
                (Tone::Bad, "NOTHING HELPS: no setting that may be changed bears on what is missed".into())
            }
            Finding::NothingHelps => (
                Tone::Bad,
                format!(
                    "NOTHING HELPS: none of {tried} comes much closer without hurting a client that has an objective"
                ),
            ),
        }
    }

    /// Whether the change mends all that a change can.
    pub fn is_ready_to_apply(&self) -> bool {
        matches!(self.finding, Finding::Repaired | Finding::PartlyRepaired)
    }

    /// What `kubectl apply` takes. It holds no object unless the change is ready to apply.
    pub fn yaml(&self) -> String {
        let header = manifests::comment(&format!("throttlesim tune: {}", self.verdict().1));
        if !self.is_ready_to_apply() {
            return header;
        }
        let changes = self.changes.iter().map(|change| manifests::comment(&format!("- {change}")));
        [header, changes.collect(), self.manifests.with_commands()].concat()
    }

    pub fn report(&self, length: Length) -> Report {
        let mut report = Report::new("Tuning");
        let (tone, verdict) = self.verdict();
        report.unused_input(&self.comparison.baseline.result.mean.unused_input).verdict(tone, verdict);
        let result = &self.comparison.variants.last().map_or(&self.comparison.baseline, |it| &it.side).result;
        report.doubt_memory(&result.mean).doubt_costs(result);
        if self.finding == Finding::OnlyCloser {
            report.paragraph("This came closest:");
        }
        report.list(&self.changes);
        let Comparison { baseline, variants, .. } = self.comparison;
        if let Some(names) =
            listed(self.culprits.iter().map(|name| format!("`{name}`"))).filter(|_| !self.excuses.is_empty())
        {
            report.paragraph(format!(
                "The seats that the others waited for were held by {names}, so the change holds that traffic back, and \
                 its tasks are not judged here. To keep `run` from judging them, give them `objective = \"none\"`. To \
                 protect one of them, write an `objective` for it."
            ));
        }
        let set_aside = Vec::from_iter(self.set_aside.iter().map(ToString::to_string));
        report.titled_list("Set aside, because no change that may be made would mend it", &set_aside);
        if !variants.is_empty() {
            report.titled_list(
                "What holds the seats is slow for a reason outside APF, which the change only contains",
                &self.outside_causes,
            );
        }
        match variants.first() {
            Some(tuned) => compare::add_variant(report.heading("Against today"), baseline, tuned, length),
            None => {
                let others = baseline.result.mean.misses.iter().filter(|miss| !self.set_aside.contains(miss));
                report.titled_list("Missed", &Vec::from_iter(others.map(ToString::to_string)));
            }
        }
        diagnosis::add(&mut report, "Why it still misses", &self.diagnosis);
        report.titled_list("What else might help", &self.hints);
        if length == Length::Brief && self.manifests.yaml.lines().count() > LONGEST_YAML {
            let flag = if self.is_ready_to_apply() { "`-o yaml` writes" } else { "`--report FILE.html` shows" };
            report.heading("The change").paragraph(format!("Its manifests are too long for this screen. {flag} them."));
        } else if !self.manifests.yaml.is_empty() {
            let hint = if self.is_ready_to_apply() { " (`-o yaml` writes this)" } else { "" };
            report.heading("The change").paragraph(format!("Apply{hint}:")).code(&self.manifests.yaml);
        }
        if !self.manifests.commands.is_empty() {
            report.paragraph(Manifests::THEN).code(self.manifests.commands.join("\n"));
        }
        if variants.is_empty() {
            report.titled_list("Warnings", &result.mean.warnings);
        } else {
            compare::add_closing(&mut report, self.comparison, length);
        }
        report
    }
}

fn hints(tuning: &Tuning, options: &Options) -> Vec<String> {
    let mut hints = Vec::new();
    let holders = tuning.diagnosis.iter().filter_map(|diagnosis| diagnosis.bottleneck.holders().first());
    let heavy: indexmap::IndexSet<_> = holders.map(|holder| &holder.task).collect();
    let protected = heavy.iter().filter(|&&task| tuning.comparison.baseline.result.mean.tasks[task].has_objective);
    if let Some(protected) = listed(protected).filter(|_| options.apf) {
        hints.push(format!(
            "Most seats go to {protected}, which may not be starved. Traffic that is meant to be throttled takes `objective = \"none\"`."
        ));
    }
    if !options.server && !heavy.is_empty() {
        hints.push(
            "If you run the apiserver yourself, `--allow-server-flags` also tries its seats and CPU limit.".into(),
        );
    }
    if tuning.changes_tried >= options.budget {
        hints.push(format!("The search used up its `--budget` of {}.", options.budget));
    }
    hints
}

fn describe(edit: &Edit, tuned: &Model) -> String {
    let whose = |container: &Container| match container {
        Container::Workload(name) => format!("`{name}`"),
        Container::Apiserver => "the apiserver".into(),
    };
    match edit {
        Edit::Schema { schema, takes } => {
            format!("New FlowSchema `{}`: sends {takes} to level `{}`", schema.name, schema.level)
        }
        Edit::Level { from, to } => {
            let server = &tuned.apiserver;
            let seats = SeatTable::new(server.version, server.seats, &Config::new(&server.objects)).levels[&to.name]
                .nominal_seats;
            let seats = counted(seats.into(), "nominal seat");
            match from {
                None => format!(
                    "New level `{}`: {}, {seats}, {}{}",
                    to.name,
                    counted(to.shares.into(), "share"),
                    borrowing(to),
                    if to.kind == LevelKind::Reject { ", no queue" } else { "" }
                ),
                Some(from) => format!("Level `{}` ({seats}): {}", to.name, level_edits(from, to)),
            }
        }
        Edit::Limit { container, from, to } => {
            format!("CPU limit of {}: from {} to {}", whose(container), quantity(Some(*from)), quantity(*to))
        }
        Edit::Request { container, from, to } => {
            format!("CPU request of {}: from {} to {}", whose(container), quantity(*from), quantity(Some(*to)))
        }
        Edit::Gomaxprocs { container, from, to } => format!("GOMAXPROCS of {}: from {from} to {to}", whose(container)),
        Edit::Seats { from, to } => {
            let [reads, writes] = inflight_flags(*to);
            format!(
                "The apiserver's seats: from {from} to {to} (`--max-requests-inflight={reads} --max-mutating-requests-inflight={writes}`)"
            )
        }
    }
}

fn borrowing(level: &PriorityLevel) -> String {
    match level.borrowing_limit_percent {
        None => "free to borrow more".into(),
        Some(0) => "no borrowing".into(),
        Some(percent) => format!("may borrow {percent}% more"),
    }
}

/// By the manifest's names for them.
fn level_edits(from: &PriorityLevel, to: &PriorityLevel) -> String {
    let fields = |level: &PriorityLevel| {
        let queuing = level.queuing();
        let numbers = [
            ("nominalConcurrencyShares", Some(level.shares)),
            ("lendablePercent", Some(level.lendable_percent)),
            ("borrowingLimitPercent", level.borrowing_limit_percent),
            ("queues", queuing.map(|it| it.queues)),
            ("handSize", queuing.map(|it| it.hand_size)),
            ("queueLengthLimit", queuing.map(|it| it.queue_length_limit)),
        ];
        let response = ("limitResponse", if level.kind == LevelKind::Reject { "Reject" } else { "Queue" }.to_string());
        std::iter::once(response)
            .chain(numbers.map(|(name, value)| (name, value.map_or("none".into(), |it| it.to_string()))))
    };
    let changed = fields(from).zip(fields(to)).filter(|(from, to)| from != to);
    changed.map(|((name, from), (_, to))| format!("`{name}` from {from} to {to}")).collect::<Vec<_>>().join(", ")
}
