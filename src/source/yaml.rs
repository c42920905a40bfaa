//! YAML and JSON as a tree that remembers its positions. Plain scalars mean what they do to kubectl (YAML 1.1).

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, options};

use super::{Diagnostic, Result, Source, paste};

/// The most values in one file, counting each alias as a copy.
const MAX_VALUES: usize = 4_000_000;
/// The most values that aliases may stand for in one file.
const MAX_ALIASED_VALUES: usize = 500_000;
/// A long string counts as one value for each so many bytes.
const BYTES_PER_VALUE: usize = 64;
const MAX_DEPTH: usize = 128;

/// A value and where it was written. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    span: Range<u32>,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    /// As written, so that `0.50` loses nothing.
    Number(Arc<str>),
    Text(Arc<str>),
    List(Arc<[Node]>),
    /// In order, repeated keys included.
    Map(Arc<[(Node, Node)]>),
}

impl Node {
    /// The bytes of a scalar, or the start of a list or map.
    pub fn span(&self) -> Range<usize> {
        self.span.start as usize..self.span.end as usize
    }

    /// The bytes to point at for this value under its key: both for a scalar, else the key alone.
    pub fn span_with(&self, key: &Node) -> Range<usize> {
        let is_scalar = matches!(self.value, Value::Bool(_) | Value::Number(_) | Value::Text(_));
        key.span().start..if is_scalar { self.span().end.max(key.span().end) } else { key.span().end }
    }

    /// A string or a number, as written.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// A key and its value. Of a repeated key, the last counts.
    pub fn entry(&self, key: &str) -> Option<&(Node, Node)> {
        self.entries().iter().rev().find(|(name, _)| name.text() == Some(key))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|(_, value)| value)
    }

    /// The value of a number that has no fraction.
    pub fn integer(&self) -> Option<i64> {
        let Value::Number(text) = &self.value else { return None };
        number(text).filter(|value| value.fract() == 0.0).map(|value| value as i64)
    }
}

/// The documents of a YAML stream, or the values of a JSON one, without those that are empty.
pub fn documents(source: &Source) -> Result<Vec<Node>> {
    let mut builder =
        Builder { source, documents: Vec::new(), open: Vec::new(), anchors: HashMap::new(), values: 0, aliased: 0 };
    match json_values(source.text()) {
        Some(values) => values.into_iter().try_for_each(|value| builder.read(value))?,
        None => builder.read(0..source.text().len())?,
    }
    builder.documents.retain(|document| !matches!(document.value, Value::Null));
    Ok(builder.documents)
}

/// JSON objects may follow one another, as `jq` prints them, with none of the `---` that YAML needs.
fn json_values(text: &str) -> Option<Vec<Range<usize>>> {
    let mut stream = serde_json::Deserializer::from_str(text.trim_start().starts_with('{').then_some(text)?)
        .into_iter::<IgnoredAny>();
    let mut values: Vec<Range<usize>> = Vec::new();
    while let Some(value) = stream.next() {
        value.ok().filter(|_| values.len() < MAX_VALUES)?;
        values.push(values.last().map_or(0, |last| last.end)..stream.byte_offset());
    }
    Some(values)
}

struct Builder<'a> {
    source: &'a Source,
    documents: Vec<Node>,
    open: Vec<Collection>,
    anchors: HashMap<usize, Measured>,
    values: usize,
    aliased: usize,
}

/// A list or map whose end is still to come.
struct Collection {
    span: Range<u32>,
    anchor: usize,
    children: Vec<Node>,
    values_before: usize,
    depth: usize,
}

/// A node with the size that it would have if its aliases were copies.
#[derive(Clone)]
struct Measured {
    node: Node,
    values: usize,
    depth: usize,
}

impl Builder<'_> {
    fn read(&mut self, bytes: Range<usize>) -> Result<()> {
        let offset = |marker: &Marker| bytes.start + marker.byte_offset().unwrap_or(0);
        let options = options! { emit_comments: false };
        for event in Parser::new_from_str_with_options(&self.source.text()[bytes.clone()], options) {
            let (event, span) = event.map_err(|error| self.syntax_error(&error, offset(error.marker())))?;
            let span = offset(&span.start) as u32..offset(&span.end) as u32;
            self.handle(event, span.clone())
                .map_err(|error| error.at(self.source.at(span.start as usize..span.end as usize)))?;
        }
        Ok(())
    }

    fn handle(&mut self, event: Event, span: Range<u32>) -> Result<()> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let values = 1 + value.len() / BYTES_PER_VALUE;
                let value = if is_text { Value::Text(value.into()) } else { plain(&value) };
                self.values += values;
                self.add(Measured { node: Node { value, span }, values, depth: 0 }, anchor_id)
            }
            Event::SequenceStart { anchor_id: anchor, .. } | Event::MappingStart { anchor_id: anchor, .. } => {
                self.open.push(Collection { span, anchor, children: Vec::new(), values_before: self.values, depth: 0 });
                self.values += 1;
                self.check_limits(0)
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Value::List(items.into()))),
            Event::MappingEnd { .. } => self.close(map),
            Event::Alias { anchor_id, .. } => {
                let copy = self.anchors.get(&anchor_id).cloned();
                let copy =
                    copy.ok_or_else(|| Diagnostic::error("this alias is inside the value that it stands for"))?;
                self.values += copy.values;
                self.aliased += copy.values;
                self.add(copy, 0)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, build: fn(Vec<Node>) -> Result<Value>) -> Result<()> {
        let Collection { span, anchor, children, values_before, depth } =
            self.open.pop().expect("the parser pairs ends with starts");
        let node = Node { value: build(children)?, span };
        self.add(Measured { node, values: self.values - values_before, depth: depth + 1 }, anchor)
    }

    fn add(&mut self, measured: Measured, anchor: usize) -> Result<()> {
        self.check_limits(measured.depth)?;
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(measured.depth);
                parent.children.push(measured.node);
            }
            None => self.documents.push(measured.node),
        }
        Ok(())
    }

    fn check_limits(&self, depth: usize) -> Result<()> {
        let excess = if self.open.len() + depth > MAX_DEPTH {
            format!("is nested more than {MAX_DEPTH} deep")
        } else if self.aliased.max(self.anchors.len()) > MAX_ALIASED_VALUES {
            format!("has anchors or aliases for more than {MAX_ALIASED_VALUES} values")
        } else if self.values > MAX_VALUES {
            format!("holds more than {MAX_VALUES} values")
        } else {
            return Ok(());
        };
        Err(Diagnostic::error(format!("{} {excess}", self.source.name())))
    }

    fn syntax_error(&self, error: &ScanError, at: usize) -> Diagnostic {
        let text = self.source.text();
        let is_near = |space: usize| text[space..].lines().take(2).map(str::len).sum::<usize>() >= at - space;
        let space = paste::no_break_space(&text[..text.floor_char_boundary(at)]).filter(|&(space, _)| is_near(space));
        let (at, cause) = match space.or(paste::fence(text).map(|remedy| (at, remedy))) {
            Some((at, remedy)) => (at, remedy.into()),
            _ if text.lines().any(|line| line.trim_start().starts_with("// ")) && text.trim_end().ends_with('}') => {
                (at, format!("{}; JSON has no `//` comments", error.info()))
            }
            _ => (at, error.info()),
        };
        Diagnostic::error(format!("not valid YAML or JSON: {cause}")).at(self.source.at(at..at))
    }
}

/// Pairs keys with values. Entries merged in through `<<` yield to the map's own, and to earlier merged ones.
fn map(children: Vec<Node>) -> Result<Value> {
    if children.iter().step_by(2).any(|key| matches!(key.value, Value::List(_) | Value::Map(_))) {
        return Err(Diagnostic::error("the map that ends here has a list or a map for a key"));
    }
    let mut children = children.into_iter();
    let pairs = std::iter::from_fn(|| children.next().zip(children.next()));
    let (merges, mut entries): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key.text() == Some("<<"));
    if !merges.is_empty() {
        let mut taken: HashSet<_> = entries.iter().map(|(key, _)| key.text()).collect();
        let maps = merges.iter().flat_map(|(_, value)| std::iter::once(value).chain(value.items()));
        let merged: Vec<_> =
            maps.flat_map(Node::entries).filter(|(key, _)| taken.insert(key.text())).cloned().collect();
        entries.extend(merged);
    }
    Ok(Value::Map(entries.into()))
}

fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Value::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ if number(text).is_some() => Value::Number(text.into()),
        _ => Value::Text(text.into()),
    }
}

fn number(text: &str) -> Option<f64> {
    let (sign, digits) =
        text.strip_prefix('-').map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |rest| (-1.0, rest));
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let digits = digits.replace('_', "");
    let in_radix = |(prefix, radix)| u64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok();
    let integer = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(in_radix);
    let value = integer.map(|integer| integer as f64).or_else(|| digits.parse().ok())?;
    value.is_finite().then_some(sign * value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<Node>> {
        documents(&Source::new("test", text))
    }

    #[test]
    fn plain_scalars_are_read_as_kubectl_reads_them() {
        let list = read("[010, 0x10, 1_000, 30.0, 1e2, -1, '5', 1.5, 500m, no]").unwrap().remove(0);
        let integers: Vec<_> = list.items().iter().map(Node::integer).collect();
        assert_eq!(integers, [Some(8), Some(16), Some(1000), Some(30), Some(100), Some(-1), None, None, None, None]);
        assert!(matches!(list.items()[9].value, Value::Bool(false)));
    }

    #[test]
    fn merged_entries_yield_to_a_maps_own() {
        let document = read("a: &a {p: 1, q: 2}\nb: {q: 3, <<: *a}").unwrap().remove(0);
        assert_eq!(["p", "q"].map(|key| document.get("b").unwrap().get(key).unwrap().integer()), [Some(1), Some(3)]);
    }

    #[test]
    fn json_values_may_follow_one_another() {
        let documents = read("{\"a\": \"\\ud83d\\ude00\\/\"}\n{\n\t\"a\":2}").unwrap();
        assert_eq!(documents[0].get("a").unwrap().text(), Some("😀/"));
        assert_eq!(documents[1].get("a").unwrap().span(), 31..32);
    }

    #[test]
    fn alias_bombs_and_deep_nesting_are_refused() {
        let doubling: String = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        let chain: String = (1..200).map(|n| format!("- &a{n} [*a{}]\n", n - 1)).collect();
        for (text, cause) in [
            (format!("- &a0 x\n{doubling}"), "aliases"),
            (format!("- &a0 x\n{chain}"), "nested"),
            (format!("[&a {}, {}]", "x".repeat(1 << 20), "*a, ".repeat(40)), "aliases"),
            ("- ".repeat(200), "nested"),
            ("&a [*a]".into(), "inside"),
        ] {
            assert!(read(&text).unwrap_err().message.contains(cause), "{cause}");
        }
    }
}
