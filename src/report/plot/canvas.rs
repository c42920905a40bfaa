//! What every plot shares: the page, its title and legend, and shapes and text placed in pixels.

use plotters::coord::Shift;
use plotters::element::{DashedPathElement, Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use textwrap::core::display_width;

use crate::report::Plot;
use crate::source::printable;

pub type Colour = RGBColor;

/// The palette of Okabe and Ito, which stays distinct under each kind of colour blindness, with an indigo and greys.
pub mod colour {
    use plotters::style::RGBColor;

    use super::Colour;

    pub const BLUE: Colour = RGBColor(0x00, 0x72, 0xb2);
    pub const RED: Colour = RGBColor(0xd5, 0x5e, 0x00);
    pub const GREEN: Colour = RGBColor(0x00, 0x9e, 0x73);
    pub const ORANGE: Colour = RGBColor(0xe6, 0x9f, 0x00);
    pub const PINK: Colour = RGBColor(0xcc, 0x79, 0xa7);
    pub const SKY: Colour = RGBColor(0x56, 0xb4, 0xe9);
    pub const YELLOW: Colour = RGBColor(0xf0, 0xe4, 0x42);
    pub const INDIGO: Colour = RGBColor(0x44, 0x33, 0x88);
    pub const INK: Colour = RGBColor(0x1f, 0x23, 0x28);
    pub const GREY: Colour = RGBColor(0x59, 0x63, 0x6e);
    pub const GRID: Colour = RGBColor(0xe4, 0xe8, 0xec);
    pub const WHITE: Colour = RGBColor(0xff, 0xff, 0xff);

    /// The colours of lines, in the order of their use. Yellow is too faint for one.
    pub const LINES: [Colour; 7] = [BLUE, RED, GREEN, ORANGE, PINK, SKY, INK];

    /// From `from` at 0 to `to` at 1.
    pub fn blend(from: Colour, to: Colour, share: f64) -> Colour {
        let channel = |from: u8, to: u8| (f64::from(from) * (1.0 - share) + f64::from(to) * share).round() as u8;
        RGBColor(channel(from.0, to.0), channel(from.1, to.1), channel(from.2, to.2))
    }

    /// The colour of text that can be read on `background`.
    pub fn on(RGBColor(red, green, blue): Colour) -> Colour {
        if 3 * u32::from(red) + 6 * u32::from(green) + u32::from(blue) < 1250 { WHITE } else { INK }
    }
}

/// Shrinking a plot to fit a phone would shrink its text too, so each is drawn at two widths.
const WIDE: i32 = 680;
const NARROW: i32 = 360;
pub(super) const MARGIN: i32 = 12;
/// The height of a line of text.
pub(super) const LINE: i32 = 19;
const FONT_PX: f64 = 13.0;

pub(super) type Point = (i32, i32);

/// How a legend shows an entry.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Swatch {
    Box,
    Shade,
    Outline,
    Line,
    Dashes,
}

pub(super) type Legend = Vec<(String, Colour, Swatch)>;

/// The reader's browser picks the font, so this is an estimate, on the wide side.
pub(super) fn text_width(text: &str) -> i32 {
    (display_width(text) as f64 * FONT_PX * 0.58).ceil() as i32
}

/// `text`, with its middle left out if it is wider than `width`.
pub(super) fn fit(text: &str, width: i32) -> String {
    if text_width(text) <= width {
        return text.into();
    }
    let chars: Vec<_> = text.chars().collect();
    let shortened = |kept: usize| chars[..kept].iter().chain(&['…']).chain(&chars[chars.len() - kept..]).collect();
    let mut candidates = (0..(chars.len() / 2).min(WIDE as usize)).rev().map(shortened);
    candidates.find(|text: &String| text_width(text) <= width).unwrap_or_default()
}

/// [`fit`]s each label. One that would then read like another starts shortly before the two differ.
pub(super) fn fit_apart<'a>(labels: impl Iterator<Item = &'a String>, width: i32) -> Vec<String> {
    const LEAD: usize = 3;
    let fitted: Vec<_> = labels.map(|label| (label, fit(label, width))).collect();
    let apart = |(label, short): &(&String, String)| {
        let twins = fitted.iter().filter(|(other, other_short)| other != label && other_short == short);
        let shared = twins.map(|(other, _)| other.chars().zip(label.chars()).take_while(|(a, b)| a == b).count());
        let rest = |shared: usize| format!("…{}", String::from_iter(label.chars().skip(shared.saturating_sub(LEAD))));
        shared.max().map_or_else(|| short.clone(), |shared| fit(&rest(shared), width))
    };
    fitted.iter().map(apart).collect()
}

/// The width of a column of row labels.
pub(super) fn label_width<'a>(labels: impl Iterator<Item = &'a String>, page_width: i32) -> i32 {
    labels.map(|label| text_width(label)).max().unwrap_or(0).min(page_width / 3)
}

pub(super) fn at_each_width(name: &str, svg: impl Fn(i32) -> String) -> Plot {
    Plot { name: name.into(), svg: svg(WIDE), narrow_svg: svg(NARROW) }
}

/// Draws a title and a legend, and below them whatever `body` draws in `height` pixels.
pub(super) fn figure(title: &str, legend: &Legend, (width, height): Point, body: impl FnOnce(&Canvas)) -> String {
    let title: Vec<_> = textwrap::wrap(title, (78 * width / WIDE) as usize).into_iter().take(3).collect();
    let legend_top = MARGIN + LINE / 2 + LINE * title.len() as i32 + 4;
    let labels = fit_apart(legend.iter().map(|(label, ..)| label), MAX_LEGEND_LABEL);
    let places = legend_places(&labels, legend_top, width);
    let top = places.last().map_or(legend_top - LINE / 2, |(_, y)| y + LINE / 2 + 4);
    let mut svg = String::new();
    let size = (width as u32, (top + height + MARGIN) as u32);
    let page = Canvas(SVGBackend::with_string(&mut svg, size).into_drawing_area());
    page.rectangle((0, 0), (width, size.1 as i32), colour::WHITE);
    for (row, line) in (0..).zip(title) {
        page.write(&line, (MARGIN, MARGIN + LINE / 2 + LINE * row), HPos::Left, colour::INK, FontStyle::Bold);
    }
    for ((&(_, colour, swatch), label), place) in legend.iter().zip(&labels).zip(places) {
        page.legend_entry(label, colour, swatch, place);
    }
    body(&Canvas(page.0.margin(top, 0, 0, 0)));
    drop(page);
    svg
}

const SWATCH_WIDTH: i32 = 26;
const MAX_LEGEND_LABEL: i32 = NARROW - SWATCH_WIDTH - 2 * MARGIN;

/// Entries flow like words, so a legend always fits.
fn legend_places(labels: &[String], top: i32, page_width: i32) -> Vec<Point> {
    let (mut x, mut y) = (MARGIN, top);
    let place = |label: &String| {
        let width = SWATCH_WIDTH + text_width(label);
        if x + width > page_width - MARGIN {
            (x, y) = (MARGIN, y + LINE);
        }
        let place = (x, y);
        x += width + 14;
        place
    };
    labels.iter().map(place).collect()
}

/// A place to draw. Text is centred on its `y`.
pub(super) struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

impl<'a> Canvas<'a> {
    pub(super) fn width(&self) -> i32 {
        self.0.dim_in_pixel().0 as i32
    }

    pub(super) fn rectangle(&self, from: Point, to: Point, fill: Colour) {
        self.draw(Rectangle::new([from, to], fill.filled()));
    }

    pub(super) fn outline(&self, from: Point, to: Point, colour: Colour) {
        self.line(&[from, (to.0, from.1), to, (from.0, to.1), from, (to.0, from.1)], colour, 2);
    }

    pub(super) fn line(&self, points: &[Point], colour: Colour, width: u32) {
        self.draw(PathElement::new(points, colour.stroke_width(width)));
    }

    pub(super) fn dashes(&self, points: &[Point], colour: Colour, width: u32) {
        self.draw(DashedPathElement::new(points.to_vec(), 6, 4, colour.stroke_width(width)));
    }

    pub(super) fn shade(&self, outline: Vec<Point>, colour: Colour) {
        self.draw(Polygon::new(outline, colour.mix(0.22)));
    }

    pub(super) fn dot(&self, at: Point, radius: u32, colour: Colour) {
        self.draw(Circle::new(at, radius, colour.filled()));
    }

    pub(super) fn text(&self, text: &str, at: Point, align: HPos, colour: Colour) {
        self.write(text, at, align, colour, FontStyle::Normal);
    }

    /// Says that the box has nothing to show.
    pub(super) fn nothing(&self, from: Point, to: Point) {
        self.text("nothing to show", ((from.0 + to.0) / 2, (from.1 + to.1) / 2), HPos::Center, colour::GREY);
    }

    pub(super) fn write(&self, text: &str, at: Point, align: HPos, colour: Colour, weight: FontStyle) {
        if text.is_empty() {
            return;
        }
        // plotters divides a font's size by 1.24.
        let font = FontDesc::new(FontFamily::Name("Helvetica, Arial, sans-serif"), FONT_PX * 1.24, weight);
        // XML has no way to write these two.
        let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        self.draw(Text::new(text, at, font.color(&colour).pos(Pos::new(align, VPos::Center))));
    }

    fn legend_entry(&self, label: &str, colour: Colour, swatch: Swatch, (x, y): Point) {
        let end = x + SWATCH_WIDTH - 6;
        match swatch {
            Swatch::Box => self.rectangle((x, y - 6), (end, y + 6), colour),
            Swatch::Shade => self.shade(vec![(x, y - 6), (end, y - 6), (end, y + 6), (x, y + 6)], colour),
            Swatch::Outline => self.outline((x, y - 6), (end, y + 6), colour),
            Swatch::Line => self.line(&[(x, y), (end, y)], colour, 3),
            Swatch::Dashes => self.dashes(&[(x, y), (end, y)], colour, 2),
        }
        self.text(label, (x + SWATCH_WIDTH, y), HPos::Left, colour::INK);
    }

    fn draw<E: Drawable<SVGBackend<'a>>>(&self, element: E)
    where
        for<'b> &'b E: PointCollection<'b, Point>,
    {
        self.0.draw(&element).expect("drawing into a string cannot fail");
    }
}
