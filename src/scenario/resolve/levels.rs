//! `[level]` tables.

use crate::kube::{LevelKind, PriorityLevel, Version};
use crate::scenario::format::{self, Count, LimitResponse};
use crate::scenario::tree::{At, OrNone, Result, Span};

/// Applies the keys whose place `counts`.
pub(super) fn edit_level(
    mut level: PriorityLevel,
    keys: &At<format::Level>,
    counts: impl Fn(Span) -> bool,
    version: Version,
) -> Result<PriorityLevel> {
    macro_rules! given {
        ($key:ident) => {
            keys.$key.filter(|at| counts(at.span))
        };
    }
    level.shares = given!(shares).map_or(level.shares, |at| at.0);
    level.lendable_percent = given!(lendable_percent).map_or(level.lendable_percent, |at| at.0);
    if let Some(at) = given!(borrowing_limit_percent) {
        level.borrowing_limit_percent = at.0.map(|percent| percent.0);
    }
    level.kind = match given!(limit_response).map(|at| at.value) {
        Some(LimitResponse::Queue) => LevelKind::Queue(level.queuing().unwrap_or_default()),
        Some(LimitResponse::Reject) => LevelKind::Reject,
        None => level.kind,
    };
    let queuing = [given!(queues), given!(hand_size), given!(queue_length_limit)];
    if let LevelKind::Queue(now) = &mut level.kind {
        for (field, at) in [&mut now.queues, &mut now.hand_size, &mut now.queue_length_limit].into_iter().zip(queuing) {
            *field = at.map_or(*field, |at| at.0);
        }
    } else if let Some(at) =
        queuing.into_iter().flatten().find(|at| given!(limit_response).is_none_or(|kind| kind.span <= at.span))
    {
        return Err(at
            .error(format!("the level `{}` has no queues", level.name))
            .help("set limit_response = \"Queue\""));
    }
    if level.is_exempt() && level.borrowing_limit_percent.is_some() {
        return Err(keys.error("an exempt level has no borrowing limit").help("remove `borrowing_limit_percent`"));
    }
    level.validate(version).map_err(|problem| keys.span.blame(problem))?;
    Ok(level)
}

/// The `[level]` table that describes a level in full.
pub(crate) fn level_keys(level: &PriorityLevel) -> (String, At<format::Level>) {
    let response = if level.queuing().is_some() { LimitResponse::Queue } else { LimitResponse::Reject };
    let keys = format::Level {
        shares: Some(At::unwritten(Count(level.shares))),
        lendable_percent: Some(At::unwritten(Count(level.lendable_percent))),
        borrowing_limit_percent: Some(At::unwritten(OrNone(level.borrowing_limit_percent.map(Count)))),
        limit_response: (!level.is_exempt()).then(|| At::unwritten(response)),
        queues: level.queuing().map(|queuing| At::unwritten(Count(queuing.queues))),
        hand_size: level.queuing().map(|queuing| At::unwritten(Count(queuing.hand_size))),
        queue_length_limit: level.queuing().map(|queuing| At::unwritten(Count(queuing.queue_length_limit))),
    };
    (level.name.clone(), At::unwritten(keys))
}
