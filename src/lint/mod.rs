//! Mistakes that the server accepts, in APF objects and in containers' settings.
//!
//! Each [`Rule`] holds its explanation and its check. Only what differs from the base objects is checked, so the
//! default objects are always clean.
//!
//! A warning says that the input does not do what it evidently means to. Whatever may be deliberate, or depends on a
//! load that the input does not show, is advice.

mod context;
mod overlap;
mod rules;

use self::context::Context;
pub use self::rules::RULES;
use crate::apf::Config;
use crate::kube::{Manifests, Objects, Version};
use crate::scenario::{Document, Model};
use crate::source::{Diagnostic, Position, Result, Severity, did_you_mean};

/// What to check.
pub struct Input<'a> {
    pub version: Version,
    pub seats: u32,
    /// The cores of the nodes that the manifests' pods run on.
    pub node_cores: u32,
    /// The objects that the cluster already has. They are not checked.
    pub base: &'a Objects,
    pub manifests: &'a Manifests,
    pub scenario: Option<(&'a Document, &'a Model)>,
}

pub struct Rule {
    /// Stable between releases.
    pub code: &'static str,
    /// The gravest that its findings can be.
    pub severity: Severity,
    pub summary: &'static str,
    /// Why it matters.
    pub why: &'static str,
    pub fix: &'static str,
    check: fn(&Context) -> Vec<Diagnostic>,
}

impl Rule {
    pub fn find(code: &str) -> Result<&'static Self> {
        RULES.iter().find(|rule| rule.code.eq_ignore_ascii_case(code)).ok_or_else(|| {
            Diagnostic::error(format!("there is no lint rule `{code}`"))
                .help("`throttlesim lint --rules` lists them")
                .maybe_help(did_you_mean(code, RULES.iter().map(|rule| rule.code)))
        })
    }
}

/// The findings of all rules but the allowed ones, by file and line.
pub fn lint(input: &Input, allowed: &[&Rule]) -> Result<Vec<Diagnostic>> {
    let mut objects = input.base.clone();
    if let Some((_, model)) = input.scenario {
        objects.apply(model.apiserver.objects.changed_from(&Objects::defaults(model.apiserver.version)));
    }
    objects.apply(input.manifests.objects.clone());
    let config = Config::new(&objects);
    let context = Context::new(input, &objects, &config)?;
    let mut findings = Vec::new();
    for rule in RULES.iter().filter(|rule| allowed.iter().all(|other| other.code != rule.code)) {
        findings.extend((rule.check)(&context).into_iter().map(|mut finding| {
            if finding.severity != Severity::Advice {
                finding.severity = rule.severity;
            }
            finding.code = Some(rule.code);
            finding
        }));
    }
    findings.sort_by_cached_key(|finding| {
        finding.position.as_ref().map(|at| (at.source().name().to_string(), at.span().start))
    });
    Ok(findings)
}

/// Its rule gives it a severity and a code.
fn finding(position: Option<Position>, message: String, fix: impl Into<String>) -> Diagnostic {
    Diagnostic::warning(message).at(position).help(fix)
}

/// Lowers a finding to advice, whatever its rule's severity, unless it is clearly a mistake.
fn advice_unless(is_mistake: bool, mut finding: Diagnostic) -> Diagnostic {
    if !is_mistake {
        finding.severity = Severity::Advice;
    }
    finding
}
