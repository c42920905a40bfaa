//! Where a value came from, and errors that point there.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::source::{self, Diagnostic, Position, Source, did_you_mean};

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// A file, or one `--set`.
#[derive(Debug)]
pub(crate) struct Origin {
    pub source: Source,
    /// What its paths are relative to. Without a folder it may name no file.
    pub folder: Option<PathBuf>,
    pub is_override: bool,
}

/// All that a document was made from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origins(Vec<Arc<Origin>>);

impl Origins {
    /// Adds an origin, and returns what turns a range of its bytes into a span.
    pub(crate) fn add(&mut self, origin: Origin) -> impl Fn(Range<usize>) -> Span + use<> {
        let index = self.0.len() as u32;
        self.0.push(Arc::new(origin));
        move |bytes| Span([index, bytes.start as u32, bytes.end as u32])
    }

    pub(crate) fn of(&self, span: Span) -> &Origin {
        &self.0[span.0[0] as usize]
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|origin| origin.source.text())
    }

    pub(crate) fn locate<T>(&self, result: Result<T>) -> source::Result<T> {
        result.map_err(|fault| fault.diagnostic.at(fault.span.map(|span| self.position(span))))
    }

    pub(crate) fn position(&self, span: Span) -> Position {
        self.of(span).source.at(span.0[1] as usize..span.0[2] as usize)
    }
}

/// The index of an origin, and the start and end of some bytes in it. The default is the top of the first file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub(super) [u32; 3]);

impl Span {
    pub fn error(self, message: impl Into<String>) -> Fault {
        self.blame(Diagnostic::error(message))
    }

    /// Points a problem here, unless it already points into another file.
    pub fn blame(self, problem: impl Into<Fault>) -> Fault {
        let fault = problem.into();
        Fault { span: fault.span.or(Some(self)), ..fault }
    }

    /// `name` is none of `known`: suggests the nearest, or else lists them.
    pub fn unknown(self, what: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Fault {
        self.blame(Fault::unknown(what, name, known))
    }
}

/// A problem whose span is still to be looked up in the [`Origins`].
#[derive(Debug, thiserror::Error)]
#[error("{diagnostic}")]
pub struct Fault {
    diagnostic: Box<Diagnostic>,
    span: Option<Span>,
}

impl Fault {
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.diagnostic.help = Some(help.into());
        self
    }

    /// Replaces the remedy with the nearest of `known`, if `name` may be a misspelling of one.
    pub fn suggest(self, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        match did_you_mean(name, known) {
            Some(help) => self.help(help),
            None => self,
        }
    }

    pub(super) fn unknown(what: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        const MOST_LISTED: usize = 24;
        let known: Vec<_> = known.into_iter().collect();
        let listed: Vec<_> = known.iter().take(MOST_LISTED).map(AsRef::as_ref).collect();
        let help = match known.len() {
            0 => format!("there is no {what} here"),
            1..=MOST_LISTED => format!("choose from {}", listed.join(", ")),
            _ => format!("choose from {}, …", listed.join(", ")),
        };
        Self::from(Diagnostic::error(format!("unknown {what} `{name}`"))).help(help).suggest(name, &known)
    }
}

impl From<Diagnostic> for Fault {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostic: Box::new(diagnostic), span: None }
    }
}
