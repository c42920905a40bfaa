//! Where to find events in the text that providers export.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::event::Event;
use super::json::Json;

/// What a line held.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Found {
    pub events: u32,
    /// Something that began like an event could not be read.
    pub broken: bool,
}

/// Hands each event of a line to `take`, with the name of its apiserver if the line gives one.
///
/// Providers put a prefix before the event, or put it as a JSON string into records of their own, which may be
/// printed over many lines. So this looks for the events themselves, and knows no provider's layout.
pub(super) fn find_events(line: &str, mut take: impl FnMut(Option<&str>, &Event)) -> Found {
    if let Ok(event) = &Event::parse(line) {
        take(None, event);
        return Found { events: 1, broken: false };
    }
    match find_wrapped(line, &mut take) {
        // A CSV file doubles the quotes in a cell.
        Found { events: 0, .. } if line.contains("\"{\"\"") => find_wrapped(&line.replace("\"\"", "\""), take),
        found => found,
    }
}

fn find_wrapped(line: &str, mut take: impl FnMut(Option<&str>, &Event)) -> Found {
    let mut found = Found::default();
    let (mut done, mut failures, mut tries_left) = (0, 0, MAX_FAILURES);
    for brace in memchr::memchr_iter(b'{', line.as_bytes()) {
        if brace < done {
            continue;
        }
        let mut take_up_to = |end: usize, event: Event| {
            take(apiserver_around(&line[done..brace], &line[end..]), &event);
            end
        };
        let end = if begins_with_a_key_of_events(&line[brace..]) {
            let mut json = Json::new(&line[brace..]);
            match Event::read(&mut json) {
                Ok(event) => Some(take_up_to(brace + json.position(), event)),
                Err(_) if line[brace..].starts_with("{\"kind\":\"Event\",") => None,
                // A provider's own record may begin with such a key too.
                Err(_) if tries_left == 0 => break,
                Err(_) => {
                    tries_left -= 1;
                    continue;
                }
            }
        } else if line[..brace].ends_with('"') && line[brace..].starts_with("{\\\"") {
            let mut json = Json::new(&line[brace - 1..]);
            let text = json.text().unwrap_or_default();
            Event::parse(&text).ok().map(|event| take_up_to(brace - 1 + json.position(), event))
        } else {
            continue;
        };
        match end {
            Some(end) => (done, found.events, tries_left) = (end, found.events + 1, MAX_FAILURES),
            None => (done, found.broken, failures) = (brace, true, failures + 1),
        }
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

/// A pipeline may have reordered an event's keys, and an item of a list has no `kind`.
fn begins_with_a_key_of_events(object: &str) -> bool {
    const KEYS: &str = "kind apiVersion level auditID stage requestURI verb user impersonatedUser sourceIPs userAgent \
                        objectRef responseStatus requestObject responseObject requestReceivedTimestamp stageTimestamp \
                        annotations";
    let Some(rest) = object[1..].trim_start().strip_prefix('"') else { return false };
    KEYS.split(' ').any(|key| rest.strip_prefix(key).is_some_and(|rest| rest.starts_with('"')))
}

/// A name within the event's own record comes before one in the records around it.
fn apiserver_around<'a>(before: &'a str, after: &'a str) -> Option<&'a str> {
    let after = &after[..after.floor_char_boundary(MAX_WRAPPING)];
    let own = [before.rsplit('}').next(), after.split('}').next()].into_iter().flatten();
    own.chain([before, after]).find_map(apiserver_name)
}

/// EKS names its log streams, and AKS its pods, `kube-apiserver-…`.
pub(super) fn apiserver_name(wrapping: &str) -> Option<&str> {
    static PREFIX: LazyLock<Finder> = LazyLock::new(|| Finder::new("kube-apiserver-"));
    let name = &wrapping[PREFIX.find(wrapping.as_bytes())?..];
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
            events.push(format!("{} {}", server.unwrap_or("-"), event.uri));
        });
        (events, found.broken)
    }

    #[test]
    fn events_are_found_in_every_wrapping() {
        let aks = json!({"category": "kube-audit", "properties": {"log": EVENT, "pod": "kube-apiserver-1"}});
        let other_aks = json!({"properties": {"log": EVENT, "pod": "kube-apiserver-2"}});
        let stream = |name: &str| json!({"logStreamName": name, "message": EVENT});
        for (line, servers) in [
            (EVENT.to_string(), vec!["-"]),
            (format!("2025-01-01T00:00:01Z kube-apiserver-audit-a {EVENT}"), vec!["kube-apiserver-audit-a"]),
            (format!("      \"value\": {},", json!(EVENT)), vec!["-"]),
            (format!("{{\"kind\":\"EventList\",\"items\":[{EVENT},{EVENT}]}}"), vec!["-"; 2]),
            (json!({"records": [aks, other_aks]}).to_string(), vec!["kube-apiserver-1", "kube-apiserver-2"]),
            (format!("{{\"kubernetes\": {{\"audit\": {}}}}}", EVENT.replace("\":", "\": ")), vec!["-"]),
            (format!("{{\"items\": [{}]}}", EVENT.replace(r#""kind":"Event""#, r#""level": "Metadata""#)), vec!["-"]),
            (format!("2025-01-01 00:00:01,\"{}\"", EVENT.replace('"', "\"\"")), vec!["-"]),
            (
                format!(r#"{{"level":"info","audit":{}}}"#, EVENT.replace("{\"kind", r#"{"userAgent":"a","kind"#)),
                vec!["-"],
            ),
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
