//! API calls, and the resources that they and the `[resource]` tables name.

use indexmap::IndexMap;

use crate::engine::Dist;
use crate::kube::{self, Call, RequestInfo};
use crate::model::Shape;
use crate::scenario::format::{self, Named};
use crate::scenario::limits::MAX_OBJECT_BYTES;
use crate::scenario::tree::{At, Origins, Result, Span, toml_key};
use crate::scenario::{Cost, Request, Resource, ResourceId, WriteFilter};
use crate::source::{self, Diagnostic};

/// The objects of a resource whose count is not given.
pub const DEFAULT_COUNT: u64 = 1_000;
/// For a resource whose typical size is not known.
pub const DEFAULT_SIZE: u64 = 2_000;

/// By group and plural, in the order of the model.
pub(super) struct Resources {
    entries: IndexMap<(String, String), Entry>,
    any_is_used: bool,
}

struct Entry {
    resource: Resource,
    table: Option<Span>,
    has_count: bool,
    has_size: bool,
    is_used: bool,
    is_listed: bool,
}

/// The parts of a call, as written. An absent one is empty.
#[derive(Clone, Copy, Default)]
pub(super) struct Words<'a> {
    pub api: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub query: &'a str,
}

impl Words<'_> {
    /// The verb, resource and name of `get pods/web-1`. Beside a `name`, what follows the slash is a subresource.
    fn with_name_after_slash(&self) -> Option<(&str, &str, &str)> {
        let (verb, target) = self.api.trim().split_once(char::is_whitespace).filter(|_| self.name.is_empty())?;
        kube::Resource::split_name(target.trim()).map(|(resource, name)| (verb, resource, name))
    }

    fn call(&self) -> source::Result<Call> {
        let Some((verb, resource, name)) = self.with_name_after_slash() else {
            return Call::from_words(self.api, self.namespace, self.name, self.query);
        };
        if let Some(near) = kube::Resource::nearest_subresource(name) {
            return Err(Diagnostic::error(format!("`{name}` is not a subresource"))
                .help(format!("did you mean `{resource}/{near}`? For an object of this name, use the key `name`")));
        }
        Call::from_words(&format!("{verb} {resource}"), self.namespace, name, self.query)
    }
}

pub(super) fn text(key: &Option<At<String>>) -> &str {
    key.as_ref().map_or("", |at| at.as_str())
}

impl Cost {
    pub(super) const BUILT_IN: Self =
        Self { given: None, scale: 1.0, extra: Dist::ZERO, webhook: Dist::ZERO, alloc: 0 };
}

impl Resources {
    pub(super) fn new(tables: &Named<format::Resource>) -> Result<Self> {
        let mut all = Self { entries: IndexMap::new(), any_is_used: false };
        for (word, table) in tables {
            let (group, plural) = kube::Resource::resolve(word).map_err(|problem| table.span.blame(problem))?;
            let (_, entry) = all.entry(&group, &plural);
            if entry.table.replace(table.span).is_some() {
                return Err(table
                    .error(format!("two [resource] tables describe `{plural}`"))
                    .help("merge them, or spell the resource the same way in both"));
            }
            if let Some(size) = table.size.filter(|size| size.0 > MAX_OBJECT_BYTES) {
                return Err(size
                    .error("no stored object is this large")
                    .help("`size` is the size of one object, not of all together"));
            }
            (entry.has_count, entry.has_size) = (table.count.is_some(), table.size.is_some());
            let resource = &mut entry.resource;
            resource.count = table.count.map_or(resource.count, |count| count.0.into());
            resource.size = table.size.map_or(resource.size, |size| size.0);
            resource.shape = table.shape.map_or(resource.shape, |shape| match shape {
                format::Shape::Structured => Shape::Structured,
                format::Shape::Opaque => Shape::Opaque,
                format::Shape::Custom => Shape::Custom,
            });
            resource.namespaces = table.namespaces.0.into();
            resource.watchers = table.watchers.0;
            resource.namespace_watchers =
                table.namespace_watchers.iter().map(|(name, n)| (name.clone(), n.0)).collect();
        }
        Ok(all)
    }

    fn entry(&mut self, group: &str, plural: &str) -> (ResourceId, &mut Entry) {
        let entry = self.entries.entry((group.into(), plural.into()));
        let size = kube::Resource::get(group, plural).and_then(|known| known.typical_bytes).unwrap_or(DEFAULT_SIZE);
        let resource = Resource::new(group, plural, DEFAULT_COUNT, size);
        let unused =
            Entry { resource, table: None, has_count: false, has_size: false, is_used: false, is_listed: false };
        (entry.index(), entry.or_insert(unused))
    }

    pub(super) fn request(
        &mut self,
        words: Words,
        span: Span,
        returns: Option<At<format::Count>>,
        cost: Cost,
    ) -> Result<Request> {
        let Call { method, url } = words.call().map_err(|problem| span.blame(problem))?;
        let info = RequestInfo::parse(method, &url);
        if info.options.has_bad_integer {
            return Err(span.error("the server refuses this query").help("`limit` and `timeoutSeconds` are integers"));
        }
        let is_list = matches!(info.verb.as_str(), "list" | "watch" | "deletecollection");
        if let Some(returns) = returns.filter(|_| !is_list) {
            return Err(returns.error(format!("`{}` returns one object", words.api)).help("`returns` is for lists"));
        }
        self.any_is_used = true;
        let resource = info.is_resource.then(|| {
            let (id, entry) = self.entry(&info.api_group, &info.resource);
            entry.is_used = true;
            entry.is_listed |= is_list && info.name.is_empty();
            id
        });
        let query = url.split_once('?').map_or("", |(_, query)| query).into();
        let path = url.split('?').next().unwrap_or_default().into();
        Ok(Request { method, path, query, resource, returns: returns.map(|count| count.0.into()), cost })
    }

    /// Reads `create pods/binding`.
    pub(super) fn write(&mut self, words: &At<String>) -> Result<(ResourceId, WriteFilter)> {
        let call = Words { api: words, ..Words::default() };
        if let Some((verb, resource, name)) = call.with_name_after_slash() {
            return Err(words
                .error(format!("`{name}` is not a subresource"))
                .help(format!("write `{verb} {resource}`, which covers all its objects")));
        }
        let request = self.request(call, words.span, None, Cost::BUILT_IN)?;
        match (request.resource, request.info()) {
            (Some(resource), info) if info.is_mutation() => {
                Ok((resource, WriteFilter { verb: info.verb, subresource: info.subresource }))
            }
            _ => Err(words
                .error(format!("`{}` is not a write", words.value))
                .help("use create, update, patch or delete")),
        }
    }

    /// The resource that a word names, if a table or a request has named it.
    pub(super) fn find(&self, word: &str) -> Option<ResourceId> {
        self.entries.get_index_of(&kube::Resource::resolve(word).ok()?)
    }

    /// An override that changes nothing is most likely misspelt.
    pub(super) fn check_overrides_are_used(&self, origins: &Origins) -> Result<()> {
        let unused = self.entries.values().filter(|entry| !entry.is_used);
        let mut tables = unused.filter_map(|entry| Some((entry.table?, entry.word())));
        tables.find(|(span, _)| origins.of(*span).is_override).map_or(Ok(()), |(span, word)| {
            let used = self.entries.values().filter(|entry| entry.is_used).map(Entry::word);
            Err(span.error(format!("no request uses `{word}`")).help("remove this override").suggest(&word, used))
        })
    }

    pub(super) fn any_is_used(&self) -> bool {
        self.any_is_used
    }

    pub(super) fn resolved(&self) -> Vec<Resource> {
        self.entries.values().map(|entry| entry.resource.clone()).collect()
    }

    pub(super) fn assumptions(&self) -> impl Iterator<Item = String> {
        self.entries.values().filter(|entry| entry.is_listed).filter_map(|entry| {
            let (word, Resource { count, size, .. }) = (entry.word(), &entry.resource);
            let (assumed, keys) = match (entry.has_count, entry.has_size) {
                (true, true) => return None,
                (true, false) => (format!("objects of {size} bytes each"), "`size`"),
                (false, true) => (format!("{count} objects"), "`count`"),
                (false, false) => (format!("{count} objects of {size} bytes each"), "`count` and `size`"),
            };
            let table = toml_key(&word);
            Some(format!("Lists of {word} assume {assumed}. Set {keys} in [resource.{table}]."))
        })
    }
}

impl Entry {
    fn word(&self) -> String {
        kube::Resource::word(&self.resource.group, &self.resource.name)
    }
}
