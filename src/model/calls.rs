//! What a task calls, and as whom.

use super::{Action, Arrival, Client, Model, REPLICA, Request, Role, Step, Task, TaskId, Webhook, WriteFilter};
use crate::kube::{RequestInfo, User};

impl Task {
    /// Its steps' actions, however deeply nested.
    pub(crate) fn actions(&self) -> Vec<&Action> {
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

    /// None for an informer, a lease, or a task that only others start.
    pub fn arrival(&self) -> Option<&Arrival> {
        if let Role::Steps(job) = &self.role { job.arrival.as_ref() } else { None }
    }

    /// Whether its clients wait for each operation, so that its throughput is a result and not a given.
    pub fn is_closed_loop(&self) -> bool {
        matches!(self.arrival(), Some(Arrival::Closed { .. }))
    }

    /// The identity of one replica.
    pub fn user_at(&self, replica: u32) -> User {
        let fill = |text: &String| text.replace(REPLICA, &replica.to_string());
        User { name: fill(&self.user.name), groups: self.user.groups.iter().map(fill).collect() }
    }
}

impl Request {
    /// The request with more `options` in its query.
    pub(crate) fn with_options(&self, options: &str) -> Self {
        let parts: Vec<_> = [self.query.as_str(), options].into_iter().filter(|part| !part.is_empty()).collect();
        Self { query: parts.join("&"), ..self.clone() }
    }

    /// The path and the query. They may hold [`REPLICA`].
    pub(crate) fn url(&self) -> String {
        if self.query.is_empty() { self.path.clone() } else { format!("{}?{}", self.path, self.query) }
    }

    /// The request as the server reads it, with [`REPLICA`] left in its names.
    pub(crate) fn info(&self) -> RequestInfo {
        RequestInfo::parse(self.method, &self.url())
    }

    /// The request as the server reads it from one replica.
    pub fn info_at(&self, replica: u32) -> RequestInfo {
        RequestInfo::parse(self.method, &self.url().replace(REPLICA, &replica.to_string()))
    }
}

impl WriteFilter {
    pub(crate) fn matches(&self, request: &RequestInfo) -> bool {
        self.verb == request.verb && self.subresource == request.subresource
    }

    /// Admission knows no patch: it sees an update.
    fn admits(&self, request: &RequestInfo) -> bool {
        let is_update = |verb: &str| matches!(verb, "update" | "patch");
        self.matches(request)
            || is_update(&self.verb) && is_update(&request.verb) && self.subresource == request.subresource
    }
}

impl Model {
    pub(crate) fn client_of(&self, task: TaskId) -> &Client {
        let task = &self.tasks[task];
        &self.workloads[task.workload].clients[task.client]
    }

    /// The webhooks that must admit a request, in order, each with its index.
    pub(crate) fn webhooks_for(&self, request: &Request) -> impl Iterator<Item = (usize, &Webhook)> {
        let of_resource = self.webhooks.iter().enumerate().filter(|(_, hook)| Some(hook.resource) == request.resource);
        of_resource.filter(|(_, hook)| hook.writes.iter().any(|filter| filter.admits(&request.info())))
    }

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
