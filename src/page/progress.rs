//! Turns a study's steps into the share of its work that is done.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::measure::share;
use crate::study::{STEPS_PER_RUN, Watcher};

pub(super) struct Progress<'a> {
    expected: AtomicU64,
    foreseen: AtomicU64,
    done: AtomicU64,
    pub tell: &'a (dyn Fn(f64) + Sync),
}

impl<'a> Progress<'a> {
    pub(super) fn new(tell: &'a (dyn Fn(f64) + Sync)) -> Self {
        Self { expected: 0.into(), foreseen: 0.into(), done: 0.into(), tell }
    }
}

impl Watcher for Progress<'_> {
    fn expect(&self, steps: u64) {
        self.expected.fetch_add(steps, Relaxed);
    }

    fn foresee(&self, runs: usize) {
        self.foreseen.store(STEPS_PER_RUN * runs as u64, Relaxed);
    }

    fn advance(&self, steps: u64) {
        let done = self.done.fetch_add(steps, Relaxed) + steps;
        (self.tell)(share(done as f64, (self.expected.load(Relaxed) + self.foreseen.load(Relaxed)) as f64));
    }
}
