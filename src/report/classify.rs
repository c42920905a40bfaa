//! The report of `classify`.

use super::{Report, Tone};
use crate::kube::{Distinguisher, RequestInfo, User};
use crate::study::explain::{Cap, Charge, Explanation, NearMiss, Reasons};
use crate::units;

/// More near misses than this are left to the JSON.
const MAX_NEAR_MISSES: usize = 10;

pub fn report(explanation: &Explanation) -> Report {
    let Explanation { user, method, url, request, placement, reasons } = explanation;
    let mut report = Report::new("Classification");
    let asked = [format!("{method} {url}"), format!("as `{}`, in groups {}", user.name, user.groups.join(", "))];
    let asked = asked.into_iter().chain(identity_doubt(user));
    let (Some(schema), Some(level), Some(reasons)) = (&placement.flow_schema, &placement.priority_level, reasons)
    else {
        report
            .verdict(
                Tone::Plain,
                "This request bypasses APF: it is long-running, so it takes no seat and is never queued",
            )
            .list(asked);
        return report;
    };
    report.verdict(Tone::Plain, format!("Priority level `{level}`, through FlowSchema `{schema}`")).list(asked);

    report.heading("Why").list(why(reasons));
    let mut near: Vec<_> = reasons.near_misses.iter().take(MAX_NEAR_MISSES).map(near_miss).collect();
    if reasons.near_misses.len() > MAX_NEAR_MISSES {
        near.push(format!("and {} more, which `-o json` lists", reasons.near_misses.len() - MAX_NEAR_MISSES));
    }
    report.titled_list("FlowSchemas that nearly matched", &near);
    report.heading("Seats").list([charge(&reasons.charge, request), level_seats(reasons)]);
    report.titled_list("Queues", &queues(reasons, placement.hand.as_deref().unwrap_or_default()));
    report
}

fn identity_doubt(user: &User) -> Option<String> {
    if user.name.starts_with("system:node:") && !user.is_in(User::NODES) {
        return Some(format!("A real kubelet is also in the group `{0}`: add `--as-group {0}`", User::NODES));
    }
    User::parse_service_account(&user.name)
        .ok()
        .map(|_| "This name is taken as a plain user. For a service account, use `--service-account`".into())
}

fn why(reasons: &Reasons) -> Vec<String> {
    let Some(rule) = &reasons.rule else {
        return vec!["No FlowSchema matches, so the request goes to `catch-all`.".into()];
    };
    let place = rule.position.as_deref().unwrap_or("built in");
    let first = format!(
        "It is the first FlowSchema to match, at precedence {}, through its `rules[{}]` ({place}).",
        reasons.precedence, rule.index
    );
    vec![
        first,
        format!("The sender matches as {}.", rule.subject),
        format!("The rule's entry for the request is {}", rule.entry),
    ]
}

fn near_miss(miss: &NearMiss) -> String {
    let place = miss.position.as_ref().map_or_else(String::new, |position| format!(" ({position})"));
    format!("`{}`, at precedence {}: {}{place}", miss.flow_schema, miss.precedence, miss.reason)
}

fn charge(charge: &Charge, request: &RequestInfo) -> String {
    let mut text = match charge.seats {
        Some(seats) => format!("The request is charged {}", units::counted(seats.into(), "seat")),
        None => format!("The request is charged 1 to {} seats", charge.max_seats),
    };
    if let Some(cached) = charge.from_cache {
        let objects = charge.objects.map(|count| format!(" of {}", units::counted(count as f64, "object")));
        let size = charge.object_bytes.map(|bytes| format!(" at {} each", units::bytes(bytes as f64)));
        let source = if cached { "the watch cache" } else { "etcd" };
        text += &format!(", as a read from {source}{}{}", objects.unwrap_or_default(), size.unwrap_or_default());
    }
    if let Some((watchers, extra_ms)) = charge.watchers.zip(charge.extra_ms).filter(|&(_, extra_ms)| extra_ms > 0.0) {
        text +=
            &format!(", and holds them for {} after the answer to notify {watchers} watchers", units::millis(extra_ms));
    }
    text += match charge.cap {
        Some(Cap::Level) => {
            ". This level charges no request more: the cap is the smaller of 15% of its nominal seats and its nominal \
         seats divided by its hand size"
        }
        Some(Cap::Server) => ". That is the most that the server charges, in any level",
        Some(Cap::WatchCache) => ". That is the most that a read from the watch cache is charged",
        None => "",
    };
    match charge.seats {
        None if request.is_mutation() => text + ". Give `--watchers` for the exact figure.",
        None => text + ". Give `--count` and `--size` for the exact figure.",
        Some(_) => text + ".",
    }
}

fn level_seats(Reasons { level, .. }: &Reasons) -> String {
    let seats = format!(
        "The level has {} on an idle server. It is guaranteed {}, its shares are worth {}, and by borrowing it can \
         reach {}.",
        units::counted(level.idle_seats.into(), "seat"),
        level.lower_seats,
        level.nominal_seats,
        level.reachable_seats
    );
    match level.kind {
        "Exempt" => "The level is exempt: the request never waits, and is never rejected.".into(),
        "Reject" => seats + " It has no queues, so when its seats are taken the request gets a 429 at once.",
        _ => seats,
    }
}

fn queues(reasons: &Reasons, hand: &[u32]) -> Vec<String> {
    let Some(queuing) = &reasons.level.queuing else { return Vec::new() };
    let flow = match reasons.distinguisher_method {
        _ if queuing.queues == 1 => "The level has only one queue, which all its requests share.".into(),
        None => "The FlowSchema has no distinguisher, so all its requests are one flow.".into(),
        Some(Distinguisher::ByUser) => {
            "All of this user's requests that match the FlowSchema are one flow, whichever pod sends them.".into()
        }
        Some(Distinguisher::ByNamespace) => match reasons.distinguisher.as_str() {
            "" => "All of the FlowSchema's requests without a namespace are one flow, whoever sends them.".into(),
            namespace => {
                format!("All of the FlowSchema's requests in namespace `{namespace}` are one flow, whoever sends them.")
            }
        },
    };
    let mut hand = hand.to_vec();
    hand.sort_unstable();
    vec![
        flow,
        format!(
            "Of the level's {} queues, the request joins the shortest of its flow's hand: {hand:?}.",
            queuing.queues
        ),
        format!(
            "It gets a 429 after waiting {}, or at once if its flow already has {} waiting.",
            units::seconds(reasons.wait_limit_s),
            units::counted(queuing.max_waiting_per_flow as f64, "request")
        ),
    ]
}
