//! A named text, and a place in it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The decoded text of a file, with the name to show for it. Cheap to clone.
#[derive(Clone)]
pub struct Source(Arc<Text>);

struct Text {
    name: String,
    text: String,
    first_line: usize,
    /// Built on first use, since most files never need a line number.
    line_starts: OnceLock<Vec<usize>>,
    /// The characters before each block, so that columns are cheap in JSON that is all one line.
    block_starts: OnceLock<Vec<usize>>,
}

const BLOCK_BYTES: usize = 1024;

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::excerpt(name, text, 1)
    }

    /// A piece of a file that is too large to keep, starting at line `first_line` (from 1).
    pub fn excerpt(name: impl Into<String>, text: impl Into<String>, first_line: usize) -> Self {
        let (line_starts, block_starts) = Default::default();
        Self(Arc::new(Text { name: name.into(), text: text.into(), first_line, line_starts, block_starts }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The place of a range of bytes, moved onto whole characters inside the text.
    pub fn at(&self, bytes: Range<usize>) -> Position {
        let start = self.text().floor_char_boundary(bytes.start);
        let end = self.text().floor_char_boundary(bytes.end).max(start);
        Position { source: self.clone(), span: start..end }
    }

    /// The place of a whole line, counted from 1.
    pub fn line(&self, number: usize) -> Position {
        self.at(self.line_span(number.saturating_sub(self.0.first_line)))
    }

    fn line_starts(&self) -> &[usize] {
        let after_breaks = || self.text().match_indices('\n').map(|(at, _)| at + 1);
        self.0.line_starts.get_or_init(|| std::iter::once(0).chain(after_breaks()).collect())
    }

    fn characters_before(&self, offset: usize) -> usize {
        let block = offset / BLOCK_BYTES;
        let count = |range: Range<usize>| range.filter(|&at| self.text().is_char_boundary(at)).count();
        let block_starts = self.0.block_starts.get_or_init(|| {
            let blocks = (0..=self.text().len()).step_by(BLOCK_BYTES);
            blocks
                .scan(0, |sum, start| Some(std::mem::replace(sum, *sum + count(start..start + BLOCK_BYTES))))
                .collect()
        });
        block_starts[block] + count(block * BLOCK_BYTES..offset)
    }

    fn line_span(&self, index: usize) -> Range<usize> {
        let start_of = |index: usize| self.line_starts().get(index).copied().unwrap_or(self.text().len());
        let (start, end) = (start_of(index), start_of(index.saturating_add(1)));
        start..start + self.text()[start..end].trim_end_matches(['\n', '\r']).len()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A range of bytes in a [`Source`]. It prints as `FILE:LINE:COLUMN`.
#[derive(Clone, Debug)]
pub struct Position {
    source: Source,
    span: Range<usize>,
}

impl Position {
    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The first line, from 1.
    pub fn line(&self) -> usize {
        self.line_index() + self.source.0.first_line
    }

    /// The first column, in characters from 1.
    pub fn column(&self) -> usize {
        self.source.characters_before(self.span.start) - self.source.characters_before(self.line_span().start) + 1
    }

    /// The bytes of the first line, without its ending.
    pub(super) fn line_span(&self) -> Range<usize> {
        self.source.line_span(self.line_index())
    }

    fn line_index(&self) -> usize {
        self.source.line_starts().partition_point(|&start| start <= self.span.start) - 1
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name(), self.line(), self.column())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_lines_and_characters() {
        let source = Source::new("a.yaml", "one\r\nétwo\n");
        assert_eq!(source.at(7..10).to_string(), "a.yaml:2:2");
        assert_eq!(source.line(1).span(), 0..3);
        assert_eq!(source.at(6..99).span(), 5..11);
        assert_eq!(Source::excerpt("log", "x", 70).line(70).to_string(), "log:70:1");
    }
}
