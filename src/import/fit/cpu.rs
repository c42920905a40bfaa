//! The speed at which the built-in costs add up to the server's measured CPU.

use crate::cpu::CpuSpec;
use crate::import::draft::{Cost, Known, Task};
use crate::import::server::{Server, key};
use crate::import::twin::Twin;
use crate::kube::RequestInfo;
use crate::model::cost::{CostTable, RequestCost, Serving};
use crate::model::{Client, Resource};

const TABLE: CostTable = CostTable::BUILT_IN;
/// A call with a larger built-in cost is *heavy*: its objects decide that cost, and not its overheads. In seconds.
pub(super) const HEAVY: f64 = 0.005;
/// Some of a request's CPU is spent outside its latency, so even a quick one may have used this much.
const UNSEEN: f64 = 0.002;
/// Hardware is taken to be at most this many times as fast. If the CPU was less still, the heavy calls were lighter.
const FASTEST: f64 = 2.0;
const SLOWEST: f64 = 0.05;
/// What is left of the built-in costs' error, once their sum is known.
const ERROR_WHEN_MEASURED: f64 = 1.2;

/// The built-in costs on the recorded server.
#[derive(Clone, Copy)]
pub(super) struct Prices<'a>(pub &'a Server<'a>);

impl Prices<'_> {
    /// At a speed of 1.
    pub(super) fn of(self, request: &RequestInfo, returns: Option<u64>) -> RequestCost {
        let client = Client::plain(self.0.version.value);
        TABLE.cost(self.serving(), &client, request, self.resource(request).as_ref(), returns)
    }

    /// The seconds that all instances spend on a write after its answer.
    fn of_event(self, request: &RequestInfo) -> f64 {
        let Some(resource) = self.resource(request).filter(|_| request.is_stored()) else { return 0.0 };
        let (event, instances) = (TABLE.event(self.serving(), &resource), f64::from(self.0.apiservers.value));
        let watchers = f64::from(self.0.stock(&key(request)).watchers.get("").copied().unwrap_or(0));
        (instances - 1.0) * event.to_decode.as_secs()
            + instances.min(watchers) * event.to_encode.as_secs()
            + watchers * event.per_watcher.as_secs()
    }

    fn resource(self, request: &RequestInfo) -> Option<Resource> {
        let key = key(request);
        let stock = request.is_resource.then(|| self.0.stock(&key))?;
        Some(Resource::new(&key.0, &key.1, stock.count.value, stock.size.value))
    }

    fn serving(self) -> Serving {
        let (version, told) = (self.0.version.value, self.0.consistent_list_from_cache.as_ref());
        let consistent_list_from_cache = told.map_or(version.consistent_list_from_cache(), |told| told.value);
        Serving { version, consistent_list_from_cache, speed: 1.0 }
    }
}

/// One step of a task.
struct Call<'a> {
    served: f64,
    /// Its built-in seconds of CPU, and the most that its latency leaves room for.
    cpu: f64,
    most: f64,
    cost: &'a mut Option<Cost>,
}

impl Call<'_> {
    /// If heavy calls cost `factor` times their built-in cost.
    fn cpu_at(&self, factor: f64) -> f64 {
        let is_adjustable = self.cpu > HEAVY && self.cost.is_some();
        (self.cpu * if is_adjustable { factor } else { slowness(factor) }).min(self.most)
    }
}

fn slowness(factor: f64) -> f64 {
    factor.max(1.0 / FASTEST)
}

/// Sets the speed, the cores, and each call's `scale` and `returns`. Returns the share of the cores that was in use.
pub(super) fn fit(twin: &mut Twin) -> f64 {
    let (server, prices) = (twin.server, Prices(twin.server));
    let server_seconds = twin.duration.value.as_secs() * f64::from(server.apiservers.value);
    let procs = server.metrics.and_then(|metrics| metrics.gomaxprocs()).filter(|&procs| procs > 0);
    let cpu_of = |task: &Task| Some(prices.of(&task.request(), None).cpu.as_secs()).filter(|&cpu| cpu <= HEAVY);
    let light: f64 = twin.tasks().filter_map(|(_, task)| Some(task.recorded.served * cpu_of(task)?)).sum();
    let all_cores = procs.map(|procs| f64::from(procs) * f64::from(server.apiservers.value));
    let cores_left = all_cores.map(|all| (all - light / twin.duration.value.as_secs()).max(all / 2.0));
    let (mut calls, mut overhead, mut counted) = (Vec::new(), TABLE.idle_cores * server_seconds, 0.0);
    for task in twin.workloads.iter_mut().flat_map(|workload| &mut workload.tasks) {
        let recorded = task.recorded;
        // A task used no more than the cores that light calls left, for as long as it had a request in the server.
        let presence = recorded.logged.filter(|logged| logged.busy > 0.0).zip(cores_left);
        let by_presence = presence.map_or(f64::INFINITY, |(logged, cores)| logged.busy * cores / recorded.served);
        overhead += recorded.rejected * TABLE.refusal(prices.serving()).as_secs();
        for (shape, cost, share) in task.calls() {
            let (request, served) = (shape.request().expect("only valid shapes become tasks"), recorded.served * share);
            if let Some(cost) = cost {
                cost.returns = returns(prices, &request, cost.own_time());
            }
            overhead += served * prices.of_event(&request);
            counted += if request.is_resource && !request.is_watch() { served } else { 0.0 };
            let cpu = prices.of(&request, cost.and_then(|cost| cost.returns)).cpu.as_secs();
            let most = cost.map_or(f64::INFINITY, |cost| cost.own_time().min(by_presence).max(UNSEEN));
            calls.push(Call { served, cpu, most, cost });
        }
    }
    let total =
        |factor| slowness(factor) * overhead + calls.iter().map(|call| call.served * call.cpu_at(factor)).sum::<f64>();
    let measured = measured(server, counted, server_seconds);
    let factor = measured.map_or(1.0, |seconds| solve(total, seconds));
    let cores_used = total(factor) / server_seconds;
    for call in calls {
        let scale = call.cpu_at(factor) / (call.cpu * slowness(factor));
        call.cost.iter_mut().filter(|_| scale < 0.98).for_each(|cost| cost.scale = scale);
    }

    let roomy = CpuSpec::default().node_cores.max((2.0 * cores_used).ceil() as u32);
    let cores = match procs {
        Some(procs) => Known::inferred(procs, "the server's GOMAXPROCS"),
        None => Known::default(roomy, "no input shows the server's cores"),
    };
    let use_of_cores = (cores_used / f64::from(cores.value)).min(1.0);
    twin.factors.cores = Some(cores);
    twin.factors.speed = measured.map(|_| Known::inferred(1.0 / slowness(factor), "from the server's use of CPU"));
    twin.factors.cost_error = measured.map(|_| Known::inferred(ERROR_WHEN_MEASURED, "the server's CPU was measured"));
    use_of_cores
}

/// No input says how many objects a namespace or a selector has. A list that was too quick for all returned fewer.
fn returns(prices: Prices, request: &RequestInfo, seconds: f64) -> Option<u64> {
    let (all, none) = (prices.of(request, None), prices.of(request, Some(0)).cpu.as_secs());
    let is_narrow = !request.namespace.is_empty() || request.options.has_selector();
    let share = (seconds - none).max(0.0) / (all.cpu.as_secs() - none);
    (is_narrow && request.verb == "list" && share * TABLE.error < 1.0).then_some((all.listed as f64 * share) as u64)
}

/// The seconds of CPU that went with `counted` calls. The scrapes may cover another time, or fewer instances.
fn measured(server: &Server, counted: f64, server_seconds: f64) -> Option<f64> {
    let metrics = server.metrics.filter(|metrics| !metrics.calls.is_empty() && counted > 0.0)?;
    let (cores, scraped_seconds) = (metrics.cores_used()?, metrics.interval.as_secs() * f64::from(metrics.apiservers));
    let idle = TABLE.idle_cores.min(cores);
    // The scrapes count no watch, and no call of a path.
    let scraped_calls: f64 = metrics.calls.values().map(|total| total.count).sum();
    Some(idle * server_seconds + (cores - idle) * scraped_seconds * counted / scraped_calls.max(1.0))
}

/// The factor at which a rising `total` is as `wanted`, or else the nearest that is believable.
fn solve(total: impl Fn(f64) -> f64, wanted: f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = (low * high).sqrt();
        if total(middle) < wanted { (middle, high) } else { (low, middle) }
    };
    (0..20).fold((0.01, 1.0 / SLOWEST), halve).1
}
