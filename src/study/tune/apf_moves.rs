//! Steps to try on FlowSchemas and priority levels. None leads to `exempt` or touches a mandatory object.

use std::collections::BTreeSet;

use super::change::{Edit, NEW_QUEUES};
use super::culprit::renews_a_lease;
use super::{Move, Situation};
use crate::apf::{Config, classify};
use crate::kube::{
    ANY, CATCH_ALL, Distinguisher, FlowSchema, LEADER_ELECTION, LevelKind, Origin, PriorityLevel, Queuing, RequestInfo,
    ResourceRule, Rule, Subject, User,
};
use crate::measure::Cause;
use crate::scenario::{REPLICA, Role, Task};
use crate::source::free_name;

/// Ahead of every default schema that takes all of a client's requests.
const LEASE_PRECEDENCE: u32 = 250;
const QUEUE: LevelKind = LevelKind::Queue(NEW_QUEUES);
/// The first tries at a level that confines a client, and at one that shelters it.
const CONFINING: [(u32, LevelKind); 6] =
    [(1, QUEUE), (2, QUEUE), (5, QUEUE), (20, QUEUE), (70, QUEUE), (20, LevelKind::Reject)];
const SHELTERING: [(u32, LevelKind); 2] = [(10, QUEUE), (40, QUEUE)];
/// In one round: the tasks that hold most seats, and those that miss worst.
const MAX_HEAVY: usize = 2;
const MAX_VICTIMS: usize = 3;
/// A client with more identities than this is matched by its namespace or group.
const MAX_SUBJECTS: u32 = 16;

/// Which of a client's requests a new schema takes.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Everything,
    Lists,
    /// The verbs and resources of one task.
    Task,
    Leases,
}

impl Situation<'_> {
    pub(super) fn apf_moves(&self) -> Vec<Move> {
        if !self.misses_involve_the_server() {
            return Vec::new();
        }
        let (heavy, victims) = (self.heavy_tasks(), self.victims());
        let mut moves = Vec::new();
        for task in victims.iter().filter(|task| renews_a_lease(task) && !matches!(task.role, Role::NodeLease(_))) {
            moves.extend(self.schema(task, Scope::Leases).map(|schema| vec![schema]));
        }
        for task in &heavy {
            moves.extend(self.own_levels(task, &CONFINING, Some(0)));
        }
        for task in victims.iter().take(MAX_VICTIMS) {
            moves.extend(self.own_levels(task, &SHELTERING, None));
        }
        let tasks = heavy.iter().chain(victims.iter().take(MAX_VICTIMS));
        let used: BTreeSet<_> = tasks.flat_map(|task| &self.run.tasks[&task.name].levels).collect();
        for level in used.into_iter().filter_map(|name| self.model.apiserver.objects.level(name)) {
            let from = self.today.apiserver.objects.level(&level.name).cloned();
            moves.extend(variations(level).into_iter().map(|to| vec![Edit::Level { from: from.clone(), to }]));
        }
        moves
    }

    /// A miss that is not a task's is the server's own.
    fn misses_involve_the_server(&self) -> bool {
        self.misses().map(|miss| self.run.tasks.get(&miss.subject)).any(|task| {
            task.is_none_or(|task| task.attempts.0 > 0.0 || task.causes().keys().any(|&cause| cause >= Cause::ApfQueue))
        })
    }

    fn heavy_tasks(&self) -> Vec<&Task> {
        let seats = |task: &Task| self.run.tasks[&task.name].seats_in_use;
        let all: f64 = self.model.tasks.iter().map(seats).sum();
        let is_heavy = |task: &&Task| seats(task) > if self.brief.is_culprit(&task.name) { 0.01 } else { 0.1 } * all;
        let mut tasks: Vec<_> = self.model.tasks.iter().filter(is_heavy).collect();
        tasks.sort_by(|a, b| seats(b).total_cmp(&seats(a)));
        tasks.into_iter().take(MAX_HEAVY).collect()
    }

    /// The tasks that miss, or call the server for one that does. The gravest first.
    fn victims(&self) -> Vec<&Task> {
        let missing = self.misses().filter_map(|miss| self.run.tasks.get_index_of(&miss.subject));
        let involved: indexmap::IndexSet<_> = missing.flat_map(|task| self.model.call_tree(task)).collect();
        involved.into_iter().filter(|&id| self.run.tasks[id].attempts.0 > 0.0).map(|id| &self.model.tasks[id]).collect()
    }

    /// A new level for a task's client, or for that part of its requests, at each of these sizes.
    fn own_levels(&self, task: &Task, sizes: &[(u32, LevelKind)], borrowing_limit_percent: Option<u32>) -> Vec<Move> {
        let mut moves = Vec::new();
        for schema in self.scopes(task).into_iter().filter_map(|scope| self.schema(task, scope)) {
            let Edit::Schema { schema: FlowSchema { level: name, .. }, .. } = &schema else { continue };
            for &(shares, kind) in sizes {
                let level = PriorityLevel::new(name, shares, kind);
                let level = Edit::Level { from: None, to: PriorityLevel { borrowing_limit_percent, ..level } };
                moves.push(vec![level, schema.clone()]);
            }
        }
        moves
    }

    /// A client's lease never moves with its other requests, and a narrower scope is tried only if it is narrower.
    fn scopes(&self, task: &Task) -> Vec<Scope> {
        let peers = || self.model.tasks.iter().filter(|peer| peer.user == task.user && !peer.requests().is_empty());
        let is_list = |request: &RequestInfo| request.verb == "list" || request.is_watch();
        let choices = [
            (Scope::Everything, !peers().any(renews_a_lease)),
            (Scope::Lists, requests(task).any(|it| is_list(&it)) && peers().flat_map(requests).any(|it| !is_list(&it))),
            (Scope::Task, peers().count() > 1),
        ];
        choices.into_iter().filter_map(|(scope, fits)| fits.then_some(scope)).collect()
    }

    /// None if the requests cannot be taken from where they go now, or are there already.
    fn schema(&self, task: &Task, scope: Scope) -> Option<Edit> {
        let subjects = subjects(task, self.model.workloads[task.workload].replicas)?;
        let name = self.new_name(task, scope);
        let whom = if let [only] = &subjects[..] { only.to_string() } else { format!("`{}`", task.user.name) };
        let (rule, what) = rule(task, scope, subjects)?;
        let (level, latest) =
            if scope == Scope::Leases { (LEADER_ELECTION.into(), LEASE_PRECEDENCE) } else { (name.clone(), u32::MAX) };
        let config = Config::new(&self.model.apiserver.objects);
        let user = task.user_at(0);
        let taken = requests(task).filter(|request| scope != Scope::Leases || request.resource == "leases");
        let present = taken.filter_map(|request| {
            let found = classify(&config, &user, &request)
                .filter(|found| !found.level.is_exempt() && found.level.name != level);
            found.map(|found| found.schema.precedence)
        });
        let schema = FlowSchema {
            precedence: precedence_before(present.min()?, &config)?.min(latest),
            name,
            level,
            distinguisher: Some(Distinguisher::ByUser),
            rules: vec![rule],
            origin: Origin::default(),
        };
        let has_level = scope != Scope::Leases || config.level_index(LEADER_ELECTION).is_some();
        has_level.then(|| Edit::Schema { schema, takes: format!("{what} of {whom}") })
    }

    /// A valid name that none of today's objects has.
    fn new_name(&self, task: &Task, scope: Scope) -> String {
        let workload = &self.model.workloads[task.workload].name;
        let stem = object_name(&match scope {
            Scope::Everything => workload.clone(),
            Scope::Lists => format!("{workload}-lists"),
            Scope::Task => task.name.clone(),
            Scope::Leases => format!("{workload}-leases"),
        });
        let objects = &self.today.apiserver.objects;
        free_name(&stem, |name| objects.level(name).is_none() && objects.schema(name).is_none())
    }
}

/// The nearest name that Kubernetes accepts.
pub fn object_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    match name.chars().take(50).map(plain).collect::<String>().trim_matches('-') {
        "" => "client".into(),
        name => name.into(),
    }
}

fn requests(task: &Task) -> impl Iterator<Item = RequestInfo> {
    task.requests().into_iter().map(|request| request.info_at(0))
}

/// A round number just ahead of `present`, that overtakes no other schema. 1 belongs to `exempt`.
fn precedence_before(present: u32, config: &Config) -> Option<u32> {
    let round = present.saturating_sub(100);
    let is_clear = round > 1 && config.schemas().iter().all(|schema| !(round..present).contains(&schema.precedence));
    Some(if is_clear { round } else { present - 1 }).filter(|&precedence| precedence > 1)
}

/// Subjects that match every replica of a task, and as few others as may be.
fn subjects(task: &Task, replicas: u32) -> Option<Vec<Subject>> {
    // A scenario may give an account a name that Kubernetes would not, and that only a user subject can hold.
    let is_valid = |name: &str| name.split('.').all(|label| object_name(label) == label);
    let exactly = |user: User| match user.as_service_account() {
        Some((namespace, name)) if is_valid(namespace) && is_valid(name) => Subject::service_account(namespace, name),
        _ => Subject::User(user.name.clone()),
    };
    let identities = if task.user.name.contains(REPLICA) { replicas.max(1) } else { 1 };
    let is_own = |group: &&String| {
        !group.contains(REPLICA)
            && ![User::AUTHENTICATED, User::UNAUTHENTICATED, User::SERVICE_ACCOUNTS].contains(&group.as_str())
    };
    match task.user.groups.iter().find(is_own) {
        Some(group) if identities > MAX_SUBJECTS || (identities > 1 && task.user.as_service_account().is_none()) => {
            Some(vec![Subject::Group(group.clone())])
        }
        _ => (identities <= MAX_SUBJECTS)
            .then(|| (0..identities).map(|replica| exactly(task.user_at(replica))).collect()),
    }
}

/// The rule for a scope, and the same in words.
fn rule(task: &Task, scope: Scope, subjects: Vec<Subject>) -> Option<(Rule, String)> {
    let anywhere = |verbs: &[&str], group: &str, resource: &str| ResourceRule {
        cluster_scope: true,
        ..ResourceRule::namespaced(verbs, group, &[resource])
    };
    let (entries, words) = match scope {
        Scope::Everything => return Some((Rule::everything(subjects), "all requests".into())),
        Scope::Lists => (vec![anywhere(&["list", "watch"], ANY, ANY)], "lists and watches".into()),
        Scope::Leases => {
            let leases = ResourceRule::namespaced(&lease_verbs(task), "coordination.k8s.io", &["leases"]);
            (vec![leases], "the lease calls".into())
        }
        Scope::Task => {
            let calls = requests(task).filter(|request| request.is_resource);
            let calls: BTreeSet<_> = calls.map(|call| (call.resource_path(), call.api_group, call.verb)).collect();
            let entries = calls.iter().map(|(resource, group, verb)| match (verb.as_str(), &task.role) {
                // From 1.35 a client may list by WATCH.
                ("list", _) | (_, Role::Informer(_)) => anywhere(&["list", "watch"], group, resource),
                (_, Role::LeaderElection(_) | Role::NodeLease(_)) => {
                    anywhere(&["get", "create", "update"], group, resource)
                }
                (verb, _) => anywhere(&[verb], group, resource),
            });
            let words: Vec<_> = calls.iter().map(|(resource, _, verb)| format!("`{verb} {resource}`")).collect();
            (entries.collect(), words.join(", "))
        }
    };
    (!entries.is_empty()).then(|| (Rule::resources(subjects, entries), words))
}

fn lease_verbs(task: &Task) -> Vec<&'static str> {
    let patches = requests(task).any(|request| request.verb == "patch");
    ["get", "create", "update"].into_iter().chain(patches.then_some("patch")).collect()
}

/// The level with one setting changed, or with both of those that cap it.
fn variations(level: &PriorityLevel) -> Vec<PriorityLevel> {
    if level.is_exempt() || level.name == CATCH_ALL {
        return Vec::new();
    }
    let with = |shares: u32, borrowing_limit_percent| PriorityLevel {
        shares: shares.max(1),
        borrowing_limit_percent,
        ..level.clone()
    };
    let (shares, cap) = (level.shares.max(1), level.borrowing_limit_percent);
    let mut all: Vec<_> = [2, 4, 10].map(|factor| shares.saturating_mul(factor)).map(|shares| with(shares, cap)).into();
    all.push(with(shares / 2, cap));
    all.extend([None, Some(100), Some(0)].map(|cap| with(shares, cap)));
    all.extend([2, 4, 10].map(|divisor| with(shares / divisor, Some(0))));
    all.extend(
        [level.lendable_percent / 2, 0].map(|lendable_percent| PriorityLevel { lendable_percent, ..level.clone() }),
    );
    let queuings = level.queuing().map_or(vec![NEW_QUEUES], |now| {
        vec![
            Queuing { queue_length_limit: now.queue_length_limit.saturating_mul(4), ..now },
            Queuing { queue_length_limit: now.queue_length_limit.saturating_mul(16), ..now },
            Queuing { hand_size: now.hand_size.div_ceil(3), ..now },
            Queuing { queues: now.queues.saturating_mul(4).max(16), ..now },
        ]
    });
    all.extend(queuings.into_iter().map(|queuing| PriorityLevel { kind: LevelKind::Queue(queuing), ..level.clone() }));
    all
}
