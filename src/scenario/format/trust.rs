//! The tables that say how far a scenario can be trusted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Named, Rate};
use crate::scenario::tree::At;

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reading {
    /// Completes the sentence "If …".
    pub about: String,
    /// What differs, as `--set` takes it.
    pub set: Vec<At<String>>,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Backtest {
    /// What the recording could not test, as sentences.
    pub untested: Vec<String>,
    /// By task.
    pub client: Named<Fit>,
    /// By priority level.
    pub level: Named<Fit>,
}

/// Each figure as it was recorded, and as it was simulated.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fit {
    /// Whether the two agree.
    pub close: bool,
    /// Attempts, with the rejected ones.
    pub requests: Option<[Rate; 2]>,
    /// The share of them that got a 429.
    pub rejected_share: Option<[Rate; 2]>,
    /// Of the time in the server.
    pub mean_ms: Option<[Rate; 2]>,
    /// Of the time in the server.
    pub p50_ms: Option<[Rate; 2]>,
    /// Of the time in the server.
    pub p99_ms: Option<[Rate; 2]>,
}
