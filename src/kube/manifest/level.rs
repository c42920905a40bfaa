//! Defaulting and validating a PriorityLevelConfiguration.

use super::field::{Field, INT32_MAX};
use super::{V1BETA3, names};
use crate::kube::{CATCH_ALL, EXEMPT, LevelKind, Objects, PriorityLevel, Queuing, Version};

const MAX_QUEUES: u32 = 10_000_000;
/// A hand is dealt from this many bits of the flow's hash.
const MAX_HAND_BITS: f64 = 60.0;
/// In `v1beta3`, 0 shares mean the default unless the level has this annotation.
const KEEP_ZERO_ANNOTATION: &str = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares";

pub(super) fn read(object: Field, version: Version) -> PriorityLevel {
    let (name, spec) = names::name_and_spec(object);
    let [kind, limited, exempt] = spec.fields(["type", "limited", "exempt"]);
    let mut level = PriorityLevel { origin: object.origin(), ..PriorityLevel::new(name, 0, LevelKind::Exempt) };
    match kind.one_of(&["Limited", "Exempt"]) {
        "Limited" => {
            exempt.forbid("in a level of type `Limited`");
            let keeps_zero =
                object.get("apiVersion").text() != V1BETA3 || level.origin.annotation(KEEP_ZERO_ANNOTATION).is_some();
            read_limited(limited, keeps_zero, version, &mut level);
        }
        "Exempt" => {
            limited.forbid("in a level of type `Exempt`");
            let [shares, lendable] = exempt.fields(["nominalConcurrencyShares", "lendablePercent"]);
            level.shares = shares.integer(0..=INT32_MAX).unwrap_or(0);
            level.lendable_percent = lendable.integer(0..=100).unwrap_or(0);
        }
        _ => return level,
    }
    match (name == EXEMPT, kind.text() == "Exempt") {
        (false, true) => {
            kind.refuse_with("only the level named `exempt` may be of type `Exempt`", "send the FlowSchema to `exempt`")
        }
        (true, false) => kind.refuse("its type must be `Exempt`"),
        _ => {}
    }
    if name == CATCH_ALL && object.all_valid() && Objects::defaults(version).level(name) != Some(&level) {
        spec.refuse_with("this mandatory level cannot be changed", "make a level of your own");
    }
    level
}

fn read_limited(limited: Field, keeps_zero: bool, version: Version, level: &mut PriorityLevel) {
    if !limited.is_set() {
        return limited.refuse("a level of type `Limited` needs `limited`");
    }
    let [shares, lendable, borrowing, response] =
        limited.fields(["nominalConcurrencyShares", "lendablePercent", "borrowingLimitPercent", "limitResponse"]);
    let written = shares.integer(0..=INT32_MAX).filter(|&shares| shares > 0 || keeps_zero);
    level.shares = written.unwrap_or(PriorityLevel::DEFAULT_SHARES);
    if level.shares == 0 && !version.allows_zero_shares() {
        shares.refuse_with(format_args!("Kubernetes {version} does not allow 0 shares"), "give it at least 1");
    }
    level.lendable_percent = lendable.integer(0..=100).unwrap_or(0);
    level.borrowing_limit_percent = borrowing.integer(0..=INT32_MAX);
    if !response.is_set() {
        return response.refuse_with("`limitResponse` is required", "add `limitResponse: {type: Queue, queuing: {}}`");
    }
    let [kind, queuing] = response.fields(["type", "queuing"]);
    match kind.one_of(&["Queue", "Reject"]) {
        "Queue" if queuing.is_set() => level.kind = LevelKind::Queue(read_queuing(queuing)),
        "Queue" => kind.refuse_with("type `Queue` needs `queuing`", "add `queuing: {}` for the defaults"),
        "Reject" => {
            queuing.forbid("with type `Reject`");
            level.kind = LevelKind::Reject;
        }
        _ => {}
    }
}

fn read_queuing(queuing: Field) -> Queuing {
    let [queues, hand, length] = queuing.fields(["queues", "handSize", "queueLengthLimit"]);
    let default = Queuing::default();
    let queues = queues.positive(MAX_QUEUES).unwrap_or(default.queues);
    let hand_size = hand.positive(INT32_MAX).unwrap_or(default.hand_size);
    let bits_per_queue = f64::from(queues).log2();
    let written = if hand.is_set() { "`handSize`" } else { "the default `handSize`" };
    let help = format!("set `handSize` to at most {}", queues.min((MAX_HAND_BITS / bits_per_queue) as u32));
    if hand_size > queues {
        hand.refuse_with(format_args!("{written} of {hand_size} is more than the {queues} queues"), help);
    } else if bits_per_queue * f64::from(hand_size) > MAX_HAND_BITS {
        hand.refuse_with(
            format_args!("{written} of {hand_size} from {queues} queues needs more than 60 bits of hash"),
            help,
        );
    }
    Queuing { queues, hand_size, queue_length_limit: length.positive(INT32_MAX).unwrap_or(default.queue_length_limit) }
}
