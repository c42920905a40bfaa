//! A scenario as it was written, which commands load, edit, print and resolve.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::format::{Named, Reading, Scenario};
use super::inputs::{File, Inputs};
use super::keys::{dotted_key, name_length};
use super::limits::{MAX_DEPTH, MAX_SCENARIO_BYTES, MAX_TABLES};
use super::memory::MemoryBudget;
use super::merge_rules::Lists;
use super::tree::{self, At, KeyPath, Node, Origin, Span, Value};
use super::{Example, Model, cluster, layout, resolve, unused};
use crate::kube::{Objects, Omission};
use crate::source::{Diagnostic, Position, Result, Source, did_you_mean, disk};

/// A scenario with the files that it extends and the overrides that were made to it.
///
/// Clones are cheap, and share the traces and manifests that any of them has read.
///
/// ```
/// use throttlesim::scenario::Document;
///
/// let mut document = Document::load("list-flood")?;
/// document.set("apiserver.replicas=3")?;
/// assert_eq!(document.resolve()?.apiserver.weights.len(), 3);
/// # Ok::<(), throttlesim::source::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
pub struct Document {
    root: Node,
    inputs: Inputs,
    sealed: bool,
    memory_budget: MemoryBudget,
}

/// A `[reading]`. An edit of the scenario may have removed what it is about.
pub(crate) struct Read {
    pub about: String,
    pub model: Result<Model>,
}

impl Document {
    /// Reads a file, standard input for `-`, or a built-in scenario by its name.
    pub fn load(name: impl AsRef<Path>) -> Result<Self> {
        Self::from_origin(find(&name.as_ref().to_string_lossy(), Some(name.as_ref()))?)
    }

    /// Reads text whose paths are relative to `folder`. Without a folder it may name no file.
    pub fn from_text(name: &str, text: &str, folder: Option<&Path>) -> Result<Self> {
        let folder = folder.map(Path::to_path_buf);
        Self::from_origin(Origin { source: Source::new(name, text), folder, is_override: false })
    }

    /// A scenario whose files, each with its path, are not on disk yet.
    #[cfg(feature = "host")]
    pub(crate) fn unsaved(name: &str, text: &str, files: Vec<(String, String)>) -> Result<Self> {
        let mut document = Self::from_text(name, text, Some(Path::new("")))?;
        let files = files.into_iter().map(|(path, text)| (PathBuf::from(&path), Source::new(path, text)));
        document.inputs.unsaved = files.collect();
        Ok(document)
    }

    fn from_origin(origin: Origin) -> Result<Self> {
        let mut inputs = Inputs::default();
        let root = read_chain(origin, &mut inputs, &mut Vec::new());
        Ok(Self { root: inputs.origins.locate(root)?, inputs, sealed: false, memory_budget: MemoryBudget::UNLIMITED })
    }

    /// The file or built-in name that it was loaded from.
    pub fn name(&self) -> &str {
        self.inputs.origins.of(Span::default()).source.name()
    }

    /// From now on [`Document::set`] may name no file. For overrides that come from a web page.
    pub fn seal(&mut self) {
        self.sealed = true;
    }

    /// From now on [`Document::resolve`] refuses a scenario whose run would need more memory than this.
    pub fn limit_memory(&mut self, budget: MemoryBudget) {
        self.memory_budget = budget;
    }

    /// Applies `KEY=VALUE`. A value that is not TOML is a string, and a table is merged into the present one.
    /// Whether the key exists and its value makes sense shows in [`Document::resolve`].
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        self.set_by("--set", assignment)
    }

    /// The same, for an assignment that another `flag` made, and that errors should name.
    pub fn set_by(&mut self, flag: &str, assignment: &str) -> Result<()> {
        let place = self.add_override(flag, assignment);
        let patch = self.patch(assignment, &place);
        self.root.merge("", self.inputs.origins.locate(patch)?, &Lists::Replace);
        Ok(())
    }

    fn add_override(&mut self, name: &str, text: &str) -> impl Fn(Range<usize>) -> Span + use<> {
        let folder = (!self.sealed).then(PathBuf::new);
        self.inputs.origins.add(Origin { source: Source::new(name, text), folder, is_override: true })
    }

    fn patch(&self, assignment: &str, place: &dyn Fn(Range<usize>) -> Span) -> tree::Result<Node> {
        let (key, value) = assignment.split_once('=').ok_or_else(|| {
            place(0..assignment.len()).error("an override needs a value").help("write KEY=VALUE, as in duration=5m")
        })?;
        // A faulty `[cluster]` may be about to be mended.
        let tree = self.tree().unwrap_or_else(|_| self.root.clone());
        let (key, start) =
            (KeyPath::parse(key.trim_end(), &tree, name_length, place)?, assignment.len() - value.trim_start().len());
        if key.parts().next() == Some("extends") {
            return Err(place(0..start).error("`extends` cannot be overridden").help("run the other scenario instead"));
        }
        let value = Node::parse_value(value.trim(), &|bytes| place(start + bytes.start..start + bytes.end));
        key.patch(&tree, value, &Lists::Replace)
    }

    /// The value that a key has: as written, as `[cluster]` or the APF objects give it, or by default.
    pub fn get(&self, key: &str) -> Result<Option<toml::Value>> {
        let mut document = self.clone();
        let place = document.add_override("key", key);
        document.inputs.origins.locate(document.effective(key, &place))
    }

    fn effective(&self, key: &str, place: &dyn Fn(Range<usize>) -> Span) -> tree::Result<Option<toml::Value>> {
        let tree = self.tree()?;
        let key = KeyPath::parse(key, &tree, name_length, place)?;
        let mut scenario: Scenario = tree.decode()?;
        if key.parts().next() == Some("level") {
            scenario.level =
                resolve::objects(&scenario, &self.inputs)?.objects.levels().map(resolve::level_keys).collect();
        } else if let Some(written) = key.find(&tree).and_then(|node| node.inline().parse().ok()) {
            return Ok(Some(written));
        }
        let all = toml::Value::try_from(scenario).ok();
        let step = |value, part: &str| toml::Value::get(value, part).or_else(|| value.get(part.parse::<usize>().ok()?));
        Ok(all.as_ref().and_then(|all| key.parts().try_fold(all, step)).cloned())
    }

    /// Where a key is written, or else the nearest table that holds it.
    pub fn position(&self, key: &str) -> Option<Position> {
        let tree = self.tree().ok()?;
        let key = KeyPath::parse(key, &tree, name_length, &|_| Span::default()).ok()?;
        let written = key.parts().scan(&tree, |node, part| node.get(part).inspect(|&child| *node = child)).last()?;
        Some(self.inputs.origins.position(written.place()))
    }

    /// Applies a file or folder of manifests, or standard input for `-`, after the scenario's own: `-f`.
    pub fn apply_path(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        // A pipe can be read only once, so its text is kept.
        let manifest = if disk::is_folder(path) { File::Path(path.into()) } else { File::Text(Source::read(path)?) };
        self.inputs.last.push(manifest);
        Ok(())
    }

    /// Like [`Document::apply_path`], for text at hand.
    pub fn apply_text(&mut self, name: &str, manifests: &str) {
        self.inputs.last.push(File::Text(Source::new(name, manifests)));
    }

    /// Makes the manifests and overrides so far the base: what the cluster has now. Later ones are a change to it.
    #[doc(hidden)]
    pub fn make_base(&mut self) {
        self.inputs.base = std::mem::take(&mut self.inputs.last);
        self.inputs.base_ends = self.add_override("--base", "")(0..0);
    }

    /// The objects of the base that the later manifests leave out, and what that seems to mean.
    #[doc(hidden)]
    pub fn omitted(&self) -> Result<(Objects, Omission)> {
        let version = self.resolve()?.apiserver.version;
        let read = |files: &[File]| {
            files.iter().try_fold(Objects::default(), |mut all, file| -> Result<_> {
                all.apply(self.inputs.read_manifests(file, version)?.objects.clone());
                Ok(all)
            })
        };
        Ok(read(&self.inputs.base)?.omitted_by(&read(&self.inputs.last)?, version))
    }

    /// Deletes the objects that [`Document::omitted`] lists.
    #[doc(hidden)]
    pub fn prune(&mut self) {
        self.inputs.prunes = true;
    }

    /// Checks the scenario, and returns what a run takes.
    pub fn resolve(&self) -> Result<Model> {
        let model = self.tree().and_then(|tree| resolve::model(&tree.decode()?, &self.inputs, self.memory_budget));
        let mut model = self.inputs.origins.locate(model)?;
        model.unused_input.extend(unused::find(&self.root, &model));
        Ok(model)
    }

    /// The scenario as each `[reading]` has it.
    pub(crate) fn readings(&self) -> Result<Vec<Read>> {
        let tables = self.root.get("reading").map(Node::decode::<Named<Reading>>).transpose();
        let read = |(name, reading): (String, At<Reading>)| {
            let (mut document, flag) = (self.clone(), dotted_key(["reading", &name, "set"]));
            let set = reading.set.iter().try_for_each(|assignment| document.set_by(&flag, assignment));
            Read { about: reading.value.about, model: set.and_then(|()| document.resolve()) }
        };
        Ok(self.inputs.origins.locate(tables)?.into_iter().flatten().map(read).collect())
    }

    /// One scenario that gives the same results from any folder: `[cluster]` is expanded, the APF objects that differ
    /// from the defaults are inline, and traces have absolute paths.
    pub fn expanded(&self) -> Result<String> {
        let model = self.resolve()?;
        let tree = self.tree().and_then(|tree| self.inputs.make_portable(tree, &model.apiserver));
        Ok(layout::print(&self.inputs.origins.locate(tree)?))
    }

    fn tree(&self) -> tree::Result<Node> {
        cluster::expand(&self.root)
    }
}

/// The merged scenario as TOML, with its paths as they were written and without `-f`.
impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&layout::print(&self.root))
    }
}

/// The file at `path` if there is one, or else the built-in scenario `name`.
fn find(name: &str, path: Option<&Path>) -> Result<Origin> {
    let file = path.filter(|path| *path == "-" || (disk::exists(path) && !disk::is_folder(path)));
    let (source, folder) = match (file, Example::find(name)) {
        (Some(file), _) => (Source::read(file)?, Some(file.parent().unwrap_or(file).into())),
        (None, Some(example)) => (Source::new(name, example.text), None),
        (None, None) if path.is_some_and(disk::is_folder) => {
            return Err(Diagnostic::error(format!("{name} is a folder")).help("name the scenario's .toml file in it"));
        }
        (None, None) => {
            return Err(Diagnostic::error(format!("`{name}` is neither a file nor a built-in scenario"))
                .help("`throttlesim examples` lists the built-in ones")
                .maybe_help(did_you_mean(name, Example::names())));
        }
    };
    Ok(Origin { source, folder, is_override: false })
}

/// Parses a file and lays it over those that it extends. `chain` holds the files that led here.
fn read_chain(origin: Origin, inputs: &mut Inputs, chain: &mut Vec<PathBuf>) -> tree::Result<Node> {
    let source = origin.source.clone();
    let identity = origin.folder.as_ref().and_then(|_| disk::canonical(Path::new(source.name())));
    let place = inputs.origins.add(origin);
    let bytes = || inputs.origins.texts().flat_map(str::bytes);
    if bytes().count() > MAX_SCENARIO_BYTES || bytes().filter(|byte| b"{[.".contains(byte)).count() > MAX_TABLES {
        let (name, mebibytes) = (source.name(), MAX_SCENARIO_BYTES >> 20);
        let message = format!(
            "with {name}, the scenario has more than {mebibytes} MiB, or more than {MAX_TABLES} brackets and dots"
        );
        return Err(Diagnostic::error(message).help("move long lists into a trace file, or use `times`").into());
    }
    if chain.len() > MAX_DEPTH || identity.as_ref().is_some_and(|file| chain.contains(file)) {
        let message = format!("{} extends itself, or more than {MAX_DEPTH} files extend each other", source.name());
        return Err(Diagnostic::error(message).help("remove one `extends`").into());
    }
    chain.push(identity.unwrap_or_default());
    let mut root = Node::parse(source.text(), &place)?;
    let Some(extends) = root.remove("extends") else { return Ok(root) };
    let Value::Text(name) = &extends.value else {
        return Err(extends.span.error("`extends` takes one name").help("write a file or a built-in name in quotes"));
    };
    let base = find(name, inputs.path(name, extends.span).ok().as_deref());
    let mut base =
        base.map_err(Into::into).and_then(|base| read_chain(base, inputs, chain)).map_err(|e| extends.span.blame(e))?;
    base.merge("", root, &Lists::Append);
    Ok(base)
}
