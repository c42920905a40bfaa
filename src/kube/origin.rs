//! Where an object was written.

use crate::source::yaml::Node;
use crate::source::{Position, Source};

/// The manifest of an object, if it has one. It plays no part in comparing objects.
#[derive(Clone, Debug, Default)]
pub struct Origin(Option<(Source, Node)>);

impl Origin {
    pub(super) fn new(source: &Source, node: &Node) -> Self {
        Self(Some((source.clone(), node.clone())))
    }

    /// Whether the object came from a manifest.
    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    /// The place of a field such as `spec.rules.0.subjects`, or of the nearest one above it that was written.
    pub fn at(&self, path: &str) -> Option<Position> {
        let (source, mut node) = self.0.as_ref().map(|(source, node)| (source, node))?;
        let mut span = node.span();
        for step in path.split('.') {
            let item = || step.parse().ok().and_then(|index: usize| node.items().get(index));
            (span, node) = match (node.entry(step), item()) {
                (Some((key, value)), _) => (value.span_with(key), value),
                (_, Some(item)) => (item.span(), item),
                _ => break,
            };
        }
        Some(source.at(span))
    }

    /// A field of `metadata`, such as `uid`.
    pub fn metadata(&self, field: &str) -> Option<&Node> {
        self.0.as_ref()?.1.get("metadata")?.get(field)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata("annotations")?.get(key)?.text()
    }
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Origin {}
