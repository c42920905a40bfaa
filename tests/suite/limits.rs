//! The program under a cap on memory, and with nowhere to write.

use std::process::Command;

use crate::support::project;

const SMALL: &str = "tests/data/hostile-names.toml";

/// Runs a shell script, in which `$0` is the program. Returns the exit status, and all that was printed.
fn shell(script: &str) -> (Option<i32>, String) {
    let mut shell = Command::new("/bin/sh");
    let ended =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_throttlesim")]).current_dir(project("")).output().unwrap();
    (ended.status.code(), String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap())
}

fn run_within_1_gb(flags: &str, scenario: &str) -> (Option<i32>, String) {
    shell(&format!("ulimit -v 1000000; echo '{scenario}' | RAYON_NUM_THREADS=16 $0 run - {flags}"))
}

#[test]
fn a_scenario_that_would_not_fit_in_memory_is_refused() {
    let task = r#"task.t = { arrival = { every = "1h" }, steps = [{ api = "get pods" }] }"#;
    for (scenario, cause) in [
        ("cluster.nodes = 200000".into(), "kubelet"),
        (format!("workload.a = {{ replicas = 1000000, cpu = {{}}, {task} }}"), "`a.t`"),
        (format!("workload.a = {{ {} }}", task.replace(r#"every = "1h""#, "closed = 9000000")), "`a.t`"),
        (
            format!("workload.a.{task}\napiserver.replicas = 2\nlevel.system = {{ queues = 10000000, hand_size = 2 }}"),
            "queues",
        ),
    ] {
        let (status, said) = run_within_1_gb("", &scenario);
        assert!(status == Some(2) && said.contains("cannot have that much memory") && said.contains(cause), "{said}");
    }
}

#[test]
fn runs_whose_results_would_not_fit_in_memory_are_refused() {
    let task = |index| format!("workload.a.task.t{index} = {{ arrival.once = 1, steps = [{{ wait = \"1s\" }}] }}\n");
    let (status, said) = run_within_1_gb("--runs 1000", &String::from_iter((0..1000).map(task)));
    assert!(status == Some(2) && said.contains("1000 runs of 1000 tasks would need"), "{said}");
}

#[test]
fn a_run_whose_backlog_explodes_says_why_it_stopped() {
    let scenario = r#"[workload.a.task.t]
        arrival = { once = 9 }
        steps = [{ parallel = [{ parallel = [{ api = "list pods" }], times = 1000 }], times = 900 }]"#;
    let (status, said) = run_within_1_gb("--runs 3", scenario);
    assert!(status == Some(0) && said.contains("operations were in progress"), "{said}");
}

#[test]
fn an_export_may_go_to_a_pipe_that_is_closed_early() {
    let (_, said) = shell(&format!("($0 run {SMALL} --requests /dev/fd/3 3>&1 >/dev/null; echo status $? >&2) | true"));
    assert_eq!(said, "status 0\n");
}

#[test]
fn a_write_that_fails_leaves_none_of_its_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    for (script, cause) in [
        (format!("$0 run {SMALL} --plots {path} --report /dev/full"), "cannot write /dev/full: No space"),
        (format!("ulimit -f 1; $0 run {SMALL} --plots {path}"), "File too large"),
        (format!("ulimit -f 1; $0 run {SMALL} --requests {path}/requests.csv"), "File too large"),
    ] {
        let (status, said) = shell(&script);
        assert!(status == Some(2) && said.contains(cause), "{said}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
