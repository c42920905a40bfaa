//! Steps, and the distributions and costs in them.

use std::sync::Arc;

use super::requests::{Words, text};
use super::{Declared, Resolver, required};
use crate::engine::{Dist, Nanos};
use crate::scenario::format::{self, Drawn};
use crate::scenario::limits::MAX_STEPS_PER_TASK;
use crate::scenario::trace::Trace;
use crate::scenario::tree::{At, Result};
use crate::scenario::{Action, Balance, Cache, Cost, GivenCost, Step, TraceRow};
use crate::source::csv;

/// The trace that a distribution may take its values from, and its first row that is not before the warm-up.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a>(pub Option<(&'a Trace, usize)>);

fn from_row<T: Copy>(values: &Arc<[T]>, first: usize) -> Arc<[T]> {
    if first == 0 { Arc::clone(values) } else { values[first..].into() }
}

impl Columns<'_> {
    pub(super) const NONE: Self = Self(None);

    pub(super) fn rows(self) -> Arc<[TraceRow]> {
        self.0.map(|(trace, first)| from_row(&trace.rows, first)).unwrap_or_default()
    }

    pub(super) fn dist(self, dist: &format::Dist) -> Result<Dist> {
        let drawn = match dist {
            format::Dist::Fixed(time) => return Ok(Dist::Constant(time.0)),
            format::Dist::Drawn(drawn) => drawn,
        };
        match drawn {
            Drawn::Exponential(mean) if mean.0 == Nanos::ZERO => Ok(Dist::ZERO),
            Drawn::Exponential(mean) => Ok(Dist::Exponential { mean: mean.0 }),
            Drawn::Uniform(bounds) => match bounds[..] {
                [low, high] if low.0 <= high.0 => Ok(Dist::Uniform { low: low.0, high: high.0 }),
                _ => Err(bounds
                    .error("`uniform` needs a lower and an upper bound")
                    .help("write [LOW, HIGH], the lower first")),
            },
            Drawn::Lognormal(at) if at.p99.0 < at.p50.0 => Err(at.error("p99 is below p50").help("swap them")),
            Drawn::Lognormal(at) => Ok(Dist::lognormal(at.p50.0, at.p99.0)),
            Drawn::Empirical(samples) if samples.is_empty() => {
                Err(samples.error("there are no samples").help("list some, such as [\"1ms\", \"4ms\"]"))
            }
            Drawn::Empirical(samples) => Ok(Dist::Empirical(samples.iter().map(|sample| sample.0).collect())),
            Drawn::Column(name) => self.column(name),
        }
    }

    fn column(self, name: &At<String>) -> Result<Dist> {
        let (trace, first) = self.0.ok_or_else(|| {
            name.error("there is no trace to read this column from")
                .help("`column` is for the steps of a task whose arrival is a `trace`")
        })?;
        let wanted = csv::title(name);
        let found = trace.columns.iter().find(|(title, _)| *title == wanted);
        let titles = trace.columns.iter().map(|(title, _)| title);
        let (_, values) = found.ok_or_else(|| name.span.unknown("column", name, titles))?;
        Ok(Dist::Column(from_row(&values.clone()?, first)))
    }

    pub(super) fn cost(self, keys: &Option<At<format::Cost>>) -> Result<Cost> {
        let Some(keys) = keys else { return Ok(Cost::BUILT_IN) };
        let or_zero = |dist: &Option<format::Dist>| dist.as_ref().map_or(Ok(Dist::ZERO), |dist| self.dist(dist));
        let given = GivenCost { cpu: or_zero(&keys.cpu)?, wait: or_zero(&keys.wait)? };
        let given = (keys.cpu.is_some() || keys.wait.is_some()).then_some(given);
        if given.is_some() && (keys.scale.is_some() || keys.extra.is_some()) {
            return Err(keys
                .error("`scale` and `extra` adjust the built-in costs, which `cpu` and `wait` replace")
                .help("give only one of the two pairs"));
        }
        let (scale, extra) = (keys.scale.as_ref().map_or(1.0, |scale| scale.0), or_zero(&keys.extra)?);
        Ok(Cost { given, scale, extra, webhook: or_zero(&keys.webhook)?, alloc: keys.alloc.0 })
    }
}

/// Resolves the steps of one task.
pub(super) struct Steps<'a, 'r> {
    resolver: &'r mut Resolver<'a>,
    task: Declared<'r>,
    columns: Columns<'r>,
    count: usize,
}

impl<'a, 'r> Steps<'a, 'r> {
    pub(super) fn new(resolver: &'r mut Resolver<'a>, task: Declared<'r>, columns: Columns<'r>) -> Self {
        Self { resolver, task, columns, count: 0 }
    }

    pub(super) fn list(&mut self, steps: &[At<format::Step>]) -> Result<Vec<Step>> {
        self.count += steps.len();
        if self.count > MAX_STEPS_PER_TASK {
            let message = format!("this task has more than {MAX_STEPS_PER_TASK} steps");
            return Err(self.task.span.error(message).help("repeat a step with `times`"));
        }
        let step = |keys: &At<format::Step>| {
            Ok(Step {
                action: self.action(keys)?,
                times: keys.times.map_or(1, |times| times.0),
                chance: keys.chance.map_or(1.0, |chance| chance.0),
                cache: keys.cache.0.as_ref().map(cache).transpose()?,
            })
        };
        steps.iter().map(step).collect()
    }

    fn action(&mut self, keys: &At<format::Step>) -> Result<Action> {
        one_kind!(keys, "step":
            cpu[per_item, alloc], wait[], api[namespace, name, query, returns, cost], call[timeout, balance],
            send[timeout, balance], enqueue[keys], steps[], parallel[max_concurrent]
        )?;
        Ok(if let Some(work) = &keys.cpu {
            let per_item = keys.per_item.map_or(Nanos::ZERO, |time| time.0);
            Action::Cpu { work: self.columns.dist(work)?, per_item, alloc: keys.alloc.map_or(0, |size| size.0) }
        } else if let Some(time) = &keys.wait {
            Action::Wait(self.columns.dist(time)?)
        } else if let Some(api) = &keys.api {
            let words =
                Words { api, namespace: text(&keys.namespace), name: text(&keys.name), query: text(&keys.query) };
            Action::Api(self.resolver.resources.request(
                words,
                api.span,
                keys.returns,
                self.columns.cost(&keys.cost)?,
            )?)
        } else if let Some(name) = keys.call.as_ref().or(keys.send.as_ref()) {
            self.call(name, keys)?
        } else if let Some(name) = &keys.enqueue {
            self.enqueue(name, keys.keys)?
        } else if let Some(branches) = &keys.parallel {
            Action::Parallel { branches: self.list(branches)?, max_concurrent: keys.max_concurrent.map(|most| most.0) }
        } else {
            Action::Sequence(self.list(required(&keys.steps, "steps", keys.span)?)?)
        })
    }

    fn call(&self, name: &At<String>, keys: &format::Step) -> Result<Action> {
        let (task, target) = self.resolver.find_task(name, Some(self.resolver.workload_of(self.task).0))?;
        check_target(name, target, keys.call.is_some())?;
        let timeout = keys.timeout.and_then(|timeout| timeout.0).map(|timeout| timeout.0);
        let balance = match keys.balance.map(|balance| balance.value) {
            Some(format::Balance::Sticky) => Balance::Sticky,
            Some(format::Balance::Random) | None => Balance::Random,
        };
        Ok(if keys.call.is_some() {
            Action::Call { task, timeout, balance }
        } else {
            Action::Send { task, timeout, balance }
        })
    }

    fn enqueue(&self, name: &At<String>, keys: Option<At<format::Count<1>>>) -> Result<Action> {
        let (task, target) = self.resolver.find_task(name, Some(self.resolver.workload_of(self.task).0))?;
        check_target(name, target, false)?;
        if self.resolver.tasks[task].workload != self.task.workload {
            return Err(name
                .error("`enqueue` can only reach a task of the same workload")
                .help("reach another workload with `send`"));
        }
        let room = target.queue.0.as_ref().map_or(0, |queue| queue.keys.0);
        if let Some(keys) = keys.filter(|keys| keys.0 > room) {
            let message = format!("`{}` has no queue of {} keys", name.value, keys.0);
            return Err(keys.error(message).help(format!("give it queue = {{ keys = {} }}", keys.0)));
        }
        Ok(Action::Enqueue { task, keys: keys.map(|keys| keys.0) })
    }
}

/// Checks that another task may start this one, and perhaps wait for it.
pub(super) fn check_target(name: &At<String>, target: &format::Task, waits: bool) -> Result<()> {
    if waits && (target.queue.0.is_some() || target.batch.0.is_some()) {
        let message = format!("nothing can wait for `{}`, because its `queue` or `batch` merges arrivals", name.value);
        return Err(name.error(message).help("use `send`, or remove its `queue` or `batch`"));
    }
    if target.arrival.0.as_ref().is_some_and(|arrival| arrival.trace.is_some()) {
        let message = format!("`{}` replays a trace, so only its rows can start it", name.value);
        return Err(name.error(message).help("call a task with no `arrival`"));
    }
    Ok(())
}

fn cache(keys: &At<format::Cache>) -> Result<Cache> {
    one_kind!(keys, "cache": hit_ratio[], keys[ttl, uses])?;
    Ok(match keys.keys {
        Some(count) => {
            let ttl = required(&keys.ttl, "ttl", keys.span)?.0;
            Cache::Keyed { keys: count.0, ttl, uses: keys.uses.map(|uses| uses.0) }
        }
        None => Cache::HitRatio(required(&keys.hit_ratio, "hit_ratio", keys.span)?.0),
    })
}
