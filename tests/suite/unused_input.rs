//! Whatever the user gave that changed nothing is named before the verdict.

use throttlesim::scenario::{Document, EXAMPLES};

use crate::support::{load, stdout_of};

const SCENARIO: &str = r#"
duration = "10s"
[workload.app.task.read]
arrival = { poisson = 5 }
steps = [{ api = "get pods", cost = { wait = "1ms" } }]
[workload.batch]
cpu = { node_cores = 2 }
task.crunch = { arrival = { poisson = 5 }, steps = [{ cpu = "1ms" }] }
"#;

fn unused(sets: &[&str]) -> Vec<String> {
    let mut document = Document::from_text("test.toml", SCENARIO, None).unwrap();
    sets.iter().for_each(|set| document.set(set).unwrap());
    document.resolve().unwrap().unused_input
}

#[test]
fn a_key_that_nothing_reads_is_named_and_indeed_changes_nothing() {
    let run = |set: Option<&str>| {
        let mut document = Document::from_text("test.toml", SCENARIO, None).unwrap();
        set.inspect(|set| document.set(set).unwrap());
        throttlesim::sim::run(&document.resolve().unwrap(), 1)
    };
    let plain = run(None);
    assert!(plain.unused_input.is_empty());
    for (set, named) in [
        ("apiserver.speed=4", "apiserver.speed"),
        ("apiserver.cpu.limit=10m", "apiserver.cpu"),
        ("apiserver.goaway_chance=0.01", "apiserver.goaway_chance"),
        ("apiserver.max_list_bytes=1kB", "apiserver.max_list_bytes"),
        ("resource.pods.namespaces=9", "resource.pods.namespaces"),
        ("resource.pods.watchers=9", "resource.pods.watchers"),
        ("workload.app.client.encoding=protobuf", "workload.app.client.encoding"),
        ("workload.app.restart_delay=1s", "workload.app.restart_delay"),
        ("workload.app.task.read.objective.max_lost=1", "workload.app.task.read.objective.max_lost"),
        ("workload.app.task.read.steps.0.cost.alloc=1MB", "workload.app.task.read.steps.0.cost.alloc"),
        ("workload.batch.client.qps=1", "workload.batch.client"),
        ("workload.batch.cpu.period=10ms", "workload.batch.cpu.period"),
        ("workload.batch.cpu.gc.live_heap=1GB", "workload.batch.cpu.gc"),
        ("workload.batch.task.crunch.steps.0.alloc=1MB", "workload.batch.task.crunch.steps.0.alloc"),
    ] {
        let outcome = run(Some(set));
        assert!(matches!(&outcome.unused_input[..], [only] if only.starts_with(&format!("`{named}` had no"))), "{set}");
        assert_eq!(outcome.tasks, plain.tasks, "{set}");
    }
}

#[test]
fn the_same_key_is_not_named_once_something_reads_it() {
    let builtin = "workload.app.task.read.steps=[{api='list pods'}]";
    assert_eq!(unused(&[builtin, "apiserver.speed=4", "resource.pods.count=9", "apiserver.cpu.limit=1"]), [""; 0]);
    assert_eq!(unused(&["workload.batch.cpu.limit=1", "workload.batch.cpu.period=10ms"]), [""; 0]);
}

#[test]
fn a_misspelt_query_parameter_an_idle_task_and_an_idle_webhook_are_named() {
    let misspelt = unused(&["workload.app.task.read.steps.0.query=resourceversion=0&timeout=5s"]);
    assert!(matches!(&misspelt[..], [only] if only.ends_with("did you mean `resourceVersion`?")), "{misspelt:?}");
    let task = "workload.batch.task.admit.steps=[{wait='1s'}]";
    assert!(unused(&[task])[0].starts_with("Nothing starts `batch.admit`"));
    let hooked = unused(&[task, "webhook.hook={call='batch.admit',writes=['create pods']}"]);
    assert!(hooked[1].starts_with("`webhook.hook` had no effect"), "{hooked:?}");
}

#[test]
fn a_change_after_the_end_is_said_before_the_verdict_of_every_command() {
    for (command, verdict) in [
        ("run", "MET"),
        ("compare --runs 2", "NO DIFFERENCE"),
        ("tune --runs 2", "NOTHING TO CHANGE"),
        ("capacity --runs 1 --vary seed=1,2", "NO LIMIT"),
        ("sweep --runs 1 --vary seed=1,2", "Every objective is met"),
    ] {
        let line = format!("{command} apiserver-restart-stuck --set duration=2s --set warmup=0s");
        let output = stdout_of(
            line.replace(
                "compare --runs 2 apiserver-restart-stuck",
                "compare --runs 2 apiserver-restart-stuck apiserver-restart-stuck",
            )
            .split(' '),
        );
        let (before, _) = output.split_once(verdict).unwrap_or_else(|| panic!("{output}"));
        assert!(before.contains("A change at 1m is never measured"), "{output}");
    }
}

#[test]
fn the_built_in_scenarios_say_nothing_in_vain() {
    for example in EXAMPLES {
        assert_eq!(load(example.name, &[]).unused_input, [""; 0], "{}", example.name);
    }
}
