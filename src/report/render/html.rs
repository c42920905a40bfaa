//! One page that needs no other file, and no script.

use askama::Template;

use super::spans;
use crate::report::{Block, Report, Tone};

/// How a report's blocks look.
pub const STYLE_SHEET: &str = include_str!("../assets/report.css");

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    title: &'a str,
    body: String,
}

#[derive(Template)]
#[template(path = "blocks.html")]
struct Blocks<'a> {
    blocks: &'a [Block],
}

impl Report {
    pub fn html(&self) -> String {
        Page { title: &self.title, body: self.html_blocks() }.to_string()
    }

    /// The blocks alone, for a page that has the same style sheet.
    pub fn html_blocks(&self) -> String {
        Blocks { blocks: &self.blocks }.to_string()
    }
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Doubtful => "doubtful",
            Self::Bad => "bad",
        }
    }
}
