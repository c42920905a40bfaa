//! What an answer rests on, and the doubts about it.

use super::{Cause, Load, Question, Reading, Row};
use crate::source::{Diagnostic, Result};

impl Question {
    /// Refuses figures that contradict each other, or that describe no service.
    pub(super) fn check(&self) -> Result<()> {
        let (seen, today) = (self.observed, self.today());
        let latencies: Vec<_> = [seen.p50_ms, seen.p90_ms, seen.p99_ms].into_iter().flatten().collect();
        let problems = [
            (
                self.cpu_ms.is_none() && seen.cpu_cores_used.is_none(),
                "the service has no CPU cost",
                "give --cpu or --usage",
            ),
            (
                seen.cpu_cores_used.is_some_and(|cores| today.is_filled_by(cores, self.node_cores)),
                "--usage is all the CPU that today's limit, GOMAXPROCS or node allows",
                "a saturated service would use more if it could: give its --rate and --cpu instead",
            ),
            (
                seen.throttled_share.is_some() && self.limit_millicores.is_none(),
                "--throttled needs the limit that it was measured under",
                "give --limit",
            ),
            (
                self.load.is_none() && (self.cpu_ms.is_some() || seen.has_latency() || self.heap.is_some()),
                "these figures need the load that they were measured under",
                "give --rate or --batch",
            ),
            (
                self.load.is_none() && self.telling_share().is_none(),
                "--usage alone does not describe a load",
                "give --rate or --batch, or --throttled if GOMAXPROCS is above the limit",
            ),
            (
                self.cpu_ms.is_none() && self.load.is_some_and(Load::is_closed),
                "the CPU of a request does not follow from --usage and --clients",
                "give --cpu, or give --rate in place of --clients",
            ),
            (!latencies.is_sorted(), "a higher percentile of --latency is below a lower one", "check the units"),
            (
                self.heap.is_some() && !self.knows_collections() && self.telling_share().or(seen.p99_ms).is_none(),
                "--live-heap does not say how often the heap is collected",
                "give --gc-rate or --alloc",
            ),
            (
                self.heap.is_some_and(|heap| heap.gogc.or(heap.gomemlimit_bytes.map(|_| 0)).is_none()),
                "with GOGC off and no GOMEMLIMIT, the heap would grow for ever",
                "give --gomemlimit",
            ),
            (
                self.request_millicores.zip(self.limit_millicores).is_some_and(|(request, limit)| request > limit),
                "Kubernetes refuses a CPU request above the limit",
                "check --request and --limit",
            ),
        ];
        let problem = problems.into_iter().find(|(applies, ..)| *applies);
        problem.map_or(Ok(()), |(_, message, help)| Err(Diagnostic::error(message).help(help)))
    }

    pub(super) fn assumptions(&self, readings: &[Reading], rows: &[Row]) -> Vec<String> {
        let service = readings[0].service;
        let has_surplus = |row: &Row| row.setting.has_too_many_threads(self.node_cores);
        let has_tail = self.telling_share().or(self.observed.p99_ms).is_some();
        let notes = [
            (
                true,
                "On a full node, neighbours request all the other cores and keep every core busy. Most nodes lie between that and a quiet one.",
            ),
            (
                self.gomaxprocs.is_none() && self.limit_millicores.is_some(),
                "Today's GOMAXPROCS is taken to be the one that Go 1.25 picks. For older Go, give `--gomaxprocs node`.",
            ),
            (
                service.is_real,
                "The CPU use of a real server drifts by about a twentieth from second to second, and by a tenth from run to \
                 run. The simulated one does too, though today's row keeps the mean that you saw.",
            ),
            (
                !self.observed.has_latency(),
                "No latency was given, so how much requests vary is a guess. On real servers that put the p99 off by a \
                 factor of two. Give `--latency`.",
            ),
            (
                matches!(service.load, Load::Rate { together: 1.0, .. }) && !has_tail,
                "Requests arrive independently. Bursts would need a higher limit: to model them, give `--batch`, \
                 `--throttled` or `--latency`.",
            ),
            (
                readings.iter().all(|reading| reading.service.heap.is_none()),
                "Garbage collection is left out, though each collection is a burst of CPU. To include it, give \
                 `--live-heap` and `--gc-rate`.",
            ),
            (
                service.is_collected_early(),
                "To keep the runs short, the heap is collected more often than it really is, which overstates the p99.",
            ),
            (
                service.overhead && rows.iter().any(has_surplus),
                "When GOMAXPROCS is above the limit, the extra threads waste CPU. The amount (`surplus_thread_cpu`) \
                 rests on one published benchmark.",
            ),
            (
                !service.overhead,
                "The Go runtime's own CPU is taken to be part of each request's. Fewer threads would save some of it, \
                 which the table does not show.",
            ),
        ];
        applying(notes)
    }

    pub(super) fn warnings(&self, readings: &[Reading], most_replicas: u32, is_cut_short: bool) -> Vec<String> {
        applying([
            (
                is_cut_short,
                "The command was interrupted. The advice is complete, but the table lacks its other settings.",
            ),
            (
                self.observed.throttled_share.is_some() && self.telling_share().is_none(),
                "`--throttled` had no effect. With GOMAXPROCS at or below the limit, only the runtime's own threads are \
                 throttled, whatever the load. Give `--latency`.",
            ),
            (
                !readings[0].matches,
                "The closest service that was found does not show all of your figures. Check `--gomaxprocs`, and read \
                 the figures from one replica over a steady stretch.",
            ),
            (
                self.load.is_none(),
                "The size of a request is a guess, so trust the order of the rows more than their latencies. Give `--rate`.",
            ),
            (
                self.replicas.is_none() && most_replicas > 1,
                "Today's replicas are unknown, so the advised number is for each one that runs today, and no patch sets it. \
                 Give `--replicas`.",
            ),
            (
                readings[0].cause == Cause::Neighbours,
                "Today's figures are best explained by busy neighbours, so follow the advice for a full node.",
            ),
        ])
    }
}

fn applying(notes: impl IntoIterator<Item = (bool, &'static str)>) -> Vec<String> {
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}
