//! The page's few routes, and who may use them. No request has a body, and none names a file.

use tiny_http::{Header, Method, Request, Response};

use crate::page::{self, Playground};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Another site's page cannot send a header of our own without our leave, which it never gets.
const OWN_PAGE: &str = "X-Throttlesim";

const MAX_URL_BYTES: usize = 64 << 10;

pub(super) fn answer(request: Request, playground: &Playground) {
    let (status, kind, body) = match route(&request, playground) {
        Ok((kind, body)) => (200, kind, body),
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

/// A media type and a body, or a status and its reason.
fn route(request: &Request, playground: &Playground) -> Result<(&'static str, String), (u16, &'static str)> {
    let header =
        |name| request.headers().iter().find(|header| header.field.equiv(name)).map(|found| found.value.as_str());
    if !is_local(header("Host"), header("Origin")) {
        return Err((403, "this server answers only its own page, at 127.0.0.1 or localhost"));
    }
    if *request.method() != Method::Get {
        return Err((405, "only GET is served"));
    }
    if request.url().len() > MAX_URL_BYTES {
        return Err((414, "the address is too long"));
    }
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    Ok(match path {
        "/scenarios" | "/run" if header(OWN_PAGE).is_none() => return Err((403, "only the page may ask this")),
        "/scenarios" => ("application/json", playground.names()),
        "/run" => {
            let settings = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
            ("application/json", playground.run(settings))
        }
        _ => page::asset(path).ok_or((404, "there is no such page"))?,
    })
}

/// Another host's name means DNS rebinding, and another origin a foreign page. Any port will do, as a tunnel changes it.
fn is_local(host: Option<&str>, origin: Option<&str>) -> bool {
    let Some(host) = host else { return false };
    let name = host.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost")
        && origin.is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}
