//! Every recording, replayed once for all tests and grouped by what it shows.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::Value;
use statrs::statistics::Statistics;
use throttlesim::measure::Outcome;

use super::apiserver_scenario::{self, Costs};
use super::capacity_scenario::Load;
use super::recording::{Field, Recording, read_json, replay};
use super::score::Metric::{self, *};
use super::score::{Figure, Spread};
use super::{apiserver_figures, capacity_figures, cfs, client_figures, costs, services};

/// A case with this file was predicted before anyone read its recording.
pub const FIRST_PREDICTION: &str = "first-prediction.json";

/// The most that a metric's median error and its 90th percentile may be. Each limit is about a fifth above today's
/// error, or half a point where that error is tiny.
type Limits = &'static [(Metric, f64, f64)];

const APF: Limits = &[
    (P50, 0.023, 0.09),
    (P99, 0.025, 0.145),
    (Served, 0.016, 0.045),
    (FailedShare, 0.011, 0.028),
    (SliP99, 0.005, 0.005),
    (ServerP99, 0.025, 0.115),
];
const CFS: Limits = &[(P50, 0.056, 0.23), (P99, 0.052, 0.19), (CoresUsed, 0.013, 0.023), (ThrottledShare, 0.024, 0.08)];
const SHORT_REQUESTS: Limits = &[(P50, 0.5, 0.5), (CoresUsed, 0.5, 0.5), (ThrottledShare, 0.5, 0.5)];
const NEIGHBOURS: Limits = &[(P50, 0.18, 0.6), (P99, 0.18, 0.5), (ThrottledShare, 0.05, 0.15)];
const GOMEMLIMIT: Limits = &[(P99, 0.6, 2.0), (CoresUsed, 0.15, 0.3)];
const SERVICES: Limits = &[(P50, 0.15, 0.55), (P99, 0.4, 3.0), (ThrottledShare, 0.04, 0.45)];
const SERVER_CPU: Limits =
    &[(P50, 0.145, 0.31), (P99, 0.22, 0.59), (Served, 0.046, 0.068), (SliP99, 0.35, 1.02), (ServerP99, 0.20, 0.47)];
const BUILT_IN: Limits =
    &[(P50, 0.12, 0.28), (P99, 0.18, 0.65), (Served, 0.05, 0.059), (SliP99, 0.22, 0.95), (ServerP99, 0.17, 0.59)];
const BUILT_IN_TWO_CORES: Limits =
    &[(P50, 1.3, 11.7), (P99, 1.6, 8.1), (Served, 1.25, 1.25), (SliP99, 1.7, 4.8), (ServerP99, 1.7, 6.4)];

const FITTED_MIXES: Limits = &[(P50, 0.17, 0.44), (P99, 0.2, 1.17), (Served, 0.07, 0.25)];
const OTHER_MIXES: Limits = &[(P50, 0.21, 0.68), (P99, 0.36, 0.96), (Served, 0.14, 0.5)];
const CLIENTS: Limits = &[(Time, 0.042, 0.11), (Count, 0.005, 0.023)];
const REQUEST_CPU: Limits = &[(ServerCpu, 0.058, 0.31)];
const MEMORY: Limits = &[(PeakMemory, 0.18, 0.48)];
const ETCD: Limits = &[(P50, 0.065, 0.44), (P99, 0.013, 0.075), (Mean, 0.05, 0.23), (FailedShare, 0.005, 0.008)];

pub static RESULTS: LazyLock<Results> = LazyLock::new(Results::replay);

pub struct Results {
    pub apf: Suite,
    pub cfs: Suite,
    pub short_requests: Suite,
    pub neighbours: Suite,
    pub gomemlimit: Suite,
    pub services: Suite,
    pub blind_services: Suite,
    pub server_cpu: Suite,
    pub built_in: Suite,
    pub built_in_two_cores: Suite,
    pub fitted_mixes: Suite,
    pub other_mixes: Suite,
    pub clients: Suite,
    pub request_cpu: Suite,
    pub memory: Suite,
    pub etcd: Suite,
    pub at_capacity: Suite,
    pub blind: Suite,
    pub costs: Suite,
}

impl Results {
    fn replay() -> Self {
        let mut results = Self {
            apf: Suite::new("APF under load", APF),
            cfs: Suite::new("Go under a quota", CFS),
            short_requests: Suite::new("Very short requests", SHORT_REQUESTS),
            neighbours: Suite::new("Go beside neighbours", NEIGHBOURS),
            gomemlimit: Suite::new("Go under GOMEMLIMIT", GOMEMLIMIT),
            services: Suite::new("Real servers, from a dashboard", SERVICES),
            blind_services: Suite::new("Real servers, predicted blind", &[]),
            server_cpu: Suite::new("Apiserver short of CPU", SERVER_CPU),
            built_in: Suite::new("Built-in costs, one core", BUILT_IN),
            built_in_two_cores: Suite::new("Built-in costs, two cores", BUILT_IN_TWO_CORES),
            fitted_mixes: Suite::new("Beside LISTs, fitted", FITTED_MIXES),
            other_mixes: Suite::new("Beside LISTs, held out", OTHER_MIXES),
            clients: Suite::new("Real clients", CLIENTS),
            request_cpu: Suite::new("CPU of real objects", REQUEST_CPU),
            memory: Suite::new("Memory", MEMORY),
            etcd: Suite::new("etcd", ETCD),
            at_capacity: Suite::new("Memory and etcd, predicted blind", &[]),
            blind: Suite::new("Predicted blind", &[]),
            costs: Suite::new("Built-in costs of one request", &[]),
        };
        for recording in Recording::all("cfs").into_iter().chain(Recording::all("node")) {
            let case = Case::replay(&recording, "", cfs::scenario(&recording), cfs::figures);
            let suite = match &recording.name {
                _ if case.first.is_some() => &mut results.blind,
                name if name.starts_with("tiny") => &mut results.short_requests,
                name if name.starts_with("mem") => &mut results.gomemlimit,
                _ if recording.case["request_millicores"].is_number() => &mut results.neighbours,
                _ => &mut results.cfs,
            };
            suite.cases.push(case);
        }
        for recording in Recording::all("services") {
            let case = Case::new(&recording, services::figures(&recording));
            if case.first.is_some() { &mut results.blind_services } else { &mut results.services }.cases.push(case);
        }
        for recording in Recording::all("apiserver") {
            results.add_apiserver_case(&recording);
        }
        for recording in Recording::all("clients") {
            results.clients.cases.push(Case::new(&recording, client_figures::figures(&recording)));
        }
        for recording in Recording::all("capacity") {
            results.add_capacity_case(&recording);
        }
        results
    }

    fn add_capacity_case(&mut self, recording: &Recording) {
        let is_blind = recording.folder.join(FIRST_PREDICTION).exists();
        let (suite, of_load): (_, fn(&Load) -> _) = match recording.case["kind"].text() {
            "memory-limit" => (&mut self.at_capacity, capacity_figures::memory_limit),
            "memory-table" if is_blind => (&mut self.at_capacity, capacity_figures::memory),
            "etcd-table" if is_blind => (&mut self.at_capacity, capacity_figures::beside_ranges),
            "cpu-table" => (&mut self.request_cpu, capacity_figures::request_cpu),
            "etcd" | "etcd-table" => (&mut self.etcd, capacity_figures::etcd),
            _ => (&mut self.memory, capacity_figures::memory),
        };
        let figures = capacity_figures::figures(recording, of_load);
        suite.cases.extend((!figures.is_empty()).then(|| Case::new(recording, figures)));
    }

    fn add_apiserver_case(&mut self, recording: &Recording) {
        let case = |suffix, costs| {
            Case::replay(recording, suffix, apiserver_scenario::scenario(recording, costs), apiserver_figures::figures)
        };
        match recording.case["kind"].text() {
            "calibration" => self.costs.cases.push(Case::new(recording, costs::figures(recording))),
            _ if recording.case["fitted"] == true => self.fitted_mixes.cases.push(case("", Costs::Baselines)),
            _ if recording.is_mix() => self.other_mixes.cases.push(case("", Costs::Baselines)),
            _ if recording.folder.join(FIRST_PREDICTION).exists() => self.blind.cases.push(case("", Costs::Baselines)),
            "cpu-bound" => self.server_cpu.cases.push(case("", Costs::Baselines)),
            _ => self.apf.cases.push(case("", Costs::Baselines)),
        }
        // A scenario has one size for a resource, and most mixes have two.
        if recording.case["kind"] == "cpu-bound" && !recording.is_mix() {
            let one_core = recording.case["server"]["own_core"] == true;
            let suite = if one_core { &mut self.built_in } else { &mut self.built_in_two_cores };
            suite.cases.push(Case { first: None, ..case("-built-in", Costs::BuiltIn) });
        }
    }

    /// The suites that compare what clients saw.
    pub fn under_load(&self) -> [&Suite; 8] {
        [
            &self.apf,
            &self.cfs,
            &self.server_cpu,
            &self.fitted_mixes,
            &self.other_mixes,
            &self.built_in,
            &self.built_in_two_cores,
            &self.blind,
        ]
    }
}

pub struct Suite {
    pub title: &'static str,
    pub limits: Limits,
    pub cases: Vec<Case>,
}

impl Suite {
    fn new(title: &'static str, limits: Limits) -> Self {
        Self { title, limits, cases: Vec::new() }
    }

    pub fn case(&self, name: &str) -> &Case {
        self.cases.iter().find(|case| case.name == name).unwrap_or_else(|| panic!("{} lacks {name}", self.title))
    }

    pub fn scored(&self) -> impl Iterator<Item = (&Case, &Figure)> {
        self.cases.iter().flat_map(|case| case.scored().map(move |figure| (case, figure)))
    }

    pub fn of(&self, metric: Metric) -> impl Iterator<Item = (&Case, &Figure)> {
        self.scored().filter(move |(_, figure)| figure.metric == metric)
    }

    pub fn spread(&self, metric: Metric) -> Option<Spread> {
        Spread::of(self.of(metric).map(|(_, figure)| figure.error()))
    }
}

pub struct Case {
    pub name: String,
    pub folder: PathBuf,
    pub figures: Vec<Figure>,
    /// The same figures from each further real run.
    repeats: Vec<Figure>,
    /// By figure's label.
    pub first: Option<BTreeMap<String, f64>>,
}

impl Case {
    fn new(recording: &Recording, figures: Vec<Figure>) -> Self {
        let file = recording.folder.join(FIRST_PREDICTION);
        let first = file.exists().then(|| serde_json::from_value(read_json(&file)).unwrap());
        Self { name: recording.name.clone(), folder: recording.folder.clone(), figures, repeats: Vec::new(), first }
    }

    fn replay(
        recording: &Recording,
        suffix: &str,
        scenario: Value,
        figures: fn(&Recording, &[Outcome]) -> Vec<Figure>,
    ) -> Self {
        let runs = replay(&format!("{}{suffix}", recording.name), scenario);
        let repeats = recording.repeats().iter().flat_map(|repeat| figures(repeat, &[])).collect();
        Self { repeats, ..Self::new(recording, figures(recording, &runs)) }
    }

    pub fn scored(&self) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(|figure| figure.scored)
    }

    pub fn mean_error(&self) -> f64 {
        self.scored().map(Figure::error).mean()
    }

    /// What the further real runs measured for a figure.
    pub fn repeats_of(&self, figure: &Figure) -> impl Iterator<Item = f64> {
        self.repeats.iter().filter(|repeat| repeat.label() == figure.label()).map(|repeat| repeat.measured)
    }

    pub fn first_error(&self, figure: &Figure) -> Option<f64> {
        Some(figure.error_of(self.first_prediction(figure)?))
    }

    pub fn first_prediction(&self, figure: &Figure) -> Option<f64> {
        self.first.as_ref()?.get(&figure.label()).copied()
    }
}
