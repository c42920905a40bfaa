//! Cuts a file into batches of whole lines, which can be parsed side by side.

use std::io::{self, BufRead, Read};

pub(super) const MAX_LINE_BYTES: usize = 64 << 20;
/// A thread's share of a batch stays in its cache. More threads would only wait for the one that reads.
const BYTES_FOR_A_THREAD: usize = 256 << 10;
const MOST_THREADS: usize = 8;

#[derive(Default)]
pub(super) struct Batch {
    bytes: Vec<u8>,
    /// What kept the next line from being read.
    pub error: Option<io::Error>,
}

impl Batch {
    /// Replaces its lines with the next ones. The last is cut off if it passes [`MAX_LINE_BYTES`].
    pub(super) fn refill(&mut self, input: &mut impl BufRead) {
        self.bytes.clear();
        let size = BYTES_FOR_A_THREAD * rayon::current_num_threads().min(MOST_THREADS);
        let start = input.take(size as u64).read_to_end(&mut self.bytes);
        self.error = start.and_then(|_| input.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut self.bytes)).err();
        if self.error.is_some() {
            self.bytes.truncate(memchr::memrchr(b'\n', &self.bytes).map_or(0, |end| end + 1));
        }
    }

    /// Whether the file had already ended.
    pub(super) fn is_past_end(&self) -> bool {
        self.bytes.is_empty() && self.error.is_none()
    }

    /// Each with its line feed.
    pub(super) fn lines(&self) -> Vec<&[u8]> {
        let (mut start, ends) = (0, memchr::memchr_iter(b'\n', &self.bytes).map(|end| end + 1));
        let lines = ends.chain([self.bytes.len()]).map(|end| &self.bytes[std::mem::replace(&mut start, end)..end]);
        lines.filter(|line| !line.is_empty()).collect()
    }
}
