//! The commands that answer with many runs.

mod capacity;
mod compare;
mod culprits;
mod diagnosis;
mod gate;
#[cfg(unix)]
mod interrupt;
mod patches;
mod range;
mod sample;
mod shortcuts;
mod size;
mod stopped;
mod sweep;
mod tune;
mod verdicts;

use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A client whose every operation takes 10 ms of one worker. It has no CPU and no server, so it runs fast.
const ONE_WORKER: &str = r#"
duration = "20s"
warmup = "1s"
[workload.app.task.work]
arrival = { poisson = 20 }
workers = 1
steps = [{ wait = "10ms" }]
objective = { p99 = "100ms" }
"#;

/// A folder that holds `s.toml`, in which the program runs.
struct Desk(TempDir);

impl Desk {
    fn with(scenario: &str) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("s.toml", scenario);
        desk
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// The arguments are separated by spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_throttlesim"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command.env_remove("JOB_COMPLETION_INDEX").env_remove("CLICOLOR_FORCE");
        command
    }

    fn status(&self, arguments: &str) -> i32 {
        self.command(arguments).output().unwrap().status.code().unwrap()
    }

    fn text(&self, arguments: &str) -> String {
        succeeded(self.command(arguments).output().unwrap())
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} -o json"))).unwrap()
    }

    /// Expects bad input, and no output before the error.
    #[track_caller]
    fn refuses(&self, arguments: &str, why: &str) {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert!(status.code() == Some(2) && stdout.is_empty() && message.contains(why), "{arguments}: {message}");
    }
}

fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    let desk = Desk::with(ONE_WORKER);
    for arguments in [
        "compare s.toml --set workload.app.task.work.workers=2 -o json",
        // The first points take longest, so they finish out of order.
        "sweep s.toml --vary duration=5m,1s --vary workload.app.task.work.workers=1..3 --runs 2 -o jsonl",
        "capacity s.toml --vary workload.app.task.work.arrival.poisson --runs 2 -o json",
        "tune list-flood --set duration=15s --set warmup=15s --runs 2 -o json",
    ] {
        let on = |threads| succeeded(desk.command(arguments).env("RAYON_NUM_THREADS", threads).output().unwrap());
        assert_eq!(on("1"), on("2"), "{arguments}");
    }
}

#[test]
fn every_study_draws_plots_and_replaces_no_file() {
    let desk = Desk::with(ONE_WORKER);
    for (index, arguments) in [
        "compare s.toml --set workload.app.task.work.workers=2",
        "sweep s.toml --vary workload.app.replicas=1,2 --vary workload.app.task.work.workers=1,2",
        "capacity s.toml --vary workload.app.task.work.arrival.poisson=10..200",
        "tune gomaxprocs-node --set duration=6s --set warmup=0s",
    ]
    .into_iter()
    .enumerate()
    {
        let arguments = format!("{arguments} --runs 2 --report {index}.html");
        desk.text(&arguments);
        let page = std::fs::read_to_string(desk.0.path().join(format!("{index}.html"))).unwrap();
        assert!(page.contains("<svg") && page.contains("p99"), "{arguments}");
        desk.refuses(&arguments, "already exists");
    }
}
