//! Figures as people read them: three significant digits, a unit, and `-` where there is none.

/// What stands for a figure that has no samples.
pub const ABSENT: &str = "-";

/// Three significant digits, but every digit before the point: `0.0123`, `4.5`, `1,234`.
pub fn number(value: impl Into<Option<f64>>) -> String {
    finite(value, |value| {
        if value.abs() >= 100.0 {
            return grouped(value);
        }
        let decimals = (2.0 - value.abs().log10().floor()).min(9.0) as usize;
        match format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.') {
            "-0" => "0".into(),
            digits => digits.into(),
        }
    })
}

fn grouped(value: f64) -> String {
    let mut digits = format!("{:.0}", value.abs());
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    if value < 0.0 { format!("-{digits}") } else { digits }
}

/// A duration given in milliseconds: `250µs`, `12.3ms`, `1.5s`, `12min`.
pub fn millis(ms: impl Into<Option<f64>>) -> String {
    finite(ms, |ms| match ms.abs() {
        0.0 => "0".into(),
        ..0.9995 => number(ms * 1e3) + "µs",
        ..999.5 => number(ms) + "ms",
        ..300e3 => number(ms / 1e3) + "s",
        ..7200e3 => number(ms / 60e3) + "min",
        _ => number(ms / 3600e3) + "h",
    })
}

/// A duration given in seconds.
pub fn seconds(secs: impl Into<Option<f64>>) -> String {
    millis(secs.into().map(|secs| secs * 1e3))
}

/// A share of 1 as a percentage. Rounding never turns a few into none, or most into all.
pub fn percent(share: impl Into<Option<f64>>) -> String {
    finite(share, |share| match share * 100.0 {
        percent if percent > 0.0 && percent < 0.01 => "<0.01%".into(),
        percent if percent > 99.9 && percent < 100.0 => ">99.9%".into(),
        percent => number((percent * 100.0).round() / 100.0) + "%",
    })
}

/// A share of 1 as a percentage with no decimals, where only its rough size matters.
pub fn whole_percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A rough amount of memory, given in bytes: `1.2 GB`.
pub fn gigabytes(bytes: f64) -> String {
    format!("{:.1} GB", bytes / 1e9)
}

/// The nearest number that has three significant digits.
pub fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().expect("a printed number can be read")
}

/// Bytes in decimal units: `8kB`, `1.2GB`.
pub fn bytes(bytes: impl Into<Option<f64>>) -> String {
    finite(bytes, |bytes| {
        let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
        let (size, unit) = units.into_iter().find(|(size, _)| bytes.abs() >= size * 0.9995).unwrap_or((1.0, "B"));
        number(bytes / size) + unit
    })
}

/// A count and its noun, which takes an `s` unless there is one: `1 run`, `1,200 runs`.
pub fn counted(count: f64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1.0 { "" } else { "s" })
}

fn finite(value: impl Into<Option<f64>>, show: impl Fn(f64) -> String) -> String {
    match value.into() {
        Some(value) if value.is_finite() => show(value),
        Some(f64::INFINITY) => "∞".into(),
        _ => ABSENT.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_group_thousands() {
        let shown =
            [0.0, -1e-12, 0.012_345, 4.5, 10.0, 99.96, 123.4, -1234.0, 1e6, f64::INFINITY, f64::NAN].map(number);
        assert_eq!(shown, ["0", "0", "0.0123", "4.5", "10", "100", "123", "-1,234", "1,000,000", "∞", "-"]);
    }

    #[test]
    fn units_change_where_rounding_would_reach_the_next() {
        let shown = [0.0, 0.25, 0.9996, 12.34, 999.6, -1500.0, 600e3, 86_400e3].map(millis);
        assert_eq!(shown, ["0", "250µs", "1ms", "12.3ms", "1s", "-1.5s", "10min", "24h"]);
        assert_eq!([512.0, 999_600.0, 1.25e9].map(bytes), ["512B", "1MB", "1.25GB"]);
    }

    #[test]
    fn only_none_is_zero_percent_and_only_all_is_a_hundred() {
        let shown = [0.0, 1e-7, 0.00123, 0.4567, 0.99999, 1.0].map(percent);
        assert_eq!(shown, ["0%", "<0.01%", "0.12%", "45.7%", ">99.9%", "100%"]);
    }
}
