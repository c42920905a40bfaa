//! Schemas that another one gets ahead of.

use std::collections::BTreeMap;

use crate::lint::overlap::IndexedRule;
use crate::lint::{Context, Rule, advice_unless, finding};
use crate::source::{Diagnostic, Severity};

pub(super) const SHADOWED_RULE: Rule = Rule {
    code: "shadowed-rule",
    severity: Severity::Warning,
    summary: "A rule never matches one of its subjects, because an earlier FlowSchema takes those requests",
    why: "The first schema to match wins, in order of `matchingPrecedence`. The default schemas take every request of \
          `kube-system` accounts at 900, of all service accounts at 9000, and of everyone at 9900. A schema with no \
          precedence has 1000.",
    fix: "Give the FlowSchema a lower `matchingPrecedence` than the FlowSchema that now comes first.",
    check: shadowed_rule,
};

fn shadowed_rule(context: &Context) -> Vec<Diagnostic> {
    let index = &context.index;
    let own = index.rules().iter().filter(|rule| context.own.schema(&rule.schema.name).is_some());
    let findings = own.filter_map(|rule| {
        let (subject, earlier) = rule.subjects().iter().find_map(|subject| {
            // A rule that loses its requests to the same level loses nothing.
            let elsewhere = index.shadowing(rule, subject)?.into_iter().filter(|other| other.level != rule.schema.level);
            Some((subject, elsewhere.min_by_key(|other| other.precedence)?))
        })?;
        let message = format!(
            "`rules[{}]` of FlowSchema `{}` never matches {subject}: FlowSchema `{}` comes first, and sends those requests to {}",
            rule.index,
            rule.schema.name,
            earlier.name,
            context.describe(&earlier.level)
        );
        let fix = match earlier.precedence {
            ..=2 => "remove the subject, since it cannot be taken from that FlowSchema".into(),
            precedence => format!("lower `matchingPrecedence` from {} to below {precedence}", rule.schema.precedence),
        };
        Some(finding(rule.schema.origin.at("spec.matchingPrecedence"), message, fix))
    });
    findings.collect()
}

pub(super) const TIED_PRECEDENCE: Rule = Rule {
    code: "tied-precedence",
    severity: Severity::Warning,
    summary: "Two FlowSchemas with the same precedence send the same request to different levels",
    why: "Between schemas of equal precedence, the name that sorts first wins, so `tie-10` beats `tie-9`. Renaming \
          either one moves traffic to another level. If the more specific one happens to win, the finding is only advice.",
    fix: "Give the FlowSchema that should win a lower `matchingPrecedence`.",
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
        // The rival applies to all of one of this rule's subjects, so this rule is at least as specific.
        let is_mistake = !rule.is_tried_before(rival);
        let message = format!(
            "FlowSchemas `{}` and `{}` both have precedence {precedence}, so their names decide that requests which match both go to {}, not to {}",
            winner.schema.name,
            loser.schema.name,
            context.describe(&winner.schema.level),
            context.describe(&loser.schema.level)
        );
        let fix = "give the FlowSchema that should win a lower `matchingPrecedence`";
        if is_mistake || !findings.contains_key(&blamed.schema.name) {
            let position = blamed.schema.origin.at("spec.matchingPrecedence");
            findings.insert(&blamed.schema.name, advice_unless(is_mistake, finding(position, message, fix)));
        }
    }
    findings.into_values().collect()
}
