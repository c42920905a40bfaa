//! Prints throttlesim's operations a second of CPU on each job of benches/jobs, divided by simcore's on a bare queue.
//!
//! `cargo run --release --manifest-path .simcore/Cargo.toml [PROGRAM]`. Without a program, it builds this repository's.

mod queue;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const JOBS: [&str; 4] = ["fifo", "fair", "quota", "fleet"];
const ROUNDS: usize = 5;
/// By Erlang's formula. Both sides must find it, or they have not done the same work.
const FIFO_MEAN_MS: f64 = 50.24;

fn main() -> Result<()> {
    if cfg!(debug_assertions) {
        return Err("this would time an unoptimised simcore: add --release".into());
    }
    let program = std::env::args_os().nth(1).map_or_else(build, |path| Ok(path.into()))?;
    let mut ratios = JOBS.map(|_| Vec::new());
    for round in 1..=ROUNDS {
        let peer = simcore_rate()?;
        eprintln!("Round {round} of {ROUNDS}: simcore does {:.1} million requests a second.", peer / 1e6);
        for (job, ratios) in JOBS.iter().zip(&mut ratios) {
            ratios.push(job_rate(&program, job)? / peer);
        }
    }
    println!("job    rate ÷ simcore's: median (least to most)");
    for (job, mut ratios) in JOBS.iter().zip(ratios) {
        ratios.sort_by(f64::total_cmp);
        println!("{job:6} {:.2} ({:.2} to {:.2})", ratios[ROUNDS / 2], ratios[0], ratios[ROUNDS - 1]);
    }
    Ok(())
}

fn build() -> Result<PathBuf> {
    let arguments = ["build", "--release", "--locked", "--target-dir", "target"];
    if !Command::new(env!("CARGO")).args(arguments).current_dir(ROOT).status()?.success() {
        return Err("throttlesim did not build".into());
    }
    Ok(Path::new(ROOT).join("target/release/throttlesim"))
}

fn simcore_rate() -> Result<f64> {
    let (mean_ms, seconds) = timed(UsageWho::RUSAGE_SELF, queue::run)?;
    check_fifo("simcore", mean_ms)?;
    Ok(queue::REQUESTS as f64 / seconds)
}

/// It counts the whole process, from reading the scenario to printing the result.
fn job_rate(program: &Path, job: &str) -> Result<f64> {
    let mut command = Command::new(program);
    command.args(["run", &format!("{ROOT}/benches/jobs/{job}.toml"), "--runs", "1", "-o", "json"]);
    let (output, seconds) = timed(UsageWho::RUSAGE_CHILDREN, || command.stderr(Stdio::inherit()).output())?;
    let result: Value = serde_json::from_slice(&output?.stdout)?;
    let figure = |path| {
        let found = result["tasks"]["load.call"].pointer(path).and_then(Value::as_f64);
        found.ok_or(format!("the result of {job} has no {path}"))
    };
    if job == "fifo" {
        check_fifo("throttlesim", figure("/latency_ms/mean")?)?;
    }
    Ok(figure("/ok")? / seconds)
}

fn check_fifo(engine: &str, mean_ms: f64) -> Result<()> {
    if (mean_ms / FIFO_MEAN_MS - 1.0).abs() > 0.01 {
        return Err(format!("{engine} finds a mean of {mean_ms} ms, and theory gives {FIFO_MEAN_MS}").into());
    }
    Ok(())
}

/// The work's result, and its seconds of CPU.
fn timed<T>(who: UsageWho, work: impl FnOnce() -> T) -> Result<(T, f64)> {
    let used = || getrusage(who).map(|usage| (usage.user_time() + usage.system_time()).num_microseconds());
    let before = used()?;
    let result = work();
    Ok((result, (used()? - before) as f64 / 1e6))
}
