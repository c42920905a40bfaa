//! Simulated time. Instants and durations are two integer types, so adding two instants does not compile.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

/// An instant, in nanoseconds from the start of the measured window. The warm-up is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// A duration in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub i64);

impl Time {
    pub const ZERO: Self = Self(0);
    /// Later than any run, with room left to add durations to it.
    pub const NEVER: Self = Self(i64::MAX / 2);

    pub fn as_secs(self) -> f64 {
        Nanos(self.0).as_secs()
    }
}

impl Nanos {
    pub const ZERO: Self = Self(0);
    /// Ten years. Durations made from floats stop here, so that sums of them cannot overflow.
    pub const MAX: Self = Self::secs(10 * 365 * 86_400);

    pub const fn micros(micros: i64) -> Self {
        Self(micros * 1_000)
    }

    pub const fn millis(millis: i64) -> Self {
        Self(millis * 1_000_000)
    }

    pub const fn secs(secs: i64) -> Self {
        Self(secs * 1_000_000_000)
    }

    /// The nearest duration from zero to [`Nanos::MAX`].
    #[inline]
    pub fn from_f64(nanos: f64) -> Self {
        // Added to 2^52, a smaller float leaves its nearest integer in the low bits: cheaper than a checked cast.
        const SHIFT: f64 = (1u64 << 52) as f64;
        let rounded = (nanos + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits());
        if rounded < 1 << 52 {
            return Self(rounded as i64);
        }
        std::hint::cold_path();
        Self((nanos as i64).clamp(0, Self::MAX.0))
    }

    pub fn from_secs(secs: f64) -> Self {
        Self::from_f64(secs * 1e9)
    }

    pub fn from_millis(millis: f64) -> Self {
        Self::from_f64(millis * 1e6)
    }

    #[inline]
    pub fn scaled(self, factor: f64) -> Self {
        Self::from_f64(self.0 as f64 * factor)
    }

    #[inline]
    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// How many whole steps fit in this duration. None fits in a negative one.
    pub fn whole_steps(self, step: Self) -> usize {
        usize::try_from(self.0 / step.0).unwrap_or(0)
    }

    pub fn as_millis(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

/// An exact Go duration, in the largest unit that suits it: `1.5s`, `250us`, `10m`.
impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MINUTE: u64 = 60_000_000_000;
        let sign = if self.0 < 0 { "-" } else { "" };
        let (unit, digits) = match self.0.unsigned_abs() {
            0 => return f.write_str("0s"),
            n if n.is_multiple_of(60 * MINUTE) => return write!(f, "{sign}{}h", n / (60 * MINUTE)),
            n if n.is_multiple_of(MINUTE) => return write!(f, "{sign}{}m", n / MINUTE),
            1_000_000_000.. => ("s", 9),
            1_000_000.. => ("ms", 6),
            1_000.. => ("us", 3),
            _ => ("ns", 0),
        };
        let (nanos, scale) = (self.0.unsigned_abs(), 10u64.pow(digits));
        let number = format!("{}.{:0width$}", nanos / scale, nanos % scale, width = digits as usize);
        write!(f, "{sign}{}{unit}", number.trim_end_matches('0').trim_end_matches('.'))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident: $left:ident $op:tt $right:ty => $output:ident;)*) => {$(
        impl $trait<$right> for $left {
            type Output = $output;

            #[inline]
            fn $method(self, other: $right) -> $output {
                $output(self.0 $op i64::from(other))
            }
        }
    )*};
}

operators! {
    Add add: Time + Nanos => Time;
    Sub sub: Time - Nanos => Time;
    Add add: Nanos + Nanos => Nanos;
    Sub sub: Nanos - Nanos => Nanos;
    Mul mul: Nanos * i64 => Nanos;
    Div div: Nanos / i64 => Nanos;
}

impl From<Nanos> for i64 {
    #[inline]
    fn from(duration: Nanos) -> Self {
        duration.0
    }
}

impl Sub for Time {
    type Output = Nanos;

    #[inline]
    fn sub(self, earlier: Self) -> Nanos {
        Nanos(self.0 - earlier.0)
    }
}

impl AddAssign<Nanos> for Time {
    #[inline]
    fn add_assign(&mut self, other: Nanos) {
        self.0 += other.0;
    }
}

impl AddAssign for Nanos {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Nanos {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(durations: I) -> Self {
        durations.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_print_exactly_in_one_unit() {
        let printed =
            [0, 7, 250_000, 1_500_000_000, 10_000_000_000, 600_000_000_000, -1_000_001].map(|n| Nanos(n).to_string());
        assert_eq!(printed, ["0s", "7ns", "250us", "1.5s", "10s", "10m", "-1.000001ms"]);
    }

    #[test]
    fn floats_out_of_range_are_clamped() {
        assert_eq!([-1.0, f64::NAN, f64::INFINITY].map(Nanos::from_f64), [Nanos::ZERO, Nanos::ZERO, Nanos::MAX]);
    }
}
