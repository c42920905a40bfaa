//! Rows of coloured stretches along one axis, as in a Gantt chart.

use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::canvas::{Colour, LINE, MARGIN, Swatch, at_each_width, colour, figure, fit_apart, label_width};
use crate::report::Plot;

#[derive(Clone, Debug, Default)]
pub struct Tracks {
    pub title: String,
    pub axis: Axis,
    pub range: (f64, f64),
    /// What a span can be. An entry in `colour::GRID` names the gaps.
    pub legend: Vec<(String, Colour)>,
    pub tracks: Vec<Track>,
    /// Where lines cross all tracks.
    pub rules: Vec<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Track {
    pub label: String,
    pub spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: f64,
    pub to: f64,
    /// An index into the legend.
    pub kind: usize,
}

/// Many tracks get thinner to stay near this height, and only some keep their label.
const HEIGHT: i32 = 420;

impl Tracks {
    pub fn draw(&self, name: &str) -> Plot {
        at_each_width(name, |width| self.svg(width))
    }

    fn svg(&self, width: i32) -> String {
        let legend = self.legend.iter().map(|(name, colour)| (name.clone(), *colour, Swatch::Box)).collect();
        let column = label_width(self.tracks.iter().map(|track| &track.label), width);
        let labels = fit_apart(self.tracks.iter().map(|track| &track.label), column);
        let (left, right) = (MARGIN + column + 8, width - 3 * MARGIN);
        let x = self.axis.scale([self.range.0, self.range.1].into_iter(), (left, right), Scale::ACROSS);
        let rows = self.tracks.len().max(1) as i32;
        let pitch = (HEIGHT / rows).clamp(2, 22);
        let (gap, height) = (pitch / 5, pitch * rows + 8);
        figure(&self.title, &legend, (width, height + Scale::labels_height(&self.axis.label, width)), |canvas| {
            for (row, track) in (0..).zip(&self.tracks) {
                let (top, bottom) = (6 + pitch * row, 6 + pitch * (row + 1) - gap);
                if row % ((LINE - 5) / pitch + 1) == 0 {
                    canvas.text(&labels[row as usize], (left - 8, (top + bottom) / 2), HPos::Right, colour::INK);
                }
                canvas.rectangle((left, top), (right, bottom), colour::GRID);
                for (from, to, kind) in track.in_pixels(&x) {
                    canvas.rectangle((from, top), (to, bottom), self.legend[kind].1);
                }
            }
            if self.tracks.is_empty() {
                canvas.nothing((left, 0), (right, height));
            }
            for &rule in &self.rules {
                canvas.line(&[(x.pixel(rule), 2), (x.pixel(rule), height)], colour::INK, 1);
            }
            x.label_below(canvas, height, &self.axis.label);
        })
    }
}

impl Track {
    /// Every span is at least a pixel wide, and like ones that touch are joined.
    fn in_pixels(&self, x: &Scale) -> Vec<(i32, i32, usize)> {
        let mut joined: Vec<(i32, i32, usize)> = Vec::new();
        for span in &self.spans {
            let from = x.pixel(span.from);
            let to = x.pixel(span.to).max(from + 1);
            match joined.last_mut() {
                Some(last) if last.2 == span.kind && (last.0..=last.1).contains(&from) => last.1 = last.1.max(to),
                _ => joined.push((from, to, span.kind)),
            }
        }
        joined
    }
}
