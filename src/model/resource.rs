//! What the cluster stores.

use super::Client;
use crate::kube;

/// The size of a pod as JSON, divided by its stored size.
const JSON_GROWTH: f64 = 1.3;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    /// The plural, as in a URL.
    pub name: String,
    pub count: u64,
    /// The mean stored size in bytes.
    pub size: u64,
    /// At least 1.
    pub namespaces: u64,
    /// Watches open on all namespaces, and on one, beside those of informers. Spread over the instances.
    pub watchers: u32,
    pub namespace_watchers: Vec<(String, u32)>,
    /// A custom resource is always sent as JSON.
    pub custom: bool,
    pub shape: Shape,
}

/// What an object is made of, which decides the CPU and the memory for each of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// Many small fields in Go structs, as in a pod.
    Structured,
    /// Mostly a few long strings, as in a ConfigMap.
    Opaque,
    /// Many small fields in maps, as the server holds a custom resource.
    Custom,
}

impl Resource {
    /// In one namespace, unwatched, and of the shape that is usual for its kind.
    pub(crate) fn new(group: &str, plural: &str, count: u64, size: u64) -> Self {
        let known = kube::Resource::get(group, plural);
        let shape = match known.map(|known| known.plural) {
            None => Shape::Custom,
            Some("configmaps" | "secrets") => Shape::Opaque,
            Some(_) => Shape::Structured,
        };
        let (group, name, custom) = (group.into(), plural.into(), known.is_none());
        Self { group, name, count, size, namespaces: 1, watchers: 0, namespace_watchers: Vec::new(), custom, shape }
    }

    /// Events are the one resource that the server keeps no copy of.
    pub(crate) fn has_cache(&self) -> bool {
        self.name != "events"
    }

    /// The size of one object as it is sent, before any compression.
    pub(crate) fn sent_size(&self, client: &Client) -> f64 {
        let grows = self.shape == Shape::Structured && !client.protobuf;
        self.size as f64 * if grows { JSON_GROWTH } else { 1.0 }
    }
}
