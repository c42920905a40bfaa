//! The site's few routes, and who may use them. No request names a file.

use std::io::Read;

use tiny_http::{Header, Method, Request, Response};

use super::stream;
use crate::page::Playground;
use crate::page::site::{self, Backend};

/// A page cannot forbid its own framing. It brings the rest of its policy with it.
const POLICY: &str = "frame-ancestors 'none'";

/// Another site's page cannot send a header of our own without our leave, which it never gets.
const OWN_PAGE: &str = "X-Throttlesim";

enum Route {
    /// A media type and a text.
    File(&'static str, String),
    Question(String),
}

pub(super) fn answer(mut request: Request, playground: &Playground) {
    let (status, kind, body) = match route(&mut request) {
        Ok(Route::Question(question)) => return stream::answer(request.into_writer(), playground, &question),
        Ok(Route::File(kind, body)) => (200, kind, body),
        Err((status, why)) => (status, "text/plain", why.into()),
    };
    let mut response = Response::from_data(body).with_status_code(status);
    for (name, value) in [
        ("Content-Type", &*format!("{kind}; charset=utf-8")),
        ("Content-Security-Policy", POLICY),
        ("X-Content-Type-Options", "nosniff"),
        ("Cache-Control", "no-store"),
    ] {
        response.add_header(Header::from_bytes(name, value).expect("these headers are ASCII"));
    }
    // A browser that has gone away needs no answer.
    let _ = request.respond(response);
}

/// Fails with a status and its reason.
fn route(request: &mut Request) -> Result<Route, (u16, &'static str)> {
    let header =
        |name| request.headers().iter().find(|header| header.field.equiv(name)).map(|found| found.value.as_str());
    if !is_local(header("Host"), header("Origin")) {
        return Err((403, "this server answers only its own page, at 127.0.0.1 or localhost"));
    }
    match (request.method(), request.url().split('?').next().unwrap_or_default()) {
        (Method::Post, "/ask") if header(OWN_PAGE).is_none() => Err((403, "only the page may ask this")),
        (Method::Post, "/ask") => {
            // The one byte more makes the playground refuse it.
            let mut body = request.as_reader().take(Playground::MAX_QUESTION_BYTES as u64 + 1);
            let mut question = Vec::new();
            body.read_to_end(&mut question).or(Err((400, "the question broke off")))?;
            Ok(Route::Question(String::from_utf8_lossy(&question).into()))
        }
        (Method::Get, path) => {
            let path = if path == "/" { "playground.html" } else { path.trim_start_matches('/') };
            let (kind, text) = site::file(path, Backend::Server).ok_or((404, "there is no such page"))?;
            Ok(Route::File(kind, text))
        }
        _ => Err((405, "only GET is served here")),
    }
}

/// Another host's name means DNS rebinding, and another origin a foreign page. Any port will do, as a tunnel changes it.
fn is_local(host: Option<&str>, origin: Option<&str>) -> bool {
    let Some(host) = host else { return false };
    let name = host.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost")
        && origin.is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}
