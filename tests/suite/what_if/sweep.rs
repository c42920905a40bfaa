use serde_json::{Value, json};

use super::{Desk, ONE_WORKER, succeeded};

const GRID: &str = "sweep s.toml --vary workload.app.task.work.arrival.poisson=20..140:40 \
                    --vary workload.app.task.work.workers=1,2 --runs 2";

#[test]
fn the_last_key_changes_fastest_and_each_point_is_what_run_gives() {
    let desk = Desk::with(ONE_WORKER);
    let points = desk.json(GRID);
    let missed: Vec<_> =
        points.as_array().unwrap().iter().map(|point| point["runs_missed"].as_u64().unwrap()).collect();
    assert_eq!(missed, [0, 0, 0, 0, 2, 0, 2, 0]);
    let run = desk.json("run s.toml --set workload.app.task.work.arrival.poisson=60 --runs 2");
    let (swept, alone) =
        (&points[2]["tasks"]["app.work"]["p99_ms"]["mean"], &run["tasks"]["app.work"]["latency_ms"]["p99"]);
    assert!((swept.as_f64().unwrap() / alone.as_f64().unwrap() - 1.0).abs() < 1e-5);
}

#[test]
fn shards_merge_to_the_bytes_of_one_run() {
    let desk = Desk::with(ONE_WORKER);
    for (parts_as, formats) in [("csv", &["csv"][..]), ("jsonl", &["jsonl", "csv", "text", "json", "markdown"])] {
        let shard = |index: &str| {
            let mut command = desk.command(&format!("{GRID} --shard 3 -o {parts_as}"));
            succeeded(command.env("JOB_COMPLETION_INDEX", index).output().unwrap())
        };
        // Out of order, two in one file, and one twice, as the logs of a Job may be.
        desk.write("a", &(shard("2") + &shard("0")));
        desk.write("b", &desk.text(&format!("{GRID} --shard 1/3 -o {parts_as}")));
        for format in formats {
            assert_eq!(
                desk.text(&format!("sweep --merge a b b -o {format}")),
                desk.text(&format!("{GRID} -o {format}"))
            );
        }
        desk.refuses("sweep --merge a", "lack 1, 4 and 7");
        desk.write("other", &desk.text(&format!("{GRID} --shard 1/3 --seed 9 -o {parts_as}")));
        desk.refuses("sweep --merge a other", "another sweep");
        desk.write("cut", shard("1").split_at(shard("1").len() - 30).0);
        desk.refuses("sweep --merge a cut", "not a whole point");
    }
}

#[test]
fn a_faulty_grid_is_refused_before_any_point() {
    let desk = Desk::with(ONE_WORKER);
    for (flags, why) in [
        ("--vary workload.app.replica=1,2", "replicas"),
        ("--vary workload.app.replicas=1,2,many", "many"),
        ("--vary workload.app.replicas=9..1", "below its start"),
        ("--vary workload.app.replicas=1..200 --vary seed=1..200", "200 x 200"),
        ("--vary seed=1 --vary seed=2", "twice"),
        ("--vary seed=1 --task app.wrok", "app.work"),
        ("--vary seed=1 --shard 3/3", "no shard 3 of 3"),
        ("--vary seed=1 --shard 3", "JOB_COMPLETION_INDEX"),
    ] {
        desk.refuses(&format!("sweep s.toml {flags}"), why);
    }
}

#[test]
fn text_in_csv_is_no_formula() {
    let text = Desk::with(&ONE_WORKER.replace("app", "-app")).text("sweep s.toml --vary title==A1,@x --runs 1 -o csv");
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    assert_eq!(&reader.headers().unwrap()[5], "'-app.work.p50_ms");
    assert_eq!(reader.records().map(|row| row.unwrap()[1].to_string()).collect::<Vec<_>>(), ["'=A1", "'@x"]);
}

/// Point 1 outlasts the test, and holds back 2 and 3 on the other thread. A signal that comes too soon for them is
/// sent again to a new run, later, so the test does not depend on the machine's speed.
#[cfg(unix)]
#[test]
fn an_interrupt_loses_no_finished_point() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let desk = Desk::with(ONE_WORKER);
    let written_after = |pause_ms: u64| {
        let mut command = desk.command("sweep s.toml --vary duration=1s,700h,2s,3s --runs 1 -o jsonl");
        let mut child =
            command.env("RAYON_NUM_THREADS", "2").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let first = lines.next();
        std::thread::sleep(std::time::Duration::from_millis(pause_ms));
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
        let points =
            first.into_iter().chain(lines).map(|line| serde_json::from_str::<Value>(&line).unwrap()["point"].clone());
        let points = Value::from_iter(points);
        assert_eq!(child.wait().unwrap().code(), Some(130));
        points
    };
    assert!([100, 500, 2000].into_iter().any(|pause_ms| written_after(pause_ms) == json!([0, 2, 3])));
}

#[test]
fn the_job_runs_as_many_shards_as_it_has_pods() {
    let text = std::fs::read_to_string(crate::support::project("deploy/sweep-job.yaml")).unwrap();
    let job: Value = serde_saphyr::from_str(&text).unwrap();
    let arguments = job["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let arguments = arguments.iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ");
    assert!(arguments.contains(&format!("--shard={}", job["spec"]["completions"])));
    let desk = Desk::with("extends = 'list-flood'\nduration = '1s'\nwarmup = '0s'\ndrain = '0s'");
    let mut pod = desk.command(&arguments.replace("/scenario/scenario.toml", "s.toml"));
    assert!(succeeded(pod.env("JOB_COMPLETION_INDEX", "7").output().unwrap()).starts_with(r#"{"point":7,"#));
}
