//! How the figures of a question are written, in the flags of `cpu` and in its form.

use crate::cpu::Gomaxprocs;
use crate::engine::Nanos;
use crate::kube::{parse_bytes, parse_duration, parse_millicores};

type Parsed<T> = Result<T, &'static str>;

/// A number, or the word for none.
#[derive(Clone, Copy)]
pub struct OrNone(pub Option<u32>);

/// In milliseconds.
#[derive(Clone, Copy, Default)]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
}

pub fn cores(text: &str) -> Parsed<u32> {
    let millicores = parse_millicores(text).ok().and_then(|millicores| millicores.try_into().ok());
    let millicores = millicores.filter(|millicores| (1..=1_000 * Gomaxprocs::MAX).contains(millicores));
    millicores.ok_or("give cores or millicores from 1m to 4096, such as 1.5 or 500m")
}

pub fn cores_or_none(text: &str) -> Parsed<OrNone> {
    if text.trim().eq_ignore_ascii_case("none") { Ok(OrNone(None)) } else { cores(text).map(Some).map(OrNone) }
}

pub fn gogc(text: &str) -> Parsed<OrNone> {
    let percent = text.trim().parse().ok().filter(|percent| (1..=100_000).contains(percent));
    let is_off = text.trim().eq_ignore_ascii_case("off");
    if is_off || percent.is_some() { Ok(OrNone(percent)) } else { Err("give a whole number from 1 to 100000, or off") }
}

pub fn millis(text: &str) -> Parsed<f64> {
    parse_duration(text).map(Nanos::as_millis).or(Err("give a number and a unit, such as 250us, 5ms or 2s"))
}

pub fn positive_millis(text: &str) -> Parsed<f64> {
    Some(millis(text)?).filter(|&millis| millis >= 1e-3).ok_or("give at least 1us")
}

/// Beside CPU limits, `500m` is far more likely to be a slip than to mean minutes.
pub fn request_millis(text: &str) -> Parsed<f64> {
    if text.trim().ends_with('m') {
        return Err(
            "`m` would mean minutes: write ms or s for the time of one request, and give millicores to --usage",
        );
    }
    positive_millis(text)
}

pub fn percentiles(text: &str) -> Parsed<Percentiles> {
    const FORM: &str = "give each of p50, p90 and p99 at most once, as in p50=2ms,p99=14ms";
    let mut all = Percentiles::default();
    for pair in text.split(',') {
        let (name, time) = pair.split_once('=').ok_or(FORM)?;
        let place = match name.trim().to_ascii_lowercase().as_str() {
            "p50" => &mut all.p50,
            "p90" => &mut all.p90,
            "p99" => &mut all.p99,
            _ => return Err(FORM),
        };
        if place.replace(request_millis(time)?).is_some() {
            return Err(FORM);
        }
    }
    Ok(all)
}

pub fn size(text: &str) -> Parsed<u64> {
    parse_bytes(text).ok().filter(|&bytes| bytes > 0).ok_or("give a size above 0, such as 64kB or 512Mi")
}

pub fn rate(text: &str) -> Parsed<f64> {
    let rate = text.trim().trim_end_matches("/s").parse().ok();
    rate.filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or("give a number above 0, such as 250")
}

pub fn share(text: &str) -> Parsed<f64> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse().map(|number: f64| number / whole).ok();
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("give a percentage such as 25%, or a share such as 0.25")
}
