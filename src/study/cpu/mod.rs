//! `cpu`: which CPU request, limit, GOMAXPROCS and replicas suit a service, from a few figures about it.
//!
//! The service is first fitted to what was seen of it. Advice is then searched for, and a table shows the settings around it.

mod advice;
mod crowd;
mod extent;
mod fit;
mod lab;
mod notes;
mod readings;
mod scenario;
mod service;
mod table;
pub mod values;

use serde::Serialize;
use serde_json::Value;

pub use advice::{HEADROOM, MORE_LOAD, Plan};
pub use lab::Figures;
pub use readings::{Cause, Figure, Observed, Pair};
pub use service::{Heap, Load, Node, Service, Setting, Spread};
pub use table::Row;

use self::advice::Adviser;
use self::lab::{Case, Lab, Trial};
use super::Watcher;
use super::tune::{CpuChange, PatchTarget, WorkloadManifest};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::source::{Diagnostic, Result};

/// What is known of one replica of a service, and what to try.
#[derive(Clone, Debug)]
pub struct Question {
    pub node_cores: u32,
    /// Without it, a load is fitted to the usage and the throttling.
    pub load: Option<Load>,
    /// The mean for one request. Without it, it follows from the usage.
    pub cpu_ms: Option<f64>,
    /// Whether every request takes the same time.
    pub is_constant: bool,
    /// A request's mean wait for other services. Without it, it follows from the latency.
    pub wait_ms: Option<f64>,
    /// Its `bytes_per_request` are 0 if they are unknown.
    pub heap: Option<Heap>,
    pub observed: Observed,
    /// Today's settings.
    pub request_millicores: Option<u32>,
    pub limit_millicores: Option<u32>,
    /// If it is unknown, Go 1.25's rule is assumed.
    pub gomaxprocs: Option<Gomaxprocs>,
    /// If it is unknown, as under an autoscaler, the advice counts from one replica, and no patch sets their number.
    pub replicas: Option<u32>,
    /// The container that the patches are for.
    pub target: PatchTarget,
    /// If empty, limits that suit the demand.
    pub other_limits: Vec<u32>,
    /// Tried beside the named rules.
    pub other_gomaxprocs: Vec<u32>,
    pub p99_target_ms: Option<f64>,
    /// Of the table. The fit and the advice have seeds of their own.
    pub seed: u64,
    pub runs: u32,
    /// Whether the fit and the advice drop what has clearly lost. Without that they take longer to say the same,
    /// which a test checks.
    pub takes_shortcuts: bool,
}

impl Default for Question {
    fn default() -> Self {
        Self {
            node_cores: CpuSpec::default().node_cores,
            load: None,
            cpu_ms: None,
            is_constant: false,
            wait_ms: None,
            heap: None,
            observed: Observed::default(),
            request_millicores: None,
            limit_millicores: None,
            gomaxprocs: None,
            replicas: None,
            target: PatchTarget::deployment(None, "NAME"),
            other_limits: Vec::new(),
            other_gomaxprocs: Vec::new(),
            p99_target_ms: None,
            seed: 1,
            runs: 6,
            takes_shortcuts: true,
        }
    }
}

/// One service that would show the figures that were seen.
#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    pub cause: Cause,
    pub service: Service,
    /// Today's node, as this reading has it.
    pub node: Node,
    /// Under today's setting.
    pub simulated: Figures,
    /// Whether each of those is as close to what was seen as two real runs are to each other.
    pub matches: bool,
    /// The advice for a quiet node, if this reading were known to be the right one.
    pub plan: Plan,
}

/// What to set on one kind of node, and how.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    #[serde(flatten)]
    pub plan: Plan,
    /// The p99 of this plan if the node is full. Null if it is overloaded there.
    pub p99_on_full_node_ms: Option<f64>,
    /// A strategic merge patch.
    pub patch: Value,
}

/// Where the advice for a quiet node stands in the table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Recommendation {
    /// An index into the rows.
    pub row: usize,
    /// Whether that row holds the target with today's replicas.
    pub met: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    /// As the likeliest reading has it.
    pub service: Service,
    pub observed: Observed,
    pub p99_target_ms: Option<f64>,
    pub replicas: u32,
    pub seed: u64,
    /// The most that a row has.
    pub runs: u32,
    /// The likeliest first. The advice suits all of them.
    pub readings: Vec<Reading>,
    pub quiet_node: Advice,
    pub full_node: Advice,
    /// By rising limit, then without one.
    pub rows: Vec<Row>,
    /// The index in `rows` of today's setting, if anything was said of today.
    pub today: Option<usize>,
    /// Without a request of its own, a container requests its limit.
    pub today_request_millicores: Option<u32>,
    /// Null if nothing was said of today, or if it is overloaded there.
    pub today_on_full_node_p99_ms: Option<f64>,
    pub recommendation: Recommendation,
    pub assumptions: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub target: PatchTarget,
}

impl Answer {
    /// The likeliest reading under the advice for a quiet node, as a scenario file for one replica.
    pub fn scenario(&self) -> Result<String> {
        let plan = self.quiet_node.plan;
        self.service.with_load_times(f64::from(self.replicas) / f64::from(plan.replicas)).scenario(plan.setting())
    }
}

impl Question {
    /// Takes today's settings from the manifest that runs today, and those of the collector if there is a heap.
    pub fn take_settings(&mut self, manifest: &WorkloadManifest) {
        let container = manifest.container();
        let amount = |millicores: Option<u64>| millicores.map(|it| it.min(1_000 * u64::from(Gomaxprocs::MAX)) as u32);
        // A LimitRange may have added what the manifest lacks.
        self.request_millicores = amount(container.request_millicores).or(self.request_millicores);
        self.limit_millicores = amount(container.limit_millicores).or(self.limit_millicores);
        self.gomaxprocs = manifest.gomaxprocs().or(self.gomaxprocs);
        self.replicas = manifest.replicas().filter(|&count| count > 0);
        self.target = manifest.target();
        if let Some(heap) = &mut self.heap {
            heap.gogc = container.gogc().unwrap_or(heap.gogc);
            heap.gomemlimit_bytes = container.gomemlimit_bytes().or(heap.gomemlimit_bytes);
        }
    }

    fn replicas(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }

    /// The setting in force today.
    pub fn today(&self) -> Setting {
        Setting::new(self.limit_millicores, self.gomaxprocs.unwrap_or(Gomaxprocs::Go125), self.node_cores)
    }

    pub fn answer(&self, watcher: &dyn Watcher) -> Result<Answer> {
        self.check()?;
        let lab = &mut Lab::new(watcher);
        let fits = self.readings(lab)?;
        let services: Vec<_> = fits.iter().map(|fit| fit.case().service).collect();
        let service = services[0];
        self.check_room_for(&service)?;

        let own_plan = |services| Adviser { question: self, services, lab }.on_quiet_node(&[]);
        let own = services.chunks(1).map(own_plan).collect::<Result<Vec<_>>>()?;
        let mut adviser = Adviser { question: self, services: &services, lab };
        let quiet = adviser.on_quiet_node(if own.len() > 1 { &own } else { &[] })?;
        let full = adviser.on_full_node(&quiet)?;
        let [quiet_node, full_node] = [quiet, full].map(|plan| Advice {
            plan,
            p99_on_full_node_ms: adviser.p99_on_full_node(plan.setting(), Some(plan.request_millicores), plan.replicas),
            patch: self.patch(&plan),
        });
        let is_today_known =
            self.limit_millicores.or(self.request_millicores).is_some() || self.observed != Observed::default();
        let today_on_full_node_p99_ms = is_today_known
            .then(|| adviser.p99_on_full_node(self.today(), self.request_millicores, self.replicas()))
            .flatten();

        let reading = |(fit, plan): (&fit::Fit, Plan)| {
            let case @ Case { service, node, .. } = fit.case();
            let simulated =
                lab.measure([Trial { case, first_seed: self.seed, runs: self.runs, drifts: false }]).remove(0)?;
            Ok(Reading { cause: fit.cause, service, node, simulated, matches: fit.is_close(), plan })
        };
        let readings = fits.iter().zip(own).map(reading).collect::<Result<Vec<_>>>()?;
        lab.end_search();

        // The advice is complete by now, so an interruption costs only the rest of the table.
        let mut settings = self.settings(&service, quiet.setting());
        let table = self.rows(service, &settings, self.runs, lab);
        let is_cut_short = table.is_err() && watcher.is_interrupted();
        let rows = if is_cut_short {
            settings.retain(|setting| [quiet.setting(), self.today()].contains(setting));
            self.rows(service, &settings, 1, &mut Lab::new(&()))?
        } else {
            table?
        };
        let row_of = |wanted| rows.iter().position(|row| row.setting == wanted).expect("it is among the settings");
        Ok(Answer {
            service,
            observed: self.observed,
            p99_target_ms: self.p99_target_ms,
            replicas: self.replicas(),
            seed: self.seed,
            runs: rows.iter().map(|row| row.figures.runs).max().unwrap_or(0),
            today: is_today_known.then(|| row_of(self.today())),
            today_request_millicores: self.request_millicores.or(self.limit_millicores),
            today_on_full_node_p99_ms,
            recommendation: Recommendation {
                row: row_of(quiet.setting()),
                met: quiet.met && quiet.replicas == self.replicas(),
            },
            assumptions: self.assumptions(&readings, &rows),
            warnings: self.warnings(&readings, full.replicas, is_cut_short),
            target: self.target.clone(),
            readings,
            quiet_node,
            full_node,
            rows,
        })
    }

    fn check_room_for(&self, service: &Service) -> Result<()> {
        let (demand, cores) = (service.demand(), self.node_cores);
        if !service.load.is_closed() && demand >= cores.into() {
            return Err(Diagnostic::error(format!("this load needs {demand:.1} cores, and the node has {cores}"))
                .help("give the load of one replica, or a larger --node-cores"));
        }
        service.extent(self.today()).map(drop)
    }

    fn patch(&self, plan: &Plan) -> Value {
        let (request, limit, gomaxprocs) =
            (Some(plan.request_millicores), Some(plan.limit_millicores), Some(plan.gomaxprocs));
        self.target.patch(
            CpuChange { request, limit, gomaxprocs },
            self.replicas.filter(|&today| today != plan.replicas).map(|_| plan.replicas),
        )
    }
}
