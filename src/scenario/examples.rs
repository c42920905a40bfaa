//! The scenarios that are built into the binary.

/// A built-in scenario. It names no file, so its text runs from anywhere.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Example {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! examples {
    ($($name:literal),* $(,)?) => {
        &[$(Example { name: $name, text: include_str!(concat!("../../scenarios/", $name, ".toml")) }),*]
    };
}

/// In the order in which they are best read.
pub const EXAMPLES: &[Example] = examples![
    "list-flood",
    "list-flood-isolated",
    "confine-reads",
    "confine-namespace",
    "confine-kube-system",
    "confine-existing-level",
    "gomaxprocs-node",
    "gomaxprocs-limit",
    "probe-loop",
    "probe-loop-saved",
    "lost-lease",
    "lost-lease-saved",
    "daemonset-storm",
    "daemonset-storm-isolated",
    "oom-loop",
    "oom-loop-saved",
    "custom-lists",
    "custom-lists-cached",
    "slow-disk",
    "slow-disk-survived",
    "slow-webhook",
    "upgrade-1.33",
    "upgrade-1.35",
    "cluster-100",
    "cluster-5000",
    "apiserver-lost",
    "apiserver-restart",
    "apiserver-restart-stuck",
    "istio-pilot",
    "istio-mixer",
    "lessons/request",
    "lessons/classify",
    "lessons/shares",
    "lessons/qps",
    "lessons/borrowing",
    "lessons/sharding",
    "lessons/wide-lists",
    "lessons/queue-or-reject",
    "lessons/overload",
    "lessons/retry-storm",
    "lessons/green-sli",
    "lessons/memory",
    "lessons/idle-pod",
    "lessons/requests",
];

impl Example {
    pub fn find(name: &str) -> Option<&'static Self> {
        EXAMPLES.iter().find(|example| example.name == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        EXAMPLES.iter().map(|example| example.name)
    }
}
