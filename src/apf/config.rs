//! The objects as a server uses them, and the classification of requests under them.

use super::matching::matching_rule;
use super::{deal, flow_hash};
use crate::kube::{CATCH_ALL, Distinguisher, EXEMPT, FlowSchema, Objects, PriorityLevel, RequestInfo, User, Version};

/// The levels, and the schemas that lead to one. The two mandatory objects of each kind are always there.
#[derive(Clone, Debug)]
pub struct Config {
    schemas: Vec<FlowSchema>,
    levels: Vec<PriorityLevel>,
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
        Self { schemas: schemas.cloned().collect(), levels }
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
        let first = self.schemas.iter().find(|schema| matching_rule(schema, user, request).is_some());
        let schema = first.or_else(|| self.schemas.iter().find(|schema| schema.name == CATCH_ALL));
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
