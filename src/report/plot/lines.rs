//! Curves, in one panel or in several above one another.

use plotters::style::FontStyle;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::canvas::{
    Canvas, Colour, LINE, Legend, MARGIN, Point, Swatch, at_each_width, colour, figure, fit, fit_apart, text_width,
};
use crate::report::Plot;

/// Panels share the `x` scale and the legend, in which a name keeps its colour. Each has its own `y` scale.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub panels: Vec<Panel>,
}

#[derive(Clone, Debug, Default)]
pub struct Panel {
    /// May be empty.
    pub title: String,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
}

/// A labelled line across a panel, such as a threshold.
#[derive(Clone, Debug)]
pub enum Mark {
    X(f64, String),
    Y(f64, String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stroke {
    #[default]
    Solid,
    Dashed,
    /// A line with a dot at each point.
    Dots,
    /// Shaded down to the axis.
    Area,
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    band: Vec<(f64, f64, f64)>,
    stroke: Stroke,
    colour: Option<Colour>,
}

impl Series {
    /// A `y` of NaN leaves a gap, and an infinite one is drawn at the top.
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { name: name.into(), points: points.into_iter().collect(), ..Self::default() }
    }

    pub fn stroke(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }

    /// Instead of the palette's next.
    pub fn colour(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }

    /// Shades from `low` to `high` at each `x`, as for a confidence interval.
    pub fn band(self, band: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        Self { band: band.into_iter().filter(|(x, low, high)| !(x + low + high).is_nan()).collect(), ..self }
    }

    /// Whether one of its dots lies on one of `other`.
    fn covers(&self, other: &Self, x: &Scale, y: &Scale) -> bool {
        let meet = |(a, b): (&(f64, f64), &(f64, f64))| {
            (a.1 + b.1).is_finite() && x.pixel(a.0) == x.pixel(b.0) && y.pixel(a.1).abs_diff(y.pixel(b.1)) < 2
        };
        self.stroke == Stroke::Dots && self.points.iter().zip(&other.points).any(meet)
    }

    /// It is drawn wider for each later curve that `covers` it, so that it shows from under them.
    fn draw(&self, canvas: &Canvas, x: &Scale, y: &Scale, colour: Colour, covers: u32) {
        let place = |at: f64, value: f64| (x.pixel(at), y.pixel(value));
        if !self.band.is_empty() {
            let lows = self.band.iter().map(|&(at, low, _)| place(at, low));
            canvas.shade(lows.chain(self.band.iter().rev().map(|&(at, _, high)| place(at, high))).collect(), colour);
        }
        for run in self.points.split(|(at, value)| at.is_nan() || value.is_nan()).filter(|run| !run.is_empty()) {
            let points: Vec<Point> = run.iter().map(|&(at, value)| place(at, value)).collect();
            if self.stroke == Stroke::Dots || points.len() == 1 {
                points.iter().for_each(|&point| {
                    canvas.dot(point, if self.stroke == Stroke::Dots { 4 + 2 * covers } else { 3 }, colour)
                });
            }
            let points = corners(&points);
            match self.stroke {
                Stroke::Dashed => canvas.dashes(&points, colour, 2),
                Stroke::Solid | Stroke::Dots => canvas.line(&points, colour, 2 + 3 * covers),
                Stroke::Area => {
                    let floor = [points[points.len() - 1], points[0]].map(|(at, _)| (at, y.pixels.0));
                    canvas.shade([&points[..], &floor].concat(), colour);
                    canvas.line(&points, colour, 1);
                }
            }
        }
    }
}

/// The same line without the points inside its level stretches.
fn corners(points: &[Point]) -> Vec<Point> {
    let is_level =
        |at: usize| at > 0 && points.get(at - 1..=at + 1).is_some_and(|p| p[0].1 == p[1].1 && p[1].1 == p[2].1);
    (0..points.len()).filter(|&at| !is_level(at)).map(|at| points[at]).collect()
}

const LEFT: i32 = 66;
const PANEL_HEADING: i32 = LINE + 14;

impl Lines {
    pub fn draw(&self, name: &str) -> Plot {
        at_each_width(name, |width| self.svg(width))
    }

    fn svg(&self, width: i32) -> String {
        let empty = [Panel::default()];
        let panels = if self.panels.is_empty() { &empty } else { &self.panels[..] };
        let titles = fit_apart(panels.iter().map(|panel| &panel.title), width - 4 * MARGIN);
        // A panel's title stands beside the name of its axis, or above it where both do not fit.
        let crowded = titles.iter().any(|title| text_width(title) + text_width(&self.y.label) > width - 6 * MARGIN);
        let title_rise = if crowded { LINE } else { 0 };
        let heading = PANEL_HEADING + title_rise;
        let pitch = heading + [220, 130, 100].get(panels.len() - 1).unwrap_or(&84);
        let height = pitch * panels.len() as i32;
        let legend = self.legend();
        let xs = panels.iter().flat_map(|panel| panel.extent().map(|(x, _)| x));
        let x = self.x.scale(xs, (LEFT, width - 2 * MARGIN), Scale::ACROSS);
        let named = legend.iter().filter(|(name, ..)| !name.is_empty()).cloned().collect();
        figure(&self.title, &named, (width, height + Scale::labels_height(&self.x.label, width)), |canvas| {
            for (row, panel) in (0..).zip(panels) {
                let top = pitch * row + heading;
                let place = (x.pixels.1, top - 15 - title_rise);
                canvas.write(&titles[row as usize], place, HPos::Right, colour::INK, FontStyle::Bold);
                self.draw_panel(canvas, panel, &x, (top, pitch * (row + 1)), &legend);
            }
            x.label_below(canvas, height, &self.x.label);
        })
    }

    /// Past the palette's last colour, it starts again with dashes.
    fn legend(&self) -> Legend {
        let mut legend = Legend::new();
        for series in self.panels.iter().flat_map(|panel| &panel.series) {
            if legend.iter().all(|(name, ..)| *name != series.name) {
                let (round, next) = (legend.len() / colour::LINES.len(), legend.len() % colour::LINES.len());
                let swatch = match series.stroke {
                    Stroke::Area => Swatch::Shade,
                    stroke if stroke == Stroke::Dashed || round % 2 == 1 => Swatch::Dashes,
                    _ => Swatch::Line,
                };
                legend.push((series.name.clone(), series.colour.unwrap_or(colour::LINES[next]), swatch));
            }
        }
        legend
    }

    fn draw_panel(&self, canvas: &Canvas, panel: &Panel, x: &Scale, (top, bottom): (i32, i32), legend: &Legend) {
        // Headroom keeps the highest line clear of the heading.
        let ys = panel.extent().flat_map(|(_, y)| [y * 1.08, y]).chain([0.0]);
        let y = self.y.scale(ys, (bottom, top), 24);
        let right = x.pixels.1;
        canvas.text(&fit(&self.y.label, right), (MARGIN, top - 15), HPos::Left, colour::INK);
        x.grid(canvas, top, bottom);
        for (tick, text) in &y.ticks {
            let at = y.pixel(*tick);
            canvas.line(&[(LEFT, at), (right, at)], colour::GRID, 1);
            canvas.text(&fit(text, LEFT - 6), (LEFT - 6, at), HPos::Right, colour::GREY);
        }
        canvas.line(&[(LEFT, top), (LEFT, bottom), (right, bottom)], colour::GREY, 1);
        for (index, series) in panel.series.iter().enumerate() {
            let (_, colour, swatch) = legend.iter().find(|(name, ..)| *name == series.name).expect("it has every name");
            let stroke = if *swatch == Swatch::Dashes { Stroke::Dashed } else { series.stroke };
            let covers = panel.series[index + 1..].iter().filter(|later| later.covers(series, x, &y)).count();
            series.clone().stroke(stroke).draw(canvas, x, &y, *colour, covers.min(3) as u32);
        }
        panel.marks.iter().for_each(|mark| mark.draw(canvas, x, &y));
        if panel.series.iter().flat_map(|series| &series.points).all(|(_, value)| value.is_nan()) {
            canvas.nothing((LEFT, top), (right, bottom));
        }
    }
}

impl Panel {
    /// Every place that must be on the scales. NaN stands for anywhere.
    fn extent(&self) -> impl Iterator<Item = (f64, f64)> {
        let points = self.series.iter().flat_map(|series| series.points.iter().copied());
        let bands = self.series.iter().flat_map(|series| series.band.iter().map(|&(x, _, high)| (x, high)));
        points.chain(bands).chain(self.marks.iter().map(|mark| match *mark {
            Mark::X(x, _) => (x, f64::NAN),
            Mark::Y(y, _) => (f64::NAN, y),
        }))
    }
}

impl Mark {
    /// Its label goes on the side that has room, and at the left, since tails and overloads are at the right.
    fn draw(&self, canvas: &Canvas, x: &Scale, y: &Scale) {
        let ((bottom, top), right) = (y.pixels, x.pixels.1);
        let (ends, place, align, label) = match self {
            Self::X(value, label) => {
                let at = x.pixel(*value);
                let (offset, align) = if at < canvas.width() / 2 { (5, HPos::Left) } else { (-5, HPos::Right) };
                ([(at, top), (at, bottom)], (at + offset, top + LINE / 2), align, label)
            }
            Self::Y(value, label) => {
                let at = y.pixel(*value);
                let offset = if at - top < LINE { 10 } else { -9 };
                ([(LEFT, at), (right, at)], (LEFT + 6, at + offset), HPos::Left, label)
            }
        };
        canvas.dashes(&ends, colour::GREY, 1);
        canvas.text(&fit(label, canvas.width() / 2 - 2 * MARGIN), place, align, colour::GREY);
    }
}
