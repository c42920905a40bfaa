//! What the rules share.

use std::collections::HashSet;

use super::Input;
use super::overlap::RuleIndex;
use crate::apf::{Classification, Config, LevelSeats, SeatTable, classify};
use crate::kube::{
    ANY, Container, FlowSchema, Objects, PodTemplate, PriorityLevel, RequestInfo, ResourceRule, Rule, User,
};
use crate::source::{Diagnostic, Position, Result};

/// The most pairs of entries that the rules on order compare.
const MAX_COMPARISONS: usize = 50_000_000;

pub(super) struct Context<'a> {
    pub input: &'a Input<'a>,
    /// The base objects, with the scenario's and the manifests' applied.
    pub objects: &'a Objects,
    /// Those of them that are to be checked.
    pub own: Objects,
    config: &'a Config,
    pub index: RuleIndex<'a>,
    pub seats: SeatTable,
}

/// One `resourceRules` entry.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub schema: &'a FlowSchema,
    pub rule: &'a Rule,
    pub entry: &'a ResourceRule,
    indexes: (usize, usize),
}

/// Where a request goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Flow {
    pub level: String,
    pub schema: String,
    pub distinguisher: String,
}

impl<'a> Context<'a> {
    pub(super) fn new(input: &'a Input<'a>, objects: &'a Objects, config: &'a Config) -> Result<Self> {
        let index = RuleIndex::new(config.schemas());
        if index.comparisons() > MAX_COMPARISONS {
            return Err(Diagnostic::error(format!(
                "over {MAX_COMPARISONS} pairs of the schemas' entries apply to the same users"
            ))
            .help("check the schemas in parts"));
        }
        let seats = SeatTable::new(input.version, input.seats, config);
        Ok(Self { input, objects, own: objects.changed_from(input.base), config, index, seats })
    }

    /// The limited levels to check.
    pub(super) fn levels(&self) -> impl Iterator<Item = (&PriorityLevel, &LevelSeats)> {
        self.own.levels().filter(|level| !level.is_exempt()).map(|level| (level, &self.seats.levels[&level.name]))
    }

    /// The resource entries of the schemas to check.
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.own.schemas().flat_map(Entry::all_of)
    }

    /// The gravest finding on each schema's resource entries. An author who errs in one entry errs in the others too.
    pub(super) fn one_for_each_schema(&self, check: impl Fn(Entry) -> Option<Diagnostic>) -> Vec<Diagnostic> {
        let gravest = |schema| Entry::all_of(schema).filter_map(&check).min_by_key(|finding| finding.severity);
        self.own.schemas().filter_map(gravest).collect()
    }

    /// The schemas that lead to a level.
    pub(super) fn schemas_of(&self, level: &LevelSeats) -> Vec<&FlowSchema> {
        level.flow_schemas.iter().filter_map(|name| self.objects.schema(name)).collect()
    }

    /// The containers of the pod templates to check, each with its template and the name that findings give it.
    pub(super) fn containers(&self) -> impl Iterator<Item = (String, &PodTemplate, &Container)> {
        self.pods().flat_map(|pods| {
            pods.containers
                .iter()
                .map(move |container| (format!("`{}/{}`", pods.name, container.name), pods, container))
        })
    }

    /// The pod templates to check: not the copies that a dump holds of another's.
    pub(super) fn pods(&self) -> impl Iterator<Item = &PodTemplate> {
        let all = &self.input.manifests.workloads;
        let known: HashSet<_> = all.iter().map(|pods| (&pods.namespace, &pods.kind, &pods.name)).collect();
        all.iter().filter(move |pods| {
            pods.owner.as_ref().is_none_or(|(kind, name)| !known.contains(&(&pods.namespace, kind, name)))
        })
    }

    /// `None` if the request bypasses APF.
    pub(super) fn flow(&self, user: &User, request: &RequestInfo) -> Option<Flow> {
        classify(self.config, user, request).map(|Classification { schema, level, distinguisher, .. }| Flow {
            level: level.name.clone(),
            schema: schema.name.clone(),
            distinguisher: distinguisher.into(),
        })
    }

    /// "level `NAME` (N nominal seats)".
    pub(super) fn describe(&self, level: &str) -> String {
        match self.seats.levels.get(level) {
            Some(seats) if seats.kind != "Exempt" => format!("level `{level}` ({} nominal seats)", seats.nominal_seats),
            _ => format!("level `{level}`"),
        }
    }

    /// The place of a scenario's key, by its dotted path.
    pub(super) fn scenario_key(&self, key: &str) -> Option<Position> {
        self.input.scenario?.0.position(key)
    }
}

impl<'a> Entry<'a> {
    pub(super) fn all_of(schema: &'a FlowSchema) -> impl Iterator<Item = Self> {
        schema.rules.iter().enumerate().flat_map(move |(rule_index, rule)| {
            let entries = rule.resource_rules.iter().enumerate();
            entries.map(move |(index, entry)| Self { schema, rule, entry, indexes: (rule_index, index) })
        })
    }

    /// The index of its rule in the schema.
    pub(super) fn rule_index(&self) -> usize {
        self.indexes.0
    }

    /// The place of one of its fields.
    pub(super) fn at(&self, field: &str) -> Option<Position> {
        self.schema.origin.at(&format!("spec.rules.{}.resourceRules.{}.{field}", self.indexes.0, self.indexes.1))
    }

    /// The first of these verbs that it matches.
    pub(super) fn verb_among(&self, verbs: &[&'static str]) -> Option<&'static str> {
        verbs.iter().copied().find(|verb| self.entry.verbs.iter().any(|own| own == ANY || own == verb))
    }

    /// A namespace that it matches, or none.
    pub(super) fn namespace(&self) -> &'a str {
        self.entry.namespaces.first().map_or("", |name| if name == ANY { "default" } else { name })
    }
}
