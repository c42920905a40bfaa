//! From figures to pixels, with round ticks that carry their unit.

use plotters::style::text_anchor::HPos;

use super::canvas::{Canvas, LINE, MARGIN, colour, fit, text_width};
use crate::units::number;

/// What the figures on an axis are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Number,
    Millis,
    Seconds,
    /// Shares of 1.
    Percent,
    Bytes,
}

impl Unit {
    /// The multiple of this unit that suits figures of about `size`, and its symbol. Minutes and hours suit only
    /// evenly spaced ticks.
    fn multiple(self, size: f64, clock: bool) -> (f64, &'static str) {
        let multiples: &[(f64, &str)] = match self {
            Self::Number => &[(1.0, "")],
            Self::Percent => &[(0.01, "%")],
            Self::Bytes => &[(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")],
            Self::Seconds if clock && size >= 4.5 * 3600.0 => &[(3600.0, "h")],
            Self::Seconds if clock && size >= 4.5 * 60.0 => &[(60.0, "min")],
            Self::Seconds => &[(1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
            Self::Millis => &[(1e-3, "µs"), (1.0, "ms"), (1e3, "s")],
        };
        *multiples.iter().rfind(|(multiple, _)| size >= multiple * 0.999).unwrap_or(&multiples[0])
    }

    /// A figure as a tick would show it.
    pub(super) fn show(self, value: f64) -> String {
        in_multiples(value, self.multiple(value.abs(), false))
    }
}

fn in_multiples(value: f64, (multiple, symbol): (f64, &str)) -> String {
    if value == 0.0 { "0".into() } else { number(value / multiple) + symbol }
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Spacing {
    #[default]
    Linear,
    Log,
    Categories(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    pub(super) label: String,
    unit: Unit,
    spacing: Spacing,
}

impl Axis {
    pub fn new(label: impl Into<String>, unit: Unit) -> Self {
        Self { label: label.into(), unit, spacing: Spacing::Linear }
    }

    /// An axis on which 0, 1, 2… stand for these names.
    pub fn categories(label: impl Into<String>, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            spacing: Spacing::Categories(names.into_iter().map(Into::into).collect()),
            ..Self::new(label, Unit::Number)
        }
    }

    /// Zero and less are drawn at the low end.
    pub fn log(self) -> Self {
        Self { spacing: Spacing::Log, ..self }
    }

    /// A scale that holds `values` between two pixels, with room for ticks `gap` pixels apart.
    pub(super) fn scale(&self, values: impl Iterator<Item = f64>, pixels: (i32, i32), gap: i32) -> Scale {
        let log = self.spacing == Spacing::Log;
        let drawable = values.filter(|&value| value.is_finite() && (!log || value > 0.0));
        let range = drawable.fold(None, |range, v| {
            range.map_or(Some((v, v)), |(low, high): (f64, f64)| Some((low.min(v), high.max(v))))
        });
        let room = f64::from(((pixels.1 - pixels.0).abs() / gap).max(2));
        let (range, ticks) = match &self.spacing {
            Spacing::Linear => self.linear_ticks(range.unwrap_or((0.0, 1.0)), room),
            Spacing::Log => self.log_ticks(range.unwrap_or((1.0, 10.0)), room),
            Spacing::Categories(names) => {
                ((-0.5, names.len().max(1) as f64 - 0.5), (0..).map(f64::from).zip(names.iter().cloned()).collect())
            }
        };
        Scale { range, log, pixels, ticks }
    }

    fn linear_ticks(&self, (low, high): (f64, f64), room: f64) -> ((f64, f64), Vec<(f64, String)>) {
        let high = if high > low { high } else { low + low.abs().max(1.0) };
        let multiple = self.unit.multiple(high.max(-low), true);
        let least = (high - low) / room / multiple.0;
        let decade = 10f64.powf(least.log10().floor());
        let round = [1.0, 2.0, 5.0].into_iter().find(|round| round * decade >= least * 0.999).unwrap_or(10.0);
        let step = round * decade * multiple.0;
        // An end that falls just short of a tick is stretched to it.
        let (first, last) = ((low / step - 0.1).ceil(), (high / step + 0.1).floor());
        let steps = first as i64..=last as i64;
        (
            (low.min(first * step), high.max(last * step)),
            steps.map(|n| n as f64 * step).map(|tick| (tick, in_multiples(tick, multiple))).collect(),
        )
    }

    fn log_ticks(&self, (low, high): (f64, f64), room: f64) -> ((f64, f64), Vec<(f64, String)>) {
        let (low, high) = (low.max(high / 1e12) / 1.5, high * 1.5);
        let decades = (high / low).log10();
        let rounds: &[f64] = match room / decades {
            3.0.. => &[1.0, 2.0, 5.0],
            2.0.. => &[1.0, 3.0],
            _ => &[1.0],
        };
        let powers =
            (low.log10().floor() as i32..=high.log10() as i32).step_by((decades / room).round().max(1.0) as usize);
        let ticks = powers.flat_map(|power| rounds.iter().map(move |round| round * 10f64.powi(power)));
        (
            (low, high),
            ticks.filter(|tick| (low..=high).contains(tick)).map(|tick| (tick, self.unit.show(tick))).collect(),
        )
    }
}

/// An axis laid out.
pub(super) struct Scale {
    range: (f64, f64),
    log: bool,
    pub pixels: (i32, i32),
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    /// The least distance between ticks that stand side by side.
    pub(super) const ACROSS: i32 = 70;

    /// What is off the scale is drawn at its edge.
    pub(super) fn pixel(&self, value: f64) -> i32 {
        let place = |value: f64| if self.log { value.max(f64::MIN_POSITIVE).ln() } else { value };
        let share = (place(value) - place(self.range.0)) / (place(self.range.1) - place(self.range.0));
        self.pixels.0 + (share.clamp(0.0, 1.0) * f64::from(self.pixels.1 - self.pixels.0)).round() as i32
    }

    /// Upright lines at the ticks of a horizontal scale.
    pub(super) fn grid(&self, canvas: &Canvas, top: i32, bottom: i32) {
        for (x, _) in self.legible_ticks() {
            canvas.line(&[(x, top), (x, bottom)], colour::GRID, 1);
        }
    }

    /// The height of what [`Scale::label_below`] draws.
    pub(super) fn labels_height(label: &str, page_width: i32) -> i32 {
        LINE * (1 + lines_of(label, page_width).len() as i32) + 2
    }

    /// The ticks and name of a horizontal scale, under `y`.
    pub(super) fn label_below(&self, canvas: &Canvas, y: i32, label: &str) {
        let write = |text: &str, x: i32, row: i32, colour| {
            let half = (text_width(text) / 2).min(canvas.width() / 2 - 4);
            let x = x.clamp(half + 2, canvas.width() - half - 4);
            canvas.text(text, (x, y + LINE / 2 + LINE * row + 2), HPos::Center, colour);
        };
        self.legible_ticks().for_each(|(x, text)| write(&text, x, 0, colour::GREY));
        for (row, line) in (1..).zip(lines_of(label, canvas.width())) {
            write(&line, (self.pixels.0 + self.pixels.1) / 2, row, colour::INK);
        }
    }

    /// As many evenly chosen ticks as fit side by side.
    fn legible_ticks(&self) -> impl Iterator<Item = (i32, String)> {
        const MAX_LABEL: i32 = 136;
        let widest = self.ticks.iter().map(|(_, text)| text_width(text).min(MAX_LABEL)).max().unwrap_or(0);
        let needed = (widest + 6) as usize * self.ticks.len().saturating_sub(1);
        let every = needed.div_ceil((self.pixels.1 - self.pixels.0).max(1) as usize).max(1);
        self.ticks.iter().step_by(every).map(|(tick, text)| (self.pixel(*tick), fit(text, MAX_LABEL)))
    }
}

/// An axis's name, in the few lines that it may take.
fn lines_of(label: &str, page_width: i32) -> Vec<String> {
    let columns = (page_width - 2 * MARGIN) * 100 / text_width(&" ".repeat(100));
    textwrap::wrap(label, columns as usize).into_iter().take(3).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(axis: Axis, low: f64, high: f64) -> String {
        let scale = axis.scale([low, high].into_iter(), (0, 420), Scale::ACROSS);
        scale.ticks.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_in_the_unit_that_they_show() {
        assert_eq!(ticks(Axis::new("", Unit::Seconds), 0.0, 600.0), "0 2min 4min 6min 8min 10min");
        assert_eq!(ticks(Axis::new("", Unit::Percent), -0.12, 0.3), "-10% 0 10% 20% 30%");
        assert_eq!(ticks(Axis::new("", Unit::Millis).log(), 0.9, 20e3), "1ms 10ms 100ms 1s 10s");
        assert_eq!(ticks(Axis::new("", Unit::Millis).log(), 20.0, 90.0), "20ms 50ms 100ms");
    }
}
