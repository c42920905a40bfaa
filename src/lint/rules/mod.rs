//! The rules, one family to a file.

mod clients;
mod containers;
mod escapes;
mod levels;
mod manifests;
mod memory;
mod never_matches;
mod order;
mod requests;
mod reserved;

use super::Rule;

/// Every rule, in the order of the manual.
pub const RULES: &[Rule] = &[
    manifests::INVALID_MANIFEST,
    manifests::REVERTED_EDIT,
    manifests::APF_DISABLED,
    levels::UNCAPPED_LEVEL,
    levels::ZERO_SHARES,
    levels::IDLES_AT_ZERO,
    levels::DILUTED_LEVELS,
    levels::NARROW_LEVEL,
    levels::HAND_OF_ALL_QUEUES,
    never_matches::MISSING_LEVEL,
    never_matches::NO_RULES,
    never_matches::UNMATCHABLE_RESOURCE,
    never_matches::UNMATCHABLE_SUBJECT,
    order::SHADOWED_RULE,
    order::TIED_PRECEDENCE,
    escapes::NO_CLUSTER_SCOPE,
    escapes::LIST_WITHOUT_WATCH,
    escapes::OMITTED_SUBRESOURCE,
    reserved::EXEMPT_WORKLOAD,
    reserved::PROBES_NOT_EXEMPT,
    reserved::BULK_IN_LEADER_ELECTION,
    clients::UNPROTECTED_LEASE,
    clients::CROWDED_FLOW,
    containers::GOMAXPROCS_MILLICORES,
    containers::GOMAXPROCS_WITHOUT_LIMIT,
    containers::GOMAXPROCS_IGNORED,
    containers::GOMAXPROCS_ABOVE_LIMIT,
    containers::FRACTIONAL_LIMIT,
    containers::QUOTA_BELOW_REQUEST,
    containers::TIGHT_PROBE,
    requests::NO_CPU_REQUEST,
    requests::REQUEST_ABOVE_LIMIT,
    memory::GOMEMLIMIT_MALFORMED,
    memory::GOMEMLIMIT_TOO_LOW,
    memory::GOMEMLIMIT_ABOVE_LIMIT,
    memory::GOMEMLIMIT_UNSET,
    memory::GOGC_OFF_WITHOUT_LIMIT,
    memory::NO_HEAP_HEADROOM,
];
