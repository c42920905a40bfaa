//! Kinds of plot, drawn as SVG. Each is a plain struct: fill it in, then call `draw`.
//!
//! They know nothing of simulations. Each is drawn for a desktop and for a phone, and grows downwards with their content.
//!
//! Axes, ticks and legends are laid out here, and plotters only draws the shapes. Without a font library it cannot
//! measure text, so its own layout lets labels overlap.

mod axis;
mod bars;
mod canvas;
mod heat_map;
mod lines;
mod tracks;

pub use axis::{Axis, Unit};
pub use bars::{Bar, Bars};
pub use canvas::{Colour, colour};
pub use heat_map::{Cell, HeatMap};
pub use lines::{Lines, Mark, Panel, Series, Stroke};
pub use tracks::{Span, Track, Tracks};

#[cfg(test)]
mod tests {
    use super::*;

    /// One plot of each kind, with `text` wherever text goes and `values` wherever figures go.
    fn every_kind(text: &str, values: &[f64], axis: Axis) -> Vec<String> {
        let legend = vec![(text.to_string(), colour::BLUE)];
        let series = Series::new(text, values.iter().map(|&v| (v, v))).band(values.iter().map(|&v| (v, -v, v)));
        let panel = Panel { title: text.into(), series: vec![series], marks: vec![Mark::Y(1.0, text.into())] };
        let bar =
            |&v: &f64| Bar { label: text.into(), parts: vec![(0, v)], interval: Some((-v, v)), note: text.into() };
        let cell = |&value: &f64| Some(Cell { value, text: text.into(), marked: true });
        let spans = values.iter().map(|&to| Span { from: 0.0, to, kind: 0 }).collect();
        let tracks = vec![Track { label: text.into(), spans }];
        let heat_map = HeatMap {
            title: text.into(),
            columns: values.iter().map(|_| text.into()).collect(),
            rows: vec![(text.into(), values.iter().map(cell).collect())],
            marked: text.into(),
            ..HeatMap::default()
        };
        [
            Lines { title: text.into(), x: axis.clone(), y: axis.clone(), panels: vec![panel] }.draw(""),
            Bars {
                title: text.into(),
                axis: axis.clone(),
                legend: legend.clone(),
                bars: values.iter().map(bar).collect(),
            }
            .draw(""),
            Tracks { title: text.into(), axis, range: (0.0, 1.0), legend, tracks, rules: values.into() }.draw(""),
            heat_map.draw(""),
        ]
        .into_iter()
        .flat_map(|plot| [plot.svg, plot.narrow_svg])
        .collect()
    }

    #[test]
    fn names_stay_text() {
        for svg in every_kind("<script>\"&\x07\u{ffff}", &[1.0, 2.0], Axis::new("<script>", Unit::Number)) {
            assert!(svg.contains("&lt;script&gt;&quot;&amp;") && !svg.contains("<script"), "{svg}");
            assert!(!svg.contains(['\x07', '\u{ffff}']));
        }
    }

    #[test]
    fn long_names_that_differ_in_the_middle_can_be_told_apart() {
        let name = |team| format!("platform-observability-team-{team}-metrics-collector-agent.reconcile-configmaps");
        let bars = [17, 33].map(|team| Bar { label: name(team), ..Bar::default() }).into();
        let tracks = [17, 33].map(|team| Track { label: name(team), ..Track::default() }).into();
        for plot in [Bars { bars, ..Bars::default() }.draw(""), Tracks { tracks, ..Tracks::default() }.draw("")] {
            assert!([plot.svg, plot.narrow_svg].iter().all(|svg| svg.contains("m-1") && svg.contains("m-3")));
        }
    }

    #[test]
    fn a_curve_shows_from_under_another() {
        let series = ["a", "b"].map(|name| Series::new(name, [(0.0, 1.0), (1.0, 2.0)]).stroke(Stroke::Dots)).into();
        let svg = Lines { panels: vec![Panel { series, ..Panel::default() }], ..Lines::default() }.draw("").svg;
        let radii: Vec<_> = svg.split(" r=\"").skip(1).map(|rest| &rest[..1]).collect();
        assert_eq!(radii, ["6", "6", "4", "4"]);
    }

    #[test]
    fn no_figures_put_anything_outside_the_picture() {
        let odd = [&[][..], &[0.0], &[5.0, 5.0], &[-3.0, 1e-300, 1e300], &[f64::NAN, f64::INFINITY, 2.0]];
        let axes = [Axis::new("", Unit::Seconds), Axis::new("", Unit::Millis).log(), Axis::categories("", ["a"])];
        for (values, axis) in odd.into_iter().flat_map(|values| axes.clone().map(|axis| (values, axis))) {
            for svg in every_kind(&"long ".repeat(99), values, axis) {
                let is_inside = |word: &str| word.parse().is_ok_and(|pixel: i32| (0..2000).contains(&pixel));
                let mut whole_numbers = svg.split(['"', ',', ' ']).filter(|word| word.parse::<i64>().is_ok());
                assert!(whole_numbers.all(|word| is_inside(word) || word == "000") && !svg.contains("NaN"), "{svg}");
            }
        }
    }
}
