//! Sends an answer as lines of JSON: the progress now and then, and last the result.
//!
//! A page cancels by hanging up. The next line of progress then cannot be sent, and the work is unwound.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::page::Playground;

const HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\nCache-Control: no-store\r\n\
                    X-Content-Type-Options: nosniff\r\nTransfer-Encoding: chunked\r\n\r\n";
const BETWEEN_LINES: Duration = Duration::from_millis(100);

struct Stream {
    to: Box<dyn Write + Send>,
    /// The head waits for the first line. Sent apart, a quick answer would wait for the head to be acknowledged.
    unsent: &'static str,
    last_line: Instant,
}

impl Stream {
    fn send(&mut self, line: &str, end: &str) -> io::Result<()> {
        let head = std::mem::take(&mut self.unsent);
        self.to.write_all(format!("{head}{:x}\r\n{line}\n\r\n{end}", line.len() + 1).as_bytes())?;
        self.to.flush()?;
        // A failure leaves this as it was, so that every other thread tries too, and fails.
        self.last_line = Instant::now();
        Ok(())
    }
}

pub(super) fn answer(to: Box<dyn Write + Send>, playground: &Playground, question: &str) {
    let stream = Mutex::new(Stream { to, unsent: HEAD, last_line: Instant::now() });
    let stream = || stream.lock().unwrap_or_else(PoisonError::into_inner);
    let progress = |done: f64| {
        let mut stream = stream();
        if stream.last_line.elapsed() > BETWEEN_LINES && stream.send(&format!(r#"{{"progress":{done}}}"#), "").is_err()
        {
            // Unlike a panic, this prints nothing.
            resume_unwind(Box::new("cancelled"));
        }
    };
    let answer = catch_unwind(AssertUnwindSafe(|| playground.answer(question, &progress)));
    // A page that has gone away needs no answer.
    let _ = stream().send(answer.as_deref().unwrap_or("{}"), "0\r\n\r\n");
}
