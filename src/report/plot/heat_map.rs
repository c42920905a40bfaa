//! A grid of figures, darker where they are higher.

use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale, Unit};
use super::canvas::{
    Colour, LINE, Legend, MARGIN, Swatch, at_each_width, colour, figure, fit, fit_apart, label_width, text_width,
};
use crate::report::Plot;

#[derive(Clone, Debug, Default)]
pub struct HeatMap {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    /// Of the cells' values.
    pub unit: Unit,
    pub columns: Vec<String>,
    /// From the top: a label, and a cell for each column.
    pub rows: Vec<(String, Vec<Option<Cell>>)>,
    /// What the outline of a marked cell means.
    pub marked: String,
    /// Whether that is good news, which is green, or bad, which is red.
    pub mark_is_good: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub value: f64,
    /// Shown if it fits, or else its first word is.
    pub text: String,
    pub marked: bool,
}

/// Many rows get thinner to stay near this height.
const HEIGHT: i32 = 480;

impl HeatMap {
    pub fn draw(&self, name: &str) -> Plot {
        at_each_width(name, |width| self.svg(width))
    }

    fn svg(&self, width: i32) -> String {
        let cells = || self.rows.iter().flat_map(|(_, cells)| cells).flatten();
        let shades = Shades::spanning(cells().map(|cell| cell.value));
        let mark = if self.mark_is_good { colour::GREEN } else { colour::RED };
        let mut legend = shades.legend(self.unit);
        legend.extend(cells().find(|cell| cell.marked).map(|_| (self.marked.clone(), mark, Swatch::Outline)));
        let column = label_width(self.rows.iter().map(|(label, _)| label), width);
        let labels = fit_apart(self.rows.iter().map(|(label, _)| label), column);
        let (left, right) = (MARGIN + column + 8, width - MARGIN);
        let x = Axis::categories("", &self.columns).scale(std::iter::empty(), (left, right), Scale::ACROSS);
        let rows = self.rows.len().max(1) as i32;
        let pitch = (HEIGHT / rows).clamp(3, 32);
        let height = LINE + 4 + pitch * rows;
        figure(&self.title, &legend, (width, height + Scale::labels_height(&self.x_label, width)), |canvas| {
            canvas.text(&fit(&self.y_label, width - 2 * MARGIN), (MARGIN, LINE / 2 + 2), HPos::Left, colour::INK);
            for (row, (_, cells)) in (0..).zip(&self.rows) {
                let (top, bottom) = (LINE + 4 + pitch * row, LINE + 3 + pitch * (row + 1));
                let y = (top + bottom) / 2;
                if row % ((LINE - 5) / pitch + 1) == 0 {
                    canvas.text(&labels[row as usize], (left - 8, y), HPos::Right, colour::GREY);
                }
                for (column, cell) in
                    (0..).map(f64::from).zip(cells).filter_map(|(at, cell)| Some((at, cell.as_ref()?)))
                {
                    let from = x.pixel(column - 0.5);
                    let (to, fill) = ((x.pixel(column + 0.5) - 1).max(from + 1), shades.of(cell.value));
                    canvas.rectangle((from, top), (to, bottom), fill);
                    if cell.marked {
                        canvas.outline((from + 1, top + 1), (to - 1, bottom - 1), mark);
                    }
                    let texts = [&*cell.text, cell.text.split(' ').next().unwrap_or_default()];
                    if let Some(text) = texts.into_iter().find(|text| pitch >= LINE && text_width(text) < to - from) {
                        canvas.text(text, ((from + to) / 2, y), HPos::Center, colour::on(fill));
                    }
                }
            }
            if cells().next().is_none() {
                canvas.nothing((left, LINE), (right, height));
            }
            x.label_below(canvas, height, &self.x_label);
        })
    }
}

/// Colours for a range of values, by ratio if it is wide.
struct Shades {
    low: f64,
    high: f64,
}

impl Shades {
    const LIGHT: Colour = RGBColor(0xec, 0xf4, 0xfb);
    const DARK: Colour = RGBColor(0x08, 0x45, 0x80);

    fn spanning(values: impl Iterator<Item = f64>) -> Self {
        let none = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };
        values.filter(|v| v.is_finite()).fold(none, |all, v| Self { low: all.low.min(v), high: all.high.max(v) })
    }

    fn by_ratio(&self) -> bool {
        self.low > 0.0 && self.high > 10.0 * self.low
    }

    fn of(&self, value: f64) -> Colour {
        let place = |value: f64| if self.by_ratio() { value.ln() } else { value };
        match value {
            f64::INFINITY => Self::DARK,
            _ if value.is_nan() => colour::GRID,
            _ if self.low >= self.high => Self::LIGHT,
            _ => colour::blend(
                Self::LIGHT,
                Self::DARK,
                (place(value) - place(self.low)) / (place(self.high) - place(self.low)),
            ),
        }
    }

    fn legend(&self, unit: Unit) -> Legend {
        let middle = if self.by_ratio() { self.low.sqrt() * self.high.sqrt() } else { self.low.midpoint(self.high) };
        let mut values = vec![self.low, middle, self.high];
        values.dedup();
        values.into_iter().filter(|v| v.is_finite()).map(|v| (unit.show(v), self.of(v), Swatch::Box)).collect()
    }
}
