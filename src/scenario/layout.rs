//! A scenario as TOML, laid out as people write it: a header for each thing, and its details inline.

use super::tree::{Node, Value};

pub(super) fn print(root: &Node) -> String {
    root.to_file(has_header)
}

fn has_header(path: &[&str], node: &Node) -> bool {
    match (path, &node.value) {
        (["change"], Value::Array(items)) => !items.is_empty() && items.iter().all(|item| item.entries().is_some()),
        (["workload", _, "task" | "informer" | "leader_election" | "node_lease"], Value::Table(_))
        | (["workload", _, "task" | "informer", _], Value::Table(_))
        | ([_] | ["level" | "reading" | "resource" | "webhook" | "workload", _], Value::Table(_)) => true,
        _ => false,
    }
}
