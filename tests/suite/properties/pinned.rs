//! Whole results, pinned, so that no change moves one unnoticed. If a change is meant to, run `UPDATE=1 cargo test`
//! and say in CHANGELOG.md what moves.

use serde_json::Value;
use sha2::{Digest, Sha256};
use throttlesim::sim;

use super::{generate, model};
use crate::support::assert_fresh;

/// Every number of a result. Nine digits leave out the last bits, in which platforms may differ.
fn figures(value: &Value) -> String {
    match value {
        Value::Number(number) => format!("{:.8e} ", number.as_f64().unwrap()),
        Value::Array(items) => items.iter().map(figures).collect(),
        Value::Object(fields) => fields.values().map(figures).collect(),
        Value::Null | Value::Bool(_) | Value::String(_) => String::new(),
    }
}

#[test]
fn random_scenarios_give_the_figures_that_they_gave_before() {
    let line = |seed| {
        let outcome = sim::run(&model(&generate::scenario(seed)), seed);
        let digest = Sha256::digest(figures(&serde_json::to_value(&outcome).unwrap()));
        let operations: f64 = outcome.tasks.values().map(|task| task.started.0).sum();
        format!("{seed}: {operations} operations, {:08x}\n", u32::from_be_bytes(digest[..4].try_into().unwrap()))
    };
    assert_fresh("tests/data/pinned.txt", &(0..100).map(line).collect::<String>());
}
