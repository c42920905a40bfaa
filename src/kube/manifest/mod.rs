//! Manifests: read, defaulted and validated as kube-apiserver does under strict field validation, and printed.

mod field;
mod kustomize;
mod level;
mod names;
mod pod;
mod print;
mod schema;
mod stream;

use std::collections::BTreeSet;
use std::path::Path;

pub use print::AUTOUPDATE_ANNOTATION;

use self::field::read_object;
use self::stream::{Item, Role};
use super::{Objects, PodTemplate, PriorityLevel, Version};
use crate::source::{self, Diagnostic, Result, Source};

const V1: &str = "flowcontrol.apiserver.k8s.io/v1";
const V1BETA3: &str = "flowcontrol.apiserver.k8s.io/v1beta3";
/// Reading stops at this many problems.
const MAX_REFUSALS: usize = 10_000;

/// What some manifests hold, without the default objects. Of two objects with one kind and name, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    pub objects: Objects,
    pub workloads: Vec<PodTemplate>,
    /// Why the server would refuse the objects that are left out. Only [`Manifests::inspect`] leaves any.
    pub refused: Vec<Diagnostic>,
    /// The names of the levels among them.
    pub refused_levels: BTreeSet<String>,
    /// The kind and name of each object of a kind that was not wanted.
    pub skipped: Vec<String>,
}

/// The objects of one file or folder, and its name.
struct Input(String, Vec<Item>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Apf,
    ApfAndPods,
}

impl Manifests {
    /// Reads files, folders, or standard input for `-`. Each must hold an APF object or a pod template.
    pub fn read(paths: &[impl AsRef<Path>], version: Version) -> Result<Self> {
        Self::inspect(paths, version)?.accepted()
    }

    /// Like [`Manifests::read`], for text at hand.
    pub fn parse(source: &Source, version: Version) -> Result<Self> {
        Self::inspect_text(source, version)?.accepted()
    }

    /// Like [`Manifests::inspect`], for text at hand.
    pub fn inspect_text(source: &Source, version: Version) -> Result<Self> {
        Self::build(&[Input::parse(source)?], version, Wanted::ApfAndPods)
    }

    /// Like [`Manifests::read`], but an invalid object goes to `refused` and the rest are kept.
    pub fn inspect(paths: &[impl AsRef<Path>], version: Version) -> Result<Self> {
        Self::build(&Input::read_all(paths)?, version, Wanted::ApfAndPods)
    }

    /// Like [`Manifests::read`], but only APF objects are read, and each input must hold one.
    pub fn read_apf(paths: &[impl AsRef<Path>], version: Version) -> Result<Self> {
        Self::build(&Input::read_all(paths)?, version, Wanted::Apf)?.accepted()
    }

    /// Like [`Manifests::read_apf`], for text at hand.
    pub fn parse_apf(source: &Source, version: Version) -> Result<Self> {
        Self::build(&[Input::parse(source)?], version, Wanted::Apf)?.accepted()
    }

    fn accepted(mut self) -> Result<Self> {
        Diagnostic::all(self.refused.drain(..)).map(|()| self)
    }

    fn build(inputs: &[Input], version: Version, wanted: Wanted) -> Result<Self> {
        let all_items = inputs.iter().flat_map(|input| &input.1);
        let config_maps = all_items
            .filter(|item| item.kind == "ConfigMap")
            .filter_map(|item| Some(((item.metadata("namespace"), item.metadata("name")), item.node.get("data")?)))
            .collect();
        let mut manifests = Self::default();
        for input in inputs {
            let mut is_used = false;
            for item in &input.1 {
                if wanted == Wanted::ApfAndPods && item.role(version).is_ok_and(|role| role == Role::Pods) {
                    kustomize::check_whole(item)?;
                }
                let added = manifests.add(item, version, wanted, &config_maps);
                if added.is_err() && item.kind == PriorityLevel::KIND {
                    manifests.refused_levels.insert(item.metadata("name").into());
                }
                is_used |= !matches!(added, Ok(false));
                manifests.refused.extend(added.err().into_iter().flat_map(Diagnostic::into_parts));
                if manifests.refused.len() >= MAX_REFUSALS {
                    return manifests.accepted();
                }
            }
            if !is_used {
                return Err(input.nothing_usable(wanted));
            }
        }
        Ok(manifests)
    }

    /// Returns whether the object was of a wanted kind.
    fn add(&mut self, item: &Item, version: Version, wanted: Wanted, config_maps: &pod::ConfigMaps) -> Result<bool> {
        let (source, node, label) = (&item.source, &item.node, &item.label());
        match item.role(version)? {
            Role::Schema => {
                self.objects.apply_schema(read_object(source, node, label, |object| schema::read(object, version))?);
            }
            Role::Level => {
                self.objects.apply_level(read_object(source, node, label, |object| level::read(object, version))?);
            }
            Role::Pods if wanted == Wanted::ApfAndPods => {
                self.workloads
                    .push(read_object(source, node, label, |object| pod::read(object, &item.kind, config_maps))?);
            }
            Role::Pods | Role::Other => {
                self.skipped.push(label.clone());
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Objects {
    /// The APF objects of files, folders, or standard input for `-`, without the default ones. Each must hold one.
    pub fn read(paths: &[impl AsRef<Path>], version: Version) -> Result<Self> {
        Ok(Manifests::read_apf(paths, version)?.objects)
    }

    /// Like [`Objects::read`], for text at hand.
    pub fn parse(source: &Source, version: Version) -> Result<Self> {
        Ok(Manifests::parse_apf(source, version)?.objects)
    }

    /// The objects of a manifest, a List or an array. Problems have no position.
    pub fn from_json(manifests: &serde_json::Value, version: Version) -> Result<Self> {
        Self::parse(&Source::new("the manifest", manifests.to_string()), version).map_err(Diagnostic::without_positions)
    }
}

impl PriorityLevel {
    /// Checks a level that was built or edited in code, as the server would. Problems have no position.
    pub fn validate(&self, version: Version) -> Result<()> {
        // In a manifest 0 stands for the default, so the server's check would not see it.
        if self
            .queuing()
            .is_some_and(|queuing| [queuing.queues, queuing.hand_size, queuing.queue_length_limit].contains(&0))
        {
            let message = "the queues, hand size and queue length must each be at least 1";
            return Err(Diagnostic::error(format!("{} `{}`: {message}", Self::KIND, self.name)));
        }
        Objects::from_json(&self.to_manifest(), version).map(drop)
    }
}

impl Input {
    fn read_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        paths.iter().map(|path| Self::read(path.as_ref())).collect()
    }

    fn read(path: &Path) -> Result<Self> {
        let mut items = Vec::new();
        for file in source::files_in(path, &["yaml", "yml", "json"])? {
            items.extend(stream::items(&Source::read(file)?)?);
        }
        Ok(Self(source::display_name(path), items))
    }

    fn parse(source: &Source) -> Result<Self> {
        Ok(Self(source.name().into(), stream::items(source)?))
    }

    fn nothing_usable(&self, wanted: Wanted) -> Diagnostic {
        let what = match wanted {
            Wanted::Apf => "FlowSchema or PriorityLevelConfiguration",
            Wanted::ApfAndPods => "FlowSchema, PriorityLevelConfiguration or pod template",
        };
        let kinds: BTreeSet<_> = self.1.iter().map(|item| item.kind.as_str()).collect();
        let help = match Vec::from_iter(kinds).join(", ") {
            _ if source::disk::is_folder(Path::new(&self.0)) => {
                "only a folder's own .yaml, .yml and .json files are read, not its subfolders".into()
            }
            kinds if kinds.is_empty() => "it is empty: check the command that wrote it".into(),
            kinds => format!("it holds only {kinds}"),
        };
        Diagnostic::error(format!("{} holds no {what}", self.0)).help(help)
    }
}
