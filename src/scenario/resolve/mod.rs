//! From the typed scenario to the model: defaults are filled in, names become indexes, and nonsense is refused.

/// Checks that a table has exactly one of the keys that mark its kinds, and only the options of that kind.
/// A new table with kinds also needs a row in `merge_rules::KINDS`.
macro_rules! one_kind {
    ($table:expr, $what:literal: $($kind:ident [$($option:ident),*]),*) => {
        $crate::scenario::resolve::check_kind($table.span, $what, &[$(&[
            (stringify!($kind), $table.$kind.as_ref().map(|at| at.span)),
            $((stringify!($option), $table.$option.as_ref().map(|at| at.span))),*
        ]),*])
    };
}

mod apiserver;
mod backtest;
mod changes;
mod client;
mod container;
mod growth;
mod levels;
mod load;
mod objective;
mod objects;
mod probe;
mod requests;
mod steps;
mod task;
mod workload;

use indexmap::IndexMap;

pub(super) use levels::level_keys;
pub(super) use objects::objects;
pub use requests::{DEFAULT_COUNT, DEFAULT_SIZE};

use self::requests::Resources;
use super::format::{self, Scenario};
use super::inputs::Inputs;
use super::memory::MemoryBudget;
use super::tree::{At, Result, Span};
use super::{Model, Role, Slo, TaskId, Webhook, WorkloadId};
use crate::source::listed;

/// What is known of the scenario while its tasks are resolved.
struct Resolver<'a> {
    scenario: &'a Scenario,
    inputs: &'a Inputs,
    /// By full name, in the order of [`Model::tasks`].
    tasks: IndexMap<String, Declared<'a>>,
    resources: Resources,
}

/// A task of any role, as written.
#[derive(Clone, Copy)]
struct Declared<'a> {
    workload: WorkloadId,
    name: &'a str,
    span: Span,
    role: Written<'a>,
}

#[derive(Clone, Copy)]
enum Written<'a> {
    Task(&'a At<format::Task>),
    Informer(&'a format::Informer),
    LeaderElection(&'a At<format::LeaderElection>),
    NodeLease(&'a format::NodeLease),
}

pub(super) fn model(scenario: &Scenario, inputs: &Inputs, budget: MemoryBudget) -> Result<Model> {
    let objects::Applied { objects, given, unused_input } = objects(scenario, inputs)?;
    let apiserver = apiserver::resolve(scenario, objects, given)?;
    let (tasks, resources) = (workload::declare(scenario)?, Resources::new(&scenario.resource)?);
    let mut resolver = Resolver { scenario, inputs, tasks, resources };
    let workloads = scenario.workload.iter().map(|(name, table)| workload::resolve(name, table, apiserver.version));
    let mut workloads = workloads.collect::<Result<Vec<_>>>()?;
    let tasks = (0..resolver.tasks.len()).map(|id| resolver.task(id, &mut workloads)).collect::<Result<_>>()?;
    let webhooks: Vec<_> =
        scenario.webhook.iter().map(|(name, webhook)| resolver.webhooks(name, webhook)).collect::<Result<_>>()?;
    let changes = resolver.changes(&apiserver)?;
    resolver.resources.check_overrides_are_used(&inputs.origins)?;
    let mut model = Model {
        title: scenario.title.clone(),
        about: scenario.about.clone(),
        duration: scenario.duration.0,
        warmup: scenario.warmup.0,
        drain: scenario.drain.0,
        seed: scenario.seed.0,
        slo: Slo {
            resource: scenario.slo.resource.0,
            namespace: scenario.slo.namespace.0,
            cluster: scenario.slo.cluster.0,
        },
        resources: resolver.resources.resolved(),
        assumptions: resolver.assumptions(),
        apiserver,
        etcd: apiserver::etcd(&scenario.etcd)?,
        workloads,
        tasks,
        webhooks: webhooks.concat(),
        changes,
        poor_fits: backtest::poor_fits(&scenario.backtest),
        unused_input,
        memory_bytes: 0.0,
        max_in_progress: super::memory::MAX_IN_PROGRESS,
    };
    let load = load::check(&model, &resolver.tasks.values().map(|task| task.span).collect::<Vec<_>>(), budget)?;
    model.memory_bytes = load.memory_bytes;
    for (task, unloaded) in model.tasks.iter_mut().zip(load.unloaded) {
        if let Role::Steps(job) = &mut task.role {
            job.unloaded = unloaded;
        }
    }
    let idle = listed(load.idle.iter().map(|&task| format!("`{}`", model.tasks[task].name)));
    model.unused_input.extend(
        idle.map(|tasks| format!("Nothing starts {tasks}. Give a task an `arrival`, or call it from another.")),
    );
    Ok(model)
}

impl<'a> Resolver<'a> {
    fn workload_of(&self, task: Declared) -> (&'a str, &'a format::Workload) {
        let (name, workload) = self.scenario.workload.get_index(task.workload).expect("declared from this table");
        (name, workload)
    }

    /// The factor on a task's traffic.
    fn load_of(&self, task: Declared, keys: &format::Task) -> f64 {
        [self.scenario.load, self.workload_of(task).1.load, keys.load].iter().map(|load| load.0.0).product()
    }

    fn find_workload(&self, name: &At<String>) -> Result<WorkloadId> {
        let workloads = &self.scenario.workload;
        workloads.get_index_of(name.as_str()).ok_or_else(|| name.span.unknown("workload", name, workloads.keys()))
    }

    /// The task with steps that `WORKLOAD.TASK` names, or that `TASK` names in the workload `within`.
    fn find_task(&self, name: &At<String>, within: Option<&str>) -> Result<(TaskId, &'a format::Task)> {
        let local = within.and_then(|workload| self.tasks.get_full(&format!("{workload}.{}", name.value)));
        match local.or_else(|| self.tasks.get_full(name.as_str())) {
            Some((id, _, Declared { role: Written::Task(task), .. })) => Ok((id, task)),
            _ => {
                let known = self.tasks.iter().filter(|(_, task)| matches!(task.role, Written::Task(_)));
                Err(name.span.unknown("task", name, known.map(|(name, _)| name)))
            }
        }
    }

    /// One for each resource that it admits writes of.
    fn webhooks(&mut self, name: &str, webhook: &format::Webhook) -> Result<Vec<Webhook>> {
        let (task, target) = self.find_task(&webhook.call, None)?;
        steps::check_target(&webhook.call, target, true)?;
        if webhook.writes.is_empty() {
            return Err(webhook
                .writes
                .error("this webhook has no `writes`, so nothing would call it")
                .help("list writes such as \"create pods\""));
        }
        let mut writes = IndexMap::<_, Vec<_>>::new();
        for words in webhook.writes.iter() {
            let (resource, filter) = self.resources.write(words)?;
            writes.entry(resource).or_default().push(filter);
        }
        let (timeout, fail_open) = (webhook.timeout.0, webhook.failure_policy == format::FailurePolicy::Ignore);
        let validates = webhook.kind == format::WebhookKind::Validating;
        Ok(writes
            .into_iter()
            .map(|(resource, writes)| Webhook {
                name: name.into(),
                task,
                resource,
                writes,
                timeout,
                fail_open,
                validates,
            })
            .collect())
    }

    fn assumptions(&self) -> Vec<String> {
        let server = self.resources.any_is_used().then(|| apiserver::assumption(&self.scenario.apiserver)).flatten();
        let cluster = self.scenario.cluster.as_ref().and_then(|cluster| cluster.assumption());
        let untested = self.scenario.backtest.untested.iter().cloned();
        server.into_iter().chain(cluster).chain(self.resources.assumptions()).chain(untested).collect()
    }
}

/// A key, and where it is if it was given.
type Given = (&'static str, Option<Span>);

/// Each kind is its own key, followed by those of its options.
fn check_kind(table: Span, what: &str, kinds: &[&[Given]]) -> Result<()> {
    let names = |kinds: &mut dyn Iterator<Item = &&[Given]>, separator| {
        kinds.map(|kind| format!("`{}`", kind[0].0)).collect::<Vec<_>>().join(separator)
    };
    let mut given = kinds.iter().filter_map(|kind| Some((kind[0].1?, *kind)));
    let Some((first, kind)) = given.next() else {
        let help = format!("give one of {}", names(&mut kinds.iter(), ", "));
        return Err(table.error(format!("this {what} lacks the key that says what kind it is")).help(help));
    };
    if let Some((second, other)) = given.next() {
        let message = format!("one {what} cannot be both `{}` and `{}`", kind[0].0, other[0].0);
        return Err(first.max(second).error(message).help("remove one, or give each a table of its own"));
    }
    let takes = |kind: &[Given], option: &str| kind.iter().any(|(name, _)| *name == option);
    let mut options = kinds.iter().copied().flatten().filter_map(|(name, span)| Some((*name, (*span)?)));
    options.find(|(option, _)| !takes(kind, option)).map_or(Ok(()), |(option, span)| {
        let owners = names(&mut kinds.iter().filter(|kind| takes(kind, option)), " or ");
        Err(span.error(format!("`{option}` does not go with `{}`", kind[0].0)).help(format!("it belongs to {owners}")))
    })
}

/// An option that its kind cannot do without.
fn required<'a, T>(option: &'a Option<At<T>>, name: &str, kind: Span) -> Result<&'a At<T>> {
    option.as_ref().ok_or_else(|| kind.error(format!("`{name}` is missing")).help(format!("add `{name} = …`")))
}
