//! Replaces what a log holds of people and secrets: users' names, their groups, and the paths of non-resource requests.
//!
//! Whatever a FlowSchema names is kept, so every request is classified as before.

use std::collections::{HashMap, HashSet};

use super::audit::Shape;
use crate::kube::{FlowSchema, Subject, User, WELL_KNOWN};
use crate::source::free_name;

/// How the names of a cluster's own components start.
const COMPONENT_PREFIXES: [&str; 2] = ["system:", "eks:"];
/// The words in the apiserver's own paths.
const PATH_WORDS: &str = "api apis openapi version metrics slis healthz livez readyz etcd ping statusz flagz configz debug \
                          logs .well-known openid-configuration openid jwks";
/// What a scenario writes for a replica's number.
const REPLICA: &str = "{i}";

/// What the FlowSchemas name, and the replacements so far.
#[derive(Default)]
pub(super) struct Privacy<'a> {
    users: HashSet<&'a str>,
    groups: HashSet<&'a str>,
    /// The segments of each non-resource URL.
    urls: Vec<Vec<&'a str>>,
    pseudonyms: HashMap<String, String>,
    tried: usize,
    /// The groups and paths that were left out.
    hidden: HashSet<String>,
}

impl<'a> Privacy<'a> {
    pub(super) fn new(schemas: impl Iterator<Item = &'a FlowSchema>) -> Self {
        let mut privacy = Self::default();
        for rule in schemas.flat_map(|schema| &schema.rules) {
            for subject in &rule.subjects {
                match subject {
                    Subject::User(name) => _ = privacy.users.insert(name),
                    Subject::Group(name) => _ = privacy.groups.insert(name),
                    Subject::ServiceAccount { .. } => {}
                }
            }
            let urls = rule.non_resource_rules.iter().flat_map(|entry| &entry.urls);
            privacy.urls.extend(urls.map(|url| url.trim_end_matches(['*', '/']).split('/').collect::<Vec<_>>()));
        }
        privacy
    }

    /// How many different names, groups and paths were replaced or left out.
    pub(super) fn replaced(&self) -> usize {
        self.pseudonyms.len() + self.hidden.len()
    }

    /// Whether a FlowSchema names this user, or a user of this numbered series.
    pub(super) fn is_named(&self, name: &str) -> bool {
        let in_series =
            |stem| self.users.iter().any(|user| user.trim_end_matches(|c: char| c.is_ascii_digit()) == stem);
        self.users.contains(name) || name.strip_suffix(REPLICA).is_some_and(in_series)
    }

    /// Leaves out the groups that no FlowSchema names, but for Kubernetes' own.
    pub(super) fn hide_groups(&mut self, user: &mut User) {
        let is_needless = |group: &mut String| !self.groups.contains(group.as_str()) && component(group).is_none();
        self.hidden.extend(user.groups.extract_if(.., is_needless));
    }

    /// A made-up name for a user, or for a series that ends in `{i}`. `None` if the real name is to be kept.
    pub(super) fn pseudonym(&mut self, user: &User) -> Option<String> {
        // A component's name may end in a secret or a host, as `system:bootstrap:ID` does.
        let prefix = match component(&user.name) {
            _ if user.as_service_account().is_some() || self.is_named(&user.name) => return None,
            Some(kind) if kind == user.name => return None,
            Some(kind) => format!("{kind}:"),
            None => String::new(),
        };
        let suffix = if user.name.ends_with(REPLICA) { "-{i}" } else { "" };
        while !self.pseudonyms.contains_key(&user.name) {
            let name = format!("{prefix}user-{}{suffix}", letters(self.tried));
            self.tried += 1;
            if !self.is_named(&name) {
                self.pseudonyms.insert(user.name.clone(), name);
            }
        }
        self.pseudonyms.get(&user.name).cloned()
    }

    /// Cuts a non-resource path after the part that a FlowSchema names or that the apiserver itself serves.
    pub(super) fn hide_path(&mut self, shape: &mut Shape) {
        let Some((verb, _)) = shape.api.split_once(' ').filter(|(_, target)| target.contains('/')) else { return };
        let Some(request) = shape.request().filter(|request| !request.is_resource) else { return };
        let segments: Vec<_> = request.path.split('/').collect();
        let named = self.urls.iter().filter(|url| segments.starts_with(url)).map(Vec::len);
        let kept = named.fold(well_known_length(&segments), usize::max);
        if segments[kept..].iter().any(|segment| !segment.is_empty()) {
            let rest = free_name("hidden", |word| self.urls.iter().all(|url| url.get(kept) != Some(&word)));
            shape.api = format!("{verb} {}/{rest}", segments[..kept].join("/"));
            self.hidden.insert(request.path);
        }
    }
}

/// The start of a component's name, such as `system:bootstrap` or the whole of `system:kube-proxy`.
fn component(name: &str) -> Option<&str> {
    let prefix = COMPONENT_PREFIXES.into_iter().find(|prefix| name.starts_with(prefix))?;
    let kind = name[prefix.len()..].split(':').next()?;
    is_dns_name(kind).then(|| &name[..prefix.len() + kind.len()])
}

fn is_dns_name(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.'))
}

/// How many of a path's first segments belong to the apiserver's own paths, discovery among them.
fn well_known_length(segments: &[&str]) -> usize {
    let is_group =
        |word: &str| (word.contains('.') && is_dns_name(word)) || WELL_KNOWN.iter().any(|known| known.group == word);
    let is_version = |word: &str| {
        let digits = word.strip_prefix('v').map(|rest| rest.replace("alpha", "").replace("beta", ""));
        digits.is_some_and(|digits| digits.parse::<u8>().is_ok())
    };
    let is_known = |index: &usize| {
        let word = segments[*index];
        word.is_empty()
            || PATH_WORDS.split(' ').any(|known| known == word)
            || is_version(word)
            || (segments[..*index].last() == Some(&"apis") && is_group(word))
    };
    (0..segments.len()).take_while(is_known).count()
}

/// `a` to `z`, then `aa`. With digits, different users would look like the replicas of one.
fn letters(index: usize) -> String {
    let last = char::from(b'a' + (index % 26) as u8);
    if index < 26 { last.into() } else { format!("{}{last}", letters(index / 26 - 1)) }
}
