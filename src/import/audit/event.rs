//! One audit event: the few fields that are read, and where to find events in the text that providers export.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Deserializer;

use crate::engine::{Nanos, Time};
use crate::kube::parse_duration;

/// A string that is copied only if it has escapes.
#[derive(Debug, Default, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Bodies, tokens and the names of objects are never read.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(borrow, default, rename = "auditID")]
    pub id: Text<'a>,
    pub stage: Stage,
    #[serde(borrow, rename = "requestURI")]
    pub uri: Text<'a>,
    #[serde(borrow)]
    pub verb: Text<'a>,
    #[serde(borrow)]
    pub user: Identity<'a>,
    #[serde(borrow)]
    pub impersonated_user: Option<Identity<'a>>,
    /// Only to tell one user's processes apart.
    #[serde(borrow, default, rename = "sourceIPs")]
    pub addresses: Vec<Text<'a>>,
    #[serde(borrow, default)]
    pub user_agent: Text<'a>,
    #[serde(borrow)]
    pub object_ref: Option<Target<'a>>,
    pub response_status: Option<Status>,
    request_received_timestamp: jiff::Timestamp,
    stage_timestamp: jiff::Timestamp,
    #[serde(borrow, default)]
    pub annotations: Annotations<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Identity<'a> {
    #[serde(borrow)]
    pub username: Text<'a>,
    #[serde(borrow)]
    pub groups: Vec<Text<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Target<'a> {
    pub api_group: Text<'a>,
    pub resource: Text<'a>,
    pub subresource: Text<'a>,
    pub namespace: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
}

#[derive(Debug, Default, Deserialize)]
pub struct Annotations<'a> {
    #[serde(borrow, rename = "authorization.k8s.io/decision")]
    pub decision: Option<Text<'a>>,
    /// Only on requests of over 500 ms, and only in some versions.
    #[serde(borrow, rename = "apiserver.latency.k8s.io/apf-queue-wait")]
    pub queue_wait: Option<Text<'a>>,
}

impl Event<'_> {
    /// When the request arrived and when it reached this stage, since 1970. `None` if no real server logged it.
    pub fn times(&self) -> Option<(Time, Time)> {
        let time = |stamp: jiff::Timestamp| {
            i64::try_from(stamp.as_nanosecond()).ok().map(Time).filter(|time| (Time(1)..Time::NEVER).contains(time))
        };
        Some((time(self.request_received_timestamp)?, time(self.stage_timestamp)?))
    }

    /// 0 if the event has no ID.
    pub fn id_hash(&self) -> u16 {
        self.id.0.bytes().fold(0, |hash: u16, byte| hash.wrapping_mul(31).wrapping_add(byte.into()).max(1))
    }

    pub fn queue_wait(&self) -> Option<Nanos> {
        parse_duration(&self.annotations.queue_wait.as_ref()?.0).ok()
    }

    pub fn code(&self) -> u16 {
        self.response_status.as_ref().map_or(0, |status| status.code)
    }

    /// APF comes before authorization. Other 429s, such as refused evictions, come after it.
    pub fn is_rejected_by_apf(&self) -> bool {
        self.code() == 429 && self.annotations.decision.is_none()
    }
}

/// Why a line is not a plain event.
pub fn fault_in(line: &str) -> Option<String> {
    serde_json::from_str::<Event>(line).err().map(|fault| fault.to_string())
}

/// What a line held.
#[derive(Clone, Copy, Debug, Default)]
pub struct Found {
    pub events: u32,
    /// Something that began like an event could not be read.
    pub broken: bool,
}

/// Hands each event of a line to `take`, with the name of its apiserver if the line gives one.
///
/// Providers put a prefix before the event, or put it as a JSON string into records of their own, which may be
/// printed over many lines. So this looks for the events themselves, and knows no provider's layout.
pub fn find_events(line: &str, mut take: impl FnMut(Option<&str>, Event) -> bool) -> Found {
    if let Ok(event) = serde_json::from_str(line) {
        let taken = take(None, event);
        return Found { events: taken.into(), broken: !taken };
    }
    let mut found = Found::default();
    let (mut done, mut failures) = (0, 0);
    for (brace, _) in line.match_indices('{') {
        if brace < done {
            continue;
        }
        let label =
            |end: usize| apiserver_name(&line[done..brace]).or_else(|| apiserver_name(after_event(&line[end..])));
        let read = if line[brace..].starts_with("{\"kind\":\"Event\",") {
            first_value::<Event>(line, brace).map(|(event, end)| (take(label(end), event), end))
        } else if line[..brace].ends_with('"') && line[brace..].starts_with("{\\\"") {
            first_value::<String>(line, brace - 1)
                .and_then(|(text, end)| Some((take(label(end), serde_json::from_str(&text).ok()?), end)))
        } else {
            continue;
        };
        let (taken, end) = read.unwrap_or((false, brace));
        found = Found { events: found.events + u32::from(taken), broken: found.broken || !taken };
        done = end;
        failures += usize::from(read.is_none());
        if failures == MAX_FAILURES {
            break;
        }
    }
    found
}

/// Each failure may scan the rest of the line.
const MAX_FAILURES: usize = 16;
/// The most text that a provider puts around one event.
const MAX_WRAPPING: usize = 4096;

fn after_event(rest: &str) -> &str {
    &rest[..rest.floor_char_boundary(MAX_WRAPPING)]
}

fn first_value<'a, T: Deserialize<'a>>(line: &'a str, start: usize) -> Option<(T, usize)> {
    let mut values = Deserializer::from_str(&line[start..]).into_iter();
    Some((values.next()?.ok()?, start + values.byte_offset()))
}

/// EKS names its log streams, and AKS its pods, `kube-apiserver-…`.
pub fn apiserver_name(wrapping: &str) -> Option<&str> {
    let name = &wrapping[wrapping.find("kube-apiserver-")?..];
    name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const EVENT: &str = r#"{"kind":"Event","stage":"ResponseComplete","requestURI":"/version?a\u0026b","verb":"get","user":{"username":"u"},"requestReceivedTimestamp":"2025-01-01T00:00:00.5Z","stageTimestamp":"2025-01-01T00:00:01Z"}"#;

    fn read(line: &str) -> (Vec<String>, bool) {
        let mut events = Vec::new();
        let found = find_events(line, |server, event| {
            events.push(format!("{} {}", server.unwrap_or("-"), event.uri.0));
            true
        });
        (events, found.broken)
    }

    #[test]
    fn events_are_found_in_every_wrapping() {
        let aks = json!({"category": "kube-audit", "properties": {"log": EVENT, "pod": "kube-apiserver-1"}});
        let stream = |name: &str| json!({"logStreamName": name, "message": EVENT});
        for (line, servers) in [
            (EVENT.to_string(), vec!["-"]),
            (format!("2025-01-01T00:00:01Z kube-apiserver-audit-a {EVENT}"), vec!["kube-apiserver-audit-a"]),
            (format!("      \"value\": {},", json!(EVENT)), vec!["-"]),
            (format!("{{\"kind\":\"EventList\",\"items\":[{EVENT},{EVENT}]}}"), vec!["-"; 2]),
            (json!({"records": [aks, aks]}).to_string(), vec!["kube-apiserver-1"; 2]),
            (
                json!({"events": [stream("kube-apiserver-a"), stream("kube-apiserver-b")]}).to_string(),
                vec!["kube-apiserver-a", "kube-apiserver-b"],
            ),
        ] {
            let expected = servers.iter().map(|server| format!("{server} /version?a&b")).collect();
            assert_eq!(read(&line), (expected, false), "{line}");
        }
    }

    #[test]
    fn a_cut_off_event_does_not_take_the_next_with_it() {
        assert_eq!(read(&EVENT[..70]), (vec![], true));
        assert_eq!(read(&format!("{}{EVENT}", &EVENT[..70])), (vec!["- /version?a&b".into()], true));
    }
}
