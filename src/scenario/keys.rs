//! A scenario's dotted keys, as `--set` takes them: writing one, and finding the names in one.

use super::tree::toml_key;

/// Joins names with dots, and quotes those that need it: `level."a.b".shares`.
pub fn dotted_key<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(toml_key).collect::<Vec<_>>().join(".")
}

/// The name of a resource or level may hold dots without quotes, as in `resource.leases.coordination.k8s.io.count`.
/// It reaches up to the key of its table.
pub(super) fn name_length(read: &[&str], remaining: &[&str]) -> Option<usize> {
    let is_unquoted_name = matches!(read, ["resource" | "level"]) && !remaining[0].contains('.');
    let own_key = remaining.iter().position(|&part| part == "namespace_watchers").unwrap_or(remaining.len() - 1);
    is_unquoted_name.then_some(own_key.max(1))
}
