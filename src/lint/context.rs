//! What the rules share.

use super::Input;
use crate::apf::{Classification, Config, LevelSeats, SeatTable, classify};
use crate::kube::{
    ANY, Call, FlowSchema, Objects, PodTemplate, PriorityLevel, RequestInfo, ResourceRule, Rule, Subject, User,
};
use crate::source::{Diagnostic, Position, Result};

/// The most pairs of a rule's subject and entry, over all schemas. Some checks compare each with the others.
const MAX_CLAUSES: usize = 20_000;

pub struct Context<'a> {
    pub input: &'a Input<'a>,
    /// The base objects, with the scenario's and the manifests' applied.
    pub objects: Objects,
    /// Those of them that are to be checked.
    pub own: Objects,
    pub config: Config,
    pub seats: SeatTable,
}

/// One `resourceRules` entry.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub schema: &'a FlowSchema,
    pub rule: &'a Rule,
    pub entry: &'a ResourceRule,
    indexes: (usize, usize),
}

/// Where a request goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub level: String,
    pub schema: String,
    pub distinguisher: String,
}

impl<'a> Context<'a> {
    pub fn new(input: &'a Input<'a>) -> Result<Self> {
        let mut objects = input.base.clone();
        if let Some((_, model)) = input.scenario {
            objects.apply(model.apiserver.objects.changed_from(&Objects::defaults(model.apiserver.version)));
        }
        objects.apply(input.manifests.objects.clone());
        let rules = objects.schemas().flat_map(|schema| &schema.rules);
        let clauses: usize =
            rules.map(|rule| rule.subjects.len() * (rule.resource_rules.len() + rule.non_resource_rules.len())).sum();
        if clauses > MAX_CLAUSES {
            return Err(Diagnostic::error(format!(
                "the schemas pair subjects with entries {clauses} times; lint takes {MAX_CLAUSES}"
            ))
            .help("check them in parts"));
        }
        let config = Config::new(&objects);
        let seats = SeatTable::new(input.version, input.seats, &config);
        Ok(Self { input, own: objects.changed_from(input.base), objects, config, seats })
    }

    /// The limited levels to check.
    pub fn levels(&self) -> impl Iterator<Item = (&PriorityLevel, &LevelSeats)> {
        self.own.levels().filter(|level| !level.is_exempt()).map(|level| (level, &self.seats.levels[&level.name]))
    }

    /// The resource entries of the schemas to check.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.own.schemas().flat_map(Entry::all_of)
    }

    /// The pod templates to check: not the copies that a dump holds of another's.
    pub fn pods(&self) -> impl Iterator<Item = &PodTemplate> {
        let all = &self.input.manifests.workloads;
        let known: std::collections::HashSet<_> =
            all.iter().map(|pods| (&pods.namespace, &pods.kind, &pods.name)).collect();
        all.iter().filter(move |pods| {
            pods.owner.as_ref().is_none_or(|(kind, name)| !known.contains(&(&pods.namespace, kind, name)))
        })
    }

    /// `None` if the request bypasses APF.
    pub fn flow(&self, user: &User, request: &RequestInfo) -> Option<Flow> {
        classify(&self.config, user, request).map(|Classification { schema, level, distinguisher, .. }| Flow {
            level: level.name.clone(),
            schema: schema.name.clone(),
            distinguisher: distinguisher.into(),
        })
    }

    /// "`LEVEL` (N seats)".
    pub fn describe(&self, level: &str) -> String {
        match self.seats.levels.get(level) {
            Some(seats) if seats.kind != "Exempt" => format!("`{level}` ({} nominal seats)", seats.nominal_seats),
            _ => format!("`{level}`"),
        }
    }

    /// The place of a scenario's key, by its dotted path.
    pub fn scenario_key(&self, key: &str) -> Option<Position> {
        self.input.scenario?.0.position(key)
    }
}

impl<'a> Entry<'a> {
    pub fn all_of(schema: &'a FlowSchema) -> impl Iterator<Item = Self> {
        schema.rules.iter().enumerate().flat_map(move |(rule_index, rule)| {
            let entries = rule.resource_rules.iter().enumerate();
            entries.map(move |(index, entry)| Self { schema, rule, entry, indexes: (rule_index, index) })
        })
    }

    /// The place of one of its fields.
    pub fn at(&self, field: &str) -> Option<Position> {
        self.schema.origin.at(&format!("spec.rules.{}.resourceRules.{}.{field}", self.indexes.0, self.indexes.1))
    }

    /// The first of these verbs that it matches.
    pub fn verb_among(&self, verbs: &[&'static str]) -> Option<&'static str> {
        verbs.iter().copied().find(|verb| self.entry.verbs.iter().any(|own| own == ANY || own == verb))
    }

    /// A namespace that it matches, or none.
    pub fn namespace(&self) -> &'a str {
        self.entry.namespaces.first().map_or("", |name| if name == ANY { "default" } else { name })
    }

    /// Where a request by its first subject goes.
    pub fn flow_of(&self, context: &Context, words: &str, namespace: &str) -> Option<Flow> {
        let call = Call::from_words(words, namespace, "", "").ok()?;
        context.flow(&example_user(&self.rule.subjects[0]), &RequestInfo::parse(call.method, &call.url))
    }
}

/// Someone whom a subject matches.
fn example_user(subject: &Subject) -> User {
    const NAME: &str = Call::PLACEHOLDER_NAME;
    match subject {
        Subject::User(name) => User::authenticated(name, [""; 0]),
        Subject::ServiceAccount { namespace, name } => User::service_account(namespace, name),
        Subject::Group(group) => match group.strip_prefix(User::SERVICE_ACCOUNTS) {
            Some(rest) => User::service_account(rest.strip_prefix(':').unwrap_or(NAME), NAME),
            None => User::authenticated(NAME, [group]),
        },
    }
}
