//! What the server reads from a request's method and URL.

use super::parse_duration;
use crate::engine::Nanos;

/// A request's attributes. An absent one is empty, as it is on the server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestInfo {
    /// False for paths such as `/healthz` and `/apis/apps/v1`, which have only a verb and a path.
    pub is_resource: bool,
    /// A Kubernetes verb such as `list`, or for a non-resource request the HTTP method in lower case.
    pub verb: String,
    pub path: String,
    pub api_group: String,
    pub api_version: String,
    pub namespace: String,
    pub resource: String,
    pub subresource: String,
    /// From the path, or from a list's or watch's `metadata.name` selector.
    pub name: String,
    pub options: ListOptions,
}

/// The query parameters that bear on APF and on the SLI.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ListOptions {
    /// Zero or less means none.
    pub limit: i64,
    pub resource_version: String,
    pub resource_version_match: String,
    pub has_continue: bool,
    pub label_selector: String,
    pub field_selector: String,
    pub watch: bool,
    pub send_initial_events: Option<bool>,
    /// `timeout`, if it is a positive duration.
    pub timeout: Option<Nanos>,
    pub dry_run: bool,
    /// `force` is given. Only a server-side apply may have it, and those of client-go and kubectl always do.
    pub is_apply: bool,
    /// `limit` or `timeoutSeconds` is not an integer.
    pub has_bad_integer: bool,
}

impl RequestInfo {
    /// Reads a path with its query. A scheme and host before it are ignored.
    pub fn parse(method: &str, url: &str) -> Self {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let path = match path.strip_prefix("https://").or(path.strip_prefix("http://")) {
            Some(rest) => rest.find('/').map_or("/", |at| &rest[at..]),
            None => path,
        };
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let mut info = Self {
            verb: method.to_ascii_lowercase(),
            path: path.to_string(),
            options: ListOptions::parse(query),
            ..Self::default()
        };
        match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["api", version, ref rest @ ..] if !rest.is_empty() => info.read_resource("", version, rest),
            ["apis", group, version, ref rest @ ..] if !rest.is_empty() => info.read_resource(group, version, rest),
            _ => {}
        }
        info
    }

    fn read_resource(&mut self, group: &str, version: &str, segments: &[&str]) {
        let (verb, mut rest) = match (segments, self.verb.as_str()) {
            ([verb @ ("watch" | "proxy"), rest @ ..], _) => (*verb, rest),
            (_, "post") => ("create", segments),
            (_, "get" | "head") => ("get", segments),
            (_, "put") => ("update", segments),
            (_, "patch") => ("patch", segments),
            (_, "delete") => ("delete", segments),
            _ => ("", segments),
        };
        if let ["namespaces", namespace, inside @ ..] = rest {
            self.namespace = namespace.to_string();
            if !matches!(inside, [] | ["status" | "finalize", ..]) {
                rest = inside;
            }
        }
        let segment = |index| rest.get(index).map_or_else(String::new, |text: &&str| text.to_string());
        (self.is_resource, self.api_group, self.api_version) = (true, group.into(), version.into());
        (self.resource, self.name) = (segment(0), segment(1));
        if verb != "proxy" {
            self.subresource = segment(2);
        }
        self.verb = match (verb, self.name.is_empty()) {
            ("get", true) => {
                let selected = self.options.selected("metadata.name");
                let is_segment = |name: &String| !matches!(name.as_str(), "." | "..") && !name.contains(['/', '%']);
                self.name = selected.filter(is_segment).unwrap_or_default();
                if self.options.watch { "watch" } else { "list" }
            }
            ("delete", true) => "deletecollection",
            _ => verb,
        }
        .into();
    }

    /// Whether it is a long-running request other than a watch, which takes no seat.
    pub fn bypasses_apf(&self) -> bool {
        let streams = matches!(self.subresource.as_str(), "attach" | "exec" | "proxy" | "log" | "portforward");
        let profiles = !self.is_resource && self.path.starts_with("/debug/pprof/");
        !self.is_watch() && (self.verb == "proxy" || streams || profiles)
    }

    pub fn is_watch(&self) -> bool {
        self.verb == "watch"
    }

    /// Whether it writes one object, which its watchers must then be told about.
    pub fn is_mutation(&self) -> bool {
        self.is_resource && matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete")
    }

    /// Whether it changes what etcd holds. The server answers a review or a request for a token by itself.
    pub fn is_stored(&self) -> bool {
        let is_review = self.api_group.ends_with(".k8s.io") && self.resource.ends_with("reviews");
        let is_token = self.resource == "serviceaccounts" && self.subresource == "token";
        (self.is_mutation() || self.verb == "deletecollection") && !(self.options.dry_run || is_review || is_token)
    }

    /// Whether it is a list, or a watch that begins with one.
    pub fn lists(&self) -> bool {
        let from_start = matches!(self.options.resource_version.as_str(), "" | "0");
        self.verb == "list" || self.is_watch() && self.options.send_initial_events.unwrap_or(from_start)
    }

    /// Whether it asks only for the pods of one node. APF does not count such watches.
    pub fn selects_one_node(&self) -> bool {
        self.resource == "pods" && self.options.selected("spec.nodeName").is_some_and(|node| !node.is_empty())
    }

    /// `pods` or `pods/status`, as a rule names it.
    pub fn resource_path(&self) -> String {
        if self.subresource.is_empty() {
            self.resource.clone()
        } else {
            format!("{}/{}", self.resource, self.subresource)
        }
    }
}

impl ListOptions {
    /// Every query parameter that the server knows on a call for objects, whether or not it bears on this model.
    pub const PARAMETERS: [&str; 21] = [
        "allowWatchBookmarks",
        "continue",
        "dryRun",
        "fieldManager",
        "fieldSelector",
        "fieldValidation",
        "force",
        "gracePeriodSeconds",
        "ignoreStoreReadErrorWithClusterBreakingPotential",
        "includeObject",
        "labelSelector",
        "limit",
        "orphanDependents",
        "pretty",
        "propagationPolicy",
        "resourceVersion",
        "resourceVersionMatch",
        "sendInitialEvents",
        "timeout",
        "timeoutSeconds",
        "watch",
    ];

    fn parse(query: &str) -> Self {
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        let first = |key: &str| pairs.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_ref());
        let text = |key| first(key).unwrap_or_default().to_string();
        let flag = |key| first(key).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
        let [limit, timeout_seconds] =
            ["limit", "timeoutSeconds"].map(|key| first(key).map_or(Ok(0), str::parse::<i64>));
        Self {
            has_bad_integer: limit.is_err() || timeout_seconds.is_err(),
            limit: limit.unwrap_or(0),
            resource_version: text("resourceVersion"),
            resource_version_match: text("resourceVersionMatch"),
            has_continue: first("continue").is_some_and(|token| !token.is_empty()),
            label_selector: text("labelSelector"),
            field_selector: text("fieldSelector"),
            watch: flag("watch").unwrap_or(false),
            send_initial_events: flag("sendInitialEvents"),
            timeout: first("timeout").and_then(|text| parse_duration(text).ok()).filter(|&time| time > Nanos::ZERO),
            dry_run: first("dryRun").is_some(),
            is_apply: first("force").is_some(),
        }
    }

    pub fn has_selector(&self) -> bool {
        !self.label_selector.is_empty() || !self.field_selector.is_empty()
    }

    /// The value that the field selector requires of a field. Options that do not parse require nothing.
    fn selected(&self, field: &str) -> Option<String> {
        let mut escaped = false;
        let at_comma = |c| {
            !std::mem::replace(&mut escaped, false) && {
                escaped = c == '\\';
                c == ','
            }
        };
        let terms: Vec<_> = self.field_selector.split(at_comma).filter(|term| !term.is_empty()).collect();
        if self.has_bad_integer || !terms.iter().all(|term| term.contains('=')) {
            return None;
        }
        // The server sorts the terms and takes the first.
        let required = terms.iter().filter_map(|term| term.strip_prefix(field)?.strip_prefix('=')).min()?;
        let value = required.strip_prefix('=').unwrap_or(required);
        Some(value.replace("\\,", ",").replace("\\=", "=").replace("\\\\", "\\"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_give_verb_namespace_resource_and_name() {
        for (method, url, expected) in [
            ("GET", "/api/v1/namespaces/a/pods?limit=5", "list|a|pods|"),
            ("GET", "/api/v1/namespaces/a", "get|a|namespaces|a"),
            ("PUT", "/api/v1/namespaces/a/finalize", "update|a|namespaces/finalize|a"),
            ("GET", "/api/v1/pods?watch&fieldSelector=a%3Db%5C,c,metadata.name%3D%3Dx", "watch||pods|x"),
            ("GET", "/api/v1/pods?limit=x&fieldSelector=metadata.name=x", "list||pods|"),
            ("GET", "https://host:6443/api/v1/nodes/n?watch=1", "get||nodes|n"),
            ("DELETE", "/apis/apps/v1/deployments/", "deletecollection||deployments|"),
            ("POST", "/apis/apps/v1", "post|||"),
        ] {
            let info = RequestInfo::parse(method, url);
            assert_eq!([&*info.verb, &info.namespace, &info.resource_path(), &info.name].join("|"), expected);
        }
    }
}
