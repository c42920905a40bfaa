//! Where an object was written.

use std::ops::Range;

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
        let (source, node) = self.0.as_ref()?;
        Some(source.at(spans_along(node, path).last().unwrap_or(node.span())))
    }

    /// Whether a field was written.
    pub fn has(&self, path: &str) -> bool {
        self.0.as_ref().is_some_and(|(_, node)| spans_along(node, path).count() == path.split('.').count())
    }

    /// A field of `metadata`, such as `uid`.
    pub fn metadata(&self, field: &str) -> Option<&Node> {
        self.0.as_ref()?.1.get("metadata")?.get(field)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata("annotations")?.get(key)?.text()
    }
}

/// The bytes of each step of a path, as far as it was written.
fn spans_along(mut node: &Node, path: &str) -> impl Iterator<Item = Range<usize>> {
    path.split('.').map_while(move |step| {
        let field = node.entry(step).map(|(key, value)| (value, value.span_with(key)));
        let (next, span) =
            field.or_else(|| node.items().get(step.parse::<usize>().ok()?).map(|item| (item, item.span())))?;
        node = next;
        Some(span)
    })
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Origin {}
