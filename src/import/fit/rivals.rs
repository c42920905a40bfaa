//! Clients that a log allows two readings of. Both are simulated, and the one that fits is kept.
//!
//! If both fit, the other becomes a `[reading]`, so that a result can say whether it depends on which is true.

use super::{Prices, Trial};
use crate::engine::Nanos;
use crate::import::draft::{Arrival, Known, Retries, Spread, Task};
use crate::import::traffic::RETRIES;
use crate::import::twin::{Reading, Twin};
use crate::import::write::differences;
use crate::model::Client;
use crate::source::Result;

/// A candidate replaces the likelier one if its misfit is below this share of that one's.
const CLEARLY_BETTER: f64 = 0.7;
/// Each costs some simulations, so only this many tasks get rivals.
const MOST_TASKS: usize = 6;
const USUAL_PATIENCE: Nanos = Nanos::secs(30);
/// A task that was in the server for less time shows no rate.
const LEAST_SECONDS: f64 = 1.0;
/// A connection is not in use for all the time that its requests spend in the server, so it may be faster.
const BANDWIDTH_FACTORS: [f64; 5] = [1.0, 1.1, 1.25, 1.5, 2.0];

/// Variants of one task that stand for another kind of client.
struct Rival {
    variants: Vec<Task>,
    /// Each completes a sentence that begins with the task's name: for the task as it is, and for its rival.
    about: [&'static str; 2],
    /// Whether it is the likelier one, if both fit alike.
    is_likelier: bool,
}

struct Rated {
    task: Task,
    about: &'static str,
    /// Of the whole scenario, and whether this task is close.
    misfit: f64,
    fits: bool,
}

pub(super) fn choose(twin: &mut Twin) -> Result<()> {
    let mut contested = Vec::new();
    for (w, workload) in twin.workloads.iter().enumerate() {
        for (t, task) in workload.tasks.iter().enumerate() {
            let rival = shared_connection(twin, task, workload.owner.replicas.value).or_else(|| closed_loop(task));
            contested.extend(rival.map(|rival| (w, t, rival)));
        }
    }
    for (w, t, rival) in contested.into_iter().take(MOST_TASKS) {
        let [workload, task] = [&twin.workloads[w].owner.name, &twin.workloads[w].tasks[t].name].map(String::clone);
        let name = format!("{workload}.{task}");
        let own = twin.workloads[w].tasks[t].clone();
        let mut rate = |task: Task, about| -> Result<_> {
            twin.workloads[w].tasks[t] = task.clone();
            let trial = Trial::of(twin)?;
            let fits = trial.check(&name, &task).is_some_and(|check| check.close == Some(true));
            Ok(Rated { misfit: trial.misfit(twin), fits, task, about })
        };
        let mut kept = rate(own, rival.about[0])?;
        let variants = rival.variants.into_iter().map(|task| rate(task, rival.about[1])).collect::<Result<Vec<_>>>()?;
        let mut other = rate(blend(&variants), rival.about[1])?;
        let wins = match rival.is_likelier {
            true => CLEARLY_BETTER * other.misfit < kept.misfit,
            false => other.misfit < CLEARLY_BETTER * kept.misfit && other.fits && !kept.fits,
        };
        if wins {
            std::mem::swap(&mut kept, &mut other);
        }
        if other.fits {
            let set = differences(&twin.workloads[w], &kept.task, &other.task, twin.duration.value);
            let about = format!("`{name}` {}", other.about);
            twin.readings.push(Reading { name: format!("{workload}-{task}"), about, set });
        }
        twin.workloads[w].tasks[t] = kept.task;
    }
    Ok(())
}

/// The variants' mean, by how well each fits. The best one alone would follow the luck of a few runs.
fn blend(variants: &[Rated]) -> Task {
    let best = variants.iter().min_by(|a, b| a.misfit.total_cmp(&b.misfit)).expect("a rival has variants");
    let weight = |variant: &Rated| (best.misfit - variant.misfit).exp();
    let weighed = variants.iter().filter_map(|it| Some(weight(it) * it.task.bandwidth.as_ref()?.value as f64));
    let mean = weighed.sum::<f64>() / variants.iter().map(weight).sum::<f64>();
    let mut task = best.task.clone();
    task.bandwidth.iter_mut().for_each(|bandwidth| bandwidth.value = mean.ceil() as u64);
    task
}

/// Large answers that took far longer than their CPU, several at a time, may have waited for each other.
fn shared_connection(twin: &Twin, task: &Task, replicas: u32) -> Option<Rival> {
    let (cost, logged) = (task.cost.value?, task.recorded.logged.filter(|logged| logged.busy >= LEAST_SECONDS)?);
    let bytes = Prices(twin.server).of(&task.request(), cost.returns).answer_bytes;
    let mut client = Client::plain(twin.server.version.value);
    client.bandwidth = Some(1);
    let per_replica = task.recorded.served / f64::from(replicas) / logged.busy;
    if client.time_on_connection(bytes).is_none() || cost.extra < 0.3 || per_replica * cost.own_time() < 1.5 {
        return None;
    }
    let variant = |factor: f64| {
        let mut task = task.clone();
        task.calls().filter_map(|(_, cost, _)| cost.as_mut()).for_each(|cost| cost.extra = 0.0);
        let how = "its large answers seem to have waited for each other";
        Task { bandwidth: Some(Known::inferred((factor * bytes * per_replica).clamp(1.0, 1e11) as u64, how)), ..task }
    };
    let about = ["takes as long over each answer however many it asks for", "shares one connection's bandwidth"];
    Some(Rival { variants: BANDWIDTH_FACTORS.map(variant).into(), about, is_likelier: true })
}

/// A backlog of about the same size throughout may be a fixed number of workers.
fn closed_loop(task: &Task) -> Option<Rival> {
    let (found, mut task) = (task.as_loop?, task.clone());
    let arrival = Arrival::Closed { clients: found.clients, think: Spread { mean: 0.0, variation: 0.0 } };
    task.arrival = Known::inferred(arrival, "this fits the recording better than its replay does");
    (task.start, task.stop) = (Some(found.start).filter(|&start| start > Nanos::ZERO), Some(found.stop));
    task.calls().filter_map(|(_, cost, _)| cost.as_mut()).for_each(|cost| cost.has_rows = false);
    let about = ["sends the same whatever happens", "waits for each answer before it asks again"];
    Some(Rival { variants: vec![task], about, is_likelier: false })
}

/// Only a 429 shows whether a client retries, and for how long. Kubernetes' own programs never give up.
///
/// Others get a habit between the two extremes, and each extreme becomes a reading.
pub(super) fn guess_retries(twin: &mut Twin) {
    let (mut impatient, mut patient) = (Vec::new(), Vec::new());
    for workload in &mut twin.workloads {
        let user = &workload.owner.user.value;
        if user.as_service_account().map_or(user.name.starts_with("system:"), |it| it.0 == "kube-system") {
            continue;
        }
        for task in workload.tasks.iter_mut().filter(|task| task.retries.is_none() && task.recorded.served >= 30.0) {
            let slowest = task.recorded.logged.and_then(|logged| logged.figures.p99_ms.or(logged.figures.p50_ms));
            let patience = slowest.filter(|&ms| Nanos::from_millis(ms) < USUAL_PATIENCE / 4).map(|_| USUAL_PATIENCE);
            task.retries = Some(Known::default(Retries { times: RETRIES, patience }, "it got no 429"));
            let key = format!("workload.{}.task.{}", workload.owner.name, task.name);
            impatient.push(format!("{key}.client.retries=0"));
            patient.extend(patience.map(|_| format!("{key}.timeout=none")));
        }
    }
    for (name, habit, set) in
        [("no-retries", "do not retry one", impatient), ("no-time-outs", "never give up", patient)]
    {
        let about = format!("the clients that got no 429 in the recording {habit}");
        twin.readings.extend((!set.is_empty()).then(|| Reading { name: name.into(), about, set }));
    }
}
