//! What a request asks for, without what makes it unique.

use super::event::Event;
use crate::kube::{Call, RequestInfo, Resource};

/// A call as a scenario's step writes it. Only what APF or the SLI reads is kept: no names, versions or selectors' values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shape {
    /// Such as `patch pods/status`, or `get /healthz`.
    pub api: String,
    pub namespace: String,
    pub query: String,
}

impl Shape {
    pub(crate) fn on_resource(verb: &str, group: &str, resource: &str, subresource: &str, namespace: &str) -> Self {
        let slash = if subresource.is_empty() { "" } else { "/" };
        let api = format!("{verb} {}{slash}{subresource}", Resource::word(group, resource));
        Self { api, namespace: namespace.into(), query: String::new() }
    }

    /// A Namespace object is in the namespace that it names. Only beside a name does an odd subresource stay one.
    pub(crate) fn name(&self) -> Option<&str> {
        let (_, target) = self.api.split_once(' ')?;
        if target.split('/').next() == Some("namespaces") && !self.namespace.is_empty() {
            return Some(&self.namespace);
        }
        Resource::split_name(target).map(|_| Call::PLACEHOLDER_NAME)
    }

    /// For messages.
    pub(crate) fn describe(&self) -> String {
        let part = |before: &str, text: &str| if text.is_empty() { String::new() } else { format!("{before}{text}") };
        format!("{}{}{}", self.api, part(" in ", &self.namespace), part(", ", &self.query))
    }

    /// What the simulator will make of it. `None` if a scenario cannot express it.
    pub(crate) fn request(&self) -> Option<RequestInfo> {
        let call = Call::from_words(&self.api, &self.namespace, self.name().unwrap_or(""), &self.query).ok()?;
        Some(RequestInfo::parse(call.method, &call.url))
    }

    /// Writes, piece by piece, the text that is equal for events of one shape. This runs for every line of a log.
    pub(crate) fn write_key(event: &Event, mut write: impl FnMut(&str)) {
        let mark = memchr::memchr(b'?', event.uri.as_bytes());
        let (path, query) = mark.map_or((&*event.uri, ""), |at| (&event.uri[..at], &event.uri[at + 1..]));
        let at = &event.target;
        let parsed;
        let parts: [&str; 5] = if at.resource.is_empty() {
            // Some log pipelines drop `objectRef`.
            parsed = RequestInfo::parse("GET", path);
            let rest = if parsed.is_resource { &parsed.subresource } else { path };
            [&event.verb, &parsed.api_group, &parsed.resource, rest, &parsed.namespace]
        } else {
            [&event.verb, &at.api_group, &at.resource, &at.subresource, &at.namespace]
        };
        for part in parts {
            write(part);
            write("\0");
        }
        write_query(&event.verb, query, write);
    }

    /// `None` if a name in it holds a NUL.
    pub(crate) fn of(event: &Event) -> Option<Self> {
        let mut key = String::new();
        Self::write_key(event, |piece| key.push_str(piece));
        let [verb, group, resource, rest, namespace, query] = key.split('\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        let shape = match resource {
            "" => Self { api: format!("{verb} {rest}"), ..Self::default() },
            _ => Self::on_resource(verb, group, resource, rest, namespace),
        };
        Some(Self { query: query.trim_end_matches('&').into(), ..shape })
    }
}

fn write_query(verb: &str, query: &str, mut write: impl FnMut(&str)) {
    let reads_many = matches!(verb, "list" | "watch");
    for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        let selects = |field: &str| {
            let required =
                value.split_once(field).and_then(|(_, rest)| rest.strip_prefix("%3D").or(rest.strip_prefix('=')));
            required.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_alphanumeric()))
        };
        let kept = match name {
            _ if value.is_empty() => continue,
            "timeout" if verb != "watch" && value.len() <= 16 => value,
            "dryRun" => "All",
            // It marks a server-side apply, which has its own SLI.
            "force" if verb == "patch" => "true",
            _ if !reads_many => continue,
            "limit" if value.parse::<i64>().is_ok() => value,
            "resourceVersion" if value == "0" => value,
            "resourceVersion" => "1",
            "resourceVersionMatch" if matches!(value, "Exact" | "NotOlderThan") => value,
            "sendInitialEvents" if value == "true" => value,
            "fieldSelector" if selects("metadata.name") => "metadata.name=x",
            "fieldSelector" if selects("spec.nodeName") => "spec.nodeName=x",
            "fieldSelector" | "labelSelector" => "x=y",
            "continue" => "x",
            _ => continue,
        };
        [name, "=", kept, "&"].into_iter().for_each(&mut write);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_keeps_only_what_apf_reads() {
        for (verb, query, expected) in [
            ("list", "continue=eyJ2&labelSelector=team%3Dsecret&limit=500", "continue=x&labelSelector=x=y&limit=500&"),
            ("list", "fieldSelector=spec.nodeName%3D&resourceVersion=0", "fieldSelector=x=y&resourceVersion=0&"),
            (
                "watch",
                "fieldSelector=spec.nodeName%3Dip-10-0-0-1&resourceVersion=77&timeout=9m&watch=true",
                "fieldSelector=spec.nodeName=x&resourceVersion=1&",
            ),
            ("update", "token=abc&limit=1&timeout=10s", "timeout=10s&"),
        ] {
            let mut key = String::new();
            write_query(verb, query, |piece| key.push_str(piece));
            assert_eq!(key, expected);
        }
    }
}
