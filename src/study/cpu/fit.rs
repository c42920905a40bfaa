//! Fits a service to what was seen of it: turns one knob at a time, for as long as today's simulated figures come closer.

use super::Question;
use super::lab::{Case, Figures, Lab};
use super::readings::{Cause, FAR_LESS_LIKELY, Figure, Pair};
use super::service::{Heap, Load, Node, Service, Spread};
use crate::cpu::FORCED_EVERY;
use crate::engine::Z99;
use crate::source::Result;

const RUNS: u32 = 2;
/// After one scan of its whole range, a knob is turned by each of these steps in turn.
const SCAN_POINTS: u32 = 7;
const STEPS: [f64; 5] = [0.5, 0.25, 0.25, 0.12, 0.06];
/// A fit with less loss than this is as good as the figures.
const GOOD_ENOUGH: f64 = 0.5;
/// A knob is turned only if that lowers the loss by this much.
const LEAST_GAIN: f64 = 0.02;
/// Steps below this one never divide the loss by more than `MOST_FINE_GAIN`.
const COARSE_STEP: f64 = 0.25;
const MOST_FINE_GAIN: f64 = 2.0;
/// A lognormal distribution with this σ varies as much as an exponential one.
const USUAL_SIGMA: f64 = 0.83;
/// Where the rate is unknown, a lump of work is one request between these sizes, and several beyond.
const REQUEST_MS: (f64, f64) = (0.5, 20.0);
/// The collector's usual share of a service's CPU, and the most that a fit gives it.
const USUAL_COLLECTOR_SHARE: f64 = 0.1;
const MOST_COLLECTOR_SHARE: f64 = 0.6;
/// The heap that is tried first, where none is given.
const USUAL_HEAP: f64 = 200e6;
/// If the runtime's modelled overhead would leave less than this share of the usage to the work, it is left out.
const LEAST_WORK_SHARE: f64 = 0.3;

/// Something that the figures leave open. Its position is the logarithm of a factor, and is 0 at rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Knob {
    /// A request's time over its CPU time. Above 0 it also waits. Below 0, some of its CPU is spent after the answer.
    Path,
    Spread,
    /// How much work arrives at once.
    Lump,
    /// The CPU of a collection, which depends on how many pointers a heap of known size holds.
    CycleCost,
    HeapSize,
    CollectorShare,
    /// Of the time, for the neighbours.
    BusyShare,
}

impl Knob {
    const COUNT: usize = 7;

    fn range(self, question: &Question) -> (f64, f64) {
        let seen = question.observed;
        match self {
            Self::Path if question.wait_ms.is_some() => (-1.5, 0.0),
            Self::Path => {
                let latency = seen.p50_ms.or(seen.p90_ms).or(seen.p99_ms).unwrap_or_default();
                (-1.5, (latency / question.cpu_per_request_ms()).ln().max(0.0) + 0.5)
            }
            // Throttling alone cannot tell a few dear requests from bursts, and leaves them to those.
            Self::Spread => (-2.5, if seen.has_latency() { 0.7 } else { 0.0 }),
            Self::Lump => (0.0, 7.5),
            Self::CycleCost => (-1.2, 1.2),
            Self::HeapSize => (-3.0, 3.0),
            Self::CollectorShare => (-3.0, 1.5),
            Self::BusyShare => (-3.0, 0.0),
        }
    }

    /// How far from rest it can be before that counts as much against a fit as one figure that is off.
    fn leeway(self, position: f64) -> f64 {
        match self {
            Self::CycleCost => 0.5,
            Self::Path if position < 0.0 => 0.5,
            Self::Spread => 1.5,
            _ => 4.0,
        }
    }
}

#[derive(Clone)]
pub(super) struct Fit<'a> {
    question: &'a Question,
    pub cause: Cause,
    positions: [f64; Knob::COUNT],
    /// Factors on the work and on the allocation, by which the usage and the collections come out as they were seen.
    work_scale: f64,
    alloc_scale: f64,
    overhead: bool,
    pairs: Vec<Pair>,
    pub loss: f64,
}

impl<'a> Fit<'a> {
    /// It gives up once it is clear that it cannot come near the loss of its `rival`.
    pub(super) fn search(
        question: &'a Question,
        cause: Cause,
        knobs: &[Knob],
        rival: f64,
        lab: &mut Lab,
    ) -> Result<Self> {
        let (positions, pairs) = ([0.0; Knob::COUNT], Vec::new());
        let mut fit =
            Self { question, cause, positions, work_scale: 1.0, alloc_scale: 1.0, overhead: true, pairs, loss: 0.0 };
        if question.observed == Default::default() {
            return Ok(fit);
        }
        fit.rescale(lab)?;
        // The plain knobs go first, since a cause shows only once the body of the latencies is about right.
        // The knobs of the cause are then scanned again, as far as one scan more than there are knobs allows.
        for &knob in knobs.iter().rev().chain(knobs).filter(|&&knob| knob != Knob::CycleCost).take(knobs.len() + 1) {
            let (low, high) = knob.range(question);
            let points =
                (0..SCAN_POINTS).map(|point| low + (high - low) * f64::from(point) / f64::from(SCAN_POINTS - 1));
            fit.turn(knob, points, lab);
        }
        for step in STEPS {
            fit.rescale(lab)?;
            if question.takes_shortcuts && step < COARSE_STEP && fit.loss > MOST_FINE_GAIN * (rival + FAR_LESS_LIKELY) {
                break;
            }
            for &knob in knobs {
                let either_side = |fit: &Self| [step, -step].map(|step| fit.positions[knob as usize] + step);
                while fit.loss > GOOD_ENOUGH && fit.turn(knob, either_side(&fit), lab) {}
            }
        }
        fit.rescale(lab).map(|()| fit)
    }

    pub(super) fn is_close(&self) -> bool {
        self.pairs.iter().all(|pair| pair.is_close())
    }

    /// Moves a knob to the best of these positions, if that is an improvement. One run of each picks the best, and
    /// a service that cannot be simulated is never that.
    fn turn(&mut self, knob: Knob, positions: impl IntoIterator<Item = f64>, lab: &mut Lab) -> bool {
        let (low, high) = knob.range(self.question);
        let at = |position: f64| {
            let mut turned = self.clone();
            turned.positions[knob as usize] = position.clamp(low, high);
            turned
        };
        let fits: Vec<_> = [self.clone()].into_iter().chain(positions.into_iter().map(at)).collect();
        let figures = lab.try_each(fits.iter().map(Self::case), 1);
        let scored = fits.into_iter().zip(figures).filter_map(|(fit, figures)| Some(fit.scored(&figures.ok()?)));
        let Some(best) = scored.min_by(|a, b| a.loss.total_cmp(&b.loss)) else { return false };
        let confirmed = lab.try_out(best.case(), RUNS).ok().map(|figures| best.scored(&figures));
        confirmed.filter(|best| best.loss < self.loss - LEAST_GAIN).map(|best| *self = best).is_some()
    }

    fn scored(mut self, figures: &Figures) -> Self {
        let tells = |pair: &Pair| match pair.figure {
            Figure::ThrottledShare => self.question.telling_share().is_some(),
            Figure::Cores | Figure::Collections => false,
            Figure::P50 | Figure::P90 | Figure::P99 => true,
        };
        self.pairs = self.question.observed.beside(figures).filter(tells).collect();
        let knobs = [Knob::Path, Knob::Spread, Knob::Lump, Knob::CycleCost, Knob::HeapSize, Knob::CollectorShare];
        let strain = knobs.map(|knob| self.positions[knob as usize] / knob.leeway(self.positions[knob as usize]));
        self.loss = self.pairs.iter().map(|pair| pair.misfit()).chain(strain).map(|off| off * off).sum();
        self
    }

    fn score(&mut self, lab: &mut Lab) -> Result<Figures> {
        let figures = lab.try_out(self.case(), RUNS)?;
        *self = self.clone().scored(&figures);
        Ok(figures)
    }

    /// Makes the CPU and the collections for each request what they were seen to be, and scores the result.
    fn rescale(&mut self, lab: &mut Lab) -> Result<()> {
        for _ in 0..3 {
            let (service, seen, figures) = (self.case().service, self.question.observed, self.score(lab)?);
            let at_full_rate = service.rate() / figures.requests_per_s.max(1e-9);
            let missing = seen.cpu_cores_used.map_or(0.0, |cores| cores - figures.cpu_cores_used * at_full_rate);
            let collections = seen.collections_per_s.zip(figures.collections_per_s.filter(|&rate| rate > 0.0));
            let too_few = collections.map_or(1.0, |(seen, simulated)| seen / (simulated * at_full_rate));
            if (missing / service.demand()).abs() < 0.01 && (too_few - 1.0).abs() < 0.1 {
                return Ok(());
            }
            self.alloc_scale = (self.alloc_scale * too_few).clamp(0.5, 2.0);
            self.work_scale *= (1.0 + missing / service.demand()).clamp(0.1, 2.0);
            if self.overhead && self.work_scale < LEAST_WORK_SHARE {
                (self.overhead, self.work_scale) = (false, 1.0);
            }
        }
        self.score(lab).map(drop)
    }

    fn factor(&self, knob: Knob) -> f64 {
        self.positions[knob as usize].exp()
    }

    /// The service as it stands, under today's setting.
    pub(super) fn case(&self) -> Case {
        let question = self.question;
        let (load, gross_ms) = self.load();
        let rate = load.rate(gross_ms + question.wait_ms.unwrap_or(0.0));
        let (heap, collector_share) = self.heap(rate, gross_ms).unzip();
        let of_requests = question.cpu_ms.map_or(1.0 - collector_share.unwrap_or(0.0), |_| 1.0);
        let (work_ms, path) = (gross_ms * of_requests * self.work_scale, self.factor(Knob::Path));
        let spread = match self.positions[Knob::Spread as usize] {
            _ if question.is_constant => Spread::Constant,
            0.0 if !question.observed.has_latency() => Spread::Exponential,
            position => Spread::Lognormal { p99_over_p50: (Z99 * USUAL_SIGMA * position.exp()).exp() },
        };
        let service = Service {
            cpu_ms: work_ms * path.min(1.0),
            wait_ms: question.wait_ms.unwrap_or(work_ms * (path - 1.0).max(0.0)),
            background_ms: work_ms * (1.0 - path).max(0.0),
            runtime_ms: (gross_ms * of_requests - work_ms).max(0.0),
            is_real: question.observed.cpu_cores_used.is_some(),
            spread,
            overhead: self.overhead,
            heap,
            ..Service::new(question.node_cores, load, work_ms)
        };
        let node = match self.cause {
            Cause::Neighbours => Node::Shared {
                request_millicores: question.request_millicores,
                busy_share: self.factor(Knob::BusyShare),
            },
            _ => Node::Quiet,
        };
        Case { service, node, setting: question.today() }
    }

    /// The load, and the CPU for each of its requests before any is put down to the runtime.
    fn load(&self) -> (Load, f64) {
        let (gross_ms, lump) = (self.question.cpu_per_request_ms(), self.factor(Knob::Lump));
        match self.question.load {
            Some(Load::Rate { per_second, together }) => {
                (Load::Rate { per_second, together: together * lump }, gross_ms)
            }
            Some(load) => (load, gross_ms),
            None => {
                let cpu_ms = (gross_ms * lump).min(REQUEST_MS.1).max(gross_ms);
                let per_second = 1e3 * self.question.observed.cpu_cores_used.unwrap_or_default() / cpu_ms;
                (Load::Rate { per_second, together: (gross_ms * lump / cpu_ms).max(1.0) }, cpu_ms)
            }
        }
    }

    /// The heap, and the share of the CPU that collecting it takes.
    fn heap(&self, rate: f64, gross_ms: f64) -> Option<(Heap, f64)> {
        let guessed = || Heap::new((USUAL_HEAP * self.factor(Knob::HeapSize)) as u64, 0);
        let mut heap = self.question.heap.or_else(|| (self.cause == Cause::Collections).then(guessed))?;
        let (cycle_ms, all_ms) = (heap.spec().cycle_work().as_millis(), rate * gross_ms);
        let mut per_second = rate / heap.requests_per_collection(rate);
        if heap.bytes_per_request == 0 {
            let share = USUAL_COLLECTOR_SHARE * self.factor(Knob::CollectorShare);
            let guess = || if self.cause == Cause::Collections { share * all_ms / cycle_ms } else { 0.0 };
            per_second =
                self.question.observed.collections_per_s.unwrap_or_else(guess).max(1.0 / FORCED_EVERY.as_secs());
            heap.bytes_per_request =
                (self.alloc_scale * heap.spec().bytes_per_cycle() * per_second / rate).ceil() as u64;
        }
        let share = per_second * cycle_ms / all_ms;
        let most = if self.question.cpu_ms.is_some() { f64::INFINITY } else { MOST_COLLECTOR_SHARE / share };
        let cost = self.factor(Knob::CycleCost).min(most);
        Some((if cost == 1.0 { heap } else { heap.dearer(cost) }, share * cost))
    }
}

impl Question {
    /// All the CPU for one request. Where the rate is unknown, that of the smallest request that is tried.
    pub(super) fn cpu_per_request_ms(&self) -> f64 {
        let cores = self.observed.cpu_cores_used.unwrap_or_default();
        self.cpu_ms.unwrap_or(self.load.map_or(REQUEST_MS.0.max(cores / 10.0), |load| 1e3 * cores / load.rate(0.0)))
    }
}
