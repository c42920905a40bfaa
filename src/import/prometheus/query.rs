//! What is wanted from Prometheus, as PromQL for a server and as a filter for saved answers.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

use super::{Labels, Series};
use crate::import::Window;
use crate::scenario::limits::MAX_TIME;
use crate::source::{Diagnostic, Result};

/// Marks the series whose values are the times of a target's scrapes.
pub(super) const SCRAPED_AT: &str = "scraped_at";
/// Few targets are scraped more often.
const SHORTEST_STEP: SignedDuration = SignedDuration::from_secs(5);

/// Some metrics over time. The server merges the series that differ only in labels that are not kept, by their maximum,
/// so the copies from a pair of Prometheus servers count once.
#[derive(Clone, Debug)]
pub struct Query {
    pub metrics: Vec<String>,
    pub matchers: Vec<Matcher>,
    /// The labels to keep, beside [`Labels::TARGET`] and those of the matchers.
    pub by: &'static [&'static str],
    /// Only the targets that also have this metric. Their points then carry the times of the scrapes themselves.
    pub of_targets_with: Option<&'static str>,
    /// The most steps into which the window is cut. Prometheus allows 11,000.
    pub steps: u16,
}

/// A condition on a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matcher {
    label: String,
    text: String,
    is_prefix: bool,
}

/// A window with both its ends.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    since: Timestamp,
    until: Timestamp,
}

/// The parameters of a call of [`Request::PATH`].
#[derive(Clone, Debug)]
pub struct Request(pub [(&'static str, String); 4]);

impl Request {
    pub const PATH: &str = "/api/v1/query_range";
}

impl Span {
    /// Without `until`, it ends now.
    pub fn of(window: Window) -> Result<Self> {
        let since = window.since.ok_or_else(|| {
            Diagnostic::error("a query needs to know which time you mean")
                .help("give its start and end, as in --since 2026-03-01T14:00:00Z --until 2026-03-01T14:30:00Z")
        })?;
        let until = window.until.unwrap_or_else(Timestamp::now);
        let seconds = until.duration_since(since).as_secs_f64();
        if seconds < 1.0 {
            Err(Diagnostic::error(format!("there is less than a second from {since:.0} to {until:.0}"))
                .help("give a --since that is before --until, and in the past"))
        } else if seconds > MAX_TIME.as_secs() {
            Err(Diagnostic::error(format!("the window from {since:.0} to {until:.0} is longer than 30 days"))
                .help("pick a shorter one with --since and --until"))
        } else {
            Ok(Self { since, until })
        }
    }
}

impl Query {
    /// As `by`, it merges nothing, for series that must be added up.
    pub const ALL_LABELS: &[&str] = &["*"];

    pub fn request(&self, Span { since, until }: Span) -> Request {
        let millis = until.duration_since(since).as_millis();
        let steps = (millis / SHORTEST_STEP.as_millis()).clamp(1, self.steps.max(1).into());
        let step = ((millis / steps) as f64 / 1e3).to_string();
        Request([("query", self.to_string()), ("start", since.to_string()), ("end", until.to_string()), ("step", step)])
    }

    pub(super) fn selects(&self, series: &Series) -> bool {
        self.metrics.contains(&series.name) && self.matchers.iter().all(|matcher| matcher.admits(&series.labels))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matchers: String = self.matchers.iter().map(|matcher| format!(",{matcher}")).collect();
        if self.by == Self::ALL_LABELS {
            return write!(f, "{{__name__=~{}{matchers}}}", quoted(&self.metrics.join("|")));
        }
        let mut by = [&["__name__"][..], &Labels::TARGET, self.by].concat();
        for matcher in &self.matchers {
            by.extend((!by.contains(&&*matcher.label)).then_some(&*matcher.label));
        }
        write!(f, "max by ({}) ({{__name__=~{}{matchers}}}", by.join(","), quoted(&self.metrics.join("|")))?;
        let Some(metric) = self.of_targets_with else { return write!(f, ")") };
        let (target, marker) = (Labels::TARGET.join(","), format!("{{__name__={}{matchers}}}", quoted(metric)));
        // A range query repeats the latest sample at each step, and does not say how old that is.
        let times = format!("max by ({target}) (timestamp({marker}))");
        write!(f, r#" and on ({target}) {marker}) or label_replace({times}, "{SCRAPED_AT}", "true", "job", ".*")"#)
    }
}

impl Matcher {
    pub fn is(label: &'static str, value: impl Into<String>) -> Self {
        Self { label: label.into(), text: value.into(), is_prefix: false }
    }

    pub fn starts_with(label: &'static str, prefix: impl Into<String>) -> Self {
        Self { is_prefix: true, ..Self::is(label, prefix) }
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    fn admits(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.label);
        if self.is_prefix { value.starts_with(&self.text) } else { value == self.text }
    }
}

/// `NAME=VALUE`, or `NAME="VALUE"` as in PromQL.
impl FromStr for Matcher {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let pair = text.split_once('=').filter(|(label, value)| is_name(label) && !value.starts_with('~'));
        let (label, value) =
            pair.ok_or_else(|| Diagnostic::error("write a label and its value, as in cluster=prod"))?;
        let value = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
        Ok(Self { label: label.into(), text: value.into(), is_prefix: false })
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_prefix {
            return write!(f, "{}={}", self.label, quoted(&self.text));
        }
        let literal = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        write!(f, "{}=~{}", self.label, quoted(&(self.text.chars().flat_map(literal).collect::<String>() + ".*")))
    }
}

/// PromQL reads all the escapes that JSON writes.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_text() {
        let matcher: Matcher = "cluster=a\"} or up{b=\"\\\n".parse().unwrap();
        assert_eq!(matcher.to_string(), r#"cluster="a\"} or up{b=\"\\\n""#);
        assert_eq!(Matcher::starts_with("pod", "a.b|\"").to_string(), r#"pod=~"a\\.b\\|\".*""#);
        for text in ["a", "=b", "1a=b", "a}=b", "a!=b", "a=~b"] {
            assert!(text.parse::<Matcher>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_window_is_cut_into_no_more_steps_than_were_asked_for() {
        let query = Query { metrics: vec!["up".into()], matchers: vec![], by: &[], of_targets_with: None, steps: 240 };
        let step = |seconds| {
            let [since, until] = [0, seconds].map(|second| Timestamp::from_second(second).ok());
            Span::of(Window { since, until }).ok().map(|span| query.request(span).0[3].1.parse::<f64>().unwrap())
        };
        assert_eq!([0, 3, 60, 86_400, 31 * 86_400].map(step), [None, Some(3.0), Some(5.0), Some(360.0), None]);
    }
}
