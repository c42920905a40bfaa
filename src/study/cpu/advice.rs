//! The whole decision: the least request, limit and replicas that hold a target with room to spare.

use serde::Serialize;

use super::Question;
use super::lab::{Case, Lab};
use super::service::{Node, Service, Setting};
use crate::cpu::Gomaxprocs;
use crate::source::Result;

/// Advice holds with this many times the load, and also with this many times the CPU for each request.
pub const HEADROOM: f64 = 1.2;
/// Multiples of the load and of the CPU for each request.
type Strain = (f64, f64);
const AS_TODAY: [Strain; 1] = [(1.0, 1.0)];
const WITH_HEADROOM: [Strain; 2] = [(1.0, HEADROOM), (HEADROOM, 1.0)];
const RUNS: u32 = 4;
/// A setting whose first run misses the target by this factor gets no more.
const CLEAR_MISS: f64 = 2.5;
/// No pod is given a whole node, since the kubelet and the system keep some.
const MOST_REQUESTED_PER_CORE: u32 = 900;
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

    /// Whether both plans have the same limit, GOMAXPROCS and replicas.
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
    ///
    /// A target that is set by no limit differs between readings, so the limit is no lower than in any of their `own` plans.
    pub(super) fn on_quiet_node(&mut self, own: &[Plan]) -> Result<Plan> {
        let question = self.question;
        let setting = Setting::new(None, Gomaxprocs::Node, question.node_cores);
        let unlimited = |replicas| Candidate { setting, node: Node::Quiet, replicas };
        for replicas in question.replica_counts(&MORE_REPLICAS) {
            let best = self.p99(unlimited(replicas), &WITH_HEADROOM, RUNS);
            let target = question.p99_target_ms.unwrap_or(NEAR_UNLIMITED * best);
            if best <= target && best.is_finite() {
                let least = self.least_amount(unlimited(replicas))?;
                let mut limits = self.limits(least);
                for plan in own.iter().filter(|plan| plan.met && plan.replicas == replicas) {
                    limits.retain(|&limit| plan.limit_millicores.is_some_and(|needed| needed <= limit));
                }
                let found = self.first_that_holds(&limits, target, |limit| {
                    question.settings_under(limit).map(|setting| Candidate { setting, ..unlimited(replicas) }).collect()
                });
                return self.plan(found.map_or(unlimited(replicas), |(_, found)| found), Some(target));
            }
        }
        self.plan(unlimited(question.replicas()), question.p99_target_ms)
    }

    /// The least request, and for that the lowest limit. A request is of use only with a thread for each of its cores,
    /// and one beyond twice a quiet node's threads would reserve more than twice the replicas do.
    pub(super) fn on_full_node(&mut self, quiet: &Plan) -> Result<Plan> {
        let most = (2_000 * quiet.gomaxprocs).min(MOST_REQUESTED_PER_CORE * self.question.node_cores);
        let with = |request: u32, limit_millicores, replicas| Candidate {
            setting: Setting {
                limit_millicores,
                burst: false,
                gomaxprocs: quiet.gomaxprocs.max(request.div_ceil(1_000)),
            },
            node: Node::full(Some(request)),
            replicas,
        };
        let lenient = quiet.target_ms.map(|target| 2.0 * target + FULL_NODE_SLACK_MS);
        let counts: Vec<_> =
            self.question.replica_counts(&MORE_REPLICAS).filter(|&count| count >= quiet.replicas).collect();
        for target in self.question.p99_target_ms.filter(|_| quiet.met).into_iter().chain(lenient) {
            for &replicas in counts.iter().take(2) {
                let least = self.least_amount(Candidate { setting: quiet.setting(), node: Node::Quiet, replicas })?;
                let requests: Vec<_> = USUAL_AMOUNTS.into_iter().filter(|it| (least..=most).contains(it)).collect();
                let found = self.first_that_holds(&requests, target, |request| vec![with(request, None, replicas)]);
                let Some((request, unlimited)) = found else { continue };
                let mut limits = quiet.limit_millicores.map_or(Vec::new(), |limit| self.limits(limit.max(request)));
                limits.retain(|&limit| (request..=1_000 * unlimited.setting.gomaxprocs).contains(&limit));
                let limited =
                    self.first_that_holds(&limits, target, |limit| vec![with(request, Some(limit), replicas)]);
                return self.plan(limited.map_or(unlimited, |(_, limited)| limited), Some(target));
            }
        }
        let most = USUAL_AMOUNTS.into_iter().rfind(|&amount| amount <= most).unwrap_or(most);
        self.plan(with(most.max(quiet.request_millicores), None, quiet.replicas), lenient)
    }

    /// The p99 of a setting under today's load on a full node.
    pub(super) fn p99_on_full_node(&mut self, setting: Setting, request: Option<u32>, replicas: u32) -> Option<f64> {
        finite(self.p99(Candidate { setting, node: Node::full(request), replicas }, &AS_TODAY, RUNS))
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
        let figures: Result<Vec<_>> = self.lab.try_each(self.cases(candidate, &AS_TODAY), RUNS).into_iter().collect();
        Ok((1e3 * HEADROOM * figures?.iter().map(|it| it.cpu_cores_used).fold(0.0, f64::max)) as u32)
    }

    /// Bisects rising amounts, each of which stands for some candidates in order of preference.
    fn first_that_holds(
        &mut self,
        amounts: &[u32],
        target: f64,
        each: impl Fn(u32) -> Vec<Candidate>,
    ) -> Option<(u32, Candidate)> {
        let mut holding = |amount| each(amount).into_iter().find(|&it| self.holds(it, &WITH_HEADROOM, target));
        let &amount = amounts.get(amounts.partition_point(|&amount| holding(amount).is_none()))?;
        Some((amount, holding(amount)?))
    }

    /// Whether the p99 stays within the target under every reading and strain.
    fn holds(&mut self, candidate: Candidate, strains: &[Strain], target: f64) -> bool {
        let is_hopeless = |case: &Case| case.service.least_latency_ms(case.setting) > target;
        let has_lost = self.question.takes_shortcuts
            && (self.cases(candidate, strains).iter().any(is_hopeless)
                || self.p99(candidate, strains, 1) > CLEAR_MISS * target);
        !has_lost && strains.chunks(1).all(|strain| self.p99(candidate, strain, RUNS) <= target)
    }

    fn plan(&mut self, candidate: Candidate, target_ms: Option<f64>) -> Result<Plan> {
        let Candidate { setting: Setting { limit_millicores, gomaxprocs, .. }, node, replicas } = candidate;
        let request_millicores = match node {
            Node::Shared { request_millicores: Some(request), .. } => request,
            _ => {
                let least = self.least_amount(candidate)?;
                let usual = USUAL_AMOUNTS.into_iter().find(|&amount| amount >= least).unwrap_or(least);
                usual.min(limit_millicores.unwrap_or(u32::MAX)).min(MOST_REQUESTED_PER_CORE * self.question.node_cores)
            }
        };
        let (target, with_headroom) = (target_ms.unwrap_or(0.0), self.p99(candidate, &WITH_HEADROOM, RUNS));
        let met = with_headroom <= target;
        let breaks = met.then(|| MORE_LOAD.partition_point(|&load| self.holds(candidate, &[(load, 1.0)], target)));
        Ok(Plan {
            request_millicores,
            limit_millicores,
            gomaxprocs,
            replicas,
            reserved_cores: f64::from(request_millicores) * f64::from(replicas) / 1e3,
            target_ms,
            met,
            p99_ms: finite(self.p99(candidate, &AS_TODAY, RUNS)),
            p99_with_headroom_ms: finite(with_headroom),
            breaks_at_load: breaks.and_then(|index| MORE_LOAD.get(index).copied()),
        })
    }

    /// The worst of the readings and strains. A load that is too much to simulate counts as too much to serve.
    fn p99(&mut self, candidate: Candidate, strains: &[Strain], runs: u32) -> f64 {
        let each = self.lab.try_each(self.cases(candidate, strains), runs).into_iter();
        each.map(|figures| figures.map_or(f64::INFINITY, |figures| figures.p99_or_infinity())).fold(0.0, f64::max)
    }

    fn cases(&self, Candidate { setting, node, replicas }: Candidate, strains: &[Strain]) -> Vec<Case> {
        let case = |service: &Service, &(load, cpu): &Strain| {
            let service = service.with_load_times(load * f64::from(self.question.replicas()) / f64::from(replicas));
            Case { service: if cpu == 1.0 { service } else { service.with_cpu_times(cpu) }, node, setting }
        };
        self.services.iter().flat_map(|service| strains.iter().map(move |strain| case(service, strain))).collect()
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
            factors.iter().map(|factor| (factor * f64::from(self.replicas())).ceil() as u32).collect();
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
