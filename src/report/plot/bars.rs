//! Horizontal bars, whole or in parts.

use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::canvas::{
    Canvas, Colour, LINE, MARGIN, Swatch, at_each_width, colour, figure, fit, fit_apart, label_width, text_width,
};
use crate::report::Plot;

/// Bars start at 0, and go left if they are negative.
#[derive(Clone, Debug, Default)]
pub struct Bars {
    pub title: String,
    pub axis: Axis,
    /// What the parts of a bar can be. An entry that no bar uses, or with no name, is not shown.
    pub legend: Vec<(String, Colour)>,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Debug, Default)]
pub struct Bar {
    /// A bar without one is drawn close under the bar before it.
    pub label: String,
    /// End to end, each an index into the legend and a length.
    pub parts: Vec<(usize, f64)>,
    /// Drawn as a whisker.
    pub interval: Option<(f64, f64)>,
    /// Written to the right.
    pub note: String,
}

const THICKNESS: i32 = 20;

impl Bars {
    pub fn draw(&self, name: &str) -> Plot {
        at_each_width(name, |width| self.svg(width))
    }

    fn svg(&self, width: i32) -> String {
        let is_used = |kind: usize| self.bars.iter().flat_map(|bar| &bar.parts).any(|part| part.0 == kind);
        let shown = self.legend.iter().enumerate().filter(|(kind, (name, _))| is_used(*kind) && !name.is_empty());
        let legend = shown.map(|(_, (name, colour))| (name.clone(), *colour, Swatch::Box)).collect();
        let names = || self.bars.iter().map(|bar| &bar.label);
        // Labels that are too long for a column stand above their bars.
        let column = label_width(names(), width);
        let above = names().any(|label| text_width(label) > column);
        let labels = fit_apart(names(), width - 2 * MARGIN);
        let notes = label_width(self.bars.iter().map(|bar| &bar.note), width.max(480));
        let ends = self.bars.iter().flat_map(|bar| {
            let (low, high) = bar.interval.unwrap_or_default();
            [0.0, low, high, bar.parts.iter().map(|part| part.1).sum()]
        });
        let (left, right) = (MARGIN + if above { 0 } else { column + 8 }, width - MARGIN - notes.max(MARGIN) - 8);
        let x = self.axis.scale(ends, (left, right), Scale::ACROSS);
        let mut bottom = 0;
        let place = |bar: &Bar| {
            bottom += THICKNESS + if bar.label.is_empty() { 2 } else { 10 + LINE * i32::from(above) };
            bottom - THICKNESS / 2
        };
        let middles: Vec<_> = self.bars.iter().map(place).collect();
        let height = bottom.max(THICKNESS) + 6;
        figure(&self.title, &legend, (width, height + Scale::labels_height(&self.axis.label, width)), |canvas| {
            x.grid(canvas, 4, height);
            for ((y, bar), label) in middles.into_iter().zip(&self.bars).zip(&labels) {
                let (place, align) =
                    if above { ((left + 3, y - LINE), HPos::Left) } else { ((left - 8, y), HPos::Right) };
                canvas.text(label, place, align, colour::INK);
                self.draw_bar(canvas, bar, &x, y);
                canvas.text(&fit(&bar.note, notes), (right + 8, y), HPos::Left, colour::INK);
            }
            if self.bars.is_empty() {
                canvas.nothing((left, 4), (right, height));
            }
            canvas.line(&[(x.pixel(0.0), 4), (x.pixel(0.0), height)], colour::GREY, 1);
            x.label_below(canvas, height, &self.axis.label);
        })
    }

    /// A part that is wide enough bears its name, so that it need not be told by its colour.
    fn draw_bar(&self, canvas: &Canvas, bar: &Bar, x: &Scale, y: i32) {
        let mut end = 0.0;
        for &(kind, length) in bar.parts.iter().filter(|part| !part.1.is_nan()) {
            let (name, fill) = &self.legend[kind];
            let (from, to) = (x.pixel(end), x.pixel(end + length));
            end += length;
            canvas.rectangle((from.min(to), y - THICKNESS / 2), (from.max(to), y + THICKNESS / 2), *fill);
            if bar.interval.is_none() && text_width(name) < (to - from).abs() {
                canvas.text(name, ((from + to) / 2, y), HPos::Center, colour::on(*fill));
            }
        }
        if let Some((low, high)) = bar.interval.filter(|(low, high)| low < high) {
            let (low, high) = (x.pixel(low), x.pixel(high));
            let whisker = [(low, y - 4), (low, y + 4), (low, y), (high, y), (high, y - 4), (high, y + 4)];
            canvas.line(&whisker, colour::INK, 1);
        }
    }
}
