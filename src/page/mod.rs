//! The interactive page, with no HTTP in it: its files, and a [`Playground`] that takes settings and answers in JSON.

mod controls;
mod playground;

pub use playground::Playground;

use crate::report::STYLE_SHEET;

/// The media type and the text of the page's file at `path`.
pub fn asset(path: &str) -> Option<(&'static str, String)> {
    match path {
        "/" => Some(("text/html", include_str!("assets/page.html").into())),
        "/page.js" => Some(("text/javascript", include_str!("assets/page.js").into())),
        "/page.css" => Some(("text/css", [STYLE_SHEET, include_str!("assets/page.css")].concat())),
        _ => None,
    }
}
