//! Whether one schema matches all, or some, of what another does. Every answer of yes is certain; some are missed.

use std::collections::{BTreeSet, HashMap};

use crate::kube::{ANY, FlowSchema, Rule, Subject, User};

/// The requests that one entry of a rule describes.
pub struct Shape<'a> {
    is_resource: bool,
    verbs: Words<'a>,
    groups: Words<'a>,
    /// Resources, or URLs.
    targets: Words<'a>,
    namespaces: Words<'a>,
    cluster_scope: bool,
}

enum Words<'a> {
    Any,
    Listed(BTreeSet<&'a str>),
}

/// The rules of some schemas, filed under each of their subjects.
pub struct RuleIndex<'a> {
    rules: Vec<IndexedRule<'a>>,
    by_subject: HashMap<Subject, Vec<usize>>,
}

pub struct IndexedRule<'a> {
    pub schema: &'a FlowSchema,
    /// Its index in the schema.
    pub index: usize,
    pub shapes: Vec<Shape<'a>>,
}

impl<'a> RuleIndex<'a> {
    pub fn new(schemas: &'a [FlowSchema]) -> Self {
        let mut index = Self { rules: Vec::new(), by_subject: HashMap::new() };
        for schema in schemas {
            for (rule_index, rule) in schema.rules.iter().enumerate() {
                for subject in &rule.subjects {
                    index.by_subject.entry(canonical(subject)).or_default().push(index.rules.len());
                }
                index.rules.push(IndexedRule { schema, index: rule_index, shapes: Shape::all_of(rule) });
            }
        }
        index
    }

    /// In the order in which the schemas were given.
    pub fn rules(&self) -> &[IndexedRule<'a>] {
        &self.rules
    }

    /// The rules that apply to everyone whom this subject matches, from the schemas of these precedences.
    pub fn applying_to(
        &self,
        subject: &Subject,
        lowest: u32,
        highest: u32,
    ) -> impl Iterator<Item = &IndexedRule<'a>> + use<'_, 'a> {
        widenings(subject).into_iter().filter_map(|wider| self.by_subject.get(&wider)).flat_map(move |rules| {
            let first = rules.partition_point(|&rule| self.rules[rule].schema.precedence < lowest);
            rules[first..]
                .iter()
                .map(|&rule| &self.rules[rule])
                .take_while(move |rule| rule.schema.precedence <= highest)
        })
    }
}

impl IndexedRule<'_> {
    pub fn subjects(&self) -> &[Subject] {
        &self.schema.rules[self.index].subjects
    }

    pub fn is_tried_before(&self, other: &Self) -> bool {
        (self.schema.precedence, &self.schema.name) < (other.schema.precedence, &other.schema.name)
    }
}

/// One spelling for subjects that match the same users.
fn canonical(subject: &Subject) -> Subject {
    match subject {
        Subject::Group(name) if name == ANY => Subject::User(ANY.into()),
        Subject::ServiceAccount { namespace, name } if name == ANY => {
            Subject::Group(format!("{}:{namespace}", User::SERVICE_ACCOUNTS))
        }
        Subject::ServiceAccount { namespace, name } => Subject::User(User::service_account(namespace, name).name),
        other => other.clone(),
    }
}

/// The subject itself, and each that matches all of its users.
fn widenings(subject: &Subject) -> Vec<Subject> {
    let subject = canonical(subject);
    let groups = match &subject {
        Subject::User(name) if name == ANY => return vec![subject],
        Subject::User(name) => {
            User::authenticated(name, name.starts_with("system:node:").then_some(User::NODES)).groups
        }
        Subject::Group(name) if name.starts_with(User::SERVICE_ACCOUNTS) => {
            vec![User::SERVICE_ACCOUNTS.into(), User::AUTHENTICATED.into()]
        }
        Subject::Group(name) if name != User::UNAUTHENTICATED => vec![User::AUTHENTICATED.into()],
        _ => Vec::new(),
    };
    std::iter::once(subject).chain(groups.into_iter().map(Subject::Group)).chain([Subject::User(ANY.into())]).collect()
}

impl<'a> Shape<'a> {
    fn all_of(rule: &'a Rule) -> Vec<Self> {
        let resources = rule.resource_rules.iter().map(|entry| Self {
            is_resource: true,
            verbs: Words::new(&entry.verbs),
            groups: Words::new(&entry.api_groups),
            targets: Words::new(&entry.resources),
            namespaces: Words::new(&entry.namespaces),
            cluster_scope: entry.cluster_scope,
        });
        let urls = rule.non_resource_rules.iter().map(|entry| Self {
            is_resource: false,
            verbs: Words::new(&entry.verbs),
            groups: Words::Any,
            targets: Words::new(&entry.urls),
            namespaces: Words::Any,
            cluster_scope: true,
        });
        resources.chain(urls).collect()
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.is_resource == other.is_resource
            && self.cluster_scope >= other.cluster_scope
            && self.namespaces.cover(&other.namespaces)
            && self.targets.cover(&other.targets)
            && self.groups.cover(&other.groups)
            && self.verbs.cover(&other.verbs)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_resource == other.is_resource
            && (self.cluster_scope && other.cluster_scope || self.namespaces.meet(&other.namespaces))
            && self.targets.meet(&other.targets)
            && self.groups.meet(&other.groups)
            && self.verbs.meet(&other.verbs)
    }
}

impl<'a> Words<'a> {
    fn new(words: &'a [String]) -> Self {
        if words == [ANY] { Self::Any } else { Self::Listed(words.iter().map(String::as_str).collect()) }
    }

    fn cover(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Listed(_), Self::Any) => false,
            (Self::Listed(own), Self::Listed(theirs)) => own.is_superset(theirs),
        }
    }

    fn meet(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, Self::Any) => true,
            (Self::Any, Self::Listed(words)) | (Self::Listed(words), Self::Any) => !words.is_empty(),
            (Self::Listed(own), Self::Listed(theirs)) => !own.is_disjoint(theirs),
        }
    }
}
