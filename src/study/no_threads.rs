//! Stands in for threads.rs without the feature `host`: all work is done in turn on the caller's thread.

pub(super) fn count() -> usize {
    1
}

pub(super) fn map<T, R>(items: &[T], work: impl Fn(&T) -> R) -> Vec<R> {
    items.iter().map(work).collect()
}

pub(super) fn work_while<T>(mut items: impl Iterator<Item = T>, work: impl Fn(T) -> bool) {
    items.all(work);
}
