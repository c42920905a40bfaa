//! The servers that a test starts.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// A child process that listens on 127.0.0.1. It ends with the test.
pub struct Server {
    child: Child,
    pub port: u16,
}

impl Server {
    /// Waits for the line of output in which the port follows `announcement`.
    pub fn start(command: &mut Command, announcement: &str) -> Self {
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| line.split_once(announcement)?.1.trim_end_matches(['.', '/']).parse().ok());
        Self { child, port: port.expect("the server announces its port") }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
