//! Pulls the wanted parts out of JSON text. `null` counts as an empty string, list or object.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterResult, Peek};

/// A string that is copied only if it has escapes.
pub(super) type Text<'a> = Cow<'a, str>;

pub(crate) struct Json<'a> {
    pub parser: Jiter<'a>,
    /// What the parser reads: all but the first `passed` bytes of the text.
    source: &'a str,
    passed: usize,
}

/// Reads the named fields of the next value, and skips the others. It is quickest if they come in the order given.
macro_rules! fields {
    ($json:ident, { $($name:literal => $read:expr,)+ }) => {{
        let mut key = if $json.skip_null()? { None } else { $json.parser.next_object_bytes()? };
        while let Some(name) = key {
            // A `match` would compare byte by byte.
            $(if name == $name.as_bytes() { $read } else)+ { $json.parser.next_skip()? }
            $(if $json.pass(concat!(",\"", $name, "\":")) { $read })+
            key = $json.parser.next_key_bytes()?;
        }
    }};
}
pub(super) use fields;

impl<'a> Json<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        Self { parser: Jiter::new(source.as_bytes()), source, passed: 0 }
    }

    /// The bytes that have been read.
    pub(crate) fn position(&self) -> usize {
        self.passed + self.parser.current_index()
    }

    /// Makes an error of the parser count from the start of the text.
    pub(crate) fn locate(&self, error: JiterError) -> JiterError {
        JiterError { index: self.passed + error.index, ..error }
    }

    /// Steps over a key, if it comes next. Comparing is quicker than parsing, and a parser can begin at any value.
    #[inline(always)]
    pub(crate) fn pass(&mut self, key: &str) -> bool {
        let rest = self.source.get(self.parser.current_index()..).and_then(|rest| rest.strip_prefix(key));
        rest.map(|rest| *self = Self { passed: self.position() + key.len(), ..Self::new(rest) }).is_some()
    }

    #[inline]
    pub(crate) fn skip_null(&mut self) -> JiterResult<bool> {
        if self.parser.peek()? == Peek::Null { self.parser.known_null().map(|()| true) } else { Ok(false) }
    }

    #[inline]
    pub(crate) fn text(&mut self) -> JiterResult<Text<'a>> {
        if self.skip_null()? {
            return Ok(Text::default());
        }
        let start = self.parser.current_index() + 1;
        let text = self.parser.next_str()?;
        // The parser lends a string only until its next step, even one that it found in place.
        let in_place = text.as_ptr() == self.source.as_ptr().wrapping_add(start);
        Ok(if in_place { Cow::Borrowed(&self.source[start..start + text.len()]) } else { Cow::Owned(text.into()) })
    }

    pub(crate) fn each_text(&mut self, mut take: impl FnMut(Text<'a>)) -> JiterResult<()> {
        let mut next = if self.skip_null()? { None } else { self.parser.next_array()? };
        while next.is_some() {
            take(self.text()?);
            next = self.parser.array_step()?;
        }
        Ok(())
    }
}
