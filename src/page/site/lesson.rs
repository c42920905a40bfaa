//! Turns the Markdown of docs/lessons into pages, in which each figure comes alive.
//!
//! A figure is a comment that starts with `figure` and holds TOML, then what a reader of the plain Markdown sees in its
//! place, and then `<!-- /figure -->`. docs/contributing.md has the keys.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};
use rust_embed::Embed;

use super::{Page, text};

#[derive(Embed)]
#[folder = "docs/lessons"]
struct Lessons;

const CONTENTS: &str = "README.md";

pub(super) fn paths() -> impl Iterator<Item = String> {
    Lessons::iter().map(|source| path_of(&source))
}

fn path_of(source: &str) -> String {
    source.replace(CONTENTS, "index.md").replace(".md", ".html")
}

pub(super) fn page(name: &str) -> Option<Page> {
    let markdown = text::<Lessons>(&if name == "index" { CONTENTS.into() } else { format!("{name}.md") })?;
    let title = markdown.lines().next()?.trim_start_matches("# ").to_owned();
    let mut body = String::from("<main id=\"main\" class=\"lesson\">\n");
    html::push_html(&mut body, with_own_links(Parser::new_ext(&with_live_figures(&markdown)?, Options::ENABLE_TABLES)));
    Some(Page { title, script: "lesson".into(), body: body + "</main>" })
}

fn with_live_figures(markdown: &str) -> Option<String> {
    let mut pieces = markdown.split("<!-- figure\n");
    let mut page = pieces.next()?.to_owned();
    for piece in pieces {
        let (spec, rest) = piece.split_once("-->")?;
        let (stand_in, rest) = rest.split_once("<!-- /figure -->")?;
        let mut spec: toml::Table = spec.parse().ok()?;
        // The YAML that a reader of the Markdown is shown is what the figure's editor starts with.
        if let Some((_, yaml)) = stand_in.split_once("```yaml\n") {
            spec.insert("manifests".into(), yaml.split_once("```")?.0.into());
        }
        let json = serde_json::to_string(&spec).ok()?.replace('<', "\\u003c");
        page += &format!("<div class=\"live\"><script type=\"application/json\">{json}</script></div>{rest}");
    }
    Some(page)
}

/// The site has only the lessons, so a link to another page of the docs becomes plain text.
fn with_own_links<'a>(events: impl Iterator<Item = Event<'a>>) -> impl Iterator<Item = Event<'a>> {
    let mut leaves = false;
    events.filter_map(move |mut event| match &mut event {
        Event::Start(Tag::Link { dest_url, .. }) => {
            leaves = dest_url.starts_with("../");
            *dest_url = path_of(dest_url).into();
            (!leaves).then_some(event)
        }
        Event::End(TagEnd::Link) if leaves => None,
        _ => Some(event),
    })
}
