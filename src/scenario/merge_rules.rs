//! How a later file or `--set` is laid over a scenario, where that is not simply key by key.

use super::tree::{MergeRules, Table, Value};

/// What happens to `manifests` and `[[change]]` when both sides of a merge have them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lists {
    Append,
    Replace,
}

/// Keys whose table is of one kind out of several, with the key that marks each kind. Without its row here,
/// a table that changes its kind would end up with the keys of both.
const KINDS: [(&[&str], &[&str]); 4] = [
    (&["arrival"], &["poisson", "every", "once", "closed", "trace", "watch"]),
    (
        &["cpu", "wait", "webhook", "think", "sync", "busy", "idle"],
        &["exponential", "uniform", "lognormal", "empirical", "column"],
    ),
    (&["cache"], &["hit_ratio", "keys"]),
    (&["shed"], &["latency", "qps"]),
];

impl MergeRules for Lists {
    fn appends(&self, name: &str) -> bool {
        *self == Self::Append && matches!(name, "manifests" | "change")
    }

    /// A table of another kind has nothing in common with the earlier one.
    fn replaces(&self, name: &str, earlier: &Table, later: &Table) -> bool {
        KINDS.iter().filter(|(names, _)| names.contains(&name)).any(|(_, kinds)| {
            let kind = |table: &Table| kinds.iter().find(|&&kind| table.contains_key(kind));
            kind(earlier).zip(kind(later)).is_some_and(|(earlier, later)| earlier != later)
        })
    }

    /// A `service_account` takes the place of a `user` and its `groups`, and the reverse.
    fn drop_superseded(&self, earlier: &mut Table, later: &Table) {
        let names = |table: &Table, key: &str| table.get(key).is_some_and(|node| matches!(node.value, Value::Text(_)));
        for (new, old) in [("service_account", "user"), ("user", "service_account")] {
            if names(later, new) && names(earlier, old) {
                earlier.retain(|key, _| key != old && key != "groups");
            }
        }
    }
}
