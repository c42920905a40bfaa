//! Telling Kustomize's own files from manifests. What they describe exists only once Kustomize has built it.

use std::path::Path;

use super::stream::Item;
use crate::source::yaml::Node;
use crate::source::{Diagnostic, Position, Result, Source};

/// The keys with which a kustomization edits objects, or brings in others.
const EDITING_KEYS: [&str; 7] =
    ["patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "components", "bases", "helmCharts"];

/// A kustomization need not give its `kind`, so its file's name counts too.
pub(super) fn is_kustomization(source: &Source, document: &Node) -> bool {
    let api_version = document.get("apiVersion").and_then(Node::text).unwrap_or_default();
    api_version.starts_with("kustomize.config.k8s.io/")
        || Path::new(source.name()).file_stem().is_some_and(|stem| stem == "kustomization")
}

/// Fails unless the kustomization only lists files beside it, which can be read as they are.
pub(super) fn check_plain(source: &Source, kustomization: &Node) -> Result<()> {
    let edits = EDITING_KEYS.iter().find_map(|key| kustomization.entry(key)).map(|(key, _)| key);
    let is_elsewhere = |resource: &&Node| {
        let path = resource.text().unwrap_or_default().trim_start_matches("./");
        path.contains('/') || Path::new(path).extension().is_none()
    };
    let elsewhere = kustomization.get("resources").and_then(|resources| resources.items().iter().find(is_elsewhere));
    match edits.or(elsewhere) {
        None => Ok(()),
        Some(node) => {
            Err(unbuilt("Kustomize must build these objects before they can be read", source.at(node.span())))
        }
    }
}

/// Fails for a JSON patch's operation.
pub(super) fn check_not_operation(source: &Source, node: &Node) -> Result<()> {
    if node.get("op").and(node.get("path")).is_some() {
        return Err(unbuilt("this is a JSON patch, not a Kubernetes object", source.at(node.span())));
    }
    Ok(())
}

/// Fails for a Deployment or the like that has neither a selector nor containers, as only a patch does.
pub(super) fn check_whole(item: &Item) -> Result<()> {
    let has = |path: &str| path.split('.').try_fold(&item.node, Node::get).is_some();
    let needs_selector = ["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"].contains(&item.kind.as_str());
    if needs_selector && has("spec") && !has("spec.selector") && !has("spec.template.spec.containers") {
        let message = format!("{} has no selector and no containers, so it seems to be a patch", item.label());
        return Err(unbuilt(&message, item.place_of("kind")));
    }
    Ok(())
}

fn unbuilt(message: &str, position: Position) -> Diagnostic {
    Diagnostic::error(message).at(position).help("pipe in the output of `kubectl kustomize FOLDER`, and pass `-f -`")
}
