//! The values among which `capacity` searches: round ones, a percent or two apart.

use crate::scenario::{Document, Model};
use crate::source::{Diagnostic, Result};
use crate::study::Scale;
use crate::study::range::{Dimension, Range, varied};

/// Without a range, the search goes this many doublings from the present value.
const REACH: u32 = 8;

/// The values of a key among which to search, in order.
pub struct Ladder {
    pub(super) key: String,
    pub(super) values: Vec<String>,
    pub(super) scale: Option<Scale>,
    /// Without a range: the rungs at the present value, its halvings and its doublings, and which is the present one.
    pub(super) reach: Option<(Vec<usize>, usize)>,
}

impl Ladder {
    /// Reads `KEY`, `KEY=LOW..HIGH`, or a key with a list or steps as `sweep` takes them.
    pub fn parse(text: &str, document: &Document) -> Result<Self> {
        let Some((key, items)) = text.split_once('=') else { return Self::around_present(text, document) };
        let range = if items.contains(',') { None } else { Range::parse(key.trim(), items.trim())? };
        let ladder = match range.filter(|range| range.step.is_none()) {
            Some(Range { scale, low, high, .. }) => {
                let finer = finest(key.trim(), scale, low, document);
                let [low, high] = [low, high].map(|end| finer.read(&scale.write(end)).unwrap_or(end));
                Self::of_amounts(key.trim(), finer, &rungs(low, high))
            }
            None => {
                let Dimension { key, mut values } = Dimension::parse(text)?;
                let scale = Scale::of(&key, &Vec::from_iter(values.iter().map(String::as_str)));
                values.sort_by_key(|value| scale.and_then(|scale| scale.read(value)));
                Self { key, values, scale, reach: None }
            }
        };
        ladder.values.iter().try_for_each(|value| model(document, &ladder.key, value).map(drop))?;
        Ok(ladder)
    }

    fn around_present(key: &str, document: &Document) -> Result<Self> {
        let text = |value: toml::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let present = document.get(key)?.map(text).unwrap_or_default();
        let scale = Scale::of(key, &[&present]).filter(|scale| scale.read(&present) > Some(0));
        let needs_range = || {
            Diagnostic::error(format!("`{key}` has no number in the scenario from which to start the search"))
                .help(format!("give a range, as in {key}=LOW..HIGH"))
        };
        // A fault in the key itself is the better message.
        let is_in_key = |problem: &Diagnostic| problem.position.as_ref().is_some_and(|at| at.span().end <= key.len());
        let unknown = || model(document, key, "1").err().filter(is_in_key);
        let scale = scale.ok_or_else(|| unknown().unwrap_or_else(needs_range))?;
        let scale = finest(key, scale, scale.read(&present).unwrap_or_default(), document);
        let present = scale.read(&present).unwrap_or_default();
        let is_valid = |amount: &u64| *amount > 0 && model(document, key, &scale.write(*amount)).is_ok();
        let mut stops: Vec<_> = (1..=REACH).map(|halvings| round(present >> halvings)).take_while(is_valid).collect();
        stops.reverse();
        let start = stops.len();
        stops.push(present);
        stops.extend((1..=REACH).map(|doublings| round(present.saturating_mul(1 << doublings))).take_while(is_valid));
        if stops.len() == 1 {
            return Err(needs_range());
        }
        let mut amounts = [rungs(stops[0], stops[stops.len() - 1]), stops.clone()].concat();
        amounts.sort_unstable();
        amounts.dedup();
        let stops = stops.iter().map(|stop| amounts.partition_point(|amount| amount < stop)).collect();
        Ok(Self { reach: Some((stops, start)), ..Self::of_amounts(key, scale, &amounts) })
    }

    fn of_amounts(key: &str, scale: Scale, amounts: &[u64]) -> Self {
        let write = |&amount: &u64| match (scale, scale.write(amount)) {
            (Scale::Number { decimals: FINE, percent: false }, text) => {
                text.trim_end_matches('0').trim_end_matches('.').into()
            }
            (_, text) => text,
        };
        Self { key: key.into(), values: amounts.iter().map(write).collect(), scale: Some(scale), reach: None }
    }
}

/// The decimals of a key that takes fractions.
const FINE: u32 = 4;

/// A rate written as `10` still takes fractions, but a count does not.
fn finest(key: &str, scale: Scale, sample: u64, document: &Document) -> Scale {
    let Scale::Number { decimals: ..FINE, percent } = scale else { return scale };
    let fine = Scale::Number { decimals: FINE, percent };
    let between = fine.read(&scale.write(sample)).map(|amount| fine.write(amount.saturating_add(1)));
    if between.is_some_and(|value| model(document, key, &value).is_ok()) { fine } else { scale }
}

/// The distance between rungs at this height: 1 to 2.5% of it.
fn spacing(amount: u64) -> u64 {
    let decade = 10u64.pow(amount.max(1).ilog10());
    (decade / [50, 50, 20, 20, 20, 10][(amount / decade).min(5) as usize]).max(1)
}

fn round(amount: u64) -> u64 {
    amount - amount % spacing(amount)
}

/// Both ends, and round amounts between them. A narrow range gets finer ones.
fn rungs(low: u64, high: u64) -> Vec<u64> {
    // From 0 there is no need to pass every nanosecond.
    let least = if low == 0 { high / 100_000 } else { 0 };
    let widest = 10u64.pow(((high - low) / 20).max(1).ilog10());
    let above = |at: u64| {
        let step = spacing(at).min(widest);
        (at - at % step).saturating_add(step).max(round(least)).min(high)
    };
    std::iter::successors(Some(low), |&at| (at < high).then(|| above(at))).collect()
}

pub(super) fn model(document: &Document, key: &str, value: &str) -> Result<Model> {
    varied(document, [(&key.into(), &value.into())])?.resolve()
}
