//! Levels whose seats or queues are not what their author meant.

use crate::apf::{ADJUSTMENT_PERIOD, Config, SeatTable};
use crate::kube::{ANY, Distinguisher, FlowSchema, LevelKind, Objects, PriorityLevel, Subject};
use crate::lint::context::Entry;
use crate::lint::{Context, Rule, advice_unless, finding};
use crate::source::{Diagnostic, Position, Severity};

/// A level with at most this share of the server's seats is taken to be meant as a limit.
const SMALL_SHARE: f64 = 0.05;
/// A finding names this many of the levels that lose seats.
const MAX_NAMED: usize = 8;

fn at(level: &PriorityLevel, field: &str) -> Option<Position> {
    level.origin.at(&format!("spec.limited.{field}"))
}

pub(super) const UNCAPPED_LEVEL: Rule = Rule {
    code: "uncapped-level",
    severity: Severity::Advice,
    summary: "A small level, or one that lends nothing, can still borrow seats without limit",
    why: "Shares set a level's nominal seats, but the level may also use the seats that idle levels lend. A level of 5 \
          shares has 12 nominal seats of 600, 27 on an idle server, and hundreds under its own load. \
          `lendablePercent: 0` stops the level from lending, not from borrowing. A manifest does not say whether a \
          level is meant to confine its clients or to protect them, so the finding gives both readings.",
    fix: "To confine the level's clients, set `borrowingLimitPercent: 0`. To protect them, change nothing: a cap would \
          slow their bursts.",
    check: uncapped_level,
};

fn uncapped_level(context: &Context) -> Vec<Diagnostic> {
    let defaults = Objects::defaults(context.input.version);
    let uncapped = context.levels().filter(|(level, _)| {
        level.borrowing_limit_percent.is_none() && level.shares > 0 && defaults.level(&level.name).is_none()
    });
    let findings = uncapped.filter_map(|(level, seats)| {
        // The server fills the field in, so in a dump it says nothing of the author's intent.
        let is_written = level.origin.has("spec.limited.lendablePercent") && !level.origin.has("metadata.uid");
        let field = if level.lendable_percent == 0 && is_written {
            "lendablePercent"
        } else if f64::from(seats.nominal_seats) <= SMALL_SHARE * f64::from(context.input.seats) {
            "nominalConcurrencyShares"
        } else {
            return None;
        };
        let nominal = seats.nominal_seats;
        let message = format!(
            "level `{}` is not capped at its {nominal} nominal seats: it gets {} on an idle server, and up to {} under load",
            level.name, seats.idle_seats, seats.reachable_seats
        );
        let fix = format!(
            "to confine the level's clients to {nominal} seats, set `borrowingLimitPercent: 0`\n\
             to protect its clients, change nothing: a cap would slow their bursts"
        );
        Some(finding(at(level, field), message, fix))
    });
    findings.collect()
}

pub(super) const ZERO_SHARES: Rule = Rule {
    code: "zero-shares",
    severity: Severity::Warning,
    summary: "A level with no shares still serves requests",
    why: "A `Reject` level with no seats runs one request at a time, since a request is always let into a level where \
          nothing runs. A level that may borrow also gets seats as soon as it has demand. A `Queue` level that \
          lives on borrowed seats may be deliberate, so that finding is only advice.",
    fix: "Only a `Queue` level with 0 shares and `borrowingLimitPercent: 0` serves nothing. To deny a client, \
          take away its permissions instead.",
    check: zero_shares,
};

fn zero_shares(context: &Context) -> Vec<Diagnostic> {
    let findings = context.levels().filter(|(level, _)| level.shares == 0).filter_map(|(level, seats)| {
        let serves = match (level.kind, seats.reachable_seats) {
            (LevelKind::Reject, _) => "each apiserver still runs one of its requests at a time".into(),
            (_, 0) => return None,
            (_, reach) => format!("within {ADJUSTMENT_PERIOD} the level borrows up to {reach} seats"),
        };
        let message = format!("0 shares do not block level `{}`: {serves}", level.name);
        let fix = "to serve nothing, use type `Queue` with `borrowingLimitPercent: 0`";
        Some(advice_unless(
            level.kind == LevelKind::Reject,
            finding(at(level, "nominalConcurrencyShares"), message, fix),
        ))
    });
    findings.collect()
}

pub(super) const IDLES_AT_ZERO: Rule = Rule {
    code: "idles-at-zero",
    severity: Severity::Warning,
    summary: "A queuing level lends every seat, so its first request waits up to 10s",
    why: "An idle level keeps only the seats that it may not lend. If it keeps none, it starts no request until the \
          apiserver next shares out the seats, which happens every 10s. A client with a time-out under 40s may get 429 before then.",
    fix: "Lower `lendablePercent` until the level keeps at least one seat.",
    check: idles_at_zero,
};

fn idles_at_zero(context: &Context) -> Vec<Diagnostic> {
    let emptied = context
        .levels()
        .filter(|(level, seats)| level.queuing().is_some() && level.shares > 0 && seats.lower_seats == 0);
    let findings = emptied.map(|(level, seats)| {
        let (name, nominal) = (&level.name, seats.nominal_seats);
        let message = format!("level `{name}` lends all {nominal} of its seats, so after an idle spell its first request waits up to {ADJUSTMENT_PERIOD}");
        let keeps_one = 100 - 100u32.div_ceil(nominal);
        finding(at(level, "lendablePercent"), message, format!("set `lendablePercent` to at most {keeps_one}"))
    });
    findings.collect()
}

pub(super) const DILUTED_LEVELS: Rule = Rule {
    code: "diluted-levels",
    severity: Severity::Advice,
    summary: "New shares take seats from every other level",
    why: "The server's seats are fixed, and are split by shares. Added shares shrink every other level, those of \
          kubelets and of leader election among them.",
    fix: "Check that the other levels can spare the seats, or take the shares from the level that the traffic leaves. \
          `throttlesim seats` shows the whole change.",
    check: diluted_levels,
};

fn diluted_levels(context: &Context) -> Vec<Diagnostic> {
    let input = context.input;
    let added = |level: &PriorityLevel| {
        i64::from(level.shares) - input.base.level(&level.name).map_or(0, |old| old.shares.into())
    };
    let before = SeatTable::new(input.version, input.seats, &Config::new(input.base));
    let mut losses: Vec<_> = before
        .levels
        .iter()
        .filter_map(|(name, old)| {
            let now = context
                .seats
                .levels
                .get(name)
                .filter(|now| now.shares == old.shares && now.nominal_seats < old.nominal_seats)?;
            Some((name, old.nominal_seats, now.nominal_seats))
        })
        .collect();
    let Some(largest) = context.own.levels().max_by_key(|level| added(level)).filter(|_| !losses.is_empty()) else {
        return Vec::new();
    };
    losses.sort_by_key(|&(_, old, now)| std::cmp::Reverse(old - now));
    let mut lines: Vec<_> =
        losses.iter().take(MAX_NAMED).map(|(name, old, now)| format!("`{name}` falls from {old} to {now}")).collect();
    lines.extend((losses.len() > MAX_NAMED).then(|| format!("and {} more levels lose some", losses.len() - MAX_NAMED)));
    let message = format!(
        "{} more shares cost the other levels {} nominal seats",
        context.own.levels().map(added).sum::<i64>(),
        losses.iter().map(|(_, old, now)| old - now).sum::<u32>()
    );
    let fix = format!(
        "check that these levels can spare the seats, or take the shares from another level:\n{}",
        lines.join("\n")
    );
    vec![finding(at(largest, "nominalConcurrencyShares"), message, fix)]
}

pub(super) const NARROW_LEVEL: Rule = Rule {
    code: "narrow-level",
    severity: Severity::Warning,
    summary: "A level has so few nominal seats that every LIST costs only one seat",
    why: "A request is charged at most 15% of its level's nominal seats, and at most those seats divided by the hand size. \
          Where that comes to 1, a LIST of a gigabyte costs as much as a GET. If the level can also borrow without \
          limit, hundreds of such lists can run at once and exhaust the apiserver's memory. If the level's borrowing \
          is capped, the finding is only advice.",
    fix: "Give the level at least 7 nominal seats, and at least twice as many as its hand size. Or cap it with \
          `borrowingLimitPercent`.",
    check: narrow_level,
};

fn narrow_level(context: &Context) -> Vec<Diagnostic> {
    let findings = context.levels().filter_map(|(level, seats)| {
        let queuing =
            seats.queuing.as_ref().filter(|queuing| queuing.max_seats_per_request == 1 && level.shares > 0)?;
        let schemas = context.schemas_of(seats);
        let mut entries = schemas.iter().flat_map(|schema| Entry::all_of(schema));
        if !schemas.is_empty() && !entries.any(|entry| entry.verb_among(&["list", "watch"]).is_some()) {
            return None;
        }
        let nominal = seats.nominal_seats;
        let hand = queuing.hand_size;
        let message = format!(
            "level `{}` has {nominal} nominal seats and a hand size of {hand}, so even the largest LIST costs 1 seat and up to {} can run at once",
            level.name, seats.reachable_seats
        );
        let smaller_hand =
            if nominal >= 7 { format!(", or set `handSize` to at most {}", nominal / 2) } else { String::new() };
        let is_uncapped = level.borrowing_limit_percent.is_none();
        let cap = if is_uncapped { "cap the level with `borrowingLimitPercent: 0`, or " } else { "" };
        let fix = format!("{cap}raise the level's shares until it has {} seats{smaller_hand}", (2 * hand).max(7));
        Some(advice_unless(is_uncapped, finding(at(level, "limitResponse.queuing.handSize"), message, fix)))
    });
    findings.collect()
}

pub(super) const HAND_OF_ALL_QUEUES: Rule = Rule {
    code: "hand-of-all-queues",
    severity: Severity::Warning,
    summary: "`handSize` equals `queues`, so the level cannot keep its flows apart",
    why: "Queues keep flows apart only because each flow gets a few of them. When the hand is as large as the number \
          of queues, one heavy flow fills them all, and the level is no fairer than a single queue.",
    fix: "Use many more queues than the hand size, such as 64 and 6.",
    check: hand_of_all_queues,
};

fn hand_of_all_queues(context: &Context) -> Vec<Diagnostic> {
    let findings =
        context.levels().filter(|(_, seats)| !is_one_flow(&context.schemas_of(seats))).filter_map(|(level, _)| {
            let queues =
                level.queuing().filter(|queuing| queuing.queues > 1 && queuing.hand_size == queuing.queues)?.queues;
            let message = format!(
                "level `{}` deals all {queues} of its queues to every flow, so one heavy flow blocks the rest",
                level.name
            );
            Some(finding(
                at(level, "limitResponse.queuing.queues"),
                message,
                "use more queues or a smaller hand, such as 64 and 6",
            ))
        });
    findings.collect()
}

/// Whether all the requests of these schemas form one flow, which has no other to be kept apart from.
fn is_one_flow(schemas: &[&FlowSchema]) -> bool {
    let [schema] = schemas else { return false };
    let subjects: Vec<_> = schema.rules.iter().flat_map(|rule| &rule.subjects).collect();
    let is_one_user =
        matches!(subjects[..], [Subject::User(name) | Subject::ServiceAccount { name, .. }] if name != ANY);
    schema.distinguisher.is_none_or(|method| method == Distinguisher::ByUser && is_one_user)
}
