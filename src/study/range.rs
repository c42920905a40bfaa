//! The values that a key takes in a study: `KEY=1,2,4`, `KEY=10..100:10`, `KEY=250m..8:x2`.

use super::Scale;
use crate::scenario::Document;
use crate::source::{Diagnostic, Result};

/// The most values of one key, and the most points of a grid.
pub(super) const MAX_POINTS: usize = 10_000;

/// One key and its values, as `--set` takes them, in the order in which they were given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub key: String,
    pub values: Vec<String>,
}

impl Dimension {
    /// Reads `KEY=ITEM,ITEM…`, where an item is a value or a range.
    pub fn parse(text: &str) -> Result<Self> {
        let (key, items) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or_else(|| {
            Diagnostic::error(format!("`{text}` is not a key with values")).help("write KEY=1,2,4 or KEY=10..100:10")
        })?;
        let (key, mut values) = (key.trim(), indexmap::IndexSet::new());
        for item in split_items(items) {
            match Range::parse(key, item)? {
                Some(range) => values.extend(range.values()?),
                None if item.is_empty() => return Err(Diagnostic::error(format!("`{text}` has an empty value"))),
                None => _ = values.insert(item.into()),
            }
            if values.len() > MAX_POINTS {
                return Err(too_many(text));
            }
        }
        Ok(Self { key: key.into(), values: values.into_iter().collect() })
    }
}

/// The scenario with these keys set.
pub(super) fn varied<'a>(
    base: &Document,
    values: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> Result<Document> {
    let mut document = base.clone();
    values.into_iter().try_for_each(|(key, value)| document.set_by("--vary", &format!("{key}={value}")))?;
    Ok(document)
}

fn too_many(text: &str) -> Diagnostic {
    Diagnostic::error(format!("`{text}` has more than {MAX_POINTS} values"))
        .help("give a larger step, as in 0..100000:5000, or a factor, as in 1..100000:x2")
}

/// Splits at the commas that are outside TOML's brackets and quotes.
fn split_items(text: &str) -> Vec<&str> {
    let (mut depth, mut quote) = (0, None);
    let is_separator = |c: char| {
        match (c, quote) {
            (_, Some(open)) => quote = Some(open).filter(|&open| open != c),
            ('"' | '\'', None) => quote = Some(c),
            ('[' | '{', None) => depth += 1,
            (']' | '}', None) => depth -= 1,
            _ => return c == ',' && depth <= 0,
        }
        false
    };
    text.split(is_separator).map(str::trim).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Add(u64),
    Multiply(f64),
}

/// `LOW..HIGH`, `LOW..HIGH:STEP` or `LOW..HIGH:xFACTOR`. Both ends are included, the high one if a step lands on it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Range {
    text: String,
    pub scale: Scale,
    pub low: u64,
    pub high: u64,
    pub step: Option<Step>,
}

impl Range {
    /// None for an item that is not meant as a range, such as `../levels.yaml`.
    pub(super) fn parse(key: &str, text: &str) -> Result<Option<Self>> {
        let is_figure = |low: &str| low.trim_start_matches(['-', '.']).starts_with(|c: char| c.is_ascii_digit());
        let Some((low, rest)) = text.split_once("..").filter(|(low, _)| is_figure(low)) else { return Ok(None) };
        let refuse = |why: &str| {
            Diagnostic::error(format!("the range `{text}` {why}"))
                .help("write LOW..HIGH:STEP or LOW..HIGH:xFACTOR, such as 10..100:10, 1s..1m:x2 or 500m..4:500m")
        };
        let (high, step) = rest.split_once(':').map_or((rest, None), |(high, step)| (high, Some(step.trim())));
        let factor = step.and_then(|step| step.strip_prefix(['x', 'X', '*']));
        let amounts: Vec<_> = [low.trim(), high.trim()].into_iter().chain(step.filter(|_| factor.is_none())).collect();
        let scale = Scale::of(key, &amounts).filter(|_| !high.starts_with('.'));
        let scale = scale.ok_or_else(|| {
            refuse("must run between two numbers, durations or quantities of the same kind, neither of them negative")
        })?;
        let amounts: Vec<_> = amounts.iter().filter_map(|amount| scale.read(amount)).collect();
        let step = factor.map(|factor| Step::Multiply(factor.parse().unwrap_or(f64::NAN)));
        let range = Self {
            text: text.into(),
            scale,
            low: amounts[0],
            high: amounts[1],
            step: step.or(amounts.get(2).copied().map(Step::Add)),
        };
        match range.step {
            _ if range.low > range.high => Err(refuse("ends below its start")),
            Some(Step::Add(0)) => Err(refuse("has a step of 0")),
            Some(Step::Multiply(factor)) if !(1.001..=1e6).contains(&factor) => {
                Err(refuse("needs a factor from 1.001 to a million"))
            }
            Some(Step::Multiply(_)) if range.low == 0 => Err(refuse("cannot start at 0 and grow by a factor")),
            _ => Ok(Some(range)),
        }
    }

    /// Without a step, a number goes up by one in its last written digit.
    fn values(&self) -> Result<Vec<String>> {
        let (low, high) = (self.low, self.high);
        let amounts: Box<dyn Iterator<Item = u64>> = match (self.step, self.scale) {
            (None, Scale::Number { .. }) => Box::new(low..=high),
            (None, _) => {
                let message = format!("the range `{}` needs a step", self.text);
                return Err(Diagnostic::error(message).help(format!("write {0}:STEP, or {0}:x2 to double", self.text)));
            }
            (Some(Step::Add(step)), _) => Box::new(std::iter::successors(Some(low), move |at| at.checked_add(step))),
            (Some(Step::Multiply(factor)), _) => {
                let later = (1..).map(move |power| (low as f64 * factor.powi(power)).round());
                Box::new(std::iter::once(low).chain(later.take_while(|&at| at < u64::MAX as f64).map(|at| at as u64)))
            }
        };
        let values: Vec<_> =
            amounts.take_while(|&at| at <= high).take(MAX_POINTS + 1).map(|at| self.scale.write(at)).collect();
        if values.len() > MAX_POINTS { Err(too_many(&self.text)) } else { Ok(values) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values(text: &str) -> String {
        Dimension::parse(text).map_or_else(|problem| problem.message, |dimension| dimension.values.join(" "))
    }

    #[test]
    fn ranges_count_in_the_unit_of_their_key() {
        for (text, expected) in [
            ("k=1..4, 8,none,4", "1 2 3 4 8 none"),
            ("k=0.1..0.5:0.2", "0.1 0.3 0.5"),
            ("k=10..35:10", "10 20 30"),
            ("k=1..10:x1.5", "1 2 3 5 8"),
            ("apiserver.version=1.29..1.31", "1.29 1.30 1.31"),
            ("k=0..10%:5%", "0% 5% 10%"),
            ("every=30s..2m:x2", "30s 1m 2m"),
            ("every=0..120m:60m", "0s 1h 2h"),
            ("cpu.limit=60m..120m:60m", "60m 120m"),
            ("cpu.limit=0.5..2:500m", "500m 1 1500m 2"),
            ("size=500kB..2MB:x2", "500kB 1MB 2MB"),
            ("size=1Ki..3Ki:1Ki", "1Ki 2Ki 3Ki"),
            ("k={a=1,b=[2,3]},'x,y',../up.yaml", "{a=1,b=[2,3]} 'x,y' ../up.yaml"),
        ] {
            assert_eq!(values(text), expected);
        }
    }

    #[test]
    fn impossible_ranges_are_refused() {
        for (text, why) in [
            ("k", "not a key with values"),
            ("k=1,,2", "empty value"),
            ("k=5..1", "ends below its start"),
            ("k=1..5:0", "step of 0"),
            ("k=1..5:x1", "factor"),
            ("k=1..5:xnan", "factor"),
            ("k=0..5:x2", "cannot start at 0"),
            ("k=-1..5", "negative"),
            ("k=1...5", "same kind"),
            ("k=1..", "same kind"),
            ("k=1s..5MB:1s", "same kind"),
            ("k=1s..5s", "needs a step"),
            ("k=0..999999999999", "more than 10000"),
            ("k=1..6000,6001..12000", "more than 10000"),
        ] {
            assert!(values(text).contains(why), "{text}: {}", values(text));
        }
    }

    const AMOUNT: &str = "([0-9]{1,3}|[0-9]{1,20})(\\.[0-9]{0,8})?(|||m|s|ms|h|%|kB|Mi|E|e9)";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn no_text_panics(text in "(k|limit)=([0-9.,:x%ms{}'\" -]|\\.\\.|\\PC){0,24}") {
            let _ = Dimension::parse(&text);
        }

        #[test]
        fn a_range_starts_at_its_low_end_and_rises_within_it(
            key in "k|limit", low in AMOUNT, high in AMOUNT, step in proptest::string::string_regex(&format!("|:{AMOUNT}|:x[0-9]\\.[0-9]")).unwrap(),
        ) {
            let text = format!("{low}..{high}{step}");
            if let Ok(dimension) = Dimension::parse(&format!("{key}={text}")) {
                let range = Range::parse(&key, &text).unwrap().unwrap();
                let amounts: Vec<_> = dimension.values.iter().map(|value| range.scale.read(value).unwrap()).collect();
                prop_assert!(amounts[0] == range.low && amounts.is_sorted_by(|a, b| a < b) && amounts[amounts.len() - 1] <= range.high);
            }
        }
    }
}
