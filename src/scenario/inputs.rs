//! The manifests and traces that a scenario names. Each is read once, however many variants of it are resolved.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::Apiserver;
use super::format::kind_and_name;
use super::merge_rules::Lists;
use super::trace::Trace;
use super::tree::{At, Node, Origins, Result, Span, Value};
use crate::kube::{Manifests, Objects, Version};
use crate::source::{self, Source};

/// A file, or text that stands for one.
#[derive(Clone, Debug)]
pub(super) enum File {
    Path(PathBuf),
    Text(Source),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Inputs {
    pub origins: Origins,
    /// The manifests of `--base`, and those of `-f`.
    pub base: Vec<File>,
    pub last: Vec<File>,
    /// Whether the objects of `base` that `last` lacks are deleted.
    pub prunes: bool,
    /// Overrides before this place are those of `--base-set`.
    pub base_ends: Span,
    /// Files that are not on disk yet, by their paths.
    pub unsaved: HashMap<PathBuf, Source>,
    manifests: Memo<(Identity, Version), Manifests>,
    traces: Memo<Identity, Trace>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Identity {
    Path(PathBuf),
    Text(String),
}

#[derive(Debug)]
struct Memo<K, V>(Arc<Mutex<HashMap<K, Arc<V>>>>);

impl<K, V> Clone for Memo<K, V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Eq + Hash, V> Memo<K, V> {
    /// Other threads wait while one reads, so that a large trace is not read by each of them.
    fn get(&self, key: K, read: impl FnOnce() -> source::Result<V>) -> source::Result<Arc<V>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known.get(&key) {
            return Ok(Arc::clone(value));
        }
        Ok(Arc::clone(known.entry(key).or_insert(Arc::new(read()?))))
    }
}

impl File {
    fn identity(&self) -> Identity {
        match self {
            Self::Path(path) => Identity::Path(path.clone()),
            Self::Text(source) => Identity::Text(source.text().into()),
        }
    }
}

impl Inputs {
    /// Where a path leads from the file that names it.
    pub(super) fn path(&self, path: &str, span: Span) -> Result<PathBuf> {
        let folder = self.origins.of(span).folder.as_ref().ok_or_else(|| {
            span.error("no file can be named here").help("give its content in a string of several lines")
        })?;
        // Only the command line can name standard input.
        Ok(folder.join(if path == "-" || path.is_empty() { Path::new(".").join(path) } else { path.into() }))
    }

    /// A string of several lines is the content itself, and any other is a path.
    fn file(&self, entry: &At<String>) -> Result<File> {
        if !entry.contains('\n') {
            let path = self.path(entry, entry.span)?;
            return Ok(self.unsaved.get(&path).cloned().map_or(File::Path(path), File::Text));
        }
        let position = self.origins.position(entry.span);
        let literal = position.source().text().get(position.span()).unwrap_or_default();
        let starts_below = literal.trim_start_matches(['"', '\'']).starts_with(['\n', '\r']);
        let first_line = position.line() + usize::from(starts_below);
        Ok(File::Text(Source::excerpt(position.source().name(), entry.as_str(), first_line)))
    }

    pub(super) fn manifests(&self, entry: &At<String>, version: Version) -> Result<Arc<Manifests>> {
        self.read_manifests(&self.file(entry)?, version).map_err(|problem| entry.span.blame(problem))
    }

    pub(super) fn read_manifests(&self, file: &File, version: Version) -> source::Result<Arc<Manifests>> {
        self.manifests.get((file.identity(), version), || match file {
            File::Path(path) => Manifests::read_apf(&[path], version),
            File::Text(source) => Manifests::parse_apf(source, version),
        })
    }

    pub(super) fn trace(&self, entry: &At<String>) -> Result<Arc<Trace>> {
        let file = self.file(entry)?;
        self.traces.get(file.identity(), || Trace::read(&file)).map_err(|problem| entry.span.blame(problem))
    }

    /// Frees a valid scenario from its folder. Only APF objects are copied in: manifests may hold secrets too.
    pub(super) fn make_portable(&self, mut tree: Node, apiserver: &Apiserver) -> Result<Node> {
        let (version, span) = (apiserver.version, tree.span);
        tree.remove("level");
        tree.remove("cluster");
        tree.get_mut("apiserver").and_then(|table| table.remove("manifests"));
        let changed = apiserver.objects.changed_from(&Objects::defaults(version));
        if !changed.is_empty() {
            let manifests = Value::Array(Arc::new(vec![Node::new(Value::Text(changed.to_yaml()), span)]));
            let apiserver = Node::table([("manifests".into(), Node::new(manifests, span))], span);
            tree.merge("", Node::table([("apiserver".into(), apiserver)], span), &Lists::Replace);
        }
        for action in ["apply", "delete"] {
            for node in tree.select(&["change", "*", action, "*"]) {
                let entry: At<String> = node.decode()?;
                if action == "apply" || kind_and_name(&entry).is_none() {
                    node.value = Value::Text(self.manifests(&entry, version)?.objects.to_yaml());
                }
            }
        }
        for node in tree.select(&["workload", "*", "task", "*", "arrival", "trace"]) {
            if let File::Path(path) = self.file(&node.decode()?)? {
                node.value = Value::Text(source::disk::absolute(&path).unwrap_or(path).display().to_string());
            }
        }
        Ok(tree)
    }
}
