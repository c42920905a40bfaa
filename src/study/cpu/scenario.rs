//! The scenario that simulates a service under one setting.

use super::extent::MOST_REQUESTS_PER_COLLECTION;
use super::service::{Load, Node, Service, Setting, Spread};
use crate::engine::{Dist, Nanos};
use crate::scenario::{Document, Model};
use crate::source::{Diagnostic, Result};
use crate::units::{Millicores, limit_text};

pub(super) const WORKLOAD: &str = "app";
pub(super) const TASK: &str = "app.handle";

/// The mean time from one spell of the neighbours to the next, where they are not always busy.
const SPELLS_MS: f64 = 100.0;
/// The CPU that a real server's requests take varies from second to second, with a standard deviation of 4.6%. So does
/// a load that falls evenly from this share above its mean to this share below.
const WANDER: f64 = 0.08;

impl Service {
    /// The text of a scenario file, on a quiet node.
    pub fn scenario(&self, setting: Setting) -> Result<String> {
        self.scenario_on(Node::Quiet, setting)
    }

    pub(super) fn scenario_on(&self, node: Node, setting: Setting) -> Result<String> {
        let duration_ms = 1e3 * self.extent(setting)?.seconds;
        // An open load stops with the window, so that a backlog shows as lost throughput. Clients start in step,
        // and need a warm-up to fall out of it. Requests that wait need time to end.
        let warmup_ms = if self.load.is_closed() { duration_ms / 4.0 } else { 0.0 };
        let [duration, warmup, drain] = [duration_ms, warmup_ms, warmup_ms + 20.0 * self.wait_ms].map(time);
        let head = format!("duration = {duration}\nwarmup = {warmup}\ndrain = {drain}\n");
        Ok(head + &self.cpu_table(node, setting) + &self.tasks(duration_ms))
    }

    fn cpu_table(&self, node: Node, setting: Setting) -> String {
        let cores = |millicores: Option<u32>| limit_text(millicores, Millicores::short);
        let mut text = format!("\n[workload.{WORKLOAD}.cpu]\nnode_cores = {}\n", self.node_cores);
        text += &format!("limit = \"{}\"\ngomaxprocs = {}\n", cores(setting.limit_millicores), setting.gomaxprocs);
        if let Some(limit) = setting.limit_millicores.filter(|_| setting.burst) {
            text += &format!("burst = {}\n", time(f64::from(limit) / 10.0));
        }
        if let Node::Shared { request_millicores, busy_share } = node {
            let own = request_millicores.or(setting.limit_millicores).unwrap_or(0);
            let [busy, idle] =
                [busy_share, 1.0 - busy_share].map(|share| drawn(share * SPELLS_MS, Spread::Exponential));
            let spells = if busy_share < 1.0 { format!(", busy = {busy}, idle = {idle}") } else { String::new() };
            let rest = cores(Some((1_000 * self.node_cores).saturating_sub(own)));
            text += &format!("request = \"{}\"\n", cores(request_millicores));
            text += &format!("neighbours = [{{ request = \"{rest}\"{spells} }}]\n");
        }
        if !self.overhead {
            text += "overhead = false\n";
        }
        if let Some(heap) = self.heap {
            text += &format!("gc.live_heap = \"{}\"\n", heap.live_bytes);
            text.extend(heap.cycle_cpu_ms.map(|ms| format!("gc.cycle_cpu = {}\n", time(ms))));
            text.extend(heap.gomemlimit_bytes.map(|bytes| format!("gc.gomemlimit = \"{bytes}\"\n")));
            text += &format!("gc.gogc = {}\n", heap.gogc.map_or("\"off\"".into(), |gogc| gogc.to_string()));
        }
        text
    }

    fn tasks(&self, duration_ms: f64) -> String {
        let alloc = self.heap.map_or(String::new(), |heap| {
            let least =
                heap.spec().bytes_per_cycle() / MOST_REQUESTS_PER_COLLECTION * f64::from(self.is_collected_early());
            format!(", alloc = \"{}\"", heap.bytes_per_request.max(least as u64))
        });
        let mut steps = [
            Some(format!("{{ cpu = {}{alloc} }}", drawn(self.cpu_ms, self.spread))),
            (self.wait_ms > 0.0).then(|| format!("{{ wait = {} }}", drawn(self.wait_ms, self.spread))),
            (self.background_ms > 0.0).then(|| "{ enqueue = \"background\" }".into()),
        ];
        // A wait that is shorter than the work is no call, but time on the way in. It does not cost a second turn on a core.
        if self.wait_ms < self.cpu_ms {
            steps.swap(0, 1);
        }
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        let mut text = format!("\n[workload.{WORKLOAD}.task.handle]\nsteps = [{}]\n", steps.join(", "));
        text += &match self.load {
            Load::Rate { per_second, together: 1.0 } => self.poisson(TASK, per_second, duration_ms),
            Load::Rate { per_second, together } => format!(
                "\n[workload.load.task.group]\n\
                 steps = [{{ send = \"{TASK}\", times = {} }}, {{ send = \"{TASK}\", chance = {:.3} }}]\n{}",
                together.trunc(),
                together.fract(),
                self.poisson("load.group", per_second / together, duration_ms)
            ),
            Load::Clients { count, think_ms } => {
                format!("arrival = {{ closed = {count}, think = {} }}\n", drawn(think_ms, Spread::Exponential))
            }
            Load::Batches { size, every_ms } => format!("arrival = {{ every = {}, batch = {size} }}\n", time(every_ms)),
        };
        if self.background_ms > 0.0 {
            let cpu = drawn(self.background_ms, self.spread);
            text += &format!("\n[workload.{WORKLOAD}.task.background]\nsteps = [{{ cpu = {cpu} }}]\n");
        }
        text
    }

    /// The last lines of a task whose operations arrive at random.
    fn poisson(&self, task: &str, per_second: f64, duration_ms: f64) -> String {
        if !self.is_real {
            return format!("arrival = {{ poisson = {per_second:?} }}\n");
        }
        let (from, to, over) = (per_second * (1.0 + WANDER), per_second * (1.0 - WANDER), time(duration_ms));
        format!(
            "arrival = {{ poisson = {from:.6} }}\n\n# This stands for the way in which a real server's CPU use wanders.\n\
             [[change]]\nat = \"0s\"\nramp = \"{task}\"\nto = {to:.6}\nover = {over}\n"
        )
    }
}

pub(super) fn model(scenario: &str) -> Result<Model> {
    Document::from_text("the flags", scenario, None)
        .and_then(|document| document.resolve())
        .map_err(Diagnostic::without_positions)
}

fn time(ms: f64) -> String {
    format!("\"{}\"", Nanos::from_millis(ms))
}

/// A distribution with this mean.
fn drawn(ms: f64, spread: Spread) -> String {
    match spread {
        Spread::Exponential if ms > 0.0 => format!("{{ exponential = {} }}", time(ms)),
        Spread::Lognormal { p99_over_p50 } => {
            let p50 = Dist::lognormal_median(Nanos::from_millis(ms), p99_over_p50).max(Nanos(1)).as_millis();
            format!("{{ lognormal = {{ p50 = {}, p99 = {} }} }}", time(p50), time(p50 * p99_over_p50))
        }
        _ => time(ms),
    }
}
