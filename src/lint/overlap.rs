//! Whether one schema matches all, or some, of what another does. Every answer of yes is certain; some are missed.

use std::collections::HashMap;

use crate::kube::{ANY, FlowSchema, RequestInfo, Rule, Subject, User};

/// The requests that one entry of a rule describes.
pub(super) struct Shape<'a> {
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
    /// Sorted.
    Listed(Vec<&'a str>),
}

/// The rules of some schemas, filed under each of their subjects.
pub(super) struct RuleIndex<'a> {
    rules: Vec<IndexedRule<'a>>,
    by_subject: HashMap<Subject, Vec<usize>>,
}

pub(super) struct IndexedRule<'a> {
    pub schema: &'a FlowSchema,
    /// Its index in the schema.
    pub index: usize,
    pub shapes: Vec<Shape<'a>>,
}

impl<'a> RuleIndex<'a> {
    /// `schemas` are in the order in which they are tried.
    pub(super) fn new(schemas: &'a [FlowSchema]) -> Self {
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

    pub(super) fn rules(&self) -> &[IndexedRule<'a>] {
        &self.rules
    }

    /// A schema's rule, by its index there. A schema without a level has none.
    pub(super) fn rule(&self, schema: &FlowSchema, index: usize) -> Option<&IndexedRule<'a>> {
        let wanted = (schema.precedence, &schema.name, index);
        let found =
            self.rules.binary_search_by_key(&wanted, |rule| (rule.schema.precedence, &rule.schema.name, rule.index));
        found.ok().map(|found| &self.rules[found])
    }

    /// How many pairs of entries must be compared to hold each against all that apply to its subjects.
    pub(super) fn comparisons(&self) -> usize {
        let entries = |rules: &[usize]| rules.iter().map(|&rule| self.rules[rule].shapes.len()).sum::<usize>();
        let by_subject: HashMap<_, _> =
            self.by_subject.iter().map(|(subject, rules)| (subject, entries(rules))).collect();
        let applying = |subject| widenings(subject).iter().filter_map(|wider| by_subject.get(wider)).sum::<usize>();
        by_subject.iter().map(|(subject, own)| own * applying(subject)).sum()
    }

    /// The first rule to match all such requests by everyone whom the subject matches.
    pub(super) fn first_covering(&self, subject: &Subject, shape: &Shape) -> Option<&IndexedRule<'a>> {
        let covers = |&&rule: &&usize| self.rules[rule].shapes.iter().any(|wider| wider.covers(shape));
        self.applying_to(subject).filter_map(|rules| rules.iter().find(covers)).min().map(|&rule| &self.rules[rule])
    }

    /// If earlier rules take all that this one matches of the subject's requests, the schema of each such rule.
    pub(super) fn shadowing(&self, rule: &IndexedRule, subject: &Subject) -> Option<Vec<&'a FlowSchema>> {
        let earlier = |shape| self.first_covering(subject, shape).filter(|other| other.is_tried_before(rule));
        rule.shapes.iter().map(|shape| Some(earlier(shape)?.schema)).collect()
    }

    /// The rules of one precedence that apply to everyone whom the subject matches.
    pub(super) fn at_precedence(
        &self,
        subject: &Subject,
        precedence: u32,
    ) -> impl Iterator<Item = &IndexedRule<'a>> + use<'_, 'a> {
        self.applying_to(subject).flat_map(move |rules| {
            let first = rules.partition_point(|&rule| self.rules[rule].schema.precedence < precedence);
            rules[first..]
                .iter()
                .map(|&rule| &self.rules[rule])
                .take_while(move |rule| rule.schema.precedence == precedence)
        })
    }

    fn applying_to(&self, subject: &Subject) -> impl Iterator<Item = &Vec<usize>> + use<'_, 'a> {
        widenings(subject).into_iter().filter_map(|wider| self.by_subject.get(&wider))
    }
}

impl IndexedRule<'_> {
    pub(super) fn subjects(&self) -> &[Subject] {
        &self.schema.rules[self.index].subjects
    }

    pub(super) fn is_tried_before(&self, other: &IndexedRule) -> bool {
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

    /// One resource request. `target` is its [`RequestInfo::resource_path`].
    pub(super) fn of_request(request: &'a RequestInfo, target: &'a str) -> Self {
        let one = |word: &'a str| Words::Listed(vec![word]);
        let cluster_scope = request.namespace.is_empty();
        Self {
            is_resource: true,
            verbs: one(&request.verb),
            groups: one(&request.api_group),
            targets: one(target),
            namespaces: if cluster_scope { Words::Listed(Vec::new()) } else { one(&request.namespace) },
            cluster_scope,
        }
    }

    fn covers(&self, other: &Self) -> bool {
        self.is_resource == other.is_resource
            && self.cluster_scope >= other.cluster_scope
            && self.namespaces.cover(&other.namespaces)
            && self.targets.cover(&other.targets)
            && self.groups.cover(&other.groups)
            && self.verbs.cover(&other.verbs)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.is_resource == other.is_resource
            && (self.cluster_scope && other.cluster_scope || self.namespaces.meet(&other.namespaces))
            && self.targets.meet(&other.targets)
            && self.groups.meet(&other.groups)
            && self.verbs.meet(&other.verbs)
    }
}

impl<'a> Words<'a> {
    fn new(words: &'a [String]) -> Self {
        let mut sorted: Vec<_> = words.iter().map(String::as_str).collect();
        sorted.sort_unstable();
        sorted.dedup();
        if sorted == [ANY] { Self::Any } else { Self::Listed(sorted) }
    }

    fn cover(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Listed(_), Self::Any) => false,
            (Self::Listed(own), Self::Listed(theirs)) => theirs.iter().all(|word| own.binary_search(word).is_ok()),
        }
    }

    fn meet(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, Self::Any) => true,
            (Self::Any, Self::Listed(words)) | (Self::Listed(words), Self::Any) => !words.is_empty(),
            (Self::Listed(own), Self::Listed(theirs)) => {
                let (few, many) = if own.len() < theirs.len() { (own, theirs) } else { (theirs, own) };
                few.iter().any(|word| many.binary_search(word).is_ok())
            }
        }
    }
}
