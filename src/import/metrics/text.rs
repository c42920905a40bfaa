//! Prometheus' text format.

use std::collections::BTreeMap;

use crate::import::prometheus::{Labels, Point, Series};
use crate::import::wrong_kind;
use crate::source::{Diagnostic, Result, Source};

#[derive(Clone, Debug, PartialEq)]
struct Sample<'a> {
    name: &'a str,
    labels: BTreeMap<&'a str, String>,
    value: f64,
    /// Milliseconds since 1970.
    time: Option<f64>,
}

/// One scrape, without its histograms' buckets.
#[derive(Debug, Default)]
pub(super) struct Scrape {
    families: BTreeMap<String, BTreeMap<Labels, f64>>,
    /// The latest time on a sample, in milliseconds. The apiserver itself writes none.
    pub time: Option<f64>,
}

impl Scrape {
    pub(super) fn parse(source: &Source) -> Result<Self> {
        let mut scrape = Self::default();
        for (index, line) in source.text().lines().enumerate() {
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let at_line = |problem: String| Diagnostic::error(problem).at(source.line(index + 1));
            let sample = parse_sample(line).map_err(|expected| {
                wrong_kind::not_a_scrape(source.name(), source.text()).unwrap_or_else(|| {
                    at_line(format!("not a Prometheus sample: expected {expected}"))
                        .help("save the whole output of `kubectl get --raw /metrics`")
                })
            })?;
            if sample.name.ends_with("_bucket") || !sample.value.is_finite() {
                continue;
            }
            scrape.time = sample.time.into_iter().chain(scrape.time).reduce(f64::max);
            let family = scrape.families.entry(sample.name.into()).or_default();
            if family.insert(Labels::new(&sample.labels), sample.value).is_some() {
                return Err(at_line("this series comes twice".into()).help("put each scrape in a file of its own"));
            }
        }
        Ok(scrape)
    }

    pub(super) fn series(&self, name: &str) -> impl Iterator<Item = (&Labels, f64)> + use<'_> {
        self.families.get(name).into_iter().flatten().map(|(labels, &value)| (labels, value))
    }

    /// This scrape's series, at time 1, with their values in an earlier scrape at time 0.
    pub(super) fn since(&self, earlier: &Self) -> Vec<Series> {
        let all = self.families.iter().flat_map(|(name, family)| family.iter().map(move |series| (name, series)));
        all.map(|(name, (labels, &value))| {
            let then = Point { at: 0.0, value: earlier.value(name, labels).unwrap_or(0.0) };
            let points = vec![then, Point { at: 1.0, value }];
            Series { name: name.clone(), labels: labels.clone(), points, absent_at: None }
        })
        .collect()
    }

    pub(super) fn value(&self, name: &str, labels: &Labels) -> Option<f64> {
        self.families.get(name)?.get(labels).copied()
    }
}

/// On failure, says what was expected.
fn parse_sample(line: &str) -> std::result::Result<Sample<'_>, &'static str> {
    let (name, mut rest) = identifier(line).ok_or("a metric's name")?;
    let mut labels = BTreeMap::new();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside.trim_start();
        while !rest.starts_with('}') {
            let (label, after) = identifier(rest).ok_or("a label's name, or `}`")?;
            let (value, after) = after.strip_prefix('=').and_then(quoted).ok_or("`=` and a value in quotes")?;
            rest =
                if after.starts_with('}') { after } else { after.strip_prefix(',').ok_or("`,` or `}`")?.trim_start() };
            labels.insert(label, value);
        }
        rest = &rest[1..];
    }
    let mut numbers = rest.split_whitespace().take_while(|&word| word != "#").map(str::parse::<f64>);
    let value = numbers.next().and_then(|number| number.ok()).ok_or("a number")?;
    let time =
        numbers.next().transpose().ok().filter(|_| numbers.next().is_none()).ok_or("at most a time after the value")?;
    Ok(Sample { name, labels, value, time })
}

/// A name, and what follows it.
fn identifier(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':').unwrap_or(text.len());
    (end > 0 && !text.starts_with(|c: char| c.is_ascii_digit())).then(|| (&text[..end], text[end..].trim_start()))
}

/// A value without its quotes and escapes, and what follows it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut rest) = (String::new(), text.trim_start().strip_prefix('"')?.chars());
    loop {
        value.push(match rest.next()? {
            '"' => return Some((value, rest.as_str().trim_start())),
            '\\' => rest.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?,
            plain => plain,
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_bad_line_is_refused_at_its_number() {
        for (text, message) in [
            ("a 1\nb{c=\"d", "not a Prometheus sample: expected `=` and a value in quotes"),
            ("# HELP\nb 1,5", "not a Prometheus sample: expected a number"),
            ("a{b=\"\"} 1\na 2", "this series comes twice"),
        ] {
            let error = Scrape::parse(&Source::new("scrape", text)).unwrap_err();
            assert_eq!((error.message.as_str(), error.position.as_ref().unwrap().line()), (message, 2));
        }
    }

    proptest! {
        #[test]
        fn what_is_written_is_read_back(
            name in "[a-z_:][a-z0-9_:]{0,8}",
            labels in prop::collection::btree_map("[a-z_][a-z0-9_]{0,4}", "[a\"\\\\\n{},=# é]{1,6}", 0..4),
            value in prop::num::f64::NORMAL | prop::num::f64::INFINITE,
            time in prop::option::of(0u32..),
            gap in "[ \t]{0,2}",
        ) {
            let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let pair = |(label, text): (_, &String)| format!("{gap}{label}{gap}={gap}\"{}\"{gap}", escape(text));
            let pairs: Vec<_> = labels.iter().map(pair).collect();
            let stamp = time.map_or(String::new(), |time| time.to_string());
            let line = format!("{name}{gap}{{{}}} {value:e} {stamp}", pairs.join(","));
            let labels = labels.iter().map(|(label, text)| (label.as_str(), text.clone())).collect();
            prop_assert_eq!(parse_sample(&line), Ok(Sample { name: &name, labels, value, time: time.map(f64::from) }));
        }

        #[test]
        fn any_text_is_read_or_refused_at_a_line(text in "([a1{}=\",\\\\# \n\r.e+é-]|a\\{b=\"|NaN){0,30}") {
            if let Err(error) = Scrape::parse(&Source::new("scrape", text.as_str())) {
                prop_assert!(error.position.as_ref().unwrap().line() <= text.lines().count());
            }
        }
    }
}
