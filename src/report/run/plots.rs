//! The plots of a run. Each shows the few tasks, levels or flows that matter most, and its title says so.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::ranking;
use crate::engine::{Nanos, Time};
use crate::measure::sli::SliKey;
use crate::measure::{Cause, Causes, CpuTimeline, Flow, LevelPoint, MemoryPoint, Outcome, TaskPoint, Timelines};
use crate::report::Plot;
use crate::report::figure::{tail, tails};
use crate::report::format::cause_name;
use crate::report::format::server_name;
use crate::report::plot::{
    Axis, Bar, Bars, Colour, Lines, Mark, Panel, Series, Span, Stroke, Track, Tracks, Unit, colour,
};
use crate::scenario::{Action, ContainerRef, Model, Role, Step, Task};
use crate::units::{counted, millis, number, percent, seconds};

const MOST_PANELS: usize = 4;
const MOST_CURVES: usize = 7;
const MOST_BARS: usize = 8;
const MOST_FLOWS: usize = 16;

/// The plots that have something to show, from a run that recorded them. There is always at least one.
pub fn all(model: &Model, outcome: &Outcome) -> Vec<Plot> {
    let mut tasks = ranking::tasks(outcome, MOST_PANELS);
    tasks.retain(|&name| outcome.tasks[name].started.0 > 0.0);
    let mut levels = ranking::levels(outcome, MOST_PANELS);
    levels.retain(|&name| outcome.levels[name].limit_seats.is_some());
    let containers = outcome.detail.cpu_timelines.iter().filter(|(_, timeline)| !timeline.spans.is_empty());
    let (throttled, unthrottled): (Vec<_>, Vec<_>) =
        containers.partition(|(_, timeline)| timeline.spans.iter().any(|span| span.throttled));
    let mut cpus = throttled
        .iter()
        .chain(&unthrottled)
        .take(MOST_PANELS)
        .map(|&(&of, timeline)| cpu(model, outcome, of, timeline));

    let mut plots = vec![breakdown(outcome, &tasks)];
    plots.extend(cpus.by_ref().take(throttled.len()));
    if !tasks.is_empty() {
        plots.extend([latency(model, outcome, &tasks), distribution(outcome, &tasks)]);
    }
    plots.extend(failures(outcome, &tasks));
    plots.extend(memory(outcome));
    plots.extend([seats, queues, rejections].iter().filter_map(|plot| plot(outcome, &levels)));
    plots.extend(ranking::levels(outcome, 0).iter().filter_map(|level| flows(level, &outcome.detail.flows)).take(2));
    plots.extend(cpus);
    plots
}

/// A title that admits to what was left out.
fn title(subject: &str, most: usize, of: usize, nouns: &str) -> String {
    if of > most { format!("{subject}: the {most} worst of {} {nouns}", number(of as f64)) } else { subject.into() }
}

fn time_axis() -> Axis {
    Axis::new("simulated time", Unit::Seconds)
}

/// Each bin's figure at its middle.
fn over_time<P>(step: Nanos, name: &str, bins: &[P], figure: impl Fn(&P) -> f64) -> Series {
    Series::new(name, bins.iter().enumerate().map(|(bin, point)| ((bin as f64 + 0.5) * step.as_secs(), figure(point))))
}

/// What a cause is in the client is strong, and the same in the apiserver is pale.
fn cause_colour(cause: Cause) -> Colour {
    let pale = |strong| colour::blend(strong, colour::WHITE, 0.6);
    match cause {
        Cause::Cpu => colour::BLUE,
        Cause::RunQueue => colour::GREEN,
        Cause::CfsThrottled => colour::RED,
        Cause::Wait => colour::GREY,
        Cause::ServerCpu => pale(colour::BLUE),
        Cause::ServerRunQueue => pale(colour::GREEN),
        Cause::ServerCfsThrottled => pale(colour::RED),
        Cause::ServerWait => pale(colour::GREY),
        Cause::WorkerQueue => colour::INDIGO,
        Cause::ClientLimiter => colour::YELLOW,
        Cause::ApfQueue => colour::ORANGE,
        Cause::RetryBackoff => colour::PINK,
        Cause::ServerWebhook => colour::SKY,
        Cause::Refusal => pale(colour::ORANGE),
        Cause::Transfer => pale(colour::INDIGO),
    }
}

fn breakdown(outcome: &Outcome, tasks: &[&str]) -> Plot {
    let bar = |label: &str, which: &str, causes: &Causes| {
        let total: f64 = causes.values().sum();
        let parts = causes.iter().map(|(&cause, &ms)| (cause as usize, ms / total)).filter(|(_, share)| *share > 0.002);
        Bar { label: label.into(), parts: parts.collect(), note: format!("{which} {}", millis(total)), interval: None }
    };
    let mut bars = Vec::new();
    for &name in tasks.iter().take(MOST_BARS) {
        let task = &outcome.tasks[name];
        let kinds = [("mean", &task.causes()), ("slowest 1%", &task.slowest_ms), ("failed", &task.failed_ms)];
        let labels = std::iter::once(name).chain(std::iter::repeat(""));
        let known = kinds.into_iter().filter(|(_, causes)| !causes.is_empty());
        bars.extend(labels.zip(known).map(|(label, (which, causes))| bar(label, which, causes)));
    }
    Bars {
        title: title("Where the time went", MOST_BARS, tasks.len(), "tasks"),
        axis: Axis::new("share of an operation's latency", Unit::Percent),
        legend: Cause::ALL.map(|cause| (cause_name(cause).into(), cause_colour(cause))).into(),
        bars,
    }
    .draw("breakdown")
}

fn latency(model: &Model, outcome: &Outcome, tasks: &[&str]) -> Plot {
    let step = outcome.detail.timelines.task_step;
    let panel = |&name: &&str| {
        let bins = outcome.detail.timelines.tasks.get(name)?;
        let series = vec![
            over_time(step, "p50", bins, |bin| bin.p50_ms.unwrap_or(f64::NAN)),
            over_time(step, "p99", bins, |bin| bin.p99_ms.unwrap_or(f64::NAN)),
        ];
        let threshold = model.tasks.iter().find(|task| task.name == name).and_then(|task| threshold(model, task));
        let title = threshold.map_or(name.into(), |(what, ms)| format!("{name} ({what} {})", millis(ms)));
        Some(Panel { title, series, marks: threshold.iter().map(|&(_, ms)| Mark::Y(ms, String::new())).collect() })
    };
    Lines {
        title: title("Latency of successful operations, by time of arrival", MOST_PANELS, tasks.len(), "tasks"),
        x: time_axis(),
        y: Axis::new("latency", Unit::Millis).log(),
        panels: tasks.iter().take(MOST_PANELS).filter_map(panel).collect(),
    }
    .draw("latency")
}

/// What a task's p99 is held to, in milliseconds: its own objective, or the SLO if it is one API call.
fn threshold(model: &Model, task: &Task) -> Option<(&'static str, f64)> {
    if let Some(p99) = task.objective?.p99 {
        return Some(("p99 objective", p99.as_millis()));
    }
    let Role::Steps(job) = &task.role else { return None };
    let [Step { action: Action::Api(call), times: 1, .. }] = &job.steps[..] else { return None };
    let call = SliKey::of(&call.info_at(0))?;
    Some(("SLO threshold", call.threshold(&model.slo).as_millis()))
}

fn distribution(outcome: &Outcome, tasks: &[&str]) -> Plot {
    let curve = |&name: &&str| {
        let quantiles = outcome.detail.distributions.get(name)?.iter().filter(|(q, _)| *q <= 0.9999);
        Some(tail(name, quantiles))
    };
    let series = tasks.iter().take(MOST_CURVES).filter_map(curve).collect();
    let title = title("Latency distribution", MOST_CURVES, tasks.len(), "tasks");
    tails(title, [(String::new(), series)]).draw("distribution")
}

fn failures(outcome: &Outcome, tasks: &[&str]) -> Option<Plot> {
    let step = outcome.detail.timelines.task_step;
    let failing: Vec<_> = tasks.iter().copied().filter(|&name| outcome.tasks[name].failed() > 0.0).collect();
    let failed = |bin: &TaskPoint| bin.failed as f64 / step.as_secs();
    let panel = |&name: &&str| {
        let series = over_time(step, "", outcome.detail.timelines.tasks.get(name)?, failed);
        Some(Panel {
            title: name.into(),
            series: vec![series.stroke(Stroke::Area).colour(colour::RED)],
            marks: Vec::new(),
        })
    };
    let lines = Lines {
        title: title("Failures, by time of arrival", MOST_PANELS, failing.len(), "tasks"),
        x: time_axis(),
        y: Axis::new("failures a second", Unit::Number),
        panels: failing.iter().take(MOST_PANELS).filter_map(panel).collect(),
    };
    (!failing.is_empty()).then(|| lines.draw("failures"))
}

fn memory(outcome: &Outcome) -> Option<Plot> {
    let Timelines { step, memory, .. } = &outcome.detail.timelines;
    let limit = outcome.apiserver.memory.memory_limit_bytes.map(|limit| Mark::Y(limit.0, "limit".into()));
    let panel = |(index, bins): (usize, &Vec<MemoryPoint>)| Panel {
        title: if memory.len() > 1 { format!("instance {index}") } else { String::new() },
        series: vec![
            over_time(*step, "resident", bins, |bin| bin.resident).stroke(Stroke::Area).colour(colour::SKY),
            over_time(*step, "live heap", bins, |bin| bin.live).colour(colour::BLUE),
        ],
        marks: limit.iter().cloned().collect(),
    };
    let lines = Lines {
        title: "The apiserver's memory".into(),
        x: time_axis(),
        y: Axis::new("memory", Unit::Bytes),
        panels: memory.iter().enumerate().take(MOST_PANELS).map(panel).collect(),
    };
    outcome.tasks.values().any(|task| task.attempts.0 > 0.0).then(|| lines.draw("memory"))
}

/// A panel for each level to which `series` gives any.
fn by_level(
    outcome: &Outcome,
    levels: &[&str],
    [subject, y]: [&str; 2],
    series: impl Fn(&[LevelPoint]) -> Vec<Series>,
) -> Option<Lines> {
    let panel = |&level: &&str| {
        let series = series(outcome.detail.timelines.levels.get(level)?);
        (!series.is_empty()).then(|| Panel { title: level.into(), series, marks: Vec::new() })
    };
    let mut panels: Vec<_> = levels.iter().filter_map(panel).collect();
    let title = title(subject, MOST_PANELS, panels.len(), "levels");
    panels.truncate(MOST_PANELS);
    let y = if outcome.apiserver.instances.len() > 1 { format!("{y}, all apiservers") } else { y.into() };
    (!panels.is_empty()).then(|| Lines { title, x: time_axis(), y: Axis::new(y, Unit::Number), panels })
}

fn seats(outcome: &Outcome, levels: &[&str]) -> Option<Plot> {
    let Timelines { step, levels: timelines, .. } = &outcome.detail.timelines;
    // A long queue's demand would flatten the rest of a linear scale.
    let mut shown = levels.iter().take(MOST_PANELS).filter_map(|&level| timelines.get(level)).flatten();
    let log = shown.any(|bin| bin.demand_seats > 5.0 * bin.limit_seats.max(bin.nominal_seats).max(1.0));
    let label = if log { "seats (log scale)" } else { "seats" };
    let lines = by_level(outcome, levels, ["Seats by priority level", label], |bins| {
        let curve = |name, seats: fn(&LevelPoint) -> f64| {
            over_time(*step, name, bins, |bin| if log && seats(bin) < 1.0 { 0.0 } else { seats(bin) })
        };
        vec![
            curve("in use", |bin| bin.seats_in_use).stroke(Stroke::Area).colour(colour::BLUE),
            curve("demand: in use and queued", |bin| bin.demand_seats).colour(colour::ORANGE),
            curve("current limit", |bin| bin.limit_seats).colour(colour::INK),
            curve("nominal", |bin| bin.nominal_seats).stroke(Stroke::Dashed).colour(colour::GREEN),
        ]
    })?;
    Some(if log { Lines { y: lines.y.log(), ..lines } } else { lines }.draw("seats"))
}

fn queues(outcome: &Outcome, levels: &[&str]) -> Option<Plot> {
    let step = outcome.detail.timelines.step;
    by_level(outcome, levels, ["Queue lengths by priority level", "requests waiting"], |bins| {
        let waiting = || over_time(step, "", bins, |bin| bin.waiting).stroke(Stroke::Area).colour(colour::ORANGE);
        bins.iter().any(|bin| bin.waiting >= 0.01).then(waiting).into_iter().collect()
    })
    .map(|lines| lines.draw("queues"))
}

fn rejections(outcome: &Outcome, levels: &[&str]) -> Option<Plot> {
    let step = outcome.detail.timelines.step;
    by_level(outcome, levels, ["429s by reason", "429s a second"], |bins| {
        let reason = |(index, colour): (usize, Colour)| {
            let of = |bin: &LevelPoint| super::by_reason(&bin.rejected)[index];
            let (name, _) = bins.iter().map(of).find(|(_, count)| *count > 0.0)?;
            Some(over_time(step, name, bins, |bin| of(bin).1 / step.as_secs()).colour(colour))
        };
        [colour::RED, colour::BLUE, colour::GREEN].into_iter().enumerate().filter_map(reason).collect()
    })
    .map(|lines| lines.draw("rejections"))
}

/// Shuffle sharding, for a level that has several flows to keep apart.
fn flows(level: &str, all: &[Flow]) -> Option<Plot> {
    let mut flows: Vec<_> = all.iter().filter(|flow| flow.level == level && !flow.hand.is_empty()).collect();
    flows.sort_by_key(|flow| Reverse(flow.attempts));
    let [busiest, _, ..] = flows[..] else { return None };
    let shown = &flows[..flows.len().min(MOST_FLOWS)];
    let mut holders = BTreeMap::new();
    flows.iter().flat_map(|flow| &flow.hand).for_each(|queue| *holders.entry(queue).or_insert(0) += 1);
    let track = |flow: &&Flow| {
        let span = |queue: &u32| {
            let kind = if holders[queue] == 1 { 0 } else { 1 + usize::from(busiest.hand.contains(queue)) };
            Span { from: f64::from(*queue) - 0.45, to: f64::from(*queue) + 0.45, kind }
        };
        let name = if flow.distinguisher.is_empty() { &flow.schema } else { &flow.distinguisher };
        Track {
            label: name.trim_start_matches("system:serviceaccount:").into(),
            spans: flow.hand.iter().map(span).collect(),
        }
    };
    let kinds = [("not shared", colour::BLUE), ("shared", colour::SKY), ("shared with the busiest flow", colour::RED)];
    let which = if flows.len() > shown.len() { format!("the {MOST_FLOWS} busiest of ") } else { String::new() };
    let tracks = Tracks {
        title: format!("Queues of {which}{} in {level}", counted(flows.len() as f64, "flow")),
        axis: Axis::new(format!("queue, of {}", busiest.queues), Unit::Number),
        range: (-0.5, f64::from(flows.iter().map(|flow| flow.queues).max()?) - 0.5),
        legend: kinds.map(|(name, colour)| (name.into(), colour)).into(),
        tracks: shown.iter().map(track).collect(),
        rules: Vec::new(),
    };
    Some(tracks.draw(&format!("flows-{level}")))
}

fn cpu(model: &Model, outcome: &Outcome, of: ContainerRef, timeline: &CpuTimeline) -> Plot {
    let (name, container) = match of {
        ContainerRef::Workload(id) => (model.workloads[id].name.as_str(), outcome.workloads[id].cpu),
        ContainerRef::Apiserver => (server_name(outcome), outcome.apiserver.cpu),
    };
    let procs = container.gomaxprocs.map_or(0.0, |procs| procs.0);
    let count = timeline.spans.iter().map(|span| span.cpu + 1).fold(procs.min(64.0) as u32, u32::max);
    let mut tracks: Vec<_> = (0..count).map(|cpu| Track { label: format!("CPU {cpu}"), spans: Vec::new() }).collect();
    let offset = |time: Time| (time - timeline.from).as_millis();
    for span in &timeline.spans {
        tracks[span.cpu as usize].spans.push(Span {
            from: offset(span.from),
            to: offset(span.to),
            kind: span.throttled.into(),
        });
    }
    let (procs, since) = (number(procs), seconds(timeline.from.as_secs()));
    let (title, about_rules, rules) = match container.limit_cores.map(|cores| counted(cores, "core")) {
        None => (format!("{name}: no limit, GOMAXPROCS {procs}"), "", &[][..]),
        Some(limit) => {
            let throttled = percent(container.throttled_share());
            let title = format!("{name}: limit {limit}, GOMAXPROCS {procs}, throttled in {throttled} of periods");
            (title, ". Each vertical line starts a CFS period", &timeline.boundaries[..])
        }
    };
    let kinds = [("running", colour::BLUE), ("throttled", colour::RED), ("idle", colour::GRID)];
    Tracks {
        title,
        axis: Axis::new(format!("time since {since}, in a busy stretch{about_rules}"), Unit::Millis),
        range: (0.0, offset(timeline.to)),
        legend: kinds.map(|(name, colour)| (name.into(), colour)).into(),
        tracks,
        rules: rules.iter().copied().map(offset).collect(),
    }
    .draw(&format!("cpu-{name}"))
}
