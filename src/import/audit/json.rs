//! Pulls the wanted parts out of JSON text. `null` counts as an empty string, list or object.

use std::borrow::Cow;

use jiter::{Jiter, JiterResult, Peek};

/// A string that is copied only if it has escapes.
pub(super) type Text<'a> = Cow<'a, str>;

pub(crate) struct Json<'a> {
    pub parser: Jiter<'a>,
    source: &'a str,
}

/// Reads the named fields of the next value, and skips the others.
macro_rules! fields {
    ($json:ident, { $($name:literal => $read:expr,)+ }) => {{
        let mut key = if $json.skip_null()? { None } else { $json.parser.next_object_bytes()? };
        while let Some(name) = key {
            // A `match` would compare byte by byte.
            $(if name == $name { $read } else)+ { $json.parser.next_skip()? }
            key = $json.parser.next_key_bytes()?;
        }
    }};
}
pub(super) use fields;

impl<'a> Json<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        Self { parser: Jiter::new(source.as_bytes()), source }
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
