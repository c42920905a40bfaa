//! FlowSchema, after defaulting.

use std::fmt;

use super::Origin;

/// The wildcard of rules. In a list it stands alone.
pub const ANY: &str = "*";

/// The verbs that a rule may name.
pub const VERBS: [&str; 9] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "proxy"];

/// Which requests go to a priority level, and how they are split into flows there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowSchema {
    pub name: String,
    /// The name of its priority level, which may not exist.
    pub level: String,
    pub precedence: u32,
    /// `None` makes all its requests one flow.
    pub distinguisher: Option<Distinguisher>,
    pub rules: Vec<Rule>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Distinguisher {
    ByUser,
    ByNamespace,
}

/// Matches a request that one of its subjects sends and one of its other entries describes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub subjects: Vec<Subject>,
    pub resource_rules: Vec<ResourceRule>,
    pub non_resource_rules: Vec<NonResourceRule>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    User(String),
    Group(String),
    ServiceAccount { namespace: String, name: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceRule {
    pub verbs: Vec<String>,
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    /// Whether it matches requests with no namespace, lists across all namespaces among them.
    pub cluster_scope: bool,
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NonResourceRule {
    pub verbs: Vec<String>,
    pub urls: Vec<String>,
}

impl FlowSchema {
    pub const KIND: &str = "FlowSchema";
    pub const DEFAULT_PRECEDENCE: u32 = 1000;
}

impl Rule {
    /// Every request of these subjects.
    pub fn everything(subjects: Vec<Subject>) -> Self {
        let all = ResourceRule { cluster_scope: true, ..ResourceRule::namespaced(&[ANY], ANY, &[ANY]) };
        Self { subjects, resource_rules: vec![all], non_resource_rules: vec![NonResourceRule::new(&[ANY], &[ANY])] }
    }

    /// Some resource requests of these subjects.
    pub fn resources(subjects: Vec<Subject>, resource_rules: Vec<ResourceRule>) -> Self {
        Self { subjects, resource_rules, non_resource_rules: Vec::new() }
    }
}

impl Subject {
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self::ServiceAccount { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => write!(f, "user `{name}`"),
            Self::Group(name) => write!(f, "group `{name}`"),
            Self::ServiceAccount { namespace, name } => write!(f, "service account `{namespace}/{name}`"),
        }
    }
}

impl ResourceRule {
    /// These verbs on these resources, inside any namespace.
    pub fn namespaced(verbs: &[&str], api_group: &str, resources: &[&str]) -> Self {
        Self {
            verbs: owned(verbs),
            api_groups: owned(&[api_group]),
            resources: owned(resources),
            cluster_scope: false,
            namespaces: owned(&[ANY]),
        }
    }
}

impl NonResourceRule {
    pub fn new(verbs: &[&str], urls: &[&str]) -> Self {
        Self { verbs: owned(verbs), urls: owned(urls) }
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}
