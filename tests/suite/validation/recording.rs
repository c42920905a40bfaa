//! A recorded case: what the rig was told to do, and what it measured.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;
use throttlesim::measure::Outcome;
use throttlesim::scenario::{Document, Model};
use throttlesim::sim;
use throttlesim::source::{self, Source};

use crate::support::project;

const SEEDS: u64 = 9;

pub struct Recording {
    pub name: String,
    pub folder: PathBuf,
    pub case: Value,
    pub measured: Value,
}

/// A line of a CSV file, by column.
pub type Row = BTreeMap<String, String>;

impl Recording {
    /// Every case that `rig` has recorded, by name.
    pub fn all(rig: &str) -> Vec<Self> {
        let folders = entries(&project("tests/data/recorded").join(rig));
        folders.iter().filter(|folder| folder.join("measured.json").exists()).map(|folder| Self::read(folder)).collect()
    }

    pub fn read(folder: &Path) -> Self {
        Self {
            name: folder.file_name().unwrap().to_str().unwrap().to_owned(),
            folder: folder.to_owned(),
            case: read_json(&folder.join("case.json")),
            measured: read_json(&folder.join("measured.json")),
        }
    }

    /// Further real runs with the same arrivals and work: those in `repeats/`, and the case `NAME-again`.
    pub fn repeats(&self) -> Vec<Self> {
        let mut files = entries(&self.folder.join("repeats"));
        files.push(self.folder.with_file_name(format!("{}-again", self.name)).join("measured.json"));
        files.retain(|file| file.exists());
        files.iter().map(|file| Self { measured: read_json(file), ..Self::read(&self.folder) }).collect()
    }

    /// Whether it is one of the mixes of LISTs and small requests, of which half were used for fitting.
    pub fn is_mix(&self) -> bool {
        self.name.starts_with("mix-")
    }

    pub fn rows(&self, file: &str) -> Vec<Row> {
        let mut reader = csv::Reader::from_reader(source::open(self.folder.join(file)).unwrap());
        reader.deserialize().map(Result::unwrap).collect()
    }

    pub fn text(&self, file: &Value) -> String {
        fs::read_to_string(self.folder.join(file.text())).unwrap()
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_str(Source::read(path).unwrap().text()).unwrap()
}

/// Simulates a scenario once for each seed.
pub fn replay(name: &str, scenario: Value) -> Vec<Outcome> {
    on_each_seed(name, scenario, sim::run)
}

pub fn on_each_seed<T: Send>(name: &str, scenario: Value, run: impl Fn(&Model, u64) -> T + Sync) -> Vec<T> {
    let model = document(name, scenario).resolve().unwrap_or_else(|error| panic!("{error}"));
    (1..=SEEDS).into_par_iter().map(|seed| run(&model, seed)).collect()
}

/// The scenario's file stays in `target/tmp/validation`, for `throttlesim run`.
pub fn document(name: &str, mut scenario: Value) -> Document {
    drop_nulls(&mut scenario);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("validation");
    let file = folder.join(format!("{name}.toml"));
    fs::create_dir_all(folder).unwrap();
    fs::write(&file, toml::to_string(&scenario).unwrap()).unwrap();
    Document::load(&file).unwrap_or_else(|error| panic!("{error}"))
}

/// TOML has no null: such keys are left out.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(table) => {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// A field of a recording, which must be of the type asked for.
pub trait Field {
    fn number(&self) -> f64;
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
}

impl Field for Value {
    fn number(&self) -> f64 {
        self.as_f64().unwrap_or_else(|| panic!("{self} is not a number"))
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_else(|| panic!("{self} is not a string"))
    }

    fn items(&self) -> &[Value] {
        self.as_array().unwrap_or_else(|| panic!("{self} is not an array"))
    }
}

/// A scenario's duration, to the microsecond.
pub fn millis(ms: f64) -> Value {
    format!("{}us", (1e3 * ms).round()).into()
}

pub fn micros(us: &Value) -> Value {
    millis(us.number() / 1e3)
}

pub fn seconds(s: &Value) -> Value {
    millis(s.number() * 1e3)
}

/// The CPU limit of anything that has `quota_us` and `period_us`.
pub fn limit(cfs: &Value) -> Value {
    cfs["quota_us"].as_f64().map(|quota| format!("{}m", (1e3 * quota / cfs["period_us"].number()).floor())).into()
}

/// A scenario's distribution from a rig's `dist` and its mean.
pub fn distribution(spec: &Value, mean: Value) -> Value {
    if spec["dist"] == "exponential" { serde_json::json!({ "exponential": mean }) } else { mean }
}
