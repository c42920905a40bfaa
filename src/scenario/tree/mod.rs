//! A TOML tree in which every value remembers where it was written, so that positions survive merging and editing.

mod decode;
mod key;
mod place;
mod print;

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) use decode::{At, OrNone, refuse};
pub(super) use key::KeyPath;
pub(super) use place::{Fault, Origin, Origins, Result, Span};
pub use print::{toml_key, toml_string};

use crate::source::{Diagnostic, paste};

pub(super) type Table = IndexMap<String, Node>;

/// A value and its place. Clones share their tables and arrays until one is edited.
#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// Of the key that names it, or else of the value.
    pub key: Span,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    /// Kept as written, since the version `1.30` is not `1.3`.
    Number(String),
    Flag(bool),
    Array(Arc<Vec<Node>>),
    Table(Arc<Table>),
}

/// The exceptions that a file format makes to [`Node::merge`]. `name` is the key of the two values that meet.
pub trait MergeRules {
    /// Whether the later array is added to the earlier one.
    fn appends(&self, name: &str) -> bool;
    /// Whether the later table takes the earlier one's place, whole.
    fn replaces(&self, name: &str, earlier: &Table, later: &Table) -> bool;
    /// Removes the earlier keys that later keys of other names stand in for.
    fn drop_superseded(&self, earlier: &mut Table, later: &Table);
}

impl Node {
    pub fn new(value: Value, span: Span) -> Self {
        Self { value, key: span, span }
    }

    pub fn table(entries: impl IntoIterator<Item = (String, Self)>, span: Span) -> Self {
        Self::new(Value::Table(Arc::new(entries.into_iter().collect())), span)
    }

    /// Parses a whole file. `place` turns a range of its bytes into a span.
    pub fn parse(text: &str, place: &dyn Fn(Range<usize>) -> Span) -> Result<Self> {
        let root = DeTable::parse(text).map_err(|error| {
            let bytes = error.span().unwrap_or(0..0);
            let start = text[..text.floor_char_boundary(bytes.start)].rfind('\n').map_or(0, |at| at + 1);
            let line = text[start..].lines().next().unwrap_or_default();
            let help = syntax_remedy(error.message(), line);
            place(bytes).blame(Diagnostic::error(format!("invalid TOML: {}", error.message())).maybe_help(help))
        })?;
        Ok(Self::convert(Spanned::new(0..0, DeValue::Table(root.into_inner())), place))
    }

    /// Parses one value. What is not TOML is a string.
    pub fn parse_value(text: &str, place: &dyn Fn(Range<usize>) -> Span) -> Self {
        match DeValue::parse(text) {
            Ok(value) => Self::convert(value, place),
            Err(_) => Self::new(Value::Text(text.into()), place(0..text.len())),
        }
    }

    fn convert(parsed: Spanned<DeValue>, place: &dyn Fn(Range<usize>) -> Span) -> Self {
        let span = place(parsed.span());
        let value = match parsed.into_inner() {
            DeValue::String(text) => Value::Text(text.into()),
            DeValue::Datetime(time) => Value::Text(time.to_string()),
            DeValue::Boolean(flag) => Value::Flag(flag),
            DeValue::Float(number) => Value::Number(number.to_string()),
            DeValue::Integer(number) => Value::Number(
                i128::from_str_radix(number.as_str(), number.radix()).map_or(number.to_string(), |n| n.to_string()),
            ),
            DeValue::Array(items) => {
                Value::Array(Arc::new(items.into_iter().map(|item| Self::convert(item, place)).collect()))
            }
            DeValue::Table(table) => {
                let entry = |(key, value): (Spanned<_>, _)| {
                    let node = Self { key: place(key.span()), ..Self::convert(value, place) };
                    (String::from(key.into_inner()), node)
                };
                return Self::table(table.into_iter().map(entry), span);
            }
        };
        Self::new(value, span)
    }

    pub fn entries(&self) -> Option<&Table> {
        if let Value::Table(table) = &self.value { Some(table) } else { None }
    }

    /// A table's entry, or an array's element by its index.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Table(table) => table.get(key),
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        match &mut self.value {
            Value::Table(table) => Arc::make_mut(table).get_mut(key),
            Value::Array(items) => Arc::make_mut(items).get_mut(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// All values at a path in which `*` stands for every name or index.
    pub fn select(&mut self, path: &[&str]) -> Vec<&mut Self> {
        let Some((&first, rest)) = path.split_first() else { return vec![self] };
        let children: Vec<_> = match &mut self.value {
            Value::Table(table) => {
                let entries = Arc::make_mut(table).iter_mut();
                entries.filter(|(name, _)| first == "*" || first == *name).map(|(_, node)| node).collect()
            }
            Value::Array(items) => Arc::make_mut(items).iter_mut().collect(),
            _ => Vec::new(),
        };
        children.into_iter().flat_map(|child| child.select(rest)).collect()
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        if let Value::Table(table) = &mut self.value { Arc::make_mut(table).shift_remove(key) } else { None }
    }

    /// Lays `later` over this value, which `name` names. Tables merge key by key; anything else replaces.
    pub fn merge(&mut self, name: &str, later: Self, rules: &impl MergeRules) {
        match (&mut self.value, &later.value) {
            (Value::Array(items), Value::Array(more)) if rules.appends(name) => {
                Arc::make_mut(items).extend(more.iter().cloned())
            }
            (Value::Table(table), Value::Table(more)) if !rules.replaces(name, table, more) => {
                let table = Arc::make_mut(table);
                rules.drop_superseded(table, more);
                for (key, node) in more.iter() {
                    match table.get_mut(key) {
                        Some(earlier) => earlier.merge(key, node.clone(), rules),
                        None => _ = table.insert(key.clone(), node.clone()),
                    }
                }
            }
            _ => *self = later,
        }
    }
}

/// `line` is the one that the error is in.
fn syntax_remedy(message: &str, line: &str) -> Option<String> {
    let remedy = if let Some(remedy) = paste::no_break_space(line).map(|(_, remedy)| remedy).or(paste::fence(line)) {
        remedy
    } else if line.contains(['“', '”', '‘', '’']) {
        "this line has curly quotes, as web pages have; type plain ones"
    } else if line.starts_with("apiVersion:") || line.starts_with("---") {
        "this looks like a manifest: give a scenario first, and the manifest with -f"
    } else if message.contains("must be quoted") {
        "durations and sizes are strings, such as \"10s\""
    } else {
        return None;
    };
    Some(remedy.into())
}
