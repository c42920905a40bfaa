//! Typed access to the fields of one object. A problem is noted and reading goes on, so that all are found at once.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use crate::kube::Origin;
use crate::source::yaml::{Node, Value};
use crate::source::{Diagnostic, Result, Source, did_you_mean};

/// The largest integer that a field holds.
pub(super) const INT32_MAX: u32 = i32::MAX.unsigned_abs();
const MAX_PROBLEMS: usize = 20;

/// Reads one object, and fails with all that was wrong with it. Each message starts with `label`.
pub(super) fn read_object<T>(source: &Source, node: &Node, label: &str, read: impl FnOnce(Field) -> T) -> Result<T> {
    let object = Object { source, label, problems: RefCell::default() };
    let value = read(Field { object: &object, key: "", node: Some(node), span: (node.span().start, node.span().end) });
    Diagnostic::all(object.problems.into_inner()).map(|()| value)
}

struct Object<'a> {
    source: &'a Source,
    label: &'a str,
    problems: RefCell<Vec<Diagnostic>>,
}

/// A field, written or not. To the server, a null one is not written.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    object: &'a Object<'a>,
    pub key: &'a str,
    node: Option<&'a Node>,
    /// Its own place, or its nearest written ancestor's.
    span: (usize, usize),
}

impl<'a> Field<'a> {
    pub(super) fn is_set(self) -> bool {
        self.node.is_some()
    }

    /// Whether nothing is wrong with the object so far.
    pub(super) fn all_valid(self) -> bool {
        self.object.problems.borrow().is_empty()
    }

    pub(super) fn origin(self) -> Origin {
        self.node.map_or_else(Origin::default, |node| Origin::new(self.object.source, node))
    }

    pub(super) fn get(self, key: &'a str) -> Self {
        match self.node.and_then(|node| node.entry(key)) {
            Some((name, value)) => self.child(key, value, value.span_with(name)),
            None => Self { key, node: None, ..self },
        }
    }

    /// The field at the end of a dotted path.
    pub(super) fn path(self, path: &'a str) -> Self {
        path.split('.').fold(self, Self::get)
    }

    /// The given fields of a map that may have no others, as under the server's strict validation.
    pub(super) fn fields<const N: usize>(self, keys: [&'a str; N]) -> [Self; N] {
        self.allow_only(&keys);
        keys.map(|key| self.get(key))
    }

    pub(super) fn allow_only(self, keys: &[&str]) {
        let mut seen = HashSet::new();
        for entry in self.entries() {
            if !keys.contains(&entry.key) {
                let allowed = || format!("the fields here are {}", keys.join(", "));
                let help = renamed(entry.key).or_else(|| did_you_mean(entry.key, keys)).unwrap_or_else(allowed);
                entry.refuse_with(format_args!("unknown field `{}`", entry.key), help);
            } else if !seen.insert(entry.key) {
                entry.refuse_with(
                    format_args!("`{}` is given twice", entry.key),
                    "keep one; between two objects, put `---`",
                );
            }
        }
    }

    pub(super) fn entries(self) -> impl Iterator<Item = Self> {
        let entries = self.typed("a map of fields", |node| matches!(node.value, Value::Map(_)).then(|| node.entries()));
        entries
            .unwrap_or_default()
            .iter()
            .map(move |(key, value)| self.child(key.text().unwrap_or("?"), value, value.span_with(key)))
    }

    pub(super) fn items(self) -> impl Iterator<Item = Self> + Clone {
        let items = self.typed("a list", |node| matches!(node.value, Value::List(_)).then(|| node.items()));
        items.unwrap_or_default().iter().map(move |item| self.child(self.key, item, item.span()))
    }

    /// A string, empty if it is not written.
    pub(super) fn text(self) -> &'a str {
        self.typed("a string", |node| if let Value::Text(text) = &node.value { Some(&**text) } else { None })
            .unwrap_or("")
    }

    /// A string or a number as written. Anything else gives `None`, and is not refused.
    pub(super) fn scalar(self) -> Option<&'a str> {
        self.node?.text()
    }

    /// A string that is not empty.
    pub(super) fn required_text(self) -> &'a str {
        let text = self.text();
        if text.is_empty() {
            self.refuse(format_args!("`{}` is required", self.key));
        }
        text
    }

    /// One of some words.
    pub(super) fn one_of(self, words: &[&str]) -> &'a str {
        let word = self.text();
        if !words.contains(&word) {
            let help = did_you_mean(word, words).unwrap_or_else(|| format!("use one of {}", words.join(", ")));
            let problem = if word.is_empty() { "is required".into() } else { format!("cannot be `{word}`") };
            self.refuse_with(format_args!("`{}` {problem}", self.key), help);
        }
        word
    }

    /// A string or a number, such as a quantity, through its parser.
    pub(super) fn parsed<T>(self, parse: fn(&str) -> Result<T>) -> Option<T> {
        parse(self.typed("a string or a number", Node::text)?).map_err(|problem| self.note(problem)).ok()
    }

    pub(super) fn flag(self) -> bool {
        self.typed("true or false", |node| if let Value::Bool(flag) = node.value { Some(flag) } else { None })
            .unwrap_or(false)
    }

    pub(super) fn any_integer(self) -> Option<i64> {
        self.typed("an integer", Node::integer)
    }

    pub(super) fn integer(self, range: RangeInclusive<u32>) -> Option<u32> {
        let written = self.any_integer()?;
        let value = u32::try_from(written).ok().filter(|value| range.contains(value));
        if value.is_none() {
            let (low, high) = range.into_inner();
            let bounds = if high == INT32_MAX && written < 0 {
                format!("at least {low}")
            } else {
                format!("from {low} to {high}")
            };
            self.refuse(format_args!("`{}` must be {bounds}, not {written}", self.key));
        }
        value
    }

    /// An integer from 1 to `max`. The server takes 0 for not written.
    pub(super) fn positive(self, max: u32) -> Option<u32> {
        self.node.filter(|node| node.integer() != Some(0)).and_then(|_| self.integer(1..=max))
    }

    pub(super) fn forbid(self, reason: impl Display) {
        if self.is_set() {
            self.refuse_with(format_args!("`{}` is not allowed {reason}", self.key), "remove it");
        }
    }

    pub(super) fn refuse(self, message: impl Display) {
        self.note(Diagnostic::error(message.to_string()));
    }

    pub(super) fn refuse_with(self, message: impl Display, help: impl Into<String>) {
        self.note(Diagnostic::error(message.to_string()).help(help));
    }

    /// Keeps the first problem of each place: later ones follow from it.
    fn note(self, mut problem: Diagnostic) {
        let position = self.object.source.at(self.span.0..self.span.1);
        let mut problems = self.object.problems.borrow_mut();
        let mut places = problems.iter().flat_map(|known| &known.position);
        if problems.len() < MAX_PROBLEMS && !places.any(|place| place.span() == position.span()) {
            problem.message = format!("{}: {}", self.object.label, problem.message);
            problems.push(problem.at(position));
        }
    }

    fn child(self, key: &'a str, node: &'a Node, span: Range<usize>) -> Self {
        Self {
            key,
            node: Some(node).filter(|node| !matches!(node.value, Value::Null)),
            span: (span.start, span.end),
            ..self
        }
    }

    fn typed<T>(self, expected: &str, read: impl FnOnce(&'a Node) -> Option<T>) -> Option<T> {
        let node = self.node?;
        let value = read(node);
        if value.is_none() {
            let (found, help) = match (&node.value, expected) {
                (Value::Bool(_), "a string") => ("a boolean", Some("put it in quotes")),
                (Value::Number(_), "a string") => ("a number", Some("put it in quotes")),
                (Value::Text(_), "a list") => ("a string", Some("put it in square brackets")),
                (Value::Text(_), _) => {
                    ("a string", (expected != "a map of fields").then_some("write it with no quotes and no unit"))
                }
                (Value::Number(text), _) => (&**text, None),
                (Value::Bool(_) | Value::Null, _) => ("a boolean", None),
                (Value::List(_), _) => ("a list", None),
                (Value::Map(_), _) => ("a map", None),
            };
            let problem = Diagnostic::error(format!("`{}` must be {expected}, not {found}", self.key));
            self.note(problem.maybe_help(help.map(Into::into)));
        }
        value
    }
}

fn renamed(key: &str) -> Option<String> {
    (key == "assuredConcurrencyShares").then(|| {
        "rename it `nominalConcurrencyShares`; without strict validation the server drops it, and the level gets 30 shares".into()
    })
}
