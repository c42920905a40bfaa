//! What Deployments and the like add to a scenario: replicas, a CPU limit, GOMAXPROCS and probes.

use indexmap::IndexMap;

use super::draft::{Arrival, Known, Owner, Workload};
use crate::cpu::Gomaxprocs;
use crate::kube::{Container, CpuField, GomaxprocsVariable, PodTemplate, User};
use crate::scenario::limits::MAX_REPLICAS;

/// With more silent workloads than this, the manifests are a dump of the whole cluster, and those are left out.
const MAX_SILENT: usize = 20;

/// Completes the workloads that one template runs as, and adds the other templates as idle workloads.
///
/// A scenario needs a workload, so if there is still none, one is made up.
pub(super) fn add(
    workloads: &mut Vec<Workload>,
    templates: &[PodTemplate],
    nodes: Option<u32>,
    warnings: &mut Vec<String>,
) {
    let sets = pod_sets(templates, nodes);
    let mut accounts = IndexMap::<_, Vec<_>>::new();
    for (template, replicas) in &sets {
        accounts.entry(template.user().name).or_default().push((*template, replicas));
    }
    let mut silent = Vec::new();
    for (account, mut sets) in accounts {
        let seen = workloads.iter_mut().find(|workload| workload.owner.user.value.name == account);
        // Where several templates share an account, only a Job is unlikely to have sent the requests.
        let is_job = |set: &(&PodTemplate, _)| matches!(&*set.0.kind, "Job" | "CronJob");
        if sets.iter().any(|set| !is_job(set)) && seen.is_some() {
            sets.retain(|set| !is_job(set));
        }
        if let (Some(workload), &[(template, replicas)]) = (seen, &sets[..]) {
            let is_closed = workload.tasks.iter().any(|task| matches!(task.arrival.value, Arrival::Closed { .. }));
            if !is_closed && replicas.value >= workload.owner.replicas.value {
                workload.owner.replicas = replicas.clone();
            }
            set_cpu(workload, template);
            continue;
        }
        for (template, replicas) in sets {
            let user = Known::observed(template.user(), format!("{} {}", template.kind, template.name));
            let mut workload = Workload::new(Owner { name: template.name.clone(), user, replicas: replicas.clone() });
            set_cpu(&mut workload, template);
            silent.push(workload);
        }
    }
    if silent.len() > MAX_SILENT && !workloads.is_empty() {
        warnings.push(format!("left out {} pod templates that match no client in the recording", silent.len()));
    } else {
        workloads.append(&mut silent);
    }
    if workloads.is_empty() {
        let user = Known::default(User::service_account("default", "my-app"), "the inputs name no client");
        workloads.push(Workload::new(Owner { name: "my-app".into(), user, replicas: Known::default(1, "one") }));
    }
}

/// One template for each set of pods. Objects that a given one made are dropped, and sibling Pods count as replicas.
fn pod_sets(templates: &[PodTemplate], nodes: Option<u32>) -> Vec<(&PodTemplate, Known<u32>)> {
    let identity =
        |template: &PodTemplate| (template.namespace.clone(), (template.kind.clone(), template.name.clone()));
    let given: std::collections::BTreeSet<_> = templates.iter().map(identity).collect();
    let mut sets = IndexMap::<_, (&PodTemplate, Option<u32>)>::new();
    for template in templates {
        match template.owner.clone().map(|owner| (template.namespace.clone(), owner)) {
            Some(owner) if given.contains(&owner) => {}
            Some(owner) => {
                let (_, replicas) = sets.entry(owner).or_insert((template, Some(0)));
                *replicas = replicas.zip(template.replicas).map(|(sum, more)| sum.saturating_add(more));
            }
            None => drop(sets.insert(identity(template), (template, template.replicas))),
        }
    }
    let known = |(template, replicas): (&'_ PodTemplate, Option<u32>)| match (replicas, nodes) {
        (Some(replicas), _) => {
            Known::observed(replicas.min(MAX_REPLICAS), format!("{} {}", template.kind, template.name))
        }
        (None, Some(nodes)) => Known::inferred(nodes, "one on each node"),
        (None, None) => Known::default(1, "a DaemonSet has one on each node"),
    };
    sets.into_values().map(|set| (set.0, known(set))).collect()
}

/// The Go program is taken to be the container that sets GOMAXPROCS, or else the one that may use the most CPU.
fn set_cpu(workload: &mut Workload, template: &PodTemplate) {
    let rank =
        |container: &&Container| (container.gomaxprocs.is_some(), container.limit_millicores.unwrap_or(u64::MAX));
    if let Some(container) = template.containers.iter().rev().max_by_key(rank) {
        let (limit, name) = (container.limit_millicores, &container.name);
        workload.cpu_limit = Some(match template.containers.len() {
            1 => Known::observed(limit, format!("container {name}")),
            _ => Known::inferred(limit, format!("container {name}, which seems to be the main one")),
        });
        workload.gomaxprocs = Some(gomaxprocs(container));
        workload.probes.clone_from(&container.probes);
    }
}

fn gomaxprocs(container: &Container) -> Known<Gomaxprocs> {
    let unset = |why: String| {
        Known::default(
            Gomaxprocs::Go125,
            format!("{why}; before Go 1.25 write \"node\", or \"limit\" with automaxprocs"),
        )
    };
    let fixed = |procs: u64, how| match u32::try_from(procs) {
        Ok(0) => unset("the GOMAXPROCS variable is 0, which Go ignores".into()),
        Ok(procs @ ..=Gomaxprocs::MAX) => Known::observed(Gomaxprocs::Fixed(procs), how),
        _ => Known::inferred(
            Gomaxprocs::Fixed(Gomaxprocs::MAX),
            "the GOMAXPROCS variable is higher than can be simulated",
        ),
    };
    match container.gomaxprocs.as_ref() {
        None => unset("the GOMAXPROCS variable is not set".into()),
        Some(GomaxprocsVariable::Number(procs)) => fixed((*procs).into(), "the GOMAXPROCS variable"),
        Some(GomaxprocsVariable::Ignored(_)) => {
            unset("the GOMAXPROCS variable is not a positive integer, so Go ignores it".into())
        }
        Some(GomaxprocsVariable::Unknown(from)) => {
            unset(format!("the GOMAXPROCS variable comes from {from}, which was not given"))
        }
        Some(variable @ &GomaxprocsVariable::Downward { field, millicores, divisor_millicores }) => {
            match (field, variable.value()) {
                (CpuField::Limit, _) if divisor_millicores == 1_000 && millicores == container.limit_millicores => {
                    Known::observed(Gomaxprocs::DownwardApi, "the GOMAXPROCS variable, from limits.cpu")
                }
                (_, Some(procs)) => fixed(procs, "the GOMAXPROCS variable, from the downward API"),
                (CpuField::Request, None) => fixed(0, ""),
                (CpuField::Limit, None) => Known::inferred(
                    Gomaxprocs::Node,
                    "the GOMAXPROCS variable is taken from a CPU limit that is not set",
                ),
            }
        }
    }
}
