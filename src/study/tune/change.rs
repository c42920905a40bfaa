//! A proposal: edits to today's configuration, and how large it is.

use crate::cpu::CpuSpec;
use crate::kube::{
    DEFAULT_INFLIGHT, FlowSchema, LevelKind, Manifests, Objects, PriorityLevel, Queuing, Version, inflight_flags,
};
use crate::lint::{Input, lint};
use crate::scenario::{Document, Model, dotted_key};
use crate::source::{Severity, Source};
use crate::units::{Millicores, limit_text};

/// A workload's container, or the apiserver's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Container {
    Workload(String),
    Apiserver,
}

impl Container {
    /// The scenario's key for its CPU table.
    fn key(&self) -> String {
        match self {
            Self::Workload(name) => dotted_key(["workload", name, "cpu"]),
            Self::Apiserver => "apiserver.cpu".into(),
        }
    }
}

/// One thing to do. `from` is always today's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// A new schema, with the requests that it takes in words.
    Schema {
        schema: FlowSchema,
        takes: String,
    },
    Level {
        from: Option<PriorityLevel>,
        to: PriorityLevel,
    },
    /// In millicores. None is no limit.
    Limit {
        container: Container,
        from: u32,
        to: Option<u32>,
    },
    /// In millicores. None is a request that is not written.
    Request {
        container: Container,
        from: Option<u32>,
        to: u32,
    },
    Gomaxprocs {
        container: Container,
        from: u32,
        to: u32,
    },
    Seats {
        from: u32,
        to: u32,
    },
}

/// The sizes to which a level that confines a client is widened.
const CONFINED_SHARES: [u32; 12] = [1, 2, 3, 5, 10, 15, 20, 30, 50, 70, 100, 150];
pub(super) const NEW_QUEUES: Queuing = Queuing { queues: 16, hand_size: 4, queue_length_limit: 50 };
/// The first request to try, where there is none.
pub(super) const LEAST_REQUEST: u32 = 50;
/// The size of the plainest edit. Sizes are whole numbers, so that equal ones tie.
pub(super) const UNIT: u32 = 10;

impl Edit {
    /// What it sets. A change has one edit for each.
    fn target(&self) -> String {
        match self {
            Self::Level { to, .. } => format!("0 {}", to.name),
            Self::Schema { schema, .. } => format!("1 {}", schema.name),
            Self::Limit { container, .. } => format!("2 {} limit", container.key()),
            Self::Request { container, .. } => format!("2 {} request", container.key()),
            Self::Gomaxprocs { container, .. } => format!("2 {} threads", container.key()),
            Self::Seats { .. } => "3".into(),
        }
    }

    fn does_nothing(&self) -> bool {
        match self {
            Self::Schema { .. } => false,
            Self::Level { from, to } => from.as_ref() == Some(to),
            Self::Limit { from, to, .. } => Some(*from) == *to,
            Self::Request { from, to, .. } => *from == Some(*to),
            Self::Gomaxprocs { from, to, .. } | Self::Seats { from, to } => from == to,
        }
    }

    /// Whether it takes control of the apiserver's own process.
    pub fn is_on_server(&self) -> bool {
        use Container::Apiserver;
        matches!(
            self,
            Self::Seats { .. }
                | Self::Limit { container: Apiserver, .. }
                | Self::Request { container: Apiserver, .. }
                | Self::Gomaxprocs { container: Apiserver, .. }
        )
    }

    /// How much there is to review, to pay for and to go wrong.
    fn size(&self) -> u32 {
        let size = match self {
            Self::Schema { .. } | Self::Level { from: None, .. } => UNIT,
            Self::Gomaxprocs { from, to, .. } => UNIT + doublings(*from, *to, 1).min(UNIT - 1),
            Self::Level { from: Some(from), to } => level_edit_size(from, to),
            Self::Limit { from, to, .. } => 2 * UNIT + to.map_or(4 * UNIT, |to| doublings(*from, to, UNIT)),
            Self::Request { from, to, .. } => 2 * UNIT + doublings(from.unwrap_or(LEAST_REQUEST), *to, UNIT),
            Self::Seats { from, to } => UNIT + doublings(*from, *to, UNIT / 4),
        };
        if self.is_on_server() { size + 3 * UNIT } else { size }
    }

    /// The scenario's keys that it sets, as `--set` takes them.
    pub fn assignments(&self) -> Vec<String> {
        match self {
            Self::Schema { .. } | Self::Level { .. } => Vec::new(),
            Self::Limit { container, to, .. } => vec![format!("{}.limit={}", container.key(), quantity(*to))],
            Self::Request { container, to, .. } => vec![format!("{}.request={}", container.key(), quantity(Some(*to)))],
            Self::Gomaxprocs { container, to, .. } => vec![format!("{}.gomaxprocs={to}", container.key())],
            Self::Seats { to, .. } => {
                let [reads, writes] = inflight_flags(*to);
                vec![
                    format!("apiserver.max_requests_inflight={reads}"),
                    format!("apiserver.max_mutating_requests_inflight={writes}"),
                ]
            }
        }
    }

    /// Ways to do less, or to hold a client back less.
    fn lesser(&self) -> Vec<Self> {
        match self {
            Self::Level { from: Some(from), to } => {
                let each = [
                    PriorityLevel { shares: from.shares, ..to.clone() },
                    PriorityLevel { shares: from.shares.midpoint(to.shares), ..to.clone() },
                    PriorityLevel { lendable_percent: from.lendable_percent, ..to.clone() },
                    PriorityLevel { borrowing_limit_percent: from.borrowing_limit_percent, ..to.clone() },
                    PriorityLevel { kind: from.kind, ..to.clone() },
                ];
                each.map(|to| Self::Level { from: Some(from.clone()), to }).into()
            }
            Self::Level { from: None, to } if to.borrowing_limit_percent.is_some() => {
                let roomier = CONFINED_SHARES.into_iter().filter(|&shares| shares >= to.shares);
                let each = roomier.flat_map(|shares| {
                    [to.kind, LevelKind::Reject].map(|kind| PriorityLevel { shares, kind, ..to.clone() })
                });
                each.map(|to| Self::Level { from: None, to }).collect()
            }
            Self::Gomaxprocs { container, from, to } => {
                vec![Self::Gomaxprocs { container: container.clone(), from: *from, to: (from * to).isqrt() }]
            }
            Self::Request { container, from, to } => {
                let lower = |quarters| round_limit(to * quarters / 4).max(from.unwrap_or(0));
                (2..4)
                    .map(|quarters| Self::Request { container: container.clone(), from: *from, to: lower(quarters) })
                    .collect()
            }
            Self::Limit { container, from, to: Some(to) } => {
                let lower = |quarters| Some(round_limit(from + to.saturating_sub(*from) * quarters / 4));
                (1..4)
                    .map(|quarters| Self::Limit { container: container.clone(), from: *from, to: lower(quarters) })
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A default level stops following upgrades once it is edited. It also has clients that the scenario leaves out, so
/// taking seats from it is a larger step than any new object.
fn level_edit_size(from: &PriorityLevel, to: &PriorityLevel) -> u32 {
    let queuing = |level: &PriorityLevel| level.queuing().map(|it| [it.queues, it.hand_size, it.queue_length_limit]);
    let pairs = queuing(from).zip(queuing(to)).into_iter().flat_map(|(from, to)| from.into_iter().zip(to));
    let numbers = pairs.chain([(from.shares, to.shares)]).filter(|(from, to)| from != to);
    let switches = [
        from.lendable_percent != to.lendable_percent,
        from.borrowing_limit_percent != to.borrowing_limit_percent,
        from.queuing().is_some() != to.queuing().is_some(),
    ];
    let size = numbers.map(|(from, to)| UNIT + doublings(from, to, UNIT / 4)).sum::<u32>()
        + switches.map(|changed| UNIT * u32::from(changed)).iter().sum::<u32>();
    let cap = |level: &PriorityLevel| level.borrowing_limit_percent.unwrap_or(u32::MAX);
    match Objects::defaults(Version::default()).level(&to.name) {
        Some(_) if to.shares < from.shares || cap(to) < cap(from) => size + 3 * UNIT,
        Some(default) if default == from => size + UNIT,
        _ => size,
    }
}

fn doublings(from: u32, to: u32, weight: u32) -> u32 {
    ((f64::from(to.max(1)) / f64::from(from.max(1))).log2().abs() * f64::from(weight)).round() as u32
}

/// Up to a limit that someone would write.
pub(super) fn round_limit(millicores: u32) -> u32 {
    millicores.next_multiple_of(match millicores {
        ..=500 => 50,
        501..=2000 => 100,
        _ => 500,
    })
}

/// A CPU limit as a manifest has it, or `none`.
pub fn quantity(millicores: Option<u32>) -> String {
    limit_text(millicores, Millicores::canonical)
}

/// The default is to change nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    edits: Vec<Edit>,
}

impl Change {
    /// Levels, then schemas, then containers, then the server's flags.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    pub fn size(&self) -> u32 {
        self.edits.iter().map(Edit::size).sum()
    }

    /// The shares of its new levels that may not borrow.
    pub(super) fn confined_shares(&self) -> u32 {
        let shares = |edit: &Edit| match edit {
            Edit::Level { from: None, to } if to.borrowing_limit_percent.is_some() => to.shares,
            _ => 0,
        };
        self.edits.iter().map(shares).sum()
    }

    /// With these edits, in place of any that set the same things.
    pub fn with(&self, edits: impl IntoIterator<Item = Edit>) -> Self {
        let all = self.edits.iter().cloned().chain(edits).map(|edit| (edit.target(), edit));
        let by_target: std::collections::BTreeMap<_, _> = all.collect();
        Self { edits: by_target.into_values().filter(|edit| !edit.does_nothing()).collect() }
    }

    /// The changes that leave one thing out, or do less of it.
    pub fn lesser(&self) -> Vec<Self> {
        let without = self.edits.iter().map(|gone| {
            // A new level and its schema have one name, and go together.
            let name = |edit: &Edit| match edit {
                Edit::Level { from: None, to } => to.name.clone(),
                Edit::Schema { schema, .. } => schema.name.clone(),
                other => other.target(),
            };
            Self { edits: self.edits.iter().filter(|edit| name(edit) != name(gone)).cloned().collect() }
        });
        let softer = self.edits.iter().flat_map(Edit::lesser).map(|edit| self.with([edit]));
        without.chain(softer).filter(|change| change.size() <= self.size()).collect()
    }

    /// The same with fewer shares for a level that confines a client, widest first.
    pub(super) fn narrower(&self) -> Vec<Self> {
        let confining = self.edits.iter().filter_map(|edit| match edit {
            Edit::Level { from: None, to } if to.borrowing_limit_percent.is_some() => Some(to),
            _ => None,
        });
        let narrowed = |to: &PriorityLevel| {
            let fewer = CONFINED_SHARES.into_iter().rev().filter(|&shares| shares < to.shares);
            Vec::from_iter(fewer.map(|shares| Edit::Level { from: None, to: PriorityLevel { shares, ..to.clone() } }))
        };
        confining.flat_map(narrowed).map(|edit| self.with([edit])).collect()
    }

    /// The APF objects to apply.
    pub fn objects(&self) -> Objects {
        let mut objects = Objects::default();
        for edit in &self.edits {
            match edit {
                Edit::Schema { schema, .. } => _ = objects.apply_schema(schema.clone()),
                Edit::Level { to, .. } => _ = objects.apply_level(to.clone()),
                Edit::Limit { .. } | Edit::Request { .. } | Edit::Gomaxprocs { .. } | Edit::Seats { .. } => {}
            }
        }
        objects
    }

    /// Goes the way of `-f` and `--set`, so that what is simulated is what is printed. None if the server would refuse
    /// it, if `lint` would warn of it, or if the user's own `--set` would undo part of it.
    pub fn applied_to(&self, today: &Document) -> Option<Model> {
        let model = self.written_into(today)?.resolve().ok()?;
        self.objects().changed_from(&model.apiserver.objects).is_empty().then_some(model)
    }

    pub(super) fn written_into(&self, today: &Document) -> Option<Document> {
        let (mut document, objects) = (today.clone(), self.objects());
        if !objects.is_empty() {
            let yaml = Some(objects.to_yaml()).filter(|yaml| passes_lint(yaml))?;
            document.apply_text("tune", &yaml);
        }
        self.edits.iter().flat_map(Edit::assignments).try_for_each(|assignment| document.set(&assignment)).ok()?;
        Some(document)
    }
}

/// Whether `lint --strict` passes these manifests, with no flags.
fn passes_lint(yaml: &str) -> bool {
    let (version, seats, node_cores) =
        (Version::default(), DEFAULT_INFLIGHT.iter().sum(), CpuSpec::default().node_cores);
    let findings = Manifests::parse(&Source::new("tune", yaml), version).and_then(|manifests| {
        let base = &Objects::defaults(version);
        lint(&Input { version, seats, node_cores, base, manifests: &manifests, scenario: None }, &[])
    });
    findings.is_ok_and(|findings| findings.iter().all(|finding| finding.severity == Severity::Advice))
}
