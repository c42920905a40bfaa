//! The table of limits and GOMAXPROCS, on a quiet node under today's load.

use serde::Serialize;

use super::Question;
use super::advice::USUAL_AMOUNTS;
use super::lab::{Case, Figures, Lab, Trial};
use super::service::{Node, Service, Setting};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::source::Result;
use crate::study::Estimate;

/// A difference in p99 below this share is smaller than the model's own error.
const MODEL_ERROR: f64 = 0.05;
/// Where the default limits lie between the lowest and the highest, by ratio. The low end matters most.
const STEPS: [f64; 4] = [0.0, 0.2, 0.5, 1.0];

/// How one setting did.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub setting: Setting,
    /// The rules that give this GOMAXPROCS under this limit.
    pub rules: Vec<String>,
    #[serde(flatten)]
    pub figures: Figures,
    /// Whether this GOMAXPROCS has the lowest p99 under this limit.
    pub best_for_limit: bool,
}

impl Row {
    /// Whether this row's p99 is above that of `other` by more than chance and the model's error.
    pub fn is_slower_than(&self, Self { figures: other, .. }: &Self) -> bool {
        let (Some(own), Some(others)) = (self.figures.p99_ms, other.p99_ms) else { return !other.overloaded };
        let pairs = self.figures.p99_by_run.iter().zip(&other.p99_by_run);
        let excess: Estimate = pairs.map(|(own, other)| own - other).collect();
        own > others * (1.0 + MODEL_ERROR) && excess.interval().is_none_or(|(low, _)| low > 0.0)
    }

    /// Whether the two differ in GOMAXPROCS alone.
    pub fn shares_quota_with(&self, other: &Self) -> bool {
        (self.setting.limit_millicores, self.setting.burst) == (other.setting.limit_millicores, other.setting.burst)
    }
}

impl Question {
    /// Every setting to simulate. CFS burst is tried on today's limit, or else on the lowest.
    pub(super) fn settings(&self, service: &Service, advised: Setting) -> Vec<Setting> {
        let mut limits = if self.other_limits.is_empty() { usual_limits(service) } else { self.other_limits.clone() };
        limits.extend(self.limit_millicores.into_iter().chain(advised.limit_millicores));
        let with_burst = self.limit_millicores.or(limits.iter().copied().min());
        let quotas = limits.iter().map(|&limit| (Some(limit), false));
        let quotas = quotas.chain(with_burst.map(|limit| (Some(limit), true))).chain([(None, false)]);
        let fixed = self.other_gomaxprocs.iter().map(|&procs| Gomaxprocs::Fixed(procs));
        let rules: Vec<_> = Gomaxprocs::RULES.into_iter().chain(fixed).chain(self.gomaxprocs).collect();
        let under = |(limit, burst)| {
            rules.iter().map(move |&rule| Setting { burst, ..Setting::new(limit, rule, self.node_cores) })
        };
        let mut settings: Vec<_> = quotas.flat_map(under).collect();
        settings
            .sort_by_key(|setting| (setting.limit_millicores.unwrap_or(u32::MAX), setting.burst, setting.gomaxprocs));
        settings.dedup();
        settings
    }

    pub(super) fn rows(&self, service: Service, settings: &[Setting], runs: u32, lab: &mut Lab) -> Result<Vec<Row>> {
        // A usage was seen under today's setting. Any other will meet the machine on another day.
        let trial = |&setting: &Setting| Trial {
            case: Case { service, node: Node::Quiet, setting },
            first_seed: self.seed,
            runs,
            drifts: service.is_real && setting != self.today(),
        };
        let figures = lab.measure(settings.iter().map(trial)).into_iter().collect::<Result<Vec<_>>>()?;
        let row = |(&setting, figures): (&Setting, Figures)| {
            let gives_it =
                |rule: &Gomaxprocs| rule.resolve(self.node_cores, setting.limit_millicores) == setting.gomaxprocs;
            let rules = Gomaxprocs::RULES.into_iter().filter(gives_it).map(|rule| rule.to_string()).collect();
            Row { setting, rules, figures, best_for_limit: false }
        };
        let mut rows: Vec<_> = settings.iter().zip(figures).map(row).collect();
        rows.chunk_by_mut(Row::shares_quota_with).for_each(mark_best);
        Ok(rows)
    }
}

/// Go's own default keeps its place unless it is clearly beaten, since it takes no configuration.
fn mark_best(group: &mut [Row]) {
    let p99 = |index: usize| group[index].figures.p99_or_infinity();
    let lowest = (0..group.len()).min_by(|&a, &b| p99(a).total_cmp(&p99(b))).expect("no chunk is empty");
    let holds = |row: &Row| row.rules.contains(&Gomaxprocs::Go125.to_string()) && !row.is_slower_than(&group[lowest]);
    let best = group.iter().position(holds).unwrap_or(lowest);
    group[best].best_for_limit = !group[best].figures.overloaded;
}

/// From just above the demand, to one that hardly throttles. Clients that wait can live with less than they ask.
fn usual_limits(service: &Service) -> Vec<u32> {
    let service = service.with_random_arrivals(service.node_cores.into()).unwrap_or(*service);
    let Service { node_cores, load, cpu_ms, .. } = service;
    let demand = service.demand().min(node_cores.into());
    // A burst, or a request of five times the mean, fits in one period at this limit.
    let per_request = cpu_ms / CpuSpec::default().period.as_millis();
    let burst = (load.at_once() * per_request).max((5.0 * per_request).min(1.0));
    let (low, high) =
        if load.is_closed() { (demand / 4.0, 3.0 * demand) } else { (1.2 * demand, 2.0 * burst.max(3.0 * demand)) };
    let low = low.max(f64::from(USUAL_AMOUNTS[1]) / 1e3);
    let high = high.min(0.75 * f64::from(node_cores)).max(low);
    let at = |step: f64| 1e3 * low * (high / low).powf(step);
    let enough = |step: &f64| USUAL_AMOUNTS.into_iter().find(|&limit| f64::from(limit) >= at(*step).floor());
    STEPS.iter().filter_map(enough).filter(|&limit| limit < 1_000 * node_cores).collect()
}
