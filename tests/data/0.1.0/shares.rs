// How many shares does a level need? Run it with `cargo run --example shares`.

use throttlesim::scenario::Document;
use throttlesim::sim;
use throttlesim::source::Result;

const SCENARIO: &str = r#"
duration = "1m"

[level.workload-low]
borrowing_limit_percent = 0

[workload.app.task.write]
arrival = { poisson = 100 }
steps = [{ api = "create configmaps", cost = { wait = { exponential = "200ms" } } }]
"#;

fn main() -> Result<()> {
    let mut document = Document::from_text("shares.toml", SCENARIO, None)?;
    for shares in [4, 6, 8] {
        document.set(&format!("level.workload-low.shares={shares}"))?;
        let outcome = sim::run(&document.resolve()?, 1);
        let task = &outcome.tasks["app.write"];
        let p99 = task.latency_ms.p99.unwrap_or(f64::INFINITY);
        println!("{shares} shares: p99 {p99:.0} ms, {:.1}% failed, {:?}", 100.0 * task.failed_share(), outcome.verdict);
    }
    Ok(())
}
