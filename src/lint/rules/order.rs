//! Schemas that another one gets ahead of.

use std::collections::BTreeMap;

use crate::lint::overlap::IndexedRule;
use crate::lint::{Context, Rule, finding};
use crate::source::{Diagnostic, Severity};

pub(super) const SHADOWED_RULE: Rule = Rule {
    code: "shadowed-rule",
    severity: Severity::Warning,
    summary: "An earlier schema takes all of a subject's requests",
    why: "The first schema to match wins, in order of `matchingPrecedence`. The default schemas take every request of \
          `kube-system` accounts at 900, of all service accounts at 9000, and of everyone at 9900. A schema with no \
          precedence has 1000.",
    fix: "Give the schema a lower precedence than the one that shadows it.",
    check: shadowed_rule,
};

fn shadowed_rule(context: &Context) -> Vec<Diagnostic> {
    let index = &context.index;
    let own = index.rules().iter().filter(|rule| context.own.schema(&rule.schema.name).is_some());
    let findings = own.filter_map(|rule| {
        let (subject, earlier) = rule.subjects().iter().find_map(|subject| {
            let cover = |shape| index.first_covering(subject, shape).filter(|other| other.is_tried_before(rule));
            let covers: Vec<_> = rule.shapes.iter().map(cover).collect::<Option<_>>()?;
            Some((subject, covers.into_iter().min_by_key(|other| other.schema.precedence)?.schema))
        })?;
        let message = format!(
            "`rules[{}]` of schema `{}` never matches {subject}: `{}` comes first, and sends it to {}",
            rule.index,
            rule.schema.name,
            earlier.name,
            context.describe(&earlier.level)
        );
        let fix = match earlier.precedence {
            ..=2 => "no schema can come before that one: remove the subject".into(),
            precedence => format!("lower `matchingPrecedence` from {} to below {precedence}", rule.schema.precedence),
        };
        Some(finding(rule.schema.origin.at("spec.matchingPrecedence"), message, fix))
    });
    findings.collect()
}

pub(super) const TIED_PRECEDENCE: Rule = Rule {
    code: "tied-precedence",
    severity: Severity::Warning,
    summary: "Two schemas with one precedence send the same request to different levels",
    why: "Between schemas of equal precedence, the name that sorts first wins, so `tie-10` beats `tie-9`. Renaming \
          either one moves traffic to another level.",
    fix: "Give the one that should win a lower precedence.",
    check: tied_precedence,
};

fn tied_precedence(context: &Context) -> Vec<Diagnostic> {
    let index = &context.index;
    let is_own = |rule: &IndexedRule| context.own.schema(&rule.schema.name).is_some();
    // One finding for each of the user's schemas, however many it ties with.
    let mut findings = BTreeMap::new();
    for rule in index.rules() {
        let precedence = rule.schema.precedence;
        let mut rivals = rule.subjects().iter().flat_map(|subject| index.at_precedence(subject, precedence));
        let overlaps = |other: &IndexedRule| {
            rule.shapes.iter().any(|shape| other.shapes.iter().any(|theirs| shape.overlaps(theirs)))
        };
        let Some(rival) = rivals.find(|other| other.schema.level != rule.schema.level && overlaps(other)) else {
            continue;
        };
        let (winner, loser) = if rule.is_tried_before(rival) { (rule, rival) } else { (rival, rule) };
        let Some(blamed) = [loser, winner].into_iter().find(|rule| is_own(rule)) else { continue };
        findings.entry(&blamed.schema.name).or_insert_with(|| {
            let message = format!(
                "schemas `{}` and `{}` overlap at precedence {precedence}, so only the name sends those requests to {}, not {}",
                winner.schema.name,
                loser.schema.name,
                context.describe(&winner.schema.level),
                context.describe(&loser.schema.level)
            );
            finding(blamed.schema.origin.at("spec.matchingPrecedence"), message, "give the one that should win a lower precedence")
        });
    }
    findings.into_values().collect()
}
