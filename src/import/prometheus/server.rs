//! The program's only network call. It goes to the given address alone: through no proxy, and after no redirect.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::header::{AUTHORIZATION, LOCATION};
use ureq::http::{StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Request, Series, answer};
use crate::source::{Diagnostic, Result, Source};

/// As for a saved answer.
const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// A proxy may put a whole document on the line that an error quotes.
const LONGEST_MESSAGE: usize = 600;
const ASK_FOR_LESS: &str = "ask for less, with a shorter window or with --label";
const GIVE_A_TOKEN: &str = "give a token with --token-file, or in the variable PROMETHEUS_TOKEN";
const CHECK_ADDRESS: &str = "give the address of Prometheus itself, with any path that comes before /api/v1";

/// A secret for the `Authorization` header.
#[derive(Clone)]
pub struct Token {
    scheme: String,
    secret: String,
}

impl Token {
    /// A bearer token, or a scheme and its credentials, as in `Basic dXNlcjpwYXNz`.
    pub fn new(text: &str) -> Result<Self> {
        let (scheme, secret) = text.trim().split_once(' ').unwrap_or(("Bearer", text.trim()));
        if secret.is_empty() || !scheme.chars().chain(secret.chars()).all(|c| c.is_ascii_graphic()) {
            return Err(Diagnostic::error("the token is empty, or is not one line of plain ASCII")
                .help("give the token alone, or after its scheme, as in `Basic dXNlcjpwYXNz`"));
        }
        Ok(Self { scheme: scheme.into(), secret: secret.into() })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}

/// Prometheus, or another server with its HTTP API.
#[derive(Clone, Debug)]
pub struct Server {
    address: String,
    token: Option<Token>,
    timeout: Duration,
    agent: Agent,
}

impl Server {
    /// `timeout` is for each query. No error repeats an address that may hold a secret.
    pub fn new(address: &str, token: Option<Token>, timeout: Duration) -> Result<Self> {
        if address.contains(['@', '?', '#']) {
            return Err(Diagnostic::error("the address of Prometheus cannot have a password, a `?` or a `#`")
                .help(format!("{CHECK_ADDRESS}; {GIVE_A_TOKEN}")));
        }
        let is_web = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        let uri = address.parse().ok().filter(is_web).ok_or_else(|| {
            Diagnostic::error(format!("`{address}` is not an http or https address"))
                .help("write it as in http://localhost:9090")
        })?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if token.is_some() && uri.scheme_str() == Some("http") && !is_local {
            return Err(Diagnostic::error(format!("the token would travel to {address} without encryption"))
                .help("use https, or `kubectl port-forward` and an address on localhost"));
        }
        #[allow(
            deprecated,
            reason = "it lacks only post-quantum key exchange, and the other provider takes minutes to build"
        )]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(timeout))
            .user_agent(concat!("throttlesim/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build());
        let address = address.trim_end_matches('/').trim_end_matches("/api/v1").into();
        Ok(Self { address, token, timeout, agent: config.build().into() })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// A server may quote the request, so an error shows no line of its answer and no token.
    pub(super) fn read(&self, request: &Request) -> Result<Vec<Series>> {
        self.ask(request).and_then(|answer| answer::parse(&answer)).map_err(|error| {
            let mut error = error.without_positions();
            if let Some(token) = &self.token {
                error.message = error.message.replace(&token.secret, "[token]");
            }
            error.message.truncate(error.message.floor_char_boundary(LONGEST_MESSAGE));
            error
        })
    }

    /// It uses GET, since proxies that allow only reading often refuse POST.
    fn ask(&self, request: &Request) -> Result<Source> {
        let mut call = self.agent.get(self.address.clone() + Request::PATH).query_pairs(request.0.clone());
        if let Some(Token { scheme, secret }) = &self.token {
            call = call.header(AUTHORIZATION, format!("{scheme} {secret}"));
        }
        let (head, body) = call.call().map_err(|error| self.failure(error, "did not answer"))?.into_parts();
        let text = body.into_with_config().limit(MAX_ANSWER_BYTES).lossy_utf8(true).read_to_string();
        let is_page = head.headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        if head.status.is_success() && !is_page {
            let text = text.map_err(|error| self.failure(error, "broke off its answer"))?;
            return Ok(Source::new(format!("the answer of {}", self.address), text));
        }
        let text = text.unwrap_or_default();
        let detail = match head.headers.get(LOCATION).and_then(|place| place.to_str().ok()) {
            Some(place) => format!("it points to {}", place.split('?').next().unwrap_or_default()),
            None if is_page => "it sent a web page".into(),
            None => answer::error_in(&text).unwrap_or_else(|| text.lines().next().unwrap_or_default().into()),
        };
        let colon = if detail.is_empty() { "" } else { ": " };
        let message = format!("{} answered {}{colon}{detail}", self.address, head.status);
        Err(Diagnostic::error(message).help(self.remedy(head.status)))
    }

    fn remedy(&self, status: StatusCode) -> String {
        match status.as_u16() {
            300..=399 => format!("no redirect is followed; {CHECK_ADDRESS}"),
            401 | 403 if self.token.is_some() => "check that the token is valid, and may read metrics".into(),
            401 | 403 => GIVE_A_TOKEN.into(),
            ..=299 | 404 | 405 => CHECK_ADDRESS.into(),
            400 => format!("check the address and whether it needs https, or {ASK_FOR_LESS}"),
            _ => format!("try again later, or {ASK_FOR_LESS}"),
        }
    }

    fn failure(&self, error: ureq::Error, what: &str) -> Diagnostic {
        let (problem, help) = match error {
            ureq::Error::Timeout(_) => (
                format!("took more than {:?} to answer", self.timeout),
                format!("raise --query-timeout, or {ASK_FOR_LESS}"),
            ),
            ureq::Error::BodyExceedsLimit(_) => {
                (format!("sent more than {} MiB in one answer", MAX_ANSWER_BYTES >> 20), ASK_FOR_LESS.into())
            }
            other => {
                let reason = other.into_io().to_string();
                let help = if reason.contains("certificate") {
                    "on Linux, name the file of a private certificate authority in the variable SSL_CERT_FILE"
                } else {
                    "check the address, and that the server or your port-forward is still running"
                };
                (format!("{what}: {reason}"), help.into())
            }
        };
        Diagnostic::error(format!("{} {problem}", self.address)).help(help)
    }
}
