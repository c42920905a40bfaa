//! The threads and the quota of a workload's first replica, in evenly spaced frames.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::{Cast, micros};
use crate::cpu::Activity;
use crate::engine::{Nanos, Time};
use crate::measure::Snapshot;
use crate::model::Model;
use crate::source::{Diagnostic, Result};

const FRAMES: i64 = 800;
/// A frame names this many of the goroutines that wait.
const MOST_RUNNABLE: usize = 48;

#[derive(Serialize)]
pub(super) struct Threads {
    workload: String,
    cores: u32,
    gomaxprocs: u32,
    period: i64,
    /// For each period. None without a limit.
    quota: Option<i64>,
    /// When the quota is refilled.
    refills: BTreeSet<i64>,
    frames: Vec<Frame>,
    #[serde(skip)]
    window: [Time; 2],
}

/// Until the recording is finished, an operation is its name in the simulator.
#[derive(Serialize)]
struct Frame {
    at: i64,
    quota_left: Option<i64>,
    threads: Vec<Thread>,
    /// The cores on which another container runs.
    neighbours: Vec<u32>,
    runnable: usize,
    /// The operations of some of those.
    in_line: Vec<Option<usize>>,
}

#[derive(Serialize)]
struct Thread {
    number: u32,
    core: u32,
    state: &'static str,
    /// Whether it runs one of the program's goroutines, and not the Go runtime.
    has_goroutine: bool,
    operation: Option<usize>,
}

impl Threads {
    pub(super) fn new(model: &Model, workload: String, window: [Time; 2]) -> Result<Self> {
        let cpu = model.workloads.iter().find(|it| it.name == workload).and_then(|it| it.cpu);
        let cpu =
            cpu.ok_or_else(|| Diagnostic::error(format!("there is no workload `{workload}` with a CPU table")))?;
        Ok(Self {
            workload,
            cores: cpu.node_cores,
            gomaxprocs: cpu.procs(),
            period: length(cpu.period),
            quota: cpu.quota().map(length),
            refills: BTreeSet::new(),
            frames: Vec::new(),
            window,
        })
    }

    pub(super) fn times(&self) -> Vec<Time> {
        let [from, to] = self.window;
        (0..FRAMES).map(|frame| from + (to - from) / FRAMES * frame).collect()
    }

    pub(super) fn add(&mut self, snapshot: &Snapshot, seen: &mut HashSet<u32>) {
        let Some(container) = snapshot.containers.iter().find(|it| it.workload == Some(&self.workload)) else { return };
        let Some(glance) = container.glance(snapshot.at) else { return };
        if self.frames.is_empty() {
            // A change may have resized the container since the start.
            self.quota = container.cpu.quota().map(length);
            self.gomaxprocs = glance.gomaxprocs;
        }
        let mut cast = |name: u32| {
            seen.insert(name);
            name as usize
        };
        let threads = glance.threads.iter().map(|thread| Thread {
            number: thread.number,
            core: thread.cpu,
            state: match thread.activity {
                Activity::Running => "running",
                Activity::Throttled => "throttled",
                Activity::Waiting => "waiting",
            },
            has_goroutine: thread.owner.is_some(),
            operation: thread.owner.map(&mut cast),
        });
        self.refills.extend(glance.quota.map(|(_, at)| at).filter(|&at| at <= self.window[1]).map(micros));
        self.frames.push(Frame {
            at: micros(snapshot.at),
            quota_left: glance.quota.map(|(left, _)| length(left)),
            threads: threads.collect(),
            neighbours: glance.neighbours,
            runnable: glance.runnable.len(),
            in_line: glance.runnable.iter().take(MOST_RUNNABLE).map(|&name| Some(cast(name))).collect(),
        });
    }

    pub(super) fn finish(&mut self, cast: &Cast) {
        for frame in &mut self.frames {
            for operation in frame.threads.iter_mut().map(|thread| &mut thread.operation).chain(&mut frame.in_line) {
                *operation = operation.and_then(|name| cast.find(name as u32, frame.at));
            }
            frame.in_line.sort_by_key(|operation| operation.map(|index| cast.operations[index].arrived));
        }
    }
}

fn length(time: Nanos) -> i64 {
    micros(Time::ZERO + time)
}
