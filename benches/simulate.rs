//! Simulated operations a second: on four jobs, on a whole cluster, and as one thing at a time grows tenfold.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use throttlesim::scenario::{Document, Model};
use throttlesim::sim;

fn job(name: &str, sets: &[String]) -> Model {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/jobs/{name}.toml"));
    let mut document = Document::load(if file.exists() { &file } else { Path::new(name) }).unwrap();
    sets.iter().for_each(|set| document.set(set).unwrap());
    document.resolve().unwrap()
}

fn measure(criterion: &mut Criterion, group: &str, name: &str, model: &Model) {
    let operations: f64 = sim::run(model, 1).tasks.values().map(|task| task.started.0).sum();
    let mut group = criterion.benchmark_group(group);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(operations as u64));
    group.bench_function(name, |bencher| bencher.iter(|| sim::run(model, 1)));
}

fn jobs(criterion: &mut Criterion) {
    for name in ["fifo", "fair", "quota", "fleet"] {
        measure(criterion, "job", name, &job(name, &[]));
    }
    measure(criterion, "job", "cluster-5000", &job("cluster-5000", &["duration=1h".into()]));
}

/// Tasks that each have a level of their own, or all share one, and together send 5,000 requests a second.
fn many_tasks(tasks: u32, own_levels: bool) -> Model {
    let mut text = String::from("duration = '40s'\nwarmup = '0s'\n");
    let mut manifests = String::from("# levels\n");
    for task in 0..tasks {
        let rate = 5_000.0 / f64::from(tasks);
        let step = "{ api = 'get pods', cost = { wait = { exponential = '5ms' } } }";
        writeln!(text, "workload.w{task}.task.t = {{ arrival = {{ poisson = {rate} }}, steps = [{step}] }}").unwrap();
        let level = include_str!("jobs/fair.yaml").replace("name: bench", &format!("name: w{task}"));
        let subject = format!("{{kind: User, user: {{name: 'system:serviceaccount:default:w{task}'}}}}");
        let level = level.replace(r#"{kind: Group, group: {name: "system:serviceaccounts:bench"}}"#, &subject);
        writeln!(manifests, "---\n{level}").unwrap();
    }
    let mut document = Document::from_text("many", &text, None).unwrap();
    if own_levels {
        document.apply_text("levels", &manifests);
    }
    document.resolve().unwrap()
}

/// What grows, its smaller size, and the job at a given size.
type Growth<'a> = (&'a str, u32, &'a dyn Fn(u32) -> Model);

fn tenfold(criterion: &mut Criterion) {
    let sets = |text: String| text.split(' ').map(String::from).collect::<Vec<_>>();
    let load = "workload.load.task.call.arrival";
    let grown: [Growth; 9] = [
        ("nodes", 5_000, &|n| {
            job("cluster-5000", &sets(format!("cluster.nodes={n} duration=5m apiserver.cpu.node_cores=192")))
        }),
        ("flows", 50, &|n| job("fair", &sets(format!("duration=40s workload.load.replicas={n}")))),
        ("queues", 410, &|n| {
            let level = format!("level.bench.queues={} level.bench.hand_size=5", n.min(4_096));
            job("fair", &sets(format!("duration=40s workload.load.replicas=500 {level}")))
        }),
        ("queued", 4_000, &|n| job("fifo", &sets(format!("duration=40s {load}={{closed={n}}}")))),
        ("cores", 19, &|n| {
            let cpu = format!("workload.load.cpu={{node_cores={},limit={}}}", n.next_multiple_of(4), n / 2);
            job("quota", &sets(format!("duration=10s {cpu} {load}.poisson={}", n / 2 * 437)))
        }),
        ("duration", 40, &|n| job("fair", &sets(format!("duration={n}s")))),
        ("overload", 40, &|n| {
            job("fair", &sets(format!("duration={n}s {load}={{poisson=500}} workload.load.client.retries=0")))
        }),
        ("tasks", 100, &|n| many_tasks(n, false)),
        ("levels", 20, &|n| many_tasks(n, true)),
    ];
    for (name, size, model) in grown {
        [size, 10 * size].into_iter().for_each(|size| measure(criterion, name, &size.to_string(), &model(size)));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(1)).measurement_time(Duration::from_secs(1));
    targets = jobs, tenfold
}
criterion_main!(benches);
