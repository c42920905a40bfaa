//! The APF objects at the start. Later wins: the defaults, `manifests`, `[level]`, `--base`, `--base-set`, `-f`, `--set`.

use super::levels::edit_level;
use crate::kube::{Manifests, Objects, Version};
use crate::model::Given;
use crate::scenario::format::Scenario;
use crate::scenario::inputs::{File, Inputs};
use crate::scenario::tree::{Result, Span};
use crate::source::listed;

pub(crate) struct Applied {
    pub objects: Objects,
    /// The objects that the user added or changed, which requests are expected to reach.
    pub given: Given,
    /// What the manifests hold that changes nothing, as sentences.
    pub unused_input: Vec<String>,
}

pub(crate) fn objects(scenario: &Scenario, inputs: &Inputs) -> Result<Applied> {
    let version = scenario.apiserver.version.0;
    let mut applied =
        Applied { objects: Objects::defaults(version), given: Given::default(), unused_input: Vec::new() };
    for entry in &scenario.apiserver.manifests {
        // A scenario's manifests say what the cluster has, so an edit there is taken to have held unless it says otherwise.
        applied.add(&*inputs.manifests(entry, version)?, version, |_| false);
    }
    let base = applied.add_files(&inputs.base, inputs, version)?;
    if !inputs.base.is_empty() {
        applied.given = Given::default();
    }
    let last = applied.add_files(&inputs.last, inputs, version)?;
    let pruned = if inputs.prunes { base.listed.without(&last.listed) } else { Objects::default() };
    applied.objects = applied.objects.without(&pruned);
    applied.objects.apply(Objects::defaults(version).without(&applied.objects));
    for (name, keys) in &scenario.level {
        let counts = |span: Span| {
            let is_replaced = last.lasting.level(name).is_some() || pruned.level(name).is_some();
            match inputs.origins.of(span).is_override {
                true => !(is_replaced && span < inputs.base_ends),
                false => !is_replaced && base.lasting.level(name).is_none(),
            }
        };
        let Some(level) = applied.objects.level(name) else {
            if pruned.level(name).is_some() {
                continue;
            }
            return Err(keys.span.unknown("priority level", name, applied.objects.levels().map(|level| &level.name)));
        };
        let edited = edit_level(level.clone(), keys, counts, version)?;
        if (edited.kind, edited.borrowing_limit_percent) != (level.kind, level.borrowing_limit_percent) {
            applied.given.levels.insert(name.clone());
        }
        applied.objects.apply_level(edited);
    }
    Ok(applied)
}

/// The objects that some files hold, and those of them that the server would not undo.
#[derive(Default)]
struct Held {
    listed: Objects,
    lasting: Objects,
}

impl Applied {
    /// Applies files as `kubectl apply` does.
    fn add_files(&mut self, files: &[File], inputs: &Inputs, version: Version) -> Result<Held> {
        let mut all = Held::default();
        for file in files {
            let manifests = inputs.read_manifests(file, version)?;
            all.lasting.apply(self.add(&manifests, version, |is_held_now| !is_held_now));
            all.listed.apply(manifests.objects.clone());
        }
        Ok(all)
    }

    /// Returns the objects that last.
    ///
    /// `is_undone` says whether the server undoes an edit that has no annotation, given whether the present object's
    /// annotation keeps the server from updating it.
    fn add(&mut self, manifests: &Manifests, version: Version, is_undone: impl Fn(bool) -> bool) -> Objects {
        let undone = manifests.objects.undone_edits(&self.objects, version, is_undone);
        let objects = manifests.objects.without(&undone);
        if !objects.is_dump() {
            let changed = objects.changed_from(&self.objects);
            self.given.schemas.extend(changed.schemas().map(|schema| schema.name.clone()));
            self.given.levels.extend(changed.levels().map(|level| level.name.clone()));
        }
        let defaults = Objects::defaults(version);
        self.objects.apply(defaults.without(&defaults.without(&undone)));
        self.objects.apply(objects.clone());
        self.unused_input.extend(listed(undone.labels()).map(|objects| {
            format!(
                "The edit of {objects} was left out, because the apiserver would undo it within a minute. Give the object the \
                 annotation `{}: \"false\"`.",
                crate::kube::AUTOUPDATE_ANNOTATION
            )
        }));
        self.unused_input.extend(listed(&manifests.skipped).map(|objects| {
            format!(
                "Only APF objects are read from manifests, so these were left out: {objects}. To change a container, set the \
                 keys of its workload's `cpu` table."
            )
        }));
        objects
    }
}
