//! Predicted against measured latency, as a scatter plot.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::score::Metric;
use super::suites::Results;
use throttlesim::units::millis;

const LOW_MS: f64 = 0.1;
const HIGH_MS: f64 = 1e5;
const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(228, 228, 228);
const GUIDE: RGBColor = RGBColor(140, 140, 140);

pub fn scatter(results: &Results) -> String {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, (960, 480)).into_drawing_area();
    canvas.fill(&WHITE).unwrap();
    for (area, metric) in canvas.split_evenly((1, 2)).into_iter().zip([Metric::P50, Metric::P99]) {
        panel(&area, metric, results).unwrap();
    }
    drop(canvas);
    svg
}

fn panel(area: &DrawingArea<SVGBackend, Shift>, metric: Metric, results: &Results) -> Result<(), Box<dyn Error>> {
    let axis = || (LOW_MS..HIGH_MS).log_scale();
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{} latency; dashed lines are twice and half", metric.name()), (FONT, 18))
        .margin(12)
        .margin_right(24)
        .x_label_area_size(42)
        .y_label_area_size(64)
        .build_cartesian_2d(axis(), axis())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style((FONT, 15))
        .x_label_formatter(&|&ms| millis(ms))
        .y_label_formatter(&|&ms| millis(ms))
        .x_desc("measured")
        .y_desc("predicted")
        .draw()?;
    chart.draw_series(LineSeries::new([(LOW_MS, LOW_MS), (HIGH_MS, HIGH_MS)], GUIDE))?;
    let twice = [(LOW_MS, 2.0 * LOW_MS), (HIGH_MS / 2.0, HIGH_MS)];
    for line in [twice, twice.map(|(x, y)| (y, x))] {
        chart.draw_series(DashedLineSeries::new(line, 6, 6, GUIDE.into()))?;
    }
    // Okabe and Ito's colours, which colour-blind readers can tell apart.
    for (suite, colour) in [
        (&results.apf, RGBColor(0, 114, 178)),
        (&results.cfs, RGBColor(0, 158, 115)),
        (&results.server_cpu, RGBColor(230, 159, 0)),
        (&results.blind, BLACK),
    ] {
        let style = colour.mix(0.7).filled();
        let points = suite.of(metric).map(|(case, figure)| {
            Circle::new((figure.measured, case.first_prediction(figure).unwrap_or(figure.predicted)), 3, style)
        });
        chart.draw_series(points)?.label(suite.title).legend(move |(x, y)| Circle::new((x + 10, y), 4, style));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font((FONT, 15)).draw()?;
    Ok(())
}
