//! The form for `cpu`. Its fields have the names of that command's flags, and are written in the same way.

use std::collections::BTreeMap;

use serde::Serialize;

use super::progress::Progress;
use crate::cpu::Gomaxprocs;
use crate::report;
use crate::report::format::shell_word;
use crate::source::{Diagnostic, Result};
use crate::study::cpu::values;
use crate::study::cpu::{Heap, Load, Observed, Question};

pub(super) type Fields = BTreeMap<String, String>;

#[derive(Serialize)]
pub(super) struct Advice {
    html: String,
    command: String,
    /// The advice for a quiet node, for the playground.
    toml: String,
}

pub(super) fn advise(mut fields: Fields, progress: &Progress) -> Result<Advice> {
    fields.retain(|_, text| !text.trim().is_empty());
    let flags: String = fields.iter().map(|(name, text)| format!(" --{name} {}", shell_word(text.trim()))).collect();
    let answer = Form(fields).question()?.answer(progress)?;
    let html = report::cpu::illustrated(&answer).html_blocks();
    Ok(Advice { html, command: format!("throttlesim cpu{flags}"), toml: answer.scenario()? })
}

/// The fields that are still to be read.
struct Form(Fields);

impl Form {
    fn take<T, E: ToString>(
        &mut self,
        name: &str,
        read: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let refuse = |text: &str, help: E| {
            Diagnostic::error(format!("`{text}` is no value for --{name}")).help(help.to_string())
        };
        self.0.remove(name).map(|text| read(text.trim()).map_err(|help| refuse(&text, help))).transpose()
    }

    fn question(mut self) -> Result<Question> {
        for [one, other] in [["rate", "batch"], ["cpu", "usage"]] {
            if self.0.contains_key(one) && self.0.contains_key(other) {
                return Err(
                    Diagnostic::error(format!("--{one} and --{other} are two ways to say one thing")).help("clear one")
                );
            }
        }
        for [given, needed] in [["batch", "every"], ["every", "batch"], ["gc-rate", "live-heap"]] {
            if self.0.contains_key(given) && !self.0.contains_key(needed) {
                return Err(Diagnostic::error(format!("--{given} needs --{needed}")).help("fill in both, or neither"));
            }
        }
        let default = Question::default();
        let latency = self.take("latency", values::percentiles)?.unwrap_or_default();
        let batches = self.take("batch", count(u32::MAX))?.zip(self.take("every", values::positive_millis)?);
        let rate = self.take("rate", values::rate)?.map(|per_second| Load::Rate { per_second, together: 1.0 });
        let question = Question {
            node_cores: self.take("node-cores", count(Gomaxprocs::MAX))?.unwrap_or(default.node_cores),
            request_millicores: self.take("request", values::cores_or_none)?.and_then(|request| request.0),
            limit_millicores: self.take("limit", values::cores_or_none)?.and_then(|limit| limit.0),
            gomaxprocs: self.take("gomaxprocs", str::parse::<Gomaxprocs>)?,
            replicas: self.take("replicas", count(100_000))?.or(default.replicas),
            load: rate.or(batches.map(|(size, every_ms)| Load::Batches { size, every_ms })),
            cpu_ms: self.take("cpu", values::request_millis)?,
            heap: self.take("live-heap", values::size)?.map(|bytes| Heap::new(bytes, 0)),
            observed: Observed {
                cpu_cores_used: self.take("usage", values::cores)?.map(|millicores| f64::from(millicores) / 1e3),
                throttled_share: self.take("throttled", values::share)?,
                p50_ms: latency.p50,
                p90_ms: latency.p90,
                p99_ms: latency.p99,
                collections_per_s: self.take("gc-rate", values::rate)?,
            },
            p99_target_ms: self.take("p99", values::request_millis)?,
            ..default
        };
        self.0
            .keys()
            .next()
            .map_or(Ok(question), |name| Err(Diagnostic::error(format!("the form has no field `{name}`"))))
    }
}

fn count(most: u32) -> impl Fn(&str) -> std::result::Result<u32, String> {
    move |text| {
        text.parse().ok().filter(|it| (1..=most).contains(it)).ok_or(format!("give a whole number from 1 to {most}"))
    }
}
