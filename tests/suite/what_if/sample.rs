//! Runs that simulate only some of many independent replicas.

use throttlesim::measure::{Outcome, Recording};
use throttlesim::scenario::Document;
use throttlesim::study::replicate;

use crate::support::{assert_near, simulate};

fn fleet(more: &str) -> String {
    let cpu = r#"{ node_cores = 8, limit = "1", gomaxprocs = "node", gc = { live_heap = "50Mi" } }"#;
    let steps = r#"[{ cpu = { exponential = "600us" }, alloc = "16Ki" }]"#;
    format!(
        "duration = \"70s\"\n[workload.app]\nreplicas = 64\ncpu = {cpu}\n\
         [workload.app.task.serve]\narrival = {{ poisson = 1000 }}\nsteps = {steps}\n{more}"
    )
}

fn study(toml: &str) -> Outcome {
    let model = Document::from_text("test.toml", toml, None).unwrap().resolve().unwrap();
    replicate(&model, &[model.seed], Recording::default(), &()).remove(0)
}

#[test]
fn a_sample_of_replicas_gives_the_figures_of_all_and_never_a_close_verdict() {
    let (all, sample) = (simulate(&fleet("")), study(&fleet("")));
    assert!(sample.assumptions.iter().any(|note| note.contains("30 of the 64 replicas of app")));
    let figures = |outcome: &Outcome| {
        let (task, app) = (&outcome.tasks["app.serve"], &outcome.workloads["app"]);
        let [p50, p99] = [task.latency_ms.p50, task.latency_ms.p99].map(Option::unwrap);
        let counts = [task.started, task.ok, app.replicas, app.cpu.nr_periods, app.gc_cycles.unwrap()];
        [&counts.map(|count| count.0)[..], &[p50, p99, app.cpu.cpu_cores_used, app.cpu.throttled_share()]].concat()
    };
    figures(&sample).into_iter().zip(figures(&all)).for_each(|(sample, all)| assert_near(sample, all, 0.05));

    let p99 = all.tasks["app.serve"].latency_ms.p99.unwrap();
    let close = study(&fleet(&format!("objective = {{ p99 = \"{:.3}ms\" }}", 1.1 * p99)));
    assert_eq!(close.tasks["app.serve"].latency_ms, all.tasks["app.serve"].latency_ms);
}
