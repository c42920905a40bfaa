//! The Kubernetes releases that are modelled, and every behaviour that differs between them.

use std::fmt;
use std::str::FromStr;

use crate::engine::Nanos;
use crate::source::Diagnostic;

/// A minor release of Kubernetes, with its default feature gates. The default is the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u8);

impl Version {
    pub const OLDEST: Self = Self(29);
    pub const NEWEST: Self = Self(37);

    /// Release 1.`minor`, if it is modelled.
    fn from_minor(minor: u8) -> Option<Self> {
        Self::all().find(|version| version.0 == minor)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (Self::OLDEST.0..=Self::NEWEST.0).map(Self)
    }

    pub fn minor(self) -> u8 {
        self.0
    }

    /// The exempt level's demand is taken off the top when seats are shared out. Before, it borrowed like any level.
    pub fn exempt_demand_comes_first(self) -> bool {
        self.0 >= 31
    }

    /// A list without a resource version is served from the watch cache, given a recent etcd.
    pub fn consistent_list_from_cache(self) -> bool {
        self.0 >= 31
    }

    /// Later pages of a list, and lists at an exact version, are served from snapshots of the watch cache.
    pub fn lists_pages_from_cache(self) -> bool {
        self.0 >= 34
    }

    /// A leader first tries to renew its Lease with a lone update. Before, it always read the Lease first.
    pub fn leader_renews_without_reading(self) -> bool {
        self.0 >= 30
    }

    /// Any list with a limit and a resource version other than `0`, or none, is priced as a read from storage.
    pub fn paged_lists_are_from_storage(self) -> bool {
        self.0 <= 30
    }

    /// `resourceVersionMatch`, when set, alone decides whether a list is priced as a read from storage.
    pub fn version_match_decides_list_source(self) -> bool {
        self.0 >= 33
    }

    /// The server streams a list through a watch when asked (gate `WatchList`), and prices that watch as a list.
    pub fn server_watch_list(self) -> bool {
        self.0 == 32 || self.0 >= 34
    }

    /// client-go's informers ask for a streamed list (gate `WatchListClient`). The controller manager's follow
    /// [`Version::server_watch_list`] instead.
    pub fn client_watch_list(self) -> bool {
        self.0 >= 35
    }

    /// A list is encoded as it is sent, and stops when its client has gone. Before, it was first encoded whole.
    pub fn encodes_lists_as_it_sends(self) -> bool {
        self.0 >= 33
    }

    /// A list through a watch is compressed like any other.
    pub fn gzips_streaming_lists(self) -> bool {
        self.0 >= 37
    }

    /// Until a watch cache is full, lists and watches get a 429. Before, they waited for it in their seats.
    pub fn refuses_until_cache_is_full(self) -> bool {
        self.0 >= 31
    }

    /// The `Retry-After` of that 429 grows with the time that the cache has taken. Before, it was 1 s.
    pub fn cache_retry_after_grows(self) -> bool {
        self.0 >= 33
    }

    /// A reflector's back-off starts afresh every two minutes. Before, it did so only after two minutes without one.
    pub fn reflector_backoff_resets_while_failing(self) -> bool {
        self.0 >= 36
    }

    /// controller-runtime limits its calls by default. That ended with its v0.21.
    pub fn controller_runtime_has_limiter(self) -> bool {
        self.0 <= 32
    }

    /// controller-runtime limits the retries of all keys of a work queue together. That ended with its v0.23.
    pub fn controller_runtime_limits_requeues(self) -> bool {
        self.0 <= 34
    }

    /// Lists are priced by bytes, up to 100 seats, and named lists and stale statistics go through the formula.
    /// Before, they were priced by object count, up to 10 seats.
    pub fn lists_are_priced_by_size(self) -> bool {
        self.0 >= 34
    }

    /// A watch from an unset or zero resource version is priced as a list.
    pub fn watch_from_start_is_priced_as_list(self) -> bool {
        self.0 >= 35
    }

    /// The default schemas include `endpoint-controller` and `workload-leader-election`.
    pub fn has_legacy_schemas(self) -> bool {
        self.0 <= 33
    }

    /// A limited level may have 0 shares.
    pub fn allows_zero_shares(self) -> bool {
        self.0 >= 30
    }

    /// `flowcontrol.apiserver.k8s.io/v1beta3` is served beside `v1`.
    pub fn serves_v1beta3(self) -> bool {
        self.0 <= 31
    }

    /// How long a node may go without renewing its lease before it is marked not ready.
    pub fn node_grace_period(self) -> Nanos {
        Nanos::secs(if self.0 >= 32 { 50 } else { 40 })
    }

    /// The apiserver is built with Go 1.25's default for GOMAXPROCS. Before, it used all the node's cores.
    pub fn gomaxprocs_follows_limit(self) -> bool {
        self.0 >= 35
    }
}

impl Default for Version {
    fn default() -> Self {
        Self::NEWEST
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

impl serde::Serialize for Version {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Takes `1.34`, `v1.34.3` and providers' forms such as `v1.34.3-eks-3abbec1`.
impl FromStr for Version {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let rest = text.trim().trim_start_matches(['v', 'V']).strip_prefix("1.");
        let minor = rest.and_then(|rest| rest.split(['.', '-', '+']).next()?.parse().ok());
        minor.and_then(Self::from_minor).ok_or_else(|| {
            Diagnostic::error(format!("`{text}` is not a Kubernetes version from {} to {}", Self::OLDEST, Self::NEWEST))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_parse_as_clusters_print_them() {
        for text in ["1.34", "v1.34.3", "1.34.3-eks-3abbec1", "v1.34.1+k3s1", "1.34+"] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), "1.34");
        }
        for text in ["1.28", "1.3", "2.34", "1.340", "34", ""] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
