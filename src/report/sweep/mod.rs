//! The report of `sweep`.

mod rows;

use indexmap::{IndexMap, IndexSet};
pub use rows::{Rows, csv_line};

use super::figure::{self, curve, show, with_margin};
use super::plot::{Axis, Cell, HeatMap, Lines, Panel, Unit, colour};
use super::{Plot, Report, Table, Tone};
use crate::source::listed;
use crate::study::Figure;
use crate::study::common_notes;
use crate::study::sweep::Point;
use crate::units::{counted, number};

/// A table has room for this many tasks.
const SHOWN_TASKS: usize = 3;
const PLOTTED_TASKS: usize = 4;

fn headings(outline: &Point, of_key: impl Fn(&str) -> String, of_p99: impl Fn(&str) -> String) -> Vec<String> {
    let tasks = outline.tasks.keys().take(SHOWN_TASKS).flat_map(|task| [of_p99(task), "failed".into()]);
    outline
        .values
        .keys()
        .map(|key| of_key(key))
        .chain(["objectives".into()])
        .chain(tasks)
        .chain(["first missed".into()])
        .collect()
}

fn cells(point: &Point) -> Vec<String> {
    let of_task = |task: &String| {
        let failed = point.sample(task, Figure::FailedShare).mean;
        [with_margin(Figure::P99Ms, point.sample(task, Figure::P99Ms)), show(Figure::FailedShare, failed)]
    };
    let tasks = point.tasks.keys().take(SHOWN_TASKS).flat_map(of_task);
    let values = point.values.values().cloned().chain([figure::verdict(point.runs_missed, point.runs)]);
    values.chain(tasks).chain([point.missed.first().cloned().unwrap_or_default()]).collect()
}

/// The conclusion, the table and the plots.
pub fn report(points: &[Point], with_plots: bool) -> Report {
    let mut report = conclusion(points);
    let Some(first) = points.first() else { return report };
    if with_plots {
        plots(points, first).into_iter().for_each(|plot| _ = report.plot(plot));
    }
    let mut table = Table::new(headings(first, str::to_string, |task| format!("{task} p99")));
    for point in points {
        table.toned_row(if point.runs_missed > 0 { Tone::Bad } else { Tone::Plain }, cells(point));
    }
    report.table(table);
    report
}

/// What follows the rows in a terminal.
pub fn conclusion(points: &[Point]) -> Report {
    let mut report = Report::new("Sweep");
    let met: Vec<_> = points.iter().filter(|point| point.runs_missed == 0).collect();
    let grid = points.first().map(|first| first.place.points).filter(|&grid| points.len() < grid);
    let tone = if met.is_empty() { Tone::Bad } else { grid.map_or(Tone::Good, |_| Tone::Doubtful) };
    report.unused_input(&common_notes(points.iter().map(|point| &point.unused_input))).verdict(
        tone,
        format!("Every objective is met at {} of {}", number(met.len() as f64), counted(points.len() as f64, "point")),
    );
    let Some(first) = points.first() else { return report };
    let doubtful = points.iter().filter(|point| (1..point.runs).contains(&point.runs_missed)).count();
    let method = points.iter().find(|point| point.stopped.is_none()).map(|whole| match whole.runs {
        1 => "With only one run of each point, a difference may be noise. Use `--runs 5`.".into(),
        runs => format!(
            "Each figure is the mean of {runs} runs on the same seeds, and ± is its 95% confidence interval. Latency \
             is that of the operations that succeeded."
        ),
    });
    let stops: Vec<_> = points.iter().filter_map(|point| point.stopped.as_ref()).collect();
    let stopped = stops.first().map(|why| {
        let count = counted(stops.len() as f64, "point");
        format!("At {count}, a run stopped early, and later seeds were left out. At the first such point, {why}.")
    });
    let hidden = first.tasks.len().saturating_sub(SHOWN_TASKS);
    let notes = [
        grid.map(|grid| format!("Only {} of the grid's {grid} points were run.", points.len())),
        best(&met),
        (doubtful > 0).then(|| format!("At {}, the verdict depends on the seed.", counted(doubtful as f64, "point"))),
        stopped,
        method,
        (hidden > 0).then(|| {
            format!(
                "The table leaves out {}. Choose tasks with `--task`, or get them all with `-o csv`.",
                counted(hidden as f64, "task")
            )
        }),
    ];
    report.list(notes.into_iter().flatten());
    report
}

/// The point with the lowest p99 of the first task, and how many cannot be told from it.
fn best(met: &[&Point]) -> Option<String> {
    let task = met.first().filter(|_| met.len() > 1)?.tasks.keys().next()?;
    let intervals = || met.iter().filter_map(|point| Some((point, point.sample(task, Figure::P99Ms).interval()?)));
    let (best, (_, high)) = intervals().min_by(|(_, a), (_, b)| (a.0 + a.1).total_cmp(&(b.0 + b.1)))?;
    let rivals = intervals().filter(|(_, (low, _))| *low <= high).count() - 1;
    let place = listed(best.values.iter().map(|(key, value)| format!("`{key}={value}`")))?;
    let doubt = match rivals {
        0 => "and by more than noise".into(),
        _ => format!("but noise could explain its lead over {}", counted(rivals as f64, "other point")),
    };
    Some(format!("Among those points, the p99 of {task} is lowest at {place}, {doubt}."))
}

/// The last key runs across. Each combination of the others is a curve, and a row of a heat map.
fn plots(points: &[Point], first: &Point) -> Vec<Plot> {
    let keys: Vec<_> = first.values.keys().map(String::as_str).collect();
    let Some((across, others)) = keys.split_last() else { return Vec::new() };
    let (mut columns, mut rows) = (IndexSet::new(), IndexMap::<String, Vec<(usize, &Point)>>::new());
    for point in points {
        let values: Vec<_> = point.values.values().map(String::as_str).collect();
        let column = columns.insert_full(values[others.len()]).0;
        rows.entry(values[..others.len()].join(", ")).or_default().push((column, point));
    }
    let grid = Grid { across, down: others.join(", "), columns: columns.into_iter().collect(), rows };
    let mut plots = Vec::new();
    for figure in [Figure::P99Ms, Figure::FailedShare] {
        let has_any = |task: &&String| points.iter().any(|point| point.sample(task, figure).mean > Some(0.0));
        let tasks: Vec<_> = first.tasks.keys().filter(has_any).take(PLOTTED_TASKS).collect();
        if grid.rows.len() <= colour::LINES.len() && !tasks.is_empty() {
            plots.push(grid.curves(figure, &tasks));
        }
        plots.extend(tasks.iter().filter(|_| !others.is_empty()).map(|task| grid.heat_map(figure, task)));
    }
    plots
}

struct Grid<'a> {
    across: &'a str,
    down: String,
    columns: Vec<&'a str>,
    /// By label: points and their columns.
    rows: IndexMap<String, Vec<(usize, &'a Point)>>,
}

impl Grid<'_> {
    fn curves(&self, figure: Figure, tasks: &[&String]) -> Plot {
        let panel = |task: &&String| {
            let series = self.rows.iter().map(|(label, points)| {
                curve(label, points.iter().map(|&(column, point)| (column as f64, point.sample(task, figure))))
            });
            Panel { title: task.to_string(), series: series.collect(), marks: Vec::new() }
        };
        let (name, y) = (figure::name(figure), Axis::new(figure::name(figure), figure::unit(figure)));
        let by = if self.down.is_empty() { String::new() } else { format!(", by {}", self.down) };
        Lines {
            title: format!("{name} with 95% intervals{by}"),
            x: Axis::categories(self.across, self.columns.iter().copied()),
            y: if figure::unit(figure) == Unit::Millis { y.log() } else { y },
            panels: tasks.iter().map(panel).collect(),
        }
        .draw(name)
    }

    fn heat_map(&self, figure: Figure, task: &str) -> Plot {
        let row = |(label, points): (&String, &Vec<(usize, &Point)>)| {
            let mut cells = vec![None; self.columns.len()];
            for &(column, point) in points {
                let cell = |value| Cell { value, text: show(figure, value), marked: point.runs_missed > 0 };
                cells[column] = point.sample(task, figure).mean.map(cell);
            }
            (label.clone(), cells)
        };
        HeatMap {
            title: format!("{task}: {}", figure::name(figure)),
            x_label: self.across.into(),
            y_label: self.down.clone(),
            unit: figure::unit(figure),
            columns: self.columns.iter().map(|&column| column.into()).collect(),
            rows: self.rows.iter().map(row).collect(),
            marked: "an objective is missed".into(),
            mark_is_good: false,
        }
        .draw(&format!("{}-{task}", figure::name(figure)))
    }
}
