//! Kubernetes' API call latency SLI: the labels of a call, its histogram, and clusterloader2's queries on it.

pub mod prometheus;
mod series;

use std::fmt;

pub use series::{
    ALLOWED_SLOW_SHARE, DURATION_BOUNDS, SCRAPE_INTERVAL, SLI_BOUNDS, SliSeries, last_scrape, scrape_time,
};

use crate::engine::Nanos;
use crate::kube::RequestInfo;
use crate::model::Slo;

/// How much a call reaches. It decides the threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Resource,
    Namespace,
    Cluster,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Resource => "resource",
            Self::Namespace => "namespace",
            Self::Cluster => "cluster",
        })
    }
}

/// The labels that the SLI's queries keep. API groups and apiserver instances are summed away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SliKey {
    pub resource: String,
    pub subresource: String,
    pub verb: &'static str,
    pub scope: Scope,
}

impl SliKey {
    /// `None` for what the SLI leaves out: watches, streams such as `pods/log`, and paths that are not resources.
    pub fn of(request: &RequestInfo) -> Option<Self> {
        if !request.is_resource || request.bypasses_apf() {
            return None;
        }
        // The scope follows the path alone, so a list that selects one name is still a list of its namespace.
        let collection = if request.namespace.is_empty() { Scope::Cluster } else { Scope::Namespace };
        let (verb, scope) = match request.verb.as_str() {
            "get" => ("GET", Scope::Resource),
            "create" => ("POST", Scope::Resource),
            "update" => ("PUT", Scope::Resource),
            "patch" if request.options.is_apply => ("APPLY", Scope::Resource),
            "patch" => ("PATCH", Scope::Resource),
            "delete" => ("DELETE", Scope::Resource),
            "list" => ("LIST", collection),
            "deletecollection" => ("DELETE", collection),
            _ => return None,
        };
        Some(Self { resource: request.resource.clone(), subresource: request.subresource.clone(), verb, scope })
    }

    /// How long such a call may take.
    pub fn threshold(&self, slo: &Slo) -> Nanos {
        match self.scope {
            Scope::Resource => slo.resource,
            Scope::Namespace => slo.namespace,
            Scope::Cluster => slo.cluster,
        }
    }
}

/// As in `PATCH pods/status (resource)`.
impl fmt::Display for SliKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&call_name(self.verb, &self.resource, &self.subresource, &self.scope.to_string()))
    }
}

impl super::SliRow {
    /// The same name as its [`SliKey`] has.
    pub fn call(&self) -> String {
        call_name(&self.verb, &self.resource, &self.subresource, &self.scope)
    }
}

fn call_name(verb: &str, resource: &str, subresource: &str, scope: &str) -> String {
    let slash = if subresource.is_empty() { "" } else { "/" };
    format!("{verb} {resource}{slash}{subresource} ({scope})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_get_the_labels_that_the_server_gives_them() {
        for (method, url, expected) in [
            ("GET", "/api/v1/namespaces/a/pods/p", Some("GET pods (resource)")),
            ("GET", "/api/v1/namespaces/a/pods?fieldSelector=metadata.name=p", Some("LIST pods (namespace)")),
            ("GET", "/api/v1/nodes", Some("LIST nodes (cluster)")),
            ("POST", "/apis/events.k8s.io/v1/namespaces/a/events", Some("POST events (resource)")),
            ("PATCH", "/api/v1/namespaces/a/pods/p/status", Some("PATCH pods/status (resource)")),
            ("PATCH", "/api/v1/nodes/n?fieldManager=kubectl&force=false", Some("APPLY nodes (resource)")),
            ("PATCH", "/api/v1/nodes/n?fieldManager=kubectl-patch", Some("PATCH nodes (resource)")),
            ("DELETE", "/api/v1/namespaces/a/pods", Some("DELETE pods (namespace)")),
            ("GET", "/api/v1/pods?watch=1", None),
            ("GET", "/api/v1/namespaces/a/pods/p/log", None),
            ("GET", "/healthz", None),
        ] {
            let key = SliKey::of(&RequestInfo::parse(method, url));
            assert_eq!(key.map(|key| key.to_string()).as_deref(), expected, "{method} {url}");
        }
    }
}
