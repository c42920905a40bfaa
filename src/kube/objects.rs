//! The APF objects of a cluster.

use std::collections::BTreeMap;

use super::{FlowSchema, PriorityLevel};

/// The name of the mandatory level, and of its schema, that is never limited.
pub const EXEMPT: &str = "exempt";
/// The name of the mandatory level, and of its schema, that takes what nothing else matches.
pub const CATCH_ALL: &str = "catch-all";

/// FlowSchemas and priority levels, each kind in order of name. The default is empty: see [`Objects::defaults`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Objects {
    schemas: BTreeMap<String, FlowSchema>,
    levels: BTreeMap<String, PriorityLevel>,
}

impl Objects {
    pub fn schemas(&self) -> impl ExactSizeIterator<Item = &FlowSchema> + Clone {
        self.schemas.values()
    }

    pub fn levels(&self) -> impl ExactSizeIterator<Item = &PriorityLevel> + Clone {
        self.levels.values()
    }

    pub fn schema(&self, name: &str) -> Option<&FlowSchema> {
        self.schemas.get(name)
    }

    pub fn level(&self, name: &str) -> Option<&PriorityLevel> {
        self.levels.get(name)
    }

    pub fn is_empty(&self) -> bool {
        self.schemas.is_empty() && self.levels.is_empty()
    }

    /// Adds a schema, and returns the one of the same name that it replaces.
    pub fn apply_schema(&mut self, schema: FlowSchema) -> Option<FlowSchema> {
        self.schemas.insert(schema.name.clone(), schema)
    }

    /// Adds a level, and returns the one of the same name that it replaces.
    pub fn apply_level(&mut self, level: PriorityLevel) -> Option<PriorityLevel> {
        self.levels.insert(level.name.clone(), level)
    }

    /// Adds other objects. Each replaces the one of its kind and name, whole.
    pub fn apply(&mut self, other: Self) {
        self.schemas.extend(other.schemas);
        self.levels.extend(other.levels);
    }

    pub fn delete_schema(&mut self, name: &str) -> Option<FlowSchema> {
        self.schemas.remove(name)
    }

    pub fn delete_level(&mut self, name: &str) -> Option<PriorityLevel> {
        self.levels.remove(name)
    }

    /// The objects whose kind and name `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.schemas.retain(|name, _| other.schema(name).is_none());
        rest.levels.retain(|name, _| other.level(name).is_none());
        rest
    }

    /// Each object's kind and name, for a message.
    pub fn labels(&self) -> impl Iterator<Item = String> {
        let schemas = self.schemas.keys().map(|name| format!("FlowSchema `{name}`"));
        schemas.chain(self.levels.keys().map(|name| format!("priority level `{name}`")))
    }

    /// The objects that `base` lacks, or holds with another spec.
    pub fn changed_from(&self, base: &Self) -> Self {
        let mut changed = self.clone();
        changed.schemas.retain(|name, schema| base.schema(name) != Some(schema));
        changed.levels.retain(|name, level| base.level(name) != Some(level));
        changed
    }
}
