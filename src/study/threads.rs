//! Work on all cores. Without the feature `host`, no_threads.rs takes this file's place.

use rayon::prelude::*;

pub(super) fn count() -> usize {
    rayon::current_num_threads()
}

/// The results are in the order of the items.
pub(super) fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Send + Sync) -> Vec<R> {
    match items {
        // One item is not worth starting a thread for each core.
        [] | [_] => items.iter().map(work).collect(),
        _ => items.par_iter().with_max_len(1).map(work).collect(),
    }
}

/// Starts the items in order, and starts no more once `work` has returned false.
pub(super) fn work_while<T: Send>(items: impl Iterator<Item = T> + Send, work: impl Fn(T) -> bool + Send + Sync) {
    items.par_bridge().all(work);
}
