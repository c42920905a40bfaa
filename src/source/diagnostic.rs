//! What is wrong with an input, as data, and its rendering in the style of rustc.

use std::borrow::Cow;
use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use super::Position;

/// The result of anything that reads users' input.
pub type Result<T> = std::result::Result<T, Diagnostic>;

/// How much of a long line is shown on each side of the place that matters.
const CONTEXT_BYTES: usize = 160;
/// A message that quotes an enormous value is cut here.
const MAX_MESSAGE_BYTES: usize = 2_000;
/// Past this many errors, more of them no longer help.
const MAX_RENDERED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    Error,
    Warning,
    Advice,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One problem with an input, and any others that were found with it. It prints without colour.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    /// The lint rule that found it.
    pub code: Option<&'static str>,
    pub message: String,
    pub position: Option<Position>,
    /// The remedy.
    pub help: Option<String>,
    others: Vec<Diagnostic>,
}

impl Diagnostic {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, code: None, message: message.into(), position: None, help: None, others: Vec::new() }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    /// Points at a place, unless it already points at one.
    pub fn at(mut self, position: impl Into<Option<Position>>) -> Self {
        self.position = self.position.or(position.into());
        self
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        self.maybe_help(Some(help.into()))
    }

    /// Sets the remedy if there is one, as from `did_you_mean`.
    pub fn maybe_help(mut self, help: Option<String>) -> Self {
        self.help = help.or(self.help);
        self
    }

    /// Forgets every position, for text that the user never saw.
    pub fn without_positions(self) -> Self {
        Self { position: None, others: self.others.into_iter().map(Self::without_positions).collect(), ..self }
    }

    /// Succeeds if there are no problems, and otherwise fails with all of them.
    pub fn all(problems: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut problems = problems.into_iter().flat_map(Self::into_parts);
        problems.next().map_or(Ok(()), |first| Err(Self { others: problems.collect(), ..first }))
    }

    /// This problem and the others that it holds, each on its own.
    pub fn into_parts(mut self) -> impl Iterator<Item = Self> {
        let others = std::mem::take(&mut self.others);
        std::iter::once(self).chain(others)
    }

    /// The text for a terminal, with no final line break.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let shown = std::iter::once(self).chain(&self.others).take(MAX_RENDERED);
        let mut parts: Vec<_> = shown.map(|one| renderer.render(&[one.group()])).collect();
        if self.others.len() >= MAX_RENDERED {
            parts.push(format!("and {} more", self.others.len() + 1 - MAX_RENDERED));
        }
        parts.join("\n\n")
    }

    fn group(&self) -> Group<'_> {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Advice => Level::INFO.with_name("advice"),
        };
        let mut title = level.primary_title(prose(&self.message));
        if let Some(code) = self.code {
            title = title.id(code);
        }
        let mut group = Group::with_title(title);
        if let Some(position) = &self.position {
            group = quote(group, position);
        }
        group.elements(self.help.iter().map(|help| Level::HELP.message(prose(help))))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostic {}

/// Adds the first line of a position, with its range underlined.
fn quote<'a>(group: Group<'a>, position: &'a Position) -> Group<'a> {
    let (text, line, span) = (position.source().text(), position.line_span(), position.span());
    let start = span.start.min(line.end);
    let from = text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES)).max(line.start);
    let to = text.floor_char_boundary(start + CONTEXT_BYTES).min(line.end);
    let end = span.end.clamp(start, to);
    let [before, marked, after] = [from..start, start..end, end..to].map(|part| printable(&text[part]));
    let snippet = Snippet::source(format!("{before}{marked}{after}"))
        .line_start(position.line())
        .annotation(AnnotationKind::Primary.span(before.len()..before.len() + marked.len()));
    let name = printable(position.source().name());
    if from == line.start {
        return group.element(snippet.path(name.into_owned()));
    }
    // The renderer would count the column from where the line was cut.
    group.element(Origin::path(name).line(position.line()).char_column(position.column())).element(snippet)
}

fn prose(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let lines: Vec<_> = kept.split('\n').map(printable).collect();
    lines.join("\n") + if kept.len() < text.len() { "…" } else { "" }
}

/// Users' text without the characters that would move a terminal's cursor or reorder its line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char =
        |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(unsafe_char) { text.replace(unsafe_char, "\u{fffd}").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::{Source, did_you_mean};

    #[test]
    fn a_problem_is_shown_under_its_line() {
        let source = Source::new("a.toml", "seed = 1\nwarmpu = 2\n");
        let error = Diagnostic::error("unknown key").at(source.at(9..15));
        insta::assert_snapshot!(error.maybe_help(did_you_mean("warmpu", ["seed", "warmup"])), @r"
        error: unknown key
         --> a.toml:2:1
          |
        2 | warmpu = 2
          | ^^^^^^
          |
          = help: did you mean `warmup`?
        ");
    }

    #[test]
    fn control_characters_and_long_lines_do_not_reach_the_terminal() {
        let source = Source::new("\x1b[2J", format!("{}\x1b[31m\u{9b}bad{}", "é".repeat(50_000), "y".repeat(50_000)));
        let shown = Diagnostic::error("\x07").help("\x1b]0;").at(source.at(100_000..100_010)).to_string();
        assert!(shown.len() < 1_000 && shown.contains(":1:50001") && shown.contains("bad"), "{shown}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'));
    }

    #[test]
    fn several_problems_travel_as_one_error() {
        assert!(Diagnostic::all([]).is_ok());
        let many = Diagnostic::all((0..25).map(|n| Diagnostic::error(n.to_string()))).unwrap_err();
        assert!(many.to_string().ends_with("error: 19\n\nand 5 more"));
        assert_eq!(many.into_parts().count(), 25);
    }
}
