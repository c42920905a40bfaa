//! Manifests that the server refuses, undoes or ignores.

use crate::kube::{AUTOUPDATE_ANNOTATION, EXEMPT, Objects};
use crate::lint::{Context, Rule, finding};
use crate::source::{Diagnostic, Severity};

pub(super) const INVALID_MANIFEST: Rule = Rule {
    code: "invalid-manifest",
    severity: Severity::Error,
    summary: "The apiserver would refuse the object",
    why: "The object has an unknown field, a value out of range, or an API version that this release no longer serves. \
          A client that skips strict validation loses unknown fields instead: `assuredConcurrencyShares` under `v1` \
          is dropped, and the level gets 30 shares.",
    fix: "Make the edit that the finding names. The other rules leave the object out until it is valid.",
    check: |context| context.input.manifests.refused.clone(),
};

pub(super) const REVERTED_EDIT: Rule = Rule {
    code: "reverted-edit",
    severity: Severity::Warning,
    summary: "A default APF object is edited, but the apiserver will undo the edit",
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
            let message =
                format!("`{name}` is a default APF object, so the apiserver will undo this edit within a minute");
            finding(
                origin.at("metadata.name"),
                message,
                format!("add the annotation `{AUTOUPDATE_ANNOTATION}: \"false\"`"),
            )
        })
        .collect()
}

pub(super) const APF_DISABLED: Rule = Rule {
    code: "apf-disabled",
    severity: Severity::Warning,
    summary: "A kube-apiserver container turns APF off",
    why: "Without APF the apiserver ignores every FlowSchema and priority level. It only counts the reads and the writes \
          in flight, so one busy client can take every place, and kubelets and leader elections then get 429 too.",
    fix: "Remove `--enable-priority-and-fairness=false`. If one client is throttled too much, give that client a \
          priority level of its own.",
    check: apf_disabled,
};

fn apf_disabled(context: &Context) -> Vec<Diagnostic> {
    let findings = context.containers().filter_map(|(name, _, container)| {
        // Aggregated API servers take the same flag, and often have good reason to set it.
        let mut names = [&container.name, &container.image].into_iter().chain(&container.command);
        let is_apiserver = names.any(|name| name.contains("kube-apiserver"));
        // A shell's script holds many flags in one argument. The last setting wins.
        let words = container.command.iter().flat_map(|argument| argument.split_whitespace());
        let (_, value) = words.filter_map(|word| word.split_once("enable-priority-and-fairness=")).next_back()?;
        let is_off = ["false", "f", "0"].contains(&value.trim_matches(['"', '\'']).to_lowercase().as_str());
        let message = format!("container {name} turns APF off, so no FlowSchema or priority level has any effect");
        let position = container.origin.at(if container.origin.has("args") { "args" } else { "command" });
        (is_apiserver && is_off).then(|| finding(position, message, "remove `--enable-priority-and-fairness=false`"))
    });
    findings.collect()
}
