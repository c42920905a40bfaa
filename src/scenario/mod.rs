//! Scenarios: the [`Document`] that users write and commands edit, and the [`Model`] that it resolves to.
//!
//! Text becomes a `tree` of values that remember their places. Files that it extends, `--set` and the expansion of
//! `cluster` are merged into that tree. It is then read into the typed structs of `format`, which `resolve` checks and
//! turns into the model.

mod cluster;
mod document;
mod examples;
mod format;
mod inputs;
mod keys;
mod layout;
#[doc(hidden)]
pub mod limits;
pub(crate) mod memory;
mod merge_rules;
mod resolve;
mod trace;
mod tree;
mod unused;

pub use crate::cpu::MemorySpec;
pub use crate::etcd::EtcdSpec;
pub use crate::model::Shape;
pub use crate::model::*;
pub use document::Document;
pub use examples::{EXAMPLES, Example};
#[doc(hidden)]
pub use keys::dotted_key;
pub use memory::MemoryBudget;
#[doc(hidden)]
pub use resolve::{DEFAULT_COUNT, DEFAULT_SIZE};
#[doc(hidden)]
pub use tree::{toml_key, toml_string};

/// The JSON Schema of a scenario file, for editors.
pub fn schema() -> serde_json::Value {
    use schemars::transform::RecursiveTransform;
    use serde_json::Value;

    // TOML has no null: an optional key is simply left out.
    let without_null = |schema: &mut schemars::Schema| {
        for key in ["type", "anyOf", "enum"] {
            if let Some(Value::Array(choices)) = schema.get_mut(key) {
                choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
            }
        }
        if schema.get("default").is_some_and(|value| value.is_null() || value.is_object()) {
            schema.remove("default");
        }
    };
    let settings = schemars::generate::SchemaSettings::draft07().with_transform(RecursiveTransform(without_null));
    settings.into_generator().into_root_schema_for::<format::Scenario>().to_value()
}
