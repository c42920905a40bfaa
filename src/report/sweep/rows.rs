//! A sweep's points as lines that can be written one at a time.

use super::{SHOWN_TASKS, cells, headings};
use crate::report::format::csv_text;
use crate::source::printable;
use crate::study::sweep::Point;
use crate::study::{Dimension, Sample};

/// Room for a figure and its margin, such as `1.25min ±100%`.
const FIGURE_WIDTH: usize = 12;
/// Room for `<0.01%`.
const SHARE_WIDTH: usize = 6;
const GAP: &str = "  ";
/// Room for `MISSED 10/20`.
const VERDICT_WIDTH: usize = 12;

pub enum Rows {
    /// With the width of each column, which cannot wait for the last row.
    Text(Vec<usize>),
    Csv,
    JsonLines,
}

impl Rows {
    /// Any point will do as the `outline`.
    pub fn text(dimensions: &[Dimension], outline: &Point) -> Self {
        let values =
            dimensions.iter().map(|dimension| dimension.values.iter().map(|value| width(value)).max().unwrap_or(0));
        let figures = outline
            .tasks
            .keys()
            .take(SHOWN_TASKS)
            .flat_map(|task| [FIGURE_WIDTH.max(width(task).saturating_sub(SHARE_WIDTH + GAP.len())), SHARE_WIDTH]);
        let least = values.chain([VERDICT_WIDTH]).chain(figures).chain([0]);
        Self::Text(
            short_headings(outline).iter().zip(least).map(|(heading, least)| width(heading).max(least)).collect(),
        )
    }

    pub fn header(&self, outline: &Point) -> String {
        match self {
            Self::Text(widths) => task_line(outline, widths) + &padded(&short_headings(outline), widths),
            Self::Csv => csv_line(columns(outline).into_iter().map(|(name, _)| csv_text(&name).into_owned())),
            Self::JsonLines => String::new(),
        }
    }

    pub fn row(&self, point: &Point) -> String {
        match self {
            Self::Text(widths) => padded(&cells(point), widths),
            Self::Csv => csv_line(columns(point).into_iter().map(|(_, cell)| cell)),
            Self::JsonLines => serde_json::to_string(point).expect("a point has string keys") + "\n",
        }
    }
}

fn width(text: &str) -> usize {
    textwrap::core::display_width(&printable(text))
}

/// A terminal is narrow, so a key goes by its last part if that tells it apart, and tasks are named a line above.
fn short_headings(outline: &Point) -> Vec<String> {
    let short = |key: &str| {
        let last = key.rsplit('.').next().unwrap_or(key);
        let is_clear = last.starts_with(char::is_alphabetic)
            && outline.values.keys().filter(|key| key.ends_with(last)).count() == 1;
        if is_clear { last } else { key }.to_string()
    };
    headings(outline, short, |_| "p99".into())
}

/// Each task's name, over its two columns.
fn task_line(outline: &Point, widths: &[usize]) -> String {
    let (before, figures) = widths.split_at(outline.values.len() + 1);
    let spans =
        before.iter().copied().chain(figures.chunks_exact(2).map(|pair| pair[0] + GAP.len() + pair[1])).chain([0]);
    let blanks = |count| std::iter::repeat_n(String::new(), count);
    let names = blanks(before.len()).chain(outline.tasks.keys().take(SHOWN_TASKS).cloned()).chain(blanks(1));
    padded(&Vec::from_iter(names), &Vec::from_iter(spans))
}

/// The last column is prose, and the others are aligned to the right.
fn padded(cells: &[String], widths: &[usize]) -> String {
    let pad = |(column, (cell, room)): (usize, (&String, &usize))| {
        let spaces = if column + 1 < cells.len() { room.saturating_sub(width(cell)) } else { 0 };
        format!("{}{}{GAP}", " ".repeat(spaces), printable(cell))
    };
    cells.iter().zip(widths).enumerate().map(pad).collect::<String>().trim_end().to_string() + "\n"
}

pub fn csv_line(cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells).expect("memory takes any record");
    String::from_utf8(writer.into_inner().expect("memory needs no flush")).expect("the cells are text")
}

/// Each with its name. The keys come first, and what only `--merge` reads comes last.
fn columns(point: &Point) -> Vec<(String, String)> {
    let mut columns = vec![("point".into(), point.place.point.to_string())];
    columns.extend(point.values.iter().map(|(key, value)| (key.clone(), csv_text(value).into_owned())));
    columns.extend([
        ("runs".into(), point.runs.to_string()),
        ("runs_missed".into(), point.runs_missed.to_string()),
        ("missed".into(), csv_text(&point.missed.join("; ")).into_owned()),
    ]);
    let mut add = |name: String, Sample { mean, margin }: Sample| {
        let cell = |figure: Option<f64>| figure.map(|figure| figure.to_string()).unwrap_or_default();
        columns.extend([(name.clone(), cell(mean)), (name + "_margin", cell(margin))]);
    };
    for (task, figures) in &point.tasks {
        for (figure, &sample) in figures {
            add(format!("{task}.{}", serde_json::json!(figure).as_str().unwrap_or_default()), sample);
        }
    }
    add("apiserver_cores".into(), point.apiserver_cores);
    columns.extend([("points".into(), point.place.points.to_string()), ("sweep".into(), point.place.sweep.clone())]);
    columns.extend(
        point.throttlesim_version.iter().map(|version| ("throttlesim_version".into(), csv_text(version).into())),
    );
    columns
}
