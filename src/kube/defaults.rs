//! The objects and flags that a new cluster starts with.

use super::Distinguisher::{ByNamespace, ByUser};
use super::{
    ANY, CATCH_ALL, EXEMPT, FlowSchema, LevelKind, NonResourceRule, Objects, Origin, PriorityLevel, Queuing,
    ResourceRule, Rule, Subject, User, Version,
};

/// The suggested level for renewing leases.
pub const LEADER_ELECTION: &str = "leader-election";
/// `--max-requests-inflight` and `--max-mutating-requests-inflight`. Their sum is a server's seats.
pub const DEFAULT_INFLIGHT: [u32; 2] = [400, 200];

/// The two in-flight flags that give these seats, in their default proportion.
pub fn inflight_flags(seats: u32) -> [u32; 2] {
    [seats - seats / 3, seats / 3]
}

impl Objects {
    /// The mandatory and suggested objects of a release.
    pub fn defaults(version: Version) -> Self {
        let mut objects = Self::default();
        for level in levels() {
            objects.apply_level(level);
        }
        for schema in schemas(version) {
            objects.apply_schema(schema);
        }
        objects
    }
}

fn levels() -> [PriorityLevel; 8] {
    let queue = |queues, hand_size| LevelKind::Queue(Queuing { queues, hand_size, ..Queuing::default() });
    [
        (EXEMPT, 0, 0, LevelKind::Exempt),
        (CATCH_ALL, 5, 0, LevelKind::Reject),
        (LEADER_ELECTION, 10, 0, queue(16, 4)),
        ("node-high", 40, 25, queue(64, 6)),
        ("system", 30, 33, queue(64, 6)),
        ("workload-high", 40, 50, queue(128, 6)),
        ("workload-low", 100, 90, queue(128, 6)),
        ("global-default", 20, 50, queue(128, 6)),
    ]
    .map(|(name, shares, lendable_percent, kind)| PriorityLevel {
        lendable_percent,
        ..PriorityLevel::new(name, shares, kind)
    })
}

fn schemas(version: Version) -> impl Iterator<Item = FlowSchema> {
    let group = |name: &str| vec![Subject::Group(name.into())];
    let everyone = || [group(User::UNAUTHENTICATED), group(User::AUTHENTICATED)].concat();
    let manager = || Subject::User("system:kube-controller-manager".into());
    let scheduler = || Subject::User("system:kube-scheduler".into());
    let account = |name| Subject::service_account("kube-system", name);
    let all = Rule::everything;
    let locks = |group, resources: &[&str]| ResourceRule::namespaced(&["get", "create", "update"], group, resources);
    let leases = || locks("coordination.k8s.io", &["leases"]);

    let probes = Rule {
        non_resource_rules: vec![NonResourceRule::new(&["get"], &["/healthz", "/readyz", "/livez"])],
        ..Rule::resources(everyone(), Vec::new())
    };
    let elections = Rule::resources(vec![manager(), scheduler(), account(ANY)], vec![leases()]);
    let nodes =
        ResourceRule { cluster_scope: true, ..ResourceRule::namespaced(&[ANY], "", &["nodes", "nodes/status"]) };
    let heartbeats =
        Rule::resources(group(User::NODES), vec![nodes, ResourceRule { verbs: vec![ANY.into()], ..leases() }]);
    let mut table = vec![
        (1, EXEMPT, EXEMPT, None, all(group("system:masters"))),
        (2, "probes", EXEMPT, None, probes),
        (100, "system-leader-election", LEADER_ELECTION, Some(ByUser), elections),
        (400, "system-node-high", "node-high", Some(ByUser), heartbeats),
        (500, "system-nodes", "system", Some(ByUser), all(group(User::NODES))),
        (800, "kube-controller-manager", "workload-high", Some(ByNamespace), all(vec![manager()])),
        (800, "kube-scheduler", "workload-high", Some(ByNamespace), all(vec![scheduler()])),
        (900, "kube-system-service-accounts", "workload-high", Some(ByNamespace), all(vec![account(ANY)])),
        (9000, "service-accounts", "workload-low", Some(ByUser), all(group(User::SERVICE_ACCOUNTS))),
        (9900, "global-default", "global-default", Some(ByUser), all(everyone())),
        (10000, CATCH_ALL, CATCH_ALL, Some(ByUser), all(everyone())),
    ];
    if version.has_legacy_schemas() {
        let controllers = vec![manager(), account("endpoint-controller"), account("endpointslicemirroring-controller")];
        let endpoints = Rule::resources(controllers, vec![locks("", &["endpoints"])]);
        let old_locks = Rule::resources(vec![account(ANY)], vec![locks("", &["endpoints", "configmaps"]), leases()]);
        table.push((150, "endpoint-controller", "workload-high", Some(ByUser), endpoints));
        table.push((200, "workload-leader-election", LEADER_ELECTION, Some(ByUser), old_locks));
    }
    table.into_iter().map(|(precedence, name, level, distinguisher, rule)| FlowSchema {
        name: name.into(),
        level: level.into(),
        precedence,
        distinguisher,
        rules: vec![rule],
        origin: Origin::default(),
    })
}
