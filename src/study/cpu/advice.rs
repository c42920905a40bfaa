//! The whole decision: the least request, limit and replicas that hold a target with room to spare.

use serde::Serialize;

use super::Question;
use super::lab::{Case, Lab};
use super::service::{Node, Service, Setting};
use crate::cpu::Gomaxprocs;
use crate::source::Result;

/// Advice holds with this many times the load, and also with this many times the CPU for each request.
pub const HEADROOM: f64 = 1.2;
const RUNS: u32 = 4;
/// Without a target, a limit is enough if its p99 is at most this many times that of no limit.
const NEAR_UNLIMITED: f64 = 1.25;
/// A full node always adds a few scheduler ticks. So where it has no target that it can reach, it is allowed twice
/// that of a quiet node and this much more.
const FULL_NODE_SLACK_MS: f64 = 20.0;
/// Limits and requests that people write, in millicores.
pub(super) const USUAL_AMOUNTS: [u32; 34] = [
    10, 25, 50, 75, 100, 150, 200, 250, 300, 400, 500, 600, 750, 1_000, 1_250, 1_500, 2_000, 2_500, 3_000, 4_000,
    5_000, 6_000, 8_000, 10_000, 12_000, 16_000, 20_000, 24_000, 32_000, 40_000, 48_000, 64_000, 96_000, 128_000,
];
/// Multiples of today's replicas to try, and multiples of today's load at which advice may break.
const MORE_REPLICAS: [f64; 5] = [1.0, 1.5, 2.0, 3.0, 4.0];
pub const MORE_LOAD: [f64; 9] = [1.3, 1.4, 1.5, 1.6, 1.8, 2.0, 2.5, 3.0, 4.0];

/// What to set, for one kind of node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub request_millicores: u32,
    pub limit_millicores: Option<u32>,
    pub gomaxprocs: u32,
    pub replicas: u32,
    /// The requests of all replicas.
    pub reserved_cores: f64,
    /// The p99 that it was chosen to hold. Null if every setting is overloaded.
    pub target_ms: Option<f64>,
    /// Whether it holds that with headroom. Otherwise it is the most that was tried.
    pub met: bool,
    /// Under today's load, and with the headroom used up. Null where it is overloaded.
    pub p99_ms: Option<f64>,
    pub p99_with_headroom_ms: Option<f64>,
    /// The least multiple of today's load that was found to miss the target.
    pub breaks_at_load: Option<f64>,
}

impl Plan {
    pub fn setting(&self) -> Setting {
        Setting { limit_millicores: self.limit_millicores, burst: false, gomaxprocs: self.gomaxprocs }
    }

    /// Whether the two would have the same set.
    pub fn sets_same_as(&self, other: &Self) -> bool {
        (self.setting(), self.replicas) == (other.setting(), other.replicas)
    }
}

/// A setting on some node, with today's load spread over so many replicas.
#[derive(Clone, Copy)]
struct Candidate {
    setting: Setting,
    node: Node,
    replicas: u32,
}

pub(super) struct Adviser<'a, 'l> {
    pub question: &'a Question,
    /// The readings, all of which the advice must suit.
    pub services: &'a [Service],
    pub lab: &'a mut Lab<'l>,
}

impl Adviser<'_, '_> {
    /// The fewest replicas, and for those the lowest limit. The request covers the mean use.
    pub(super) fn on_quiet_node(&mut self) -> Result<Plan> {
        let question = self.question;
        let setting = Setting::new(None, Gomaxprocs::Node, question.node_cores);
        let unlimited = |replicas| Candidate { setting, node: Node::Quiet, replicas };
        for replicas in question.replica_counts(&MORE_REPLICAS) {
            let best = self.p99_with_headroom(unlimited(replicas));
            let target = question.p99_target_ms.unwrap_or(NEAR_UNLIMITED * best);
            if best <= target && best.is_finite() {
                let least = self.least_amount(unlimited(replicas))?;
                let limits = self.limits(least);
                let found = self.first_that_holds(&limits, target, |limit| {
                    question.settings_under(limit).map(|setting| Candidate { setting, ..unlimited(replicas) }).collect()
                });
                return self.plan(found.unwrap_or(unlimited(replicas)), Some(target));
            }
        }
        self.plan(unlimited(question.replicas), question.p99_target_ms)
    }

    /// The least request, and for that the lowest limit. More than a core for each thread would gain little.
    pub(super) fn on_full_node(&mut self, quiet: &Plan) -> Result<Plan> {
        let most = (1_000 * quiet.gomaxprocs).min(1_000 * self.question.node_cores - 1);
        let with = |request, limit_millicores, replicas| Candidate {
            setting: Setting { limit_millicores, ..quiet.setting() },
            node: Node::full(Some(request)),
            replicas,
        };
        let lenient = quiet.target_ms.map(|target| 2.0 * target + FULL_NODE_SLACK_MS);
        let counts: Vec<_> =
            self.question.replica_counts(&MORE_REPLICAS).filter(|&count| count >= quiet.replicas).collect();
        for target in self.question.p99_target_ms.filter(|_| quiet.met).into_iter().chain(lenient) {
            for &replicas in counts.iter().take(2) {
                let least = self.least_amount(Candidate { node: Node::Quiet, ..with(most, None, replicas) })?;
                let requests: Vec<_> = USUAL_AMOUNTS.into_iter().filter(|it| (least..=most).contains(it)).collect();
                let found = self.first_that_holds(&requests, target, |request| vec![with(request, None, replicas)]);
                if let Some(found @ Candidate { node: Node::Shared { request_millicores: Some(request), .. }, .. }) =
                    found
                {
                    let limits = quiet.limit_millicores.map_or(Vec::new(), |limit| self.limits(limit.max(request)));
                    let limits: Vec<_> =
                        limits.into_iter().filter(|&limit| limit <= 1_000 * quiet.gomaxprocs).collect();
                    let limited =
                        self.first_that_holds(&limits, target, |limit| vec![with(request, Some(limit), replicas)]);
                    return self.plan(limited.unwrap_or(found), Some(target));
                }
            }
        }
        let most = USUAL_AMOUNTS.into_iter().rfind(|&amount| amount <= most).unwrap_or(most);
        self.plan(with(most.max(quiet.request_millicores), None, quiet.replicas), lenient)
    }

    /// The p99 of a setting under today's load on a full node.
    pub(super) fn p99_on_full_node(&mut self, setting: Setting, request: Option<u32>, replicas: u32) -> Option<f64> {
        finite(self.p99(Candidate { setting, node: Node::full(request), replicas }, 1.0, 1.0))
    }

    fn limits(&self, least: u32) -> Vec<u32> {
        let question = self.question;
        let mut limits: Vec<_> = match &question.other_limits[..] {
            [] => USUAL_AMOUNTS.into_iter().filter(|&limit| limit < 1_000 * question.node_cores).collect(),
            given => given.iter().copied().chain(question.limit_millicores).collect(),
        };
        limits.retain(|&limit| limit >= least || self.services[0].load.is_closed() && limit >= least / 8);
        limits.sort_unstable();
        limits
    }

    /// The millicores that a replica uses with the headroom used up.
    fn least_amount(&mut self, candidate: Candidate) -> Result<u32> {
        let mut most = 0f64;
        for &service in self.services {
            most = most.max(self.lab.try_out(self.case(service, candidate, 1.0, 1.0), RUNS)?.cpu_cores_used);
        }
        Ok((1e3 * HEADROOM * most) as u32)
    }

    /// Bisects rising amounts, each of which stands for some candidates in order of preference.
    fn first_that_holds(
        &mut self,
        amounts: &[u32],
        target: f64,
        each: impl Fn(u32) -> Vec<Candidate>,
    ) -> Option<Candidate> {
        let mut holding = |amount| {
            let holds =
                |&it: &Candidate| self.p99(it, 1.0, HEADROOM) <= target && self.p99(it, HEADROOM, 1.0) <= target;
            each(amount).into_iter().find(holds)
        };
        let first = amounts.partition_point(|&amount| holding(amount).is_none());
        holding(*amounts.get(first)?)
    }

    fn plan(&mut self, candidate: Candidate, target_ms: Option<f64>) -> Result<Plan> {
        let Candidate { setting: Setting { limit_millicores, gomaxprocs, .. }, node, replicas } = candidate;
        let request_millicores = match node {
            Node::Shared { request_millicores: Some(request), .. } => request,
            _ => {
                let least = self.least_amount(candidate)?;
                let usual = USUAL_AMOUNTS.into_iter().find(|&amount| amount >= least).unwrap_or(least);
                usual
                    .min(limit_millicores.unwrap_or(least.max(750 * self.question.node_cores)))
                    .min(1_000 * self.question.node_cores)
            }
        };
        let (target, with_headroom) = (target_ms.unwrap_or(0.0), self.p99_with_headroom(candidate));
        let met = with_headroom <= target;
        let breaks = met.then(|| MORE_LOAD.partition_point(|&load| self.p99(candidate, load, 1.0) <= target));
        Ok(Plan {
            request_millicores,
            limit_millicores,
            gomaxprocs,
            replicas,
            reserved_cores: f64::from(request_millicores) * f64::from(replicas) / 1e3,
            target_ms,
            met,
            p99_ms: finite(self.p99(candidate, 1.0, 1.0)),
            p99_with_headroom_ms: finite(with_headroom),
            breaks_at_load: breaks.and_then(|index| MORE_LOAD.get(index).copied()),
        })
    }

    fn p99_with_headroom(&mut self, candidate: Candidate) -> f64 {
        self.p99(candidate, 1.0, HEADROOM).max(self.p99(candidate, HEADROOM, 1.0))
    }

    /// The worst of the readings, with so many times the load and the CPU. A load that is too much to simulate counts
    /// as too much to serve.
    fn p99(&mut self, candidate: Candidate, load: f64, cpu: f64) -> f64 {
        let cases: Vec<_> = self.services.iter().map(|&service| self.case(service, candidate, load, cpu)).collect();
        let p99 = |case| self.lab.try_out(case, RUNS).map_or(f64::INFINITY, |figures| figures.p99_or_infinity());
        cases.into_iter().map(p99).fold(0.0, f64::max)
    }

    fn case(&self, service: Service, Candidate { setting, node, replicas }: Candidate, load: f64, cpu: f64) -> Case {
        let service = service.with_load_times(load * f64::from(self.question.replicas) / f64::from(replicas));
        Case { service: if cpu == 1.0 { service } else { service.with_cpu_times(cpu) }, node, setting }
    }
}

fn finite(ms: f64) -> Option<f64> {
    ms.is_finite().then_some(ms)
}

impl Question {
    /// A DaemonSet has no replicas to add.
    fn replica_counts(&self, factors: &[f64]) -> impl Iterator<Item = u32> + use<> {
        let factors = if self.target.can_scale() { factors } else { &factors[..1] };
        let mut counts: Vec<_> =
            factors.iter().map(|factor| (factor * f64::from(self.replicas)).ceil() as u32).collect();
        counts.dedup();
        counts.into_iter()
    }

    /// Go's own choice of GOMAXPROCS comes first, and nothing comes that `lint` would advise against.
    fn settings_under(&self, limit: u32) -> impl Iterator<Item = Setting> {
        let rules = [Gomaxprocs::Go125, Gomaxprocs::Limit].into_iter();
        let rules = rules.chain(self.other_gomaxprocs.iter().map(|&procs| Gomaxprocs::Fixed(procs)));
        let settings = rules.map(move |rule| Setting::new(Some(limit), rule, self.node_cores));
        settings.filter(|setting| !setting.has_too_many_threads(self.node_cores))
    }
}
