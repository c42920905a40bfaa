//! Finding the objects in a file, and telling their kinds apart.

use super::names::MAX_SUBDOMAIN;
use super::{V1, V1BETA3, kustomize, pod};
use crate::kube::{FlowSchema, PriorityLevel, Version};
use crate::source::yaml::{self, Node, Value};
use crate::source::{Diagnostic, Position, Result, Source, did_you_mean, nearest};

const APF_KINDS: [&str; 2] = [FlowSchema::KIND, PriorityLevel::KIND];

/// An object of any kind, not yet read.
pub(super) struct Item {
    pub source: Source,
    pub node: Node,
    pub kind: String,
    api_version: String,
}

/// What an object is to this program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Schema,
    Level,
    Pods,
    Other,
}

/// The objects of a file, with Lists opened.
pub(super) fn items(source: &Source) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    let found = yaml::documents(source)
        .and_then(|documents| documents.iter().try_for_each(|node| collect(source, node, ("", ""), &mut items)));
    found.map(|()| items).map_err(|error| template_marker(source).map_or(error, unrendered))
}

/// Items of a typed list, such as `FlowSchemaList`, inherit its kind and API version.
fn collect(source: &Source, node: &Node, inherited: (&str, &str), items: &mut Vec<Item>) -> Result<()> {
    let refuse = |message: &str, at: &Node| Diagnostic::error(message).at(source.at(at.span()));
    if let Some((second, _)) = node.entries().iter().filter(|(key, _)| key.text() == Some("kind")).nth(1) {
        return Err(refuse("`kind` is given twice", second).help("put a line with `---` between two objects"));
    }
    if kustomize::is_kustomization(source, node) {
        return kustomize::check_plain(source, node);
    }
    kustomize::check_not_operation(source, node)?;
    let text = |key| node.get(key).and_then(Node::text).filter(|text| text.len() <= MAX_SUBDOMAIN);
    let (kind, api_version) = (text("kind").unwrap_or(inherited.0), text("apiVersion").unwrap_or(inherited.1));
    match (&node.value, kind.strip_suffix("List").zip(node.get("items"))) {
        (Value::List(list), _) => list.iter().try_for_each(|item| collect(source, item, inherited, items)),
        (_, Some((_, Node { value: Value::Null, .. }))) => Ok(()),
        (_, Some((kind, list))) => collect(source, list, (kind, api_version), items),
        (Value::Map(_), _) if !kind.is_empty() => {
            items.push(Item {
                source: source.clone(),
                node: node.clone(),
                kind: kind.into(),
                api_version: api_version.into(),
            });
            Ok(())
        }
        _ => Err(refuse("this is not a Kubernetes object: it has no `kind`", node).help(
            "give manifests, such as the output of `kubectl get flowschemas,prioritylevelconfigurations -o yaml`",
        )),
    }
}

/// The first `{{` outside quotes and comments, which is where a Go template's action would be.
fn template_marker(source: &Source) -> Option<Position> {
    let mut start = 0;
    source.text().split_inclusive('\n').find_map(|line| {
        let line_start = start;
        start += line.len();
        let at = line_start + line.find("{{").filter(|&at| !line[..at].contains(['"', '\'', '#']))?;
        Some(source.at(at..at + 2))
    })
}

fn unrendered(marker: Position) -> Diagnostic {
    Diagnostic::error("this is a template, not YAML")
        .at(marker)
        .help("render it first, for example `helm template CHART`")
}

impl Item {
    pub(super) fn metadata(&self, field: &str) -> &str {
        self.node.get("metadata").and_then(|metadata| metadata.get(field)?.text()).unwrap_or("")
    }

    /// What messages call it.
    pub(super) fn label(&self) -> String {
        match self.metadata("name") {
            "" => self.kind.clone(),
            name => format!("{} `{name:.MAX_SUBDOMAIN$}`", self.kind),
        }
    }

    /// Fails for what looks like one of the kinds that are read, but would not be served.
    pub(super) fn role(&self, version: Version) -> Result<Role> {
        let (kind, api_version) = (self.kind.as_str(), self.api_version.as_str());
        let is_served = api_version == V1 || (api_version == V1BETA3 && version.serves_v1beta3());
        let is_built_in = ["v1", "apps/v1", "batch/v1"].contains(&api_version);
        let pod_kinds = pod::KINDS.iter().filter(|known| known.1 == api_version).map(|known| known.0);
        match kind {
            _ if APF_KINDS.contains(&kind) && !is_served => Err(self.not_served(version)),
            FlowSchema::KIND => Ok(Role::Schema),
            PriorityLevel::KIND => Ok(Role::Level),
            _ if api_version.starts_with("flowcontrol.") || nearest(kind, APF_KINDS).is_some() && !self.is_custom() => {
                Err(self
                    .unknown_kind(did_you_mean(kind, APF_KINDS).unwrap_or(format!("use {}", APF_KINDS.join(" or ")))))
            }
            _ if pod_kinds.clone().any(|known| known == kind) => Ok(Role::Pods),
            _ => match did_you_mean(kind, pod_kinds).filter(|_| is_built_in) {
                Some(help) => Err(self.unknown_kind(help)),
                None => Ok(Role::Other),
            },
        }
    }

    fn is_custom(&self) -> bool {
        self.api_version.split_once('/').is_some_and(|(group, _)| group.contains('.') && !group.ends_with("k8s.io"))
    }

    fn unknown_kind(&self, help: String) -> Diagnostic {
        Diagnostic::error(format!("unknown kind `{}`", self.kind)).at(self.place_of("kind")).help(help)
    }

    fn not_served(&self, version: Version) -> Diagnostic {
        let problem = match self.api_version.as_str() {
            "" => "`apiVersion` is required".into(),
            written => format!("Kubernetes {version} does not serve `{written}`"),
        };
        let old_shares = self.node.get("spec").and_then(|spec| spec.get("limited")?.get("assuredConcurrencyShares"));
        let rename = if old_shares.is_some() {
            ", and rename `assuredConcurrencyShares` to `nominalConcurrencyShares`"
        } else {
            ""
        };
        Diagnostic::error(format!("{}: {problem}", self.label()))
            .at(self.place_of("apiVersion"))
            .help(format!("write `apiVersion: {V1}`{rename}"))
    }

    pub(super) fn place_of(&self, key: &str) -> Position {
        self.source.at(self.node.entry(key).map_or(self.node.span(), |(key, value)| value.span_with(key)))
    }
}
