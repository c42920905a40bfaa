//! Manifests that the server refuses or undoes.

use crate::kube::{AUTOUPDATE_ANNOTATION, EXEMPT, Objects};
use crate::lint::{Context, Rule, finding};
use crate::source::{Diagnostic, Severity};

pub(super) const INVALID_MANIFEST: Rule = Rule {
    code: "invalid-manifest",
    severity: Severity::Error,
    summary: "The server would refuse the object",
    why: "The object has an unknown field, a value out of range, or an API version that this release no longer serves. \
          A client that skips strict validation loses unknown fields instead: `assuredConcurrencyShares` under `v1` \
          is dropped, and the level gets 30 shares.",
    fix: "Make the edit that the finding names. The other rules leave the object out until it is valid.",
    check: |context| context.input.manifests.refused.clone(),
};

pub(super) const REVERTED_EDIT: Rule = Rule {
    code: "reverted-edit",
    severity: Severity::Warning,
    summary: "A default object is edited, but the server will undo it",
    why: "Once a minute the server restores the spec of each default object whose `apf.kubernetes.io/autoupdate-spec` \
          annotation is `true`, as it is from the start. `kubectl apply` leaves that annotation alone unless the \
          manifest sets it.",
    fix: "Set the annotation to `\"false\"`, which also keeps upgrades from changing the object. Or leave the default \
          as it is, and add an object of your own.",
    check: reverted_edit,
};

fn reverted_edit(context: &Context) -> Vec<Diagnostic> {
    let defaults = Objects::defaults(context.input.version);
    let edited = context.own.changed_from(&defaults);
    let levels = edited.levels().filter(|level| level.name != EXEMPT && defaults.level(&level.name).is_some());
    let schemas = edited.schemas().filter(|schema| defaults.schema(&schema.name).is_some());
    let objects =
        levels.map(|level| (&level.name, &level.origin)).chain(schemas.map(|schema| (&schema.name, &schema.origin)));
    objects
        .filter(|(_, origin)| origin.is_known() && origin.annotation(AUTOUPDATE_ANNOTATION) != Some("false"))
        .map(|(name, origin)| {
            let message = format!("`{name}` is a default object, and the server will undo this edit within a minute");
            finding(
                origin.at("metadata.name"),
                message,
                format!("add the annotation `{AUTOUPDATE_ANNOTATION}: \"false\"`"),
            )
        })
        .collect()
}
