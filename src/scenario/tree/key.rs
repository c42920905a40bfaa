//! Dotted keys, as `--set` takes them: `workload.app.task.sync.steps.0.cpu`.

use std::ops::Range;

use super::{MergeRules, Node, Result, Span, Value};

/// As deep as TOML itself may nest.
const MAX_PARTS: usize = 80;

/// Given the names read so far and the parts that remain, how many of those parts make up the next name, if the file
/// format says so.
pub(super) type NameLength = fn(&[&str], &[&str]) -> Option<usize>;

/// The names and indexes that lead to a value.
#[derive(Debug)]
pub(crate) struct KeyPath(Vec<(String, Span)>);

impl KeyPath {
    /// Reads a key. Any name that `root` has may hold dots without quotes, and so may those that `name_length` knows.
    pub(crate) fn parse(
        text: &str,
        root: &Node,
        name_length: NameLength,
        place: &dyn Fn(Range<usize>) -> Span,
    ) -> Result<Self> {
        let parts = split(text).filter(|parts| parts.len() <= MAX_PARTS).ok_or_else(|| {
            place(0..text.len())
                .error(format!("`{text}` is not a key"))
                .help("join names and indexes with dots, as in workload.app.task.sync.steps.0.cpu")
        })?;
        let (mut key, mut rest, mut node) = (Vec::<(String, Span)>::new(), &parts[..], Some(root));
        while !rest.is_empty() {
            let name = |count: usize| rest[..count].iter().map(|part| part.0).collect::<Vec<_>>().join(".");
            let exists = |&count: &usize| node.is_some_and(|node| node.get(&name(count)).is_some());
            let read: Vec<_> = key.iter().map(|(name, _)| name.as_str()).collect();
            let remaining: Vec<_> = rest.iter().map(|part| part.0).collect();
            let by_format = name_length(&read, &remaining).filter(|_| !exists(&rest.len()));
            let count = by_format.or_else(|| (1..=rest.len()).rfind(exists)).unwrap_or(1);
            node = node.and_then(|node| node.get(&name(count)));
            key.push((name(count), place(rest[0].1.start..rest[count - 1].1.end)));
            rest = &rest[count..];
        }
        Ok(Self(key))
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(part, _)| part.as_str())
    }

    pub(crate) fn find<'a>(&self, root: &'a Node) -> Option<&'a Node> {
        self.parts().try_fold(root, Node::get)
    }

    /// The tree that sets this key to `value` when it is merged over `root`.
    pub(crate) fn patch(&self, root: &Node, value: Node, rules: &impl MergeRules) -> Result<Node> {
        patch(&self.0, Some(root), value, rules)
    }
}

fn patch(key: &[(String, Span)], present: Option<&Node>, value: Node, rules: &impl MergeRules) -> Result<Node> {
    let Some(((name, span), rest)) = key.split_first() else { return Ok(value) };
    let inner = Node { key: *span, ..patch(rest, present.and_then(|node| node.get(name)), value, rules)? };
    let Some(array @ Node { value: Value::Array(items), .. }) = present else {
        return Ok(Node::table([(name.clone(), inner)], *span));
    };
    // Arrays replace each other whole, so the patch holds an edited copy.
    let mut array = array.clone();
    let element = array.get_mut(name).ok_or_else(|| {
        span.error(format!("this array has no element `{name}`"))
            .help(format!("its length is {}, and elements are numbered from 0", items.len()))
    })?;
    if rest.is_empty() {
        *element = inner
    } else {
        element.merge(name, inner, rules)
    }
    Ok(array)
}

/// Splits `a."b.c"[0].d` into its parts, without their quotes and brackets.
fn split(text: &str) -> Option<Vec<(&str, Range<usize>)>> {
    let (mut parts, mut at) = (Vec::new(), 0);
    loop {
        let rest = &text[at..];
        let (part, length) = match rest.chars().next()? {
            open @ ('"' | '\'' | '[') => {
                let (part, _) = rest[1..].split_once(if open == '[' { ']' } else { open })?;
                (part, part.len() + 2)
            }
            _ => rest.split(['.', '[']).next().map(|part| (part, part.len()))?,
        };
        parts.push((Some(part).filter(|part| !part.is_empty())?, at..at + length));
        at += length;
        match text[at..].chars().next() {
            None => return Some(parts),
            Some('.') => at += 1,
            Some('[') => {}
            Some(_) => return None,
        }
    }
}
