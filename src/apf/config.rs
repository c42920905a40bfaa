//! The objects as a server uses them, and the classification of requests under them.

use super::matching::matching_rule;
use super::{deal, flow_hash};
use crate::kube::{
    ANY, CATCH_ALL, Distinguisher, EXEMPT, FlowSchema, Objects, PriorityLevel, RequestInfo, Subject, User, Version,
};

/// The levels, and the schemas that lead to one. The two mandatory objects of each kind are always there.
#[derive(Clone, Debug)]
pub struct Config {
    schemas: Vec<FlowSchema>,
    levels: Vec<PriorityLevel>,
    /// The indexes of the schemas whose subjects name a user, a group or a service account's namespace, in order.
    by_subject: foldhash::HashMap<String, Vec<usize>>,
}

impl Config {
    pub fn new(objects: &Objects) -> Self {
        // The mandatory objects are the same in every version.
        let built_in = Objects::defaults(Version::default());
        let missing = |name| objects.level(name).is_none().then(|| built_in.level(name)).flatten();
        let mut levels: Vec<_> = objects.levels().chain(missing(EXEMPT)).chain(missing(CATCH_ALL)).cloned().collect();
        levels.sort_by(|a, b| a.name.cmp(&b.name));

        let mut stored: Vec<_> = objects.schemas().filter(|schema| objects.level(&schema.level).is_some()).collect();
        stored.sort_by_key(|schema| (schema.precedence, &schema.name));
        let missing = |name| built_in.schema(name).filter(|_| stored.iter().all(|schema| schema.name != name));
        let schemas = missing(EXEMPT).into_iter().chain(stored.iter().copied()).chain(missing(CATCH_ALL));
        let schemas: Vec<_> = schemas.cloned().collect();
        let mut by_subject = foldhash::HashMap::<_, Vec<_>>::default();
        for (index, schema) in schemas.iter().enumerate() {
            for subject in schema.rules.iter().flat_map(|rule| &rule.subjects) {
                let (Subject::User(name) | Subject::Group(name) | Subject::ServiceAccount { namespace: name, .. }) =
                    subject;
                let indexes = by_subject.entry(name.clone()).or_default();
                indexes.extend(Some(index).filter(|index| indexes.last() != Some(index)));
            }
        }
        Self { schemas, levels, by_subject }
    }

    /// In the order in which they are tried.
    pub fn schemas(&self) -> &[FlowSchema] {
        &self.schemas
    }

    /// In order of name.
    pub fn levels(&self) -> &[PriorityLevel] {
        &self.levels
    }

    /// The first schema that matches, or else `catch-all`.
    pub fn schema_for(&self, user: &User, request: &RequestInfo) -> &FlowSchema {
        let account = user.name.strip_prefix(User::SERVICE_ACCOUNT_PREFIX).and_then(|rest| rest.split(':').next());
        let names = account.into_iter().chain([&*user.name, ANY]).chain(user.groups.iter().map(String::as_str));
        let matches = |&index: &usize| matching_rule(&self.schemas[index], user, request).is_some();
        let first = names.filter_map(|name| self.by_subject.get(name)).fold(self.schemas.len(), |best, indexes| {
            indexes.iter().copied().take_while(|&index| index < best).find(matches).unwrap_or(best)
        });
        let schema = self.schemas.get(first).or_else(|| self.schemas.iter().find(|schema| schema.name == CATCH_ALL));
        schema.expect("a config has a catch-all schema")
    }

    /// The index of the level that one of its schemas leads to.
    pub fn level_of(&self, schema: &FlowSchema) -> usize {
        self.level_index(&schema.level).expect("a config has no dangling schema")
    }

    /// A level's index in [`Config::levels`].
    pub fn level_index(&self, name: &str) -> Option<usize> {
        self.levels.binary_search_by(|level| level.name.as_str().cmp(name)).ok()
    }
}

/// Where a request goes.
#[derive(Clone, Debug)]
pub struct Classification<'a> {
    pub schema: &'a FlowSchema,
    pub level: &'a PriorityLevel,
    /// With the schema's name, it identifies the flow. Empty where there is no choice of queue.
    pub distinguisher: &'a str,
    /// The flow's queues. Empty if the level has none.
    pub hand: Vec<u32>,
}

/// `None` if the request bypasses APF.
pub fn classify<'a>(config: &'a Config, user: &'a User, request: &'a RequestInfo) -> Option<Classification<'a>> {
    if request.bypasses_apf() {
        return None;
    }
    let schema = config.schema_for(user, request);
    let level = &config.levels[config.level_of(schema)];
    let (distinguisher, hand) = match level.queuing() {
        None => ("", Vec::new()),
        Some(queuing) if queuing.queues == 1 => ("", vec![0]),
        Some(queuing) => {
            let distinguisher = schema.distinguisher.map_or("", |method| match method {
                Distinguisher::ByUser => &user.name,
                Distinguisher::ByNamespace => &request.namespace,
            });
            (distinguisher, deal(flow_hash(&schema.name, distinguisher), queuing.queues, queuing.hand_size))
        }
    };
    Some(Classification { schema, level, distinguisher, hand })
}
