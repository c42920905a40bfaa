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
    report.titled_list("Schemas that nearly took it", &near);
    report.heading("Seats").list([charge(&reasons.charge, request), level_seats(reasons)]);
    report.titled_list("Queues", &queues(reasons, placement.hand.as_deref().unwrap_or_default()));
    report
}

fn identity_doubt(user: &User) -> Option<String> {
    if user.name.starts_with("system:node:") && !user.is_in(User::NODES) {
        return Some(format!("a real kubelet is also in `{0}`: add `--as-group {0}`", User::NODES));
    }
    User::parse_service_account(&user.name)
        .ok()
        .map(|_| "this is a plain user: for a service account, use `--service-account`".into())
}

fn why(reasons: &Reasons) -> Vec<String> {
    let Some(rule) = &reasons.rule else { return vec!["no schema matches, so `catch-all` takes it".into()] };
    let place = rule.position.as_deref().unwrap_or("built in");
    let first = format!(
        "at precedence {} it is the first schema to match, by `rules[{}]` ({place})",
        reasons.precedence, rule.index
    );
    vec![first, format!("subject: {}", rule.subject), rule.entry.clone()]
}

fn near_miss(miss: &NearMiss) -> String {
    let place = miss.position.as_ref().map_or_else(String::new, |position| format!(" ({position})"));
    format!("`{}`, at {}: {}{place}", miss.flow_schema, miss.precedence, miss.reason)
}

fn charge(charge: &Charge, request: &RequestInfo) -> String {
    let mut text = match charge.seats {
        Some(seats) => format!("it is charged {}", units::counted(seats.into(), "seat")),
        None => format!("it is charged 1 to {} seats", charge.max_seats),
    };
    if let Some(cached) = charge.from_cache {
        let objects = charge.objects.map(|count| format!(" of {}", units::counted(count as f64, "object")));
        let size = charge.object_bytes.map(|bytes| format!(" at {} each", units::bytes(bytes as f64)));
        let source = if cached { "the watch cache" } else { "etcd" };
        text += &format!(", as a read from {source}{}{}", objects.unwrap_or_default(), size.unwrap_or_default());
    }
    if let Some((watchers, extra_ms)) = charge.watchers.zip(charge.extra_ms).filter(|&(_, extra_ms)| extra_ms > 0.0) {
        text += &format!(", held for {} after the answer to notify {watchers} watchers", units::millis(extra_ms));
    }
    text += match charge.cap {
        Some(Cap::Level) => "; the cap is the level's: 15% of its nominal seats, or those over its hand size if fewer",
        Some(Cap::Server) => "; the cap is the server's, for any level",
        Some(Cap::WatchCache) => "; the cap is that of reads from the cache",
        None => "",
    };
    match charge.seats {
        None if request.is_mutation() => text + ". Give `--watchers` for the exact figure",
        None => text + ". Give `--count` and `--size` for the exact figure",
        Some(_) => text,
    }
}

fn level_seats(Reasons { level, .. }: &Reasons) -> String {
    let seats = format!(
        "the level has {} on an idle server; it is guaranteed {}, its share is {}, and it can reach {}",
        units::counted(level.idle_seats.into(), "seat"),
        level.lower_seats,
        level.nominal_seats,
        level.reachable_seats
    );
    match level.kind {
        "Exempt" => "the level is exempt: the request never waits, and is never rejected".into(),
        "Reject" => seats + ". It has no queues: with its seats taken, the answer is 429 at once",
        _ => seats,
    }
}

fn queues(reasons: &Reasons, hand: &[u32]) -> Vec<String> {
    let Some(queuing) = &reasons.level.queuing else { return Vec::new() };
    let flow = match reasons.distinguisher_method {
        _ if queuing.queues == 1 => "the level has one queue, so flows are not told apart".into(),
        None => "the schema has no distinguisher, so all its requests are one flow".into(),
        Some(Distinguisher::ByUser) => {
            "its flow is all of this user's requests under the schema, from every replica".into()
        }
        Some(Distinguisher::ByNamespace) => match reasons.distinguisher.as_str() {
            "" => "its flow is all of the schema's requests that have no namespace, whoever sends them".into(),
            namespace => {
                format!("its flow is all of the schema's requests on namespace `{namespace}`, whoever sends them")
            }
        },
    };
    let mut hand = hand.to_vec();
    hand.sort_unstable();
    vec![
        flow,
        format!("it joins the shortest of queues {hand:?}, out of {}", queuing.queues),
        format!(
            "it gets 429 after waiting {}, or at once if {} of its flow already wait",
            units::seconds(reasons.wait_limit_s),
            units::counted(queuing.max_waiting_per_flow as f64, "request")
        ),
    ]
}
