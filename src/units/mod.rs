//! Numbers, times, sizes and CPU as text, for every layer that writes a message or a report.

mod figures;
mod millicores;

pub use figures::{ABSENT, bytes, counted, gigabytes, millis, number, percent, seconds, three_digits, whole_percent};
pub use millicores::{Millicores, limit_text};
