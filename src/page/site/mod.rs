//! The site's files. `serve` sends them, and `examples/site.rs` writes them to a folder.

mod lesson;

use rust_embed::Embed;

use crate::report::STYLE_SHEET;

/// A debug build reads these from the source tree, so an edit needs only a reload.
#[derive(Embed)]
#[folder = "src/page/assets"]
struct Assets;

/// The frame that every page has, and the bodies of the pages that are no lessons.
const PAGES: &str = "pages/";
const FRAME: &str = "pages/frame.html";
const REPORT_STYLE: &str = "report.css";

/// Where a page sends its questions.
#[derive(Clone, Copy)]
pub enum Backend {
    Server,
    WebAssembly,
}

/// What goes into the frame.
struct Page {
    title: String,
    script: String,
    body: String,
}

/// The path of every file, but for the engine's.
pub fn paths() -> Vec<String> {
    let assets = Assets::iter().filter(|path| path != FRAME).map(|path| path.trim_start_matches(PAGES).to_owned());
    assets.chain([REPORT_STYLE.into()]).chain(lesson::paths()).collect()
}

/// A file's media type and its text.
pub fn file(path: &str, backend: Backend) -> Option<(&'static str, String)> {
    paths().iter().find(|known| *known == path)?;
    Some(match path.rsplit_once('.')? {
        _ if path == REPORT_STYLE => ("text/css", STYLE_SHEET.into()),
        (_, "css") => ("text/css", text::<Assets>(path)?),
        (_, "js") => ("text/javascript", text::<Assets>(path)?),
        (name, _) => ("text/html", framed(tool(name).or_else(|| lesson::page(name))?, backend)?),
    })
}

/// A page whose first line is a comment with its title, and whose script has its name.
fn tool(name: &str) -> Option<Page> {
    let html = text::<Assets>(&format!("{PAGES}{name}.html"))?;
    let (title, body) = html.strip_prefix("<!-- ")?.split_once(" -->")?;
    Some(Page { title: title.into(), script: name.into(), body: body.into() })
}

fn framed(Page { title, script, body }: Page, backend: Backend) -> Option<String> {
    let backend = match backend {
        Backend::Server => "server",
        Backend::WebAssembly => "wasm",
    };
    let parts = [("{title}", &*title), ("{script}", &script), ("{backend}", backend), ("{body}", &body)];
    Some(parts.iter().fold(text::<Assets>(FRAME)?, |page, (mark, part)| page.replace(mark, part)))
}

fn text<Folder: Embed>(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&Folder::get(path)?.data).replace("\r\n", "\n"))
}
