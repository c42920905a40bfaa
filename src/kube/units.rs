//! Go durations and Kubernetes quantities, read exactly: no float comes between the text and the integer.

use crate::engine::Nanos;
use crate::source::{Diagnostic, Result};

/// Reads a Go duration such as `250ms`, `1m30s` or `0`. A negative one is refused.
pub fn parse_duration(text: &str) -> Result<Nanos> {
    let refuse = |why: &str| {
        Diagnostic::error(format!("`{text}` {why}"))
            .help("write a number with ns, us, ms, s, m or h, such as `250ms` or `1m30s`")
    };
    let mut rest = unsigned(text)?;
    if rest == "0" {
        return Ok(Nanos::ZERO);
    }
    let mut total = 0u128;
    loop {
        let (number, after) = Decimal::take(rest).ok_or_else(|| refuse("is not a duration"))?;
        let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit() || c == '.').unwrap_or(after.len()));
        let nanos = match unit.trim() {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            "" => return Err(refuse("has no unit")),
            other => return Err(refuse(&format!("has the unknown unit `{other}`"))),
        };
        total = total.saturating_add(number.times(nanos, 0).0);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let duration = i64::try_from(total).map(Nanos).ok().filter(|&duration| duration <= Nanos::MAX);
    duration.ok_or_else(|| Diagnostic::error(format!("`{text}` is longer than ten years")))
}

/// Reads a CPU quantity such as `500m`, `2` or `1.5`, rounded up to a millicore as Kubernetes does.
pub fn parse_millicores(text: &str) -> Result<u64> {
    quantity(unsigned(text)?, 3).ok_or_else(|| {
        Diagnostic::error(format!("`{text}` is not a CPU quantity"))
            .help("write cores or millicores, such as `2`, `1.5` or `500m`")
    })
}

/// Reads a size such as `8k`, `1.5Mi`, `8kB` or `2MiB`, rounded up to a byte.
pub fn parse_bytes(text: &str) -> Result<u64> {
    let size = unsigned(text)?;
    let size = size.strip_suffix('B').unwrap_or(size);
    let size = size.strip_suffix('K').map_or_else(|| size.to_string(), |number| format!("{number}k"));
    // To Kubernetes `100m` is a tenth of a byte, which nobody means.
    quantity(&size, 0).filter(|_| !size.ends_with(['m', 'u', 'n'])).ok_or_else(|| {
        Diagnostic::error(format!("`{text}` is not a size"))
            .help("write bytes, or a size such as `8kB`, `1.5MB` or `512Mi`")
    })
}

fn unsigned(text: &str) -> Result<&str> {
    let trimmed = text.trim();
    if trimmed.starts_with('-') {
        return Err(Diagnostic::error(format!("`{text}` is negative")));
    }
    Ok(trimmed.strip_prefix('+').unwrap_or(trimmed))
}

/// A quantity times 10 to the power `scale`, rounded up.
fn quantity(text: &str, scale: i32) -> Option<u64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let (number, suffix) = Decimal::take(text)?;
    let suffix = suffix.trim_start();
    let index_in = |suffixes: &[&str]| suffixes.iter().position(|&known| known == suffix);
    let (factor, exponent) = match (index_in(&DECIMAL), index_in(&BINARY)) {
        (Some(index), _) => (1, 3 * index as i32 - 9),
        (_, Some(index)) => (1024 << (10 * index), 0),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into()),
    };
    let (whole, has_remainder) = number.times(factor, exponent + scale);
    i64::try_from(whole.saturating_add(has_remainder.into())).ok().map(i64::unsigned_abs)
}

/// `digits` divided by 10 to the power `decimals`.
struct Decimal {
    digits: u128,
    decimals: i32,
}

impl Decimal {
    /// Decimals past this many are ignored. They are below a nanosecond in an hour.
    const MAX_DECIMALS: usize = 18;

    /// Splits the number at the start of a text from what follows it.
    fn take(text: &str) -> Option<(Self, &str)> {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') {
            return None;
        }
        let fraction = &fraction[..fraction.len().min(Self::MAX_DECIMALS)];
        Some((Self { digits: format!("{whole}{fraction}").parse().ok()?, decimals: fraction.len() as i32 }, rest))
    }

    /// The whole part of this number times `factor` times 10 to the `exponent`, and whether a fraction is left.
    fn times(&self, factor: u128, exponent: i32) -> (u128, bool) {
        let Some(product) = self.digits.checked_mul(factor) else { return (u128::MAX, false) };
        let shift = exponent - self.decimals;
        let power = 10u128.saturating_pow(shift.unsigned_abs());
        if shift >= 0 {
            (product.saturating_mul(power), false)
        } else {
            (product / power, !product.is_multiple_of(power))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_go() {
        let read =
            ["0", ".5s", "1.5h30m", "50.795µs", "299.926859ms", "1.9ns"].map(|text| parse_duration(text).unwrap().0);
        assert_eq!(read, [0, 500_000_000, 7_200_000_000_000, 50_795, 299_926_859, 1]);
        for bad in ["", "5", "1d", "-1s", "s", "1..5s", "1e3s", "1m30", "99999999999h"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn quantities_round_up() {
        let cpu = ["500m", "4", "1.5", "0.50", "0.0001", "2e0", "100u"].map(|text| parse_millicores(text).unwrap());
        assert_eq!(cpu, [500, 4000, 1500, 500, 1, 2000, 1]);
        let sizes =
            ["8kB", "8KB", "8 KiB", "1.5Mi", "2MB", "264", "264B", "1e3"].map(|text| parse_bytes(text).unwrap());
        assert_eq!(sizes, [8000, 8000, 8192, 1_572_864, 2_000_000, 264, 264, 1000]);
        for bad in ["", "100m", "1,5M", "-1", "8kb", "1e99", "k"] {
            assert!(parse_bytes(bad).is_err(), "{bad}");
        }
    }
}
