//! The resources that every cluster has, and calls on them in the words of `kubectl auth can-i`.

use super::VERBS;
use crate::source::{Diagnostic, Result, did_you_mean, nearest};

/// A built-in resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub plural: &'static str,
    pub singular: &'static str,
    /// Empty if it has none.
    pub short: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub namespaced: bool,
    /// A typical object's stored size, where one was measured or published.
    pub typical_bytes: Option<u64>,
}

macro_rules! resources {
    ($($group:literal $version:literal { $($plural:ident $($short:literal)? = $singular:ident in $scope:ident $($bytes:literal)?;)* })*) => {
        &[$($(Resource {
            plural: stringify!($plural),
            singular: stringify!($singular),
            short: concat!($($short)?),
            group: $group,
            version: $version,
            namespaced: $scope,
            typical_bytes: [$(Some($bytes),)? None][0],
        },)*)*]
    };
}

const NAMESPACE: bool = true;
const CLUSTER: bool = false;

/// Where two groups have a resource of one name, the first is the one that the bare name means.
pub const WELL_KNOWN: &[Resource] = resources! {
    "" "v1" {
        bindings = binding in NAMESPACE;
        componentstatuses "cs" = componentstatus in CLUSTER;
        configmaps "cm" = configmap in NAMESPACE;
        endpoints "ep" = endpoints in NAMESPACE;
        events "ev" = event in NAMESPACE 566;
        limitranges "limits" = limitrange in NAMESPACE;
        namespaces "ns" = namespace in CLUSTER;
        nodes "no" = node in CLUSTER 25_000;
        persistentvolumeclaims "pvc" = persistentvolumeclaim in NAMESPACE;
        persistentvolumes "pv" = persistentvolume in CLUSTER;
        pods "po" = pod in NAMESPACE 2_800;
        podtemplates = podtemplate in NAMESPACE;
        replicationcontrollers "rc" = replicationcontroller in NAMESPACE;
        resourcequotas "quota" = resourcequota in NAMESPACE;
        secrets = secret in NAMESPACE;
        serviceaccounts "sa" = serviceaccount in NAMESPACE;
        services "svc" = service in NAMESPACE 558;
    }
    "admissionregistration.k8s.io" "v1" {
        mutatingwebhookconfigurations = mutatingwebhookconfiguration in CLUSTER;
        validatingadmissionpolicies = validatingadmissionpolicy in CLUSTER;
        validatingadmissionpolicybindings = validatingadmissionpolicybinding in CLUSTER;
        validatingwebhookconfigurations = validatingwebhookconfiguration in CLUSTER;
    }
    "apiextensions.k8s.io" "v1" { customresourcedefinitions "crd" = customresourcedefinition in CLUSTER; }
    "apiregistration.k8s.io" "v1" { apiservices = apiservice in CLUSTER; }
    "apps" "v1" {
        controllerrevisions = controllerrevision in NAMESPACE;
        daemonsets "ds" = daemonset in NAMESPACE;
        deployments "deploy" = deployment in NAMESPACE 2_100;
        replicasets "rs" = replicaset in NAMESPACE 1_900;
        statefulsets "sts" = statefulset in NAMESPACE;
    }
    "authentication.k8s.io" "v1" {
        selfsubjectreviews = selfsubjectreview in CLUSTER;
        tokenreviews = tokenreview in CLUSTER;
    }
    "authorization.k8s.io" "v1" {
        localsubjectaccessreviews = localsubjectaccessreview in NAMESPACE;
        selfsubjectaccessreviews = selfsubjectaccessreview in CLUSTER;
        selfsubjectrulesreviews = selfsubjectrulesreview in CLUSTER;
        subjectaccessreviews = subjectaccessreview in CLUSTER;
    }
    "autoscaling" "v2" { horizontalpodautoscalers "hpa" = horizontalpodautoscaler in NAMESPACE; }
    "batch" "v1" {
        cronjobs "cj" = cronjob in NAMESPACE;
        jobs = job in NAMESPACE;
    }
    "certificates.k8s.io" "v1" { certificatesigningrequests "csr" = certificatesigningrequest in CLUSTER; }
    "coordination.k8s.io" "v1" { leases = lease in NAMESPACE 264; }
    "discovery.k8s.io" "v1" { endpointslices = endpointslice in NAMESPACE 11_600; }
    "events.k8s.io" "v1" { events "ev" = event in NAMESPACE 566; }
    "flowcontrol.apiserver.k8s.io" "v1" {
        flowschemas = flowschema in CLUSTER;
        prioritylevelconfigurations = prioritylevelconfiguration in CLUSTER;
    }
    "networking.k8s.io" "v1" {
        ingressclasses = ingressclass in CLUSTER;
        ingresses "ing" = ingress in NAMESPACE;
        ipaddresses "ip" = ipaddress in CLUSTER;
        networkpolicies "netpol" = networkpolicy in NAMESPACE;
        servicecidrs = servicecidr in CLUSTER;
    }
    "node.k8s.io" "v1" { runtimeclasses = runtimeclass in CLUSTER; }
    "policy" "v1" { poddisruptionbudgets "pdb" = poddisruptionbudget in NAMESPACE; }
    "rbac.authorization.k8s.io" "v1" {
        clusterrolebindings = clusterrolebinding in CLUSTER;
        clusterroles = clusterrole in CLUSTER;
        rolebindings = rolebinding in NAMESPACE;
        roles = role in NAMESPACE;
    }
    "resource.k8s.io" "v1" {
        deviceclasses = deviceclass in CLUSTER;
        resourceclaims = resourceclaim in NAMESPACE;
        resourceclaimtemplates = resourceclaimtemplate in NAMESPACE;
        resourceslices = resourceslice in CLUSTER;
    }
    "scheduling.k8s.io" "v1" { priorityclasses "pc" = priorityclass in CLUSTER; }
    "storage.k8s.io" "v1" {
        csidrivers = csidriver in CLUSTER;
        csinodes = csinode in CLUSTER;
        csistoragecapacities = csistoragecapacity in NAMESPACE;
        storageclasses "sc" = storageclass in CLUSTER;
        volumeattachments = volumeattachment in CLUSTER;
        volumeattributesclasses "vac" = volumeattributesclass in CLUSTER;
    }
};

/// Those of the built-in resources.
const SUBRESOURCES: &str = "approval attach binding ephemeralcontainers eviction exec finalize log portforward proxy resize scale status token";

impl Resource {
    /// Reads kubectl's `pods/web-1` as a built-in resource and an object's name. `pods/status` is not that.
    pub fn split_name(target: &str) -> Option<(&str, &str)> {
        let (word, name) = target.split_once('/')?;
        let (group, plural) = Self::resolve(word).ok()?;
        (Self::get(&group, &plural).is_some() && !SUBRESOURCES.split(' ').any(|known| known == name))
            .then_some((word, name))
    }

    /// The built-in subresource that a word may misspell.
    pub fn nearest_subresource(word: &str) -> Option<&'static str> {
        nearest(word, SUBRESOURCES.split(' '))
    }

    /// The resource that a URL names.
    pub fn get(group: &str, plural: &str) -> Option<&'static Self> {
        WELL_KNOWN.iter().find(|known| known.plural == plural && known.group == group)
    }

    /// The resource that kubectl would take a word for: `pods`, `Pod`, `po`, `deployments.apps`.
    pub fn find(word: &str) -> Option<&'static Self> {
        let (name, group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        let is_named =
            |known: &Self| [known.plural, known.singular, known.short].iter().any(|own| own.eq_ignore_ascii_case(name));
        WELL_KNOWN
            .iter()
            .find(|known| !name.is_empty() && is_named(known) && group.is_none_or(|group| group == known.group))
    }

    /// The API group and plural that a word stands for. A resource that is not built in is written `plural.group`.
    pub fn resolve(word: &str) -> Result<(String, String)> {
        match (Self::find(word), word.split_once('.')) {
            (Some(known), _) => Ok((known.group.into(), known.plural.into())),
            (None, Some((plural, group))) if is_segment(plural) && is_segment(group) => {
                Ok((group.into(), plural.into()))
            }
            _ => Err(Diagnostic::error(format!("unknown resource `{word}`"))
                .help("give a custom resource with its API group, such as `widgets.example.com`")
                .maybe_help(did_you_mean(word, WELL_KNOWN.iter().map(|known| known.plural)))),
        }
    }

    /// The shortest word that [`Resource::resolve`] takes back to this group and plural.
    pub fn word(group: &str, plural: &str) -> String {
        let is_bare =
            group.is_empty() || Self::find(plural).is_some_and(|known| (known.group, known.plural) == (group, plural));
        if is_bare { plural.into() } else { format!("{plural}.{group}") }
    }
}

/// An HTTP request to the apiserver.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub method: &'static str,
    pub url: String,
}

impl Call {
    /// Stands in for the name of an object that a call needs and the user left out.
    pub const PLACEHOLDER_NAME: &str = "example";
    const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

    /// Builds the request for `list pods`, `patch pods/status`, `list widgets.example.com` or `get /healthz`.
    /// `apply` is a server-side apply. An empty namespace, name or query is none. Nothing is escaped, so `{i}` survives.
    pub fn from_words(words: &str, namespace: &str, name: &str, query: &str) -> Result<Self> {
        let [verb, target] = words.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(Diagnostic::error(format!("`{words}` is not a verb and a resource"))
                .help("write it like `list pods`, `patch pods/status` or `get /healthz`"));
        };
        let verb = verb.to_ascii_lowercase();
        let call =
            if is_url(target) { Self::new(&verb, target)? } else { Self::on_resource(&verb, target, namespace, name)? };
        Ok(call.with_query(query.trim_start_matches('?')))
    }

    /// An HTTP method in any case, and a path with its query.
    pub fn new(verb: &str, path: &str) -> Result<Self> {
        if !is_url(path) {
            return Err(Diagnostic::error(format!("`{path}` is not a URL")).help("a path starts with `/`"));
        }
        let method = Self::METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(verb));
        method.map(|method| Self { method, url: path.into() }).ok_or_else(|| {
            Diagnostic::error(format!("`{verb}` is not an HTTP method"))
                .help(format!("a path takes one of {}", Self::METHODS.join(", ")))
        })
    }

    fn on_resource(verb: &str, target: &str, namespace: &str, name: &str) -> Result<Self> {
        let (word, subresource) = target.split_once('/').unwrap_or((target, ""));
        if let Some(bad) = [subresource, namespace, name].iter().find(|part| !part.is_empty() && !is_segment(part)) {
            return Err(Diagnostic::error(format!("`{bad}` cannot be part of a request's path")));
        }
        let (method, on_collection) = match verb {
            "list" | "watch" => ("GET", true),
            "deletecollection" => ("DELETE", true),
            "create" => ("POST", subresource.is_empty()),
            "get" => ("GET", false),
            "update" => ("PUT", false),
            "patch" | "apply" => ("PATCH", false),
            "delete" => ("DELETE", false),
            _ => {
                let verbs =
                    VERBS.iter().copied().filter(|&known| known != "proxy").chain(["apply"]).collect::<Vec<_>>();
                return Err(Diagnostic::error(format!("unknown verb `{verb}`"))
                    .help(format!("a resource takes one of {}", verbs.join(", ")))
                    .maybe_help(did_you_mean(verb, verbs)));
            }
        };
        if on_collection && !subresource.is_empty() {
            return Err(Diagnostic::error(format!("cannot {verb} the subresource `{target}`"))
                .help(format!("write `{verb} {word}`, and give the object's name separately")));
        }
        let collection = collection_path(word, namespace, !on_collection || verb == "create")?;
        if !on_collection {
            let name = if name.is_empty() { Self::PLACEHOLDER_NAME } else { name };
            let url = format!("{collection}/{name}/{subresource}").trim_end_matches('/').into();
            return Ok(Self { method, url }.with_query(if verb == "apply" { "force=true" } else { "" }));
        }
        let selector = if name.is_empty() || verb == "create" {
            String::new()
        } else {
            format!("fieldSelector=metadata.name={name}")
        };
        Ok(Self { method, url: collection }
            .with_query(if verb == "watch" { "watch=true" } else { "" })
            .with_query(&selector))
    }

    /// Adds `key=value` pairs, joined by `&`.
    fn with_query(mut self, query: &str) -> Self {
        if !query.is_empty() {
            self.url.push(if self.url.contains('?') { '&' } else { '?' });
            self.url.push_str(query);
        }
        self
    }
}

/// As with kubectl, a cluster-scoped resource ignores the namespace, and one object of a namespaced resource is in
/// `default` unless told otherwise.
fn collection_path(word: &str, namespace: &str, for_one_object: bool) -> Result<String> {
    let (group, plural) = Resource::resolve(word)?;
    let known = Resource::get(&group, &plural);
    let version = known.map_or("v1", |known| known.version);
    let root = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
    let namespace = match known.map(|known| known.namespaced) {
        Some(false) => "",
        Some(true) if namespace.is_empty() && for_one_object => "default",
        _ => namespace,
    };
    Ok(if namespace.is_empty() {
        format!("{root}/{plural}")
    } else {
        format!("{root}/namespaces/{namespace}/{plural}")
    })
}

fn is_url(text: &str) -> bool {
    ["/", "https://", "http://"].iter().any(|start| text.starts_with(start))
}

fn is_segment(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| matches!(c, '/' | '?' | '&' | '%' | '#') || c.is_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_become_the_requests_that_client_go_sends() {
        for ([words, namespace, name, query], expected) in [
            (["list pods", "", "", "limit=500"], "GET /api/v1/pods?limit=500"),
            (
                ["watch cm", "ns-{i}", "a", ""],
                "GET /api/v1/namespaces/ns-{i}/configmaps?watch=true&fieldSelector=metadata.name=a",
            ),
            (["patch nodes/status", "ignored", "n{i}", ""], "PATCH /api/v1/nodes/n{i}/status"),
            (["apply nodes", "", "n", "dryRun=All"], "PATCH /api/v1/nodes/n?force=true&dryRun=All"),
            (["update leases", "", "", ""], "PUT /apis/coordination.k8s.io/v1/namespaces/default/leases/example"),
            (["create pods/binding", "a", "p", ""], "POST /api/v1/namespaces/a/pods/p/binding"),
            (["create events.events.k8s.io", "a", "e", ""], "POST /apis/events.k8s.io/v1/namespaces/a/events"),
            (["LIST widgets.example.com", "", "", ""], "GET /apis/example.com/v1/widgets"),
            (["get /healthz", "", "", "?verbose"], "GET /healthz?verbose"),
        ] {
            let call = Call::from_words(words, namespace, name, query).unwrap();
            assert_eq!(format!("{} {}", call.method, call.url), expected);
        }
    }

    #[test]
    fn a_name_after_a_slash_is_told_from_a_subresource() {
        let split = ["pod/web-1", "pods/log", "widgets.example.com/spin", "/healthz"].map(Resource::split_name);
        assert_eq!(split, [Some(("pod", "web-1")), None, None, None]);
    }

    #[test]
    fn misspelt_words_get_a_suggestion() {
        let help = |words| Call::from_words(words, "", "", "").unwrap_err().help.unwrap();
        assert_eq!([help("lsit pods"), help("list pdos")], ["did you mean `list`?", "did you mean `pods`?"]);
    }
}
