//! The kinds of value in a scenario. Each checks its own range as it is read, so the error points at it.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::cpu::Gomaxprocs;
use crate::engine::{Nanos, Time};
use crate::kube::{Version, parse_bytes, parse_duration, parse_millicores};
use crate::scenario::limits::{MAX_BYTES, MAX_COUNT, MAX_RATE, MAX_TIME};
use crate::scenario::tree::{At, refuse};
use crate::source::{Diagnostic, Result};
use crate::units::{Millicores, limit_text};

pub(crate) const MS: i64 = Nanos::millis(1).0;
pub(crate) const SECOND: i64 = Nanos::secs(1).0;

/// A value that is written as one string or number.
trait Scalar: Sized {
    const EXPECTED: &str;
    fn parse(text: &str) -> Result<Self>;
    fn print(&self) -> toml::Value;
    fn schema() -> Schema;
}

macro_rules! scalars {
    ($($name:ident $(<$($bound:ident: $type:ty),*>)?;)*) => {$(
        impl<'de $($(, const $bound: $type)*)?> Deserialize<'de> for $name $(<$($bound),*>)? {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                Self::parse(deserializer.deserialize_str(Text(Self::EXPECTED))?).map_err(refuse)
            }
        }

        impl $(<$(const $bound: $type),*>)? Serialize for $name $(<$($bound),*>)? {
            fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                self.print().serialize(serializer)
            }
        }

        impl $(<$(const $bound: $type),*>)? JsonSchema for $name $(<$($bound),*>)? {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                Self::schema()
            }
        }
    )*};
}

scalars! {
    Duration<MIN: i64, MAX: i64>;
    Count<MIN: u32, MAX: u32>;
    Number<ZERO: bool>;
    Qps;
    Share;
    Seed;
    Size<MIN: u64>;
    Limit;
    Procs;
    Gogc;
    Release;
}

struct Text(&'static str);

impl<'de> Visitor<'de> for Text {
    type Value = &'de str;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> std::result::Result<&'de str, E> {
        Ok(text)
    }
}

fn out_of_range(text: &str, range: impl fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("`{text}` is out of range")).help(format!("give {range}"))
}

fn number(text: &str) -> Result<f64> {
    text.trim().parse().map_err(|_| {
        Diagnostic::error(format!("`{text}` is not a number")).help("write digits with no unit, such as 20 or 0.5")
    })
}

/// A Go duration, with its bounds in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Duration<const MIN: i64 = 0, const MAX: i64 = { MAX_TIME.0 }>(pub Nanos);

/// A duration that something is repeated at or limited by, and that cannot be zero.
pub(crate) type Interval = Duration<1_000>;
/// CPU time that is multiplied by a number of items.
pub(crate) type PerItem = Duration<0, { 10 * SECOND }>;

impl Duration {
    /// The instant this long after time 0.
    pub(crate) fn instant(self) -> Time {
        Time::ZERO + self.0
    }
}

impl<const MIN: i64, const MAX: i64> Scalar for Duration<MIN, MAX> {
    const EXPECTED: &str = "a duration such as \"10s\"";

    fn parse(text: &str) -> Result<Self> {
        let duration = Some(parse_duration(text)?).filter(|duration| (MIN..=MAX).contains(&duration.0));
        duration.map(Self).ok_or_else(|| out_of_range(text, format!("from {} to {}", Nanos(MIN), Nanos(MAX))))
    }

    fn print(&self) -> toml::Value {
        self.0.to_string().into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": "string", "pattern": "^(0|([0-9.]+ ?(ns|us|µs|ms|s|m|h) ?)+)$" })
    }
}

/// A whole number.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count<const MIN: u32 = 0, const MAX: u32 = MAX_COUNT>(pub u32);

impl<const MIN: u32, const MAX: u32> Scalar for Count<MIN, MAX> {
    const EXPECTED: &str = "a whole number";

    fn parse(text: &str) -> Result<Self> {
        let count = Some(number(text)?).filter(|n| n.fract() == 0.0 && (f64::from(MIN)..=f64::from(MAX)).contains(n));
        count.map(|n| Self(n as u32)).ok_or_else(|| out_of_range(text, format!("a whole number from {MIN} to {MAX}")))
    }

    fn print(&self) -> toml::Value {
        self.0.into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

/// A rate or a factor.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Number<const ZERO: bool>(pub f64);

pub(crate) type Rate = Number<true>;
pub(crate) type Positive = Number<false>;

/// A factor on traffic.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Load(pub Rate);

impl Default for Load {
    fn default() -> Self {
        Self(Number(1.0))
    }
}

impl<const ZERO: bool> Number<ZERO> {
    /// Nearer to zero, the time between two events would not fit in the clock.
    const LEAST: f64 = 1e-6;
}

impl<const ZERO: bool> Scalar for Number<ZERO> {
    const EXPECTED: &str = "a number";

    fn parse(text: &str) -> Result<Self> {
        let value = Some(number(text)?).filter(|&n| (Self::LEAST..=MAX_RATE).contains(&n) || (ZERO && n == 0.0));
        let range = || format!("{}a number from {} to {MAX_RATE}", if ZERO { "0, or " } else { "" }, Self::LEAST);
        value.map(|n| Self(n.abs())).ok_or_else(|| out_of_range(text, range()))
    }

    fn print(&self) -> toml::Value {
        self.0.into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": "number", "minimum": if ZERO { 0.0 } else { Self::LEAST }, "maximum": MAX_RATE })
    }
}

/// A client's rate limit. As in client-go, a negative one is none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Qps(pub Option<f64>);

impl Scalar for Qps {
    const EXPECTED: &str = Positive::EXPECTED;

    fn parse(text: &str) -> Result<Self> {
        Ok(Self(if number(text)? < 0.0 { None } else { Some(Positive::parse(text)?.0) }))
    }

    fn print(&self) -> toml::Value {
        self.0.unwrap_or(-1.0).into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": "number", "maximum": MAX_RATE, "not": { "const": 0 } })
    }
}

/// From 0 to 1, or a percentage.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share(pub f64);

impl Scalar for Share {
    const EXPECTED: &str = "a share such as 0.01 or \"1%\"";

    fn parse(text: &str) -> Result<Self> {
        let share = text.strip_suffix('%').map_or_else(|| number(text), |percent| Ok(number(percent)? / 100.0))?;
        let share = Some(share).filter(|share| (0.0..=1.0).contains(share));
        share.map(Self).ok_or_else(|| out_of_range(text, "a share from 0 to 1, or a percentage such as \"5%\""))
    }

    fn print(&self) -> toml::Value {
        self.0.into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": ["number", "string"], "minimum": 0, "maximum": 1, "pattern": "^[0-9.]+ ?%$" })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Seed(pub u64);

impl Scalar for Seed {
    const EXPECTED: &str = "a whole number";

    fn parse(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(|_| out_of_range(text, "a whole number from 0"))
    }

    fn print(&self) -> toml::Value {
        i64::try_from(self.0).map_or_else(|_| self.0.to_string().into(), Into::into)
    }

    fn schema() -> Schema {
        json_schema!({ "type": "integer", "minimum": 0 })
    }
}

/// Bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size<const MIN: u64 = 0>(pub u64);

impl<const MIN: u64> Scalar for Size<MIN> {
    const EXPECTED: &str = "a size such as \"8kB\"";

    fn parse(text: &str) -> Result<Self> {
        let bytes = Some(parse_bytes(text)?).filter(|bytes| (MIN..=MAX_BYTES).contains(bytes));
        bytes.map(Self).ok_or_else(|| out_of_range(text, format!("from {MIN} bytes to {}Gi", MAX_BYTES >> 30)))
    }

    fn print(&self) -> toml::Value {
        (self.0 as i64).into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": ["string", "integer"] })
    }
}

/// A CPU limit in millicores. As in Kubernetes, 0 is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limit(pub Option<u32>);

impl Scalar for Limit {
    const EXPECTED: &str = "a CPU limit such as \"500m\", 2 or \"none\"";

    fn parse(text: &str) -> Result<Self> {
        match if text.eq_ignore_ascii_case("none") { 0 } else { parse_millicores(text)? } {
            0 => Ok(Self(None)),
            millicores if millicores <= u64::from(Gomaxprocs::MAX) * 1_000 => Ok(Self(Some(millicores as u32))),
            _ => Err(out_of_range(text, format!("at most {} cores", Gomaxprocs::MAX))),
        }
    }

    fn print(&self) -> toml::Value {
        limit_text(self.0, Millicores::in_millis).into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": ["string", "number"] })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Procs(pub Gomaxprocs);

impl Scalar for Procs {
    const EXPECTED: &str = "a number or the name of a rule";

    fn parse(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(Diagnostic::error)
    }

    fn print(&self) -> toml::Value {
        if let Gomaxprocs::Fixed(procs) = self.0 { procs.into() } else { self.0.to_string().into() }
    }

    fn schema() -> Schema {
        let rules = Gomaxprocs::RULES.map(|rule| rule.to_string());
        json_schema!({ "anyOf": [Count::<1, { Gomaxprocs::MAX }>::schema(), { "enum": rules }] })
    }
}

/// A percentage, or none for "off".
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gogc(pub Option<u32>);

impl Scalar for Gogc {
    const EXPECTED: &str = "a whole number or \"off\"";

    fn parse(text: &str) -> Result<Self> {
        Ok(Self(if text.eq_ignore_ascii_case("off") { None } else { Some(Count::<1, 100_000>::parse(text)?.0) }))
    }

    fn print(&self) -> toml::Value {
        self.0.map_or_else(|| "off".into(), Into::into)
    }

    fn schema() -> Schema {
        json_schema!({ "anyOf": [Count::<1, 100_000>::schema(), { "const": "off" }] })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Release(pub Version);

impl Scalar for Release {
    const EXPECTED: &str = "a Kubernetes version such as \"1.34\"";

    fn parse(text: &str) -> Result<Self> {
        text.parse().map(Self)
    }

    fn print(&self) -> toml::Value {
        self.0.to_string().into()
    }

    fn schema() -> Schema {
        json_schema!({ "type": ["string", "number"], "examples": Version::all().collect::<Vec<_>>() })
    }
}

/// A time that is fixed, or drawn afresh for each operation.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Dist {
    Fixed(Duration),
    Drawn(Drawn),
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Drawn {
    /// Exponential, with this mean.
    Exponential(Duration),
    /// Uniform between two times: `[LOW, HIGH]`.
    Uniform(#[schemars(length(equal = 2))] At<Vec<Duration>>),
    /// Lognormal, with these percentiles.
    Lognormal(At<Percentiles>),
    /// One of these samples, each as likely as the others.
    Empirical(#[schemars(length(min = 1))] At<Vec<Duration>>),
    /// Milliseconds from this column of the trace row that started the operation.
    Column(At<String>),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Percentiles {
    /// The median.
    pub p50: Duration<1>,
    /// The 99th percentile: at least `p50`.
    pub p99: Duration<1>,
}

impl<'de> Deserialize<'de> for Dist {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Reader;

        impl<'de> Visitor<'de> for Reader {
            type Value = Dist;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a duration such as \"5ms\", or a distribution such as { exponential = \"5ms\" }")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<Dist, E> {
                Duration::parse(text).map(Dist::Fixed).map_err(refuse)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> std::result::Result<Dist, A::Error> {
                Drawn::deserialize(MapAccessDeserializer::new(table)).map(Dist::Drawn)
            }
        }
        deserializer.deserialize_any(Reader)
    }
}
