//! What a task calls, and as whom.

use super::{Action, Arrival, Model, REPLICA, Request, Role, Step, Task, TaskId};
use crate::kube::{RequestInfo, User};

impl Task {
    /// Its steps' actions, however deeply nested.
    fn actions(&self) -> Vec<&Action> {
        fn within(steps: &[Step]) -> Vec<&Action> {
            let each = steps.iter().flat_map(|step| match &step.action {
                Action::Sequence(steps) | Action::Parallel { branches: steps, .. } => within(steps),
                action => vec![action],
            });
            each.collect()
        }
        if let Role::Steps(job) = &self.role { within(&job.steps) } else { Vec::new() }
    }

    /// The API calls that it makes in the ordinary course of things.
    pub fn requests(&self) -> Vec<&Request> {
        match &self.role {
            Role::Steps(_) => self
                .actions()
                .into_iter()
                .filter_map(|action| match action {
                    Action::Api(request) => Some(request),
                    _ => None,
                })
                .collect(),
            Role::Informer(informer) => vec![&informer.list],
            Role::LeaderElection(election) => vec![&election.calls.update],
            Role::NodeLease(lease) => vec![&lease.calls.update],
        }
    }

    /// Whether its clients wait for each operation, so that its throughput is a result and not a given.
    pub fn is_closed_loop(&self) -> bool {
        matches!(&self.role, Role::Steps(job) if matches!(job.arrival, Some(Arrival::Closed { .. })))
    }

    /// The identity of one replica.
    pub fn user_at(&self, replica: u32) -> User {
        let fill = |text: &String| text.replace(REPLICA, &replica.to_string());
        User { name: fill(&self.user.name), groups: self.user.groups.iter().map(fill).collect() }
    }
}

impl Request {
    /// As one replica sends it.
    pub fn info_at(&self, replica: u32) -> RequestInfo {
        RequestInfo::parse(self.method, &format!("{}?{}", self.path, self.query).replace(REPLICA, &replica.to_string()))
    }
}

impl Model {
    /// A task and those that it waits for through `call` steps, each once.
    pub fn call_tree(&self, root: TaskId) -> Vec<TaskId> {
        let (mut found, mut next) = (indexmap::IndexSet::from([root]), 0);
        while let Some(&caller) = found.get_index(next) {
            let callee = |action| if let &Action::Call { task, .. } = action { Some(task) } else { None };
            found.extend(self.tasks[caller].actions().into_iter().filter_map(callee));
            next += 1;
        }
        found.into_iter().collect()
    }
}
