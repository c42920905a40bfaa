//! What becomes of APF objects after they are applied: which edits the server undoes, and which objects a new version of
//! a manifest deletes.

use super::{AUTOUPDATE_ANNOTATION, CATCH_ALL, EXEMPT, Objects, Origin, Version};

/// What it means that some objects are in a base and not in the manifests that are applied to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    /// The manifests add to the base, as under `kubectl apply`.
    Keeps,
    /// The manifests are the base's next version, as under Helm or GitOps.
    Deletes,
    /// Either reading is likely.
    Ambiguous,
}

impl Objects {
    /// Whether these objects were read from a live cluster.
    pub fn is_dump(&self) -> bool {
        let mut origins = self.levels().map(|level| &level.origin).chain(self.schemas().map(|schema| &schema.origin));
        self.is_whole_cluster() || origins.any(|origin| origin.metadata("uid").is_some())
    }

    fn is_whole_cluster(&self) -> bool {
        [EXEMPT, CATCH_ALL].iter().all(|name| self.level(name).is_some() || self.schema(name).is_some())
    }

    /// Those of these objects that edit a default object in a way that the server would undo.
    ///
    /// The annotation `autoupdate-spec` decides. Where an object lacks it, `is_undone` is asked, and told whether the
    /// `present` object has it set to false. A default of another version is no edit: it comes from that version's dump.
    pub fn undone_edits(&self, present: &Self, version: Version, is_undone: impl Fn(bool) -> bool) -> Self {
        let defaults = Self::defaults(version);
        let mut edits = self.without(&self.without(&defaults)).changed_from(&defaults);
        if !edits.is_empty() {
            edits = Version::all().fold(edits, |edits, version| edits.changed_from(&Self::defaults(version)));
        }
        let is_held = |origin: &Origin| origin.annotation(AUTOUPDATE_ANNOTATION).map(|value| value == "false");
        let undone = |own: &Origin, now: Option<&Origin>| {
            is_held(own).map_or_else(|| is_undone(now.and_then(is_held) == Some(true)), |is_held| !is_held)
        };
        let mut found = Self::default();
        // The server leaves the exempt level's shares and lending alone.
        for level in edits.levels().filter(|level| level.name != EXEMPT) {
            if undone(&level.origin, present.level(&level.name).map(|now| &now.origin)) {
                found.apply_level(level.clone());
            }
        }
        for schema in edits.schemas() {
            if undone(&schema.origin, present.schema(&schema.name).map(|now| &now.origin)) {
                found.apply_schema(schema.clone());
            }
        }
        found
    }

    /// The objects of this base that `manifests` leave out and that a deletion would change, and what that means.
    pub fn omitted_by(&self, manifests: &Self, version: Version) -> (Self, Omission) {
        let defaults = Self::defaults(version);
        let omitted = self.without(manifests).changed_from(&defaults);
        let overlaps = |objects: &Self| objects.without(manifests) != *objects;
        let meaning = match self.is_dump() {
            _ if omitted.is_empty() => Omission::Keeps,
            true if self.is_whole_cluster() && manifests.is_whole_cluster() => Omission::Deletes,
            // One of the cluster's own objects may have been edited, or the file that made them may have lost another.
            true if overlaps(&self.without(&defaults)) => Omission::Ambiguous,
            true => Omission::Keeps,
            false if overlaps(self) => Omission::Deletes,
            false => Omission::Ambiguous,
        };
        (omitted, meaning)
    }
}
