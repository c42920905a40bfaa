//! What the tests share: paths, running a scenario, and the check that generated files are fresh.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use throttlesim::measure::{Exchange, Observer, Outcome};
use throttlesim::scenario::{Document, Model};
use throttlesim::sim;

/// A path from the repository's root.
pub fn project(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a scenario's text with its own seed.
pub fn simulate(toml: &str) -> Outcome {
    let model = Document::from_text("test.toml", toml, None).and_then(|document| document.resolve());
    let model = model.unwrap_or_else(|error| panic!("{}", error.render(false)));
    sim::run(&model, model.seed)
}

/// A run's result, and what `keep` makes of each of its exchanges, in the order in which they ended.
pub fn with_exchanges<T>(model: &Model, seed: u64, keep: fn(&Exchange) -> T) -> (Outcome, Vec<T>) {
    struct Log<T>(fn(&Exchange) -> T, Vec<T>);

    impl<T> Observer for Log<T> {
        fn wants_exchanges(&self) -> bool {
            true
        }

        fn exchange(&mut self, exchange: &Exchange) {
            self.1.push(self.0(exchange));
        }
    }

    let mut log = Log(keep, Vec::new());
    (sim::Simulation::new(model, seed).observe(&mut log).run(), log.1)
}

/// A file or a built-in scenario, after these `--set`s.
pub fn load(name: &str, overrides: &[&str]) -> Model {
    let mut document = Document::load(name).unwrap();
    overrides.iter().for_each(|assignment| document.set(assignment).unwrap());
    document.resolve().unwrap()
}

/// In milliseconds.
pub fn p99(outcome: &Outcome, task: &str) -> f64 {
    outcome.tasks[task].latency_ms.p99.unwrap()
}

/// Within a share `tolerance` of what is expected.
#[track_caller]
pub fn assert_near(actual: impl Into<Option<f64>>, expected: f64, tolerance: f64) {
    let actual = actual.into().expect("the figure has samples");
    assert!((actual - expected).abs() <= tolerance * expected, "{actual} is not within {tolerance} of {expected}");
}

/// Fails unless the file holds `text`. With `UPDATE=1`, writes it instead.
pub fn assert_fresh(path: &str, text: &str) {
    assert_unchanged_by(path, |_| text.to_owned());
}

/// As [`assert_fresh`], for exactly what stands between `<!-- MARKER -->` and `<!-- /MARKER -->`.
pub fn assert_section_fresh(path: &str, marker: &str, text: &str) {
    assert_unchanged_by(path, |page| {
        let (open, close) = (format!("<!-- {marker} -->"), format!("<!-- /{marker} -->"));
        let (before, rest) = page.split_once(&open).unwrap_or_else(|| panic!("{path} lacks {open}"));
        let (_, after) = rest.split_once(&close).unwrap_or_else(|| panic!("{path} lacks {close}"));
        [before, &open, text, &close, after].concat()
    });
}

/// As [`assert_fresh`], for what `generate` makes of the file's present text.
pub fn assert_unchanged_by(path: &str, generate: impl FnOnce(&str) -> String) {
    // Tests run in parallel, and several may own sections of one page.
    static EDITING: Mutex<()> = Mutex::new(());
    let _editing = EDITING.lock().unwrap_or_else(PoisonError::into_inner);
    let file = project(path);
    let old = fs::read_to_string(&file).unwrap_or_default();
    let new = generate(&old);
    if old == new {
        return;
    }
    if env::var_os("UPDATE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, new).unwrap();
    } else {
        let (has, wants) = old.lines().zip(new.lines()).find(|(old, new)| old != new).unwrap_or_default();
        panic!("{path} is stale: run `UPDATE=1 cargo test`\n  it has: {has:.200}\n  now:    {wants:.200}");
    }
}

/// Runs the program from the repository's root, and returns its exit status, standard output and standard error.
pub fn throttlesim<'a>(args: impl IntoIterator<Item = &'a str>) -> (i32, String, String) {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_throttlesim"));
    let output = command.args(args).current_dir(project("")).env_remove("CLICOLOR_FORCE").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().expect("it was not killed"), text(output.stdout), text(output.stderr))
}

/// The standard output of a command that must succeed, with nothing on standard error.
#[track_caller]
pub fn stdout_of<'a>(args: impl IntoIterator<Item = &'a str>) -> String {
    let (status, stdout, stderr) = throttlesim(args);
    assert_eq!((status, stderr.as_str()), (0, ""));
    stdout
}
