//! Results on standard output; problems and progress on standard error.

use std::io::{self, ErrorKind, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use super::interrupt;
use crate::measure::FORMAT;
use crate::report::Report;
use crate::source::{Diagnostic, Result};
use crate::study::{STEPS_PER_RUN, Watcher};

/// Writes these exact bytes. A closed pipe is no error, and leaves the exit status as it would have been.
pub(super) fn print(text: impl AsRef<[u8]>) -> Result<()> {
    print_part(text).map(drop)
}

/// Like [`print`], but says whether anyone is still reading, so that long work can stop.
pub(super) fn print_part(text: impl AsRef<[u8]>) -> Result<bool> {
    write(io::stdout().lock(), text.as_ref())
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).expect("results have string keys") + "\n")
}

/// An object's JSON with `format` as its first field, for an object that has none of its own.
#[derive(Serialize)]
pub(super) struct WithFormat<T> {
    format: u32,
    #[serde(flatten)]
    fields: T,
}

pub(super) fn with_format<T: Serialize>(fields: T) -> WithFormat<T> {
    WithFormat { format: FORMAT, fields }
}

/// In colour, if standard output is a terminal that wants it.
pub(super) fn print_report(report: &Report) -> Result<()> {
    print_styled(&report.text())
}

/// Writes text that holds colour codes, dropping them where they are not wanted.
pub(super) fn print_styled(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text.as_bytes()).map(drop)
}

fn write(mut stdout: impl Write, bytes: &[u8]) -> Result<bool> {
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Diagnostic::error(format!("cannot write the result: {error}"))),
    }
}

/// For a command whose result has no place for warnings.
pub(super) fn warn_of_poor_fits(model: &crate::scenario::Model) {
    model.poor_fits.iter().for_each(|sentence| diagnose(&Diagnostic::warning(sentence)));
}

/// Shows an error or a warning.
pub(super) fn diagnose(problem: &Diagnostic) {
    note(&problem.render(true));
}

/// A line on standard error.
pub(super) fn note(line: &str) {
    // There is nowhere left to report a failure.
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// A bar on standard error, if that is a terminal and the work takes long enough to wonder. Dropping it clears it.
pub(super) struct Progress {
    bar: ProgressBar,
    shown: Once,
    /// The part of the bar's length that is only a guess.
    foreseen: AtomicU64,
}

impl Progress {
    const DELAY: Duration = Duration::from_millis(400);

    /// For `steps` equal pieces of work.
    pub(super) fn new(label: &'static str, steps: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {bar:40} {percent}%, {eta} left").expect("a valid template");
        let bar = ProgressBar::with_draw_target(Some(steps), ProgressDrawTarget::hidden());
        Self { bar: bar.with_style(style).with_message(label), shown: Once::new(), foreseen: 0.into() }
    }

    pub(super) fn advance(&self, steps: u64) {
        if self.bar.elapsed() > Self::DELAY {
            self.shown.call_once(|| self.bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
        self.bar.inc(steps);
    }

    /// Hides the bar while `print` writes to the same terminal.
    pub(super) fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Watcher for Progress {
    /// From a study's first runs on, Ctrl-C is caught.
    fn expect(&self, steps: u64) {
        interrupt::catch();
        self.bar.inc_length(steps);
    }

    fn foresee(&self, runs: usize) {
        let steps = STEPS_PER_RUN * runs as u64;
        self.bar.inc_length(steps);
        self.bar.dec_length(self.foreseen.swap(steps, Ordering::Relaxed));
    }

    fn is_interrupted(&self) -> bool {
        interrupt::status().is_some()
    }

    fn advance(&self, steps: u64) {
        Self::advance(self, steps);
    }

    fn warn(&self, warning: &Diagnostic) {
        self.suspend(|| diagnose(warning));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
