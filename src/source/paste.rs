//! What copying from a web page or a chat leaves in a file, and how to mend it. Readers ask after a syntax error.

/// Where the last no-break space in `text` is, and the remedy.
pub(crate) fn no_break_space(text: &str) -> Option<(usize, &'static str)> {
    text.rfind('\u{a0}').map(|at| (at, "this line has a no-break space, as web pages have; type a plain one"))
}

/// The remedy, if `text` starts with a Markdown fence.
pub(crate) fn fence(text: &str) -> Option<&'static str> {
    text.trim_start().starts_with("```").then_some("remove the Markdown fence around the text")
}
