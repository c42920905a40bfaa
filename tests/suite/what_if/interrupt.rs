//! Ctrl-C during work that would take days.

use std::process::{Command, Stdio};
use std::time::Duration;

use super::{Desk, ONE_WORKER};

/// Expects these words, and the status of an interruption. A busy machine gets longer to come that far.
fn says_when_interrupted(desk: &Desk, arguments: &str, words: &str) {
    let says_after = |pause_ms| {
        let child = desk.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(pause_ms));
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
        let output = child.wait_with_output().unwrap();
        output.status.code() == Some(130)
            && String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains(words)
    };
    assert!([300, 1500, 6000].into_iter().any(says_after), "{arguments}");
}

#[test]
fn an_interrupted_command_gives_what_it_has_and_never_calls_it_final() {
    let desk = Desk::with(ONE_WORKER);
    let endless = "--set duration=700h --set workload.app.task.work.arrival.poisson=90";
    says_when_interrupted(&desk, &format!("run s.toml {endless}"), "app.work");
    says_when_interrupted(&desk, &format!("compare s.toml {endless}"), "interrupted");
    says_when_interrupted(&desk, &format!("tune s.toml {endless}"), "INTERRUPTED");
    says_when_interrupted(
        &desk,
        "capacity s.toml --vary workload.app.replicas=1..4 --set duration=1h --runs 1000",
        "INTERRUPTED",
    );
    says_when_interrupted(&desk, "size cluster-100 --set cluster.nodes=20 --runs 1000", "INTERRUPTED");
    let long_table =
        "cpu --node-cores 8 --rate 400 --cpu 3ms --try-limits 1.5,2,3,4,5,6 --try-gomaxprocs 1,7 --runs 1000";
    says_when_interrupted(&desk, long_table, "The advice is complete");
}
