//! The tree as TOML, with headers for the tables that the caller chooses and all others inline.

use std::fmt::{self, Write};

use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

use super::{Node, Table, Value};

/// An array that is longer than this is broken into lines.
const WIDTH: usize = 100;

/// Whether the table, or array of tables, at a path gets a header.
pub(super) type HasHeader = fn(&[&str], &Node) -> bool;

impl Node {
    /// A root as a whole file.
    pub fn to_file(&self, has_header: HasHeader) -> String {
        let mut text = String::new();
        if let Some(table) = self.entries() {
            section(&mut text, &[], table, false, has_header).expect("a string takes any text");
        }
        text.trim_start().into()
    }
}

fn section(out: &mut String, path: &[&str], table: &Table, repeated: bool, has_header: HasHeader) -> fmt::Result {
    let entries = table.iter().map(|(key, node)| ([path, &[key.as_str()]].concat(), key, node));
    let (sections, pairs): (Vec<_>, Vec<_>) = entries.partition(|(path, _, node)| has_header(path, node));
    let header = path.iter().map(|part| toml_key(part)).collect::<Vec<_>>().join(".");
    if repeated {
        writeln!(out, "\n[[{header}]]")?;
    } else if !path.is_empty() && (sections.is_empty() || !pairs.is_empty()) {
        writeln!(out, "\n[{header}]")?;
    }
    for (_, key, node) in pairs {
        writeln!(out, "{} = {}", toml_key(key), broken_into_lines(node))?;
    }
    for (path, _, node) in sections {
        match &node.value {
            Value::Array(items) => {
                items
                    .iter()
                    .filter_map(Node::entries)
                    .try_for_each(|item| section(out, &path, item, true, has_header))?;
            }
            _ => node.entries().map_or(Ok(()), |table| section(out, &path, table, false, has_header))?,
        }
    }
    Ok(())
}

fn broken_into_lines(node: &Node) -> String {
    match (&node.value, node.inline()) {
        (Value::Array(items), text) if text.len() > WIDTH => {
            format!("[\n{}]", items.iter().map(|item| format!("  {},\n", item.inline())).collect::<String>())
        }
        (_, text) => text,
    }
}

impl Node {
    /// The value as it would follow `KEY =`.
    pub fn inline(&self) -> String {
        match &self.value {
            Value::Text(text) => text.to_toml_value(),
            Value::Number(text) => text.clone(),
            Value::Flag(flag) => flag.to_string(),
            Value::Array(items) => format!("[{}]", items.iter().map(Self::inline).collect::<Vec<_>>().join(", ")),
            Value::Table(table) if table.is_empty() => "{}".into(),
            Value::Table(table) => {
                let pairs = table.iter().map(|(key, node)| format!("{} = {}", toml_key(key), node.inline()));
                format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// One part of a key, in quotes if it needs them.
pub fn toml_key(name: &str) -> String {
    let key = TomlKeyBuilder::new(name);
    key.as_unquoted().unwrap_or(key.as_basic()).to_toml_key()
}

/// A TOML string in double quotes, on one line.
pub fn toml_string(text: impl ToString) -> String {
    TomlStringBuilder::new(&text.to_string()).as_basic().to_toml_value()
}
