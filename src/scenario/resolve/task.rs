//! A task with steps: its arrivals, and what stands between them and its workers.

use std::sync::Arc;

use super::growth::{self, Growth};
use super::steps::{Columns, Steps};
use super::{Declared, Resolver, Written, probe, required};
use crate::engine::{Dist, Nanos, StreamKey, Time};
use crate::scenario::format;
use crate::scenario::limits::MAX_TRACE_CELLS;
use crate::scenario::trace::Trace;
use crate::scenario::tree::{At, Fault, Result};
use crate::scenario::{Arrival, Batch, Bucket, Job, Shed, WorkQueue};

impl Resolver<'_> {
    pub(super) fn job(&mut self, declared: Declared, keys: &At<format::Task>) -> Result<Job> {
        let (owner, workload) = self.workload_of(declared);
        if keys.steps.is_none() && keys.probe.0.is_none() {
            return Err(keys
                .error(format!("the task `{owner}.{}` has no steps", declared.name))
                .help("add steps = [ … ], or check its name")
                .suggest(declared.name, workload.task.keys().filter(|other| *other != declared.name)));
        }
        let start = keys.start.0.or(workload.start.0);
        if let Some(stop) = keys.stop.0.filter(|stop| start.is_some_and(|start| stop.0 < start.0)) {
            return Err(stop
                .error("this task stops before it starts")
                .help("`stop` counts from time 0, not from `start`"));
        }
        let arrival = keys.arrival.0.as_ref();
        // The kubelet sends as many probes whatever the traffic.
        let load = if keys.probe.0.is_some() { 1.0 } else { self.load_of(declared, keys) };
        let trace =
            arrival.and_then(|keys| Some(self.trace(declared, keys.trace.as_ref()?, keys, load))).transpose()?;
        let first_row = |trace: &Trace| trace.rows.partition_point(|row| row.at < Time::ZERO - self.scenario.warmup.0);
        let columns = Columns(trace.as_deref().map(|trace| (trace, first_row(trace))));
        let arrival = arrival.map(|arrival| self.arrival(declared, arrival, columns)).transpose()?;
        let job = Job {
            arrival: arrival.map(|arrival| growth::arrival(arrival, load)),
            start: keys.start.0.map(format::Duration::instant),
            stop: keys.stop.0.map(|stop| stop.instant()),
            workers: keys.workers.0.map(|workers| workers.0),
            timeout: keys.timeout.0.map(|timeout| timeout.0),
            queue: keys.queue.0.as_ref().map(|queue| WorkQueue { keys: queue.keys.0, requeue: queue.requeue }),
            batch: keys.batch.0.as_ref().map(batch).transpose()?,
            shed: keys.shed.0.as_ref().map(shed).transpose()?,
            ignores_cancel: *keys.ignores_cancel,
            probe: None,
            steps: match &keys.steps {
                Some(steps) => Steps::new(self, declared, columns).list(steps)?,
                None => probe::plain_handler(),
            },
            unloaded: Nanos::ZERO,
        };
        if job.ignores_cancel && job.timeout.is_some() {
            let message = "a task that ignores its cancellation cannot have a `timeout`";
            return Err(keys.ignores_cancel.error(message).help("give the `timeout` to its caller"));
        }
        if job.queue.is_some() && job.batch.is_some() {
            return Err(keys
                .error("a task cannot have both `queue` and `batch`")
                .help("let one task `enqueue` another"));
        }
        if matches!(job.arrival, Some(Arrival::Closed { .. })) && (job.queue.is_some() || job.batch.is_some()) {
            let message = "a closed loop cannot have a `queue` or `batch`, which would merge its clients' operations";
            return Err(keys.error(message).help("use another kind of arrival, or remove `queue` or `batch`"));
        }
        probe::apply(job, keys)
    }

    fn trace(&self, declared: Declared, entry: &At<String>, keys: &format::Arrival, load: f64) -> Result<Arc<Trace>> {
        let (trace, (owner, workload)) = (self.inputs.trace(entry)?, self.workload_of(declared));
        let replicas = workload.replicas.0;
        let recorded = keys.replicas.map_or(replicas, |recorded| recorded.0);
        match &trace.highest_replica {
            _ if replicas == 0 => Ok(trace),
            Some((highest, row)) if *highest >= recorded => {
                let message = format!("there is no replica {highest} in a workload of {recorded}");
                let problem = crate::source::Diagnostic::error(message).at(row.clone());
                Err(Fault::from(problem).help(format!("they are numbered from 0: set replicas = {}", highest + 1)))
            }
            _ => {
                let key = StreamKey::seed(0).named(owner).named(declared.name);
                Growth { load, recorded, replicas, key }.of(trace).ok_or_else(|| {
                    let problem = entry.error(format!("this trace would grow beyond {MAX_TRACE_CELLS} cells"));
                    problem.help("lower `load` or `replicas`, or use a shorter trace")
                })
            }
        }
    }

    fn arrival(&mut self, declared: Declared, keys: &At<format::Arrival>, columns: Columns) -> Result<Arrival> {
        one_kind!(keys, "arrival": poisson[], every[batch], once[], closed[think], trace[replicas], watch[writes])?;
        Ok(if let Some(rate) = keys.poisson {
            Arrival::Poisson { per_second: rate.0 }
        } else if let Some(interval) = keys.every {
            Arrival::Every { interval: interval.0, batch: keys.batch.map_or(1, |batch| batch.0) }
        } else if let Some(count) = keys.once {
            Arrival::Once { count: count.0 }
        } else if let Some(clients) = keys.closed {
            let think = keys.think.as_ref().map_or(Ok(Dist::ZERO), |think| Columns::NONE.dist(think))?;
            Arrival::Closed { clients: clients.0, think }
        } else if let Some(informer) = &keys.watch {
            self.watch(declared, informer, keys.writes.as_ref().map_or(&[], |writes| writes))?
        } else if self.workload_of(declared).1.replicas.0 == 0 {
            Arrival::Trace(Arc::new([]))
        } else {
            Arrival::Trace(columns.rows())
        })
    }

    fn watch(&mut self, declared: Declared, name: &At<String>, writes: &[At<String>]) -> Result<Arrival> {
        let (owner, workload) = self.workload_of(declared);
        let found = self.tasks.get_full(&format!("{owner}.{}", name.value));
        let Some((informer, _, &Declared { role: Written::Informer(keys), .. })) = found else {
            return Err(name.span.unknown("informer", name, workload.informer.keys()));
        };
        let watched = keys.resource.as_ref().unwrap_or(name);
        let filter = |words: &At<String>| match self.resources.write(words)? {
            (resource, filter) if self.resources.find(watched) == Some(resource) => Ok(filter),
            _ => Err(words
                .error(format!("the informer `{}` never sees this write", name.value))
                .help(format!("it watches {}", watched.value))),
        };
        Ok(Arrival::Watch { informer, writes: writes.iter().map(filter).collect::<Result<_>>()? })
    }
}

fn batch(keys: &At<format::Batch>) -> Result<Batch> {
    let [quiet, max_age] = [keys.quiet, keys.max_age].map(|time| time.0.map(|time| time.0));
    if quiet.or(max_age).is_none() {
        return Err(keys.error("this batch might wait for ever").help("give `quiet` or `max_age`"));
    }
    Ok(Batch { quiet, max_age, max_items: keys.max_items.0.map(|items| items.0) })
}

fn shed(keys: &At<format::Shed>) -> Result<Shed> {
    one_kind!(keys, "shed": latency[half_life, always_admit], qps[burst, max_wait])?;
    if let Some(above) = keys.latency {
        let admitted = keys.always_admit.map(|rate| rate.0).filter(|&qps| qps > 0.0);
        return Ok(Shed::Latency {
            above: above.0,
            half_life: keys.half_life.map_or(Nanos::secs(1), |time| time.0),
            always_admit: admitted.map(|qps| Bucket { qps, burst: qps.ceil() as u32 }),
        });
    }
    let bucket = Bucket { qps: required(&keys.qps, "qps", keys.span)?.0, burst: keys.burst.map_or(1, |burst| burst.0) };
    Ok(Shed::Rate { bucket, max_wait: keys.max_wait.map_or(Nanos::ZERO, |time| time.0) })
}
