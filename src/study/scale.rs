//! A key's values as whole amounts: numbers, durations, CPU or sizes.

use crate::engine::Nanos;
use crate::kube::{parse_bytes, parse_duration, parse_millicores};
use crate::units::Millicores;

const MAX_DECIMALS: u32 = 6;

/// What a range counts in. Amounts are whole numbers of its least unit, so that steps add up exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// With as many decimals as were written, so that `1.29..1.31` has the version `1.30`.
    Number {
        decimals: u32,
        percent: bool,
    },
    Duration,
    Cpu,
    Size,
}

impl Scale {
    /// The first that reads every one of these values. `1m` is a minute, unless the key is a CPU limit or request.
    pub fn of(key: &str, texts: &[&str]) -> Option<Self> {
        let decimals = |text: &&str| text.trim_end_matches('%').split_once('.').map_or(0, |(_, digits)| digits.len());
        let decimals = texts.iter().map(decimals).max()?.min(MAX_DECIMALS as usize) as u32;
        let number = |percent| Self::Number { decimals, percent };
        let is_cpu = matches!(key.rsplit('.').next(), Some("limit" | "request")) && !key.ends_with("memory.limit");
        let scales = if is_cpu { &[Self::Cpu][..] } else { &[number(false), number(true), Self::Duration, Self::Size] };
        scales.iter().copied().find(|scale| texts.iter().all(|text| scale.read(text).is_some()))
    }

    pub fn read(self, text: &str) -> Option<u64> {
        match self {
            Self::Number { decimals, percent } => {
                let digits = if percent && text != "0" { text.strip_suffix('%')? } else { text };
                let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
                let is_plain = digits.contains(|c: char| c.is_ascii_digit()) && !digits.contains('+');
                let width = decimals as usize;
                (is_plain && fraction.len() <= width).then(|| format!("{whole}{fraction:0<width$}").parse().ok())?
            }
            Self::Duration => parse_duration(text).ok().map(|duration| duration.0.unsigned_abs()),
            Self::Cpu => parse_millicores(text).ok(),
            Self::Size => parse_bytes(text).ok(),
        }
    }

    pub fn write(self, amount: u64) -> String {
        match self {
            Self::Number { decimals, percent } => {
                let (one, width, sign) = (10u64.pow(decimals), decimals as usize, if percent { "%" } else { "" });
                if decimals == 0 {
                    format!("{amount}{sign}")
                } else {
                    format!("{}.{:0width$}{sign}", amount / one, amount % one)
                }
            }
            Self::Duration => Nanos(i64::try_from(amount).unwrap_or(i64::MAX)).to_string(),
            Self::Cpu => Millicores(amount).canonical(),
            Self::Size => {
                let units = [
                    (1_000_000_000, "GB"),
                    (1 << 30, "Gi"),
                    (1_000_000, "MB"),
                    (1 << 20, "Mi"),
                    (1000, "kB"),
                    (1 << 10, "Ki"),
                ];
                let unit = units.into_iter().find(|&(size, _)| amount > 0 && amount.is_multiple_of(size));
                unit.map_or(amount.to_string(), |(size, unit)| format!("{}{unit}", amount / size))
            }
        }
    }

    /// An amount as a plain number, a share, or in seconds, cores or bytes.
    pub fn in_base_unit(self, amount: u64) -> f64 {
        amount as f64
            / match self {
                Self::Number { decimals, percent } => 10f64.powi(decimals as i32) * if percent { 100.0 } else { 1.0 },
                Self::Duration => 1e9,
                Self::Cpu => 1e3,
                Self::Size => 1.0,
            }
    }
}
