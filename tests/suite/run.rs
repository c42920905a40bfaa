//! `run` as its users meet it: formats, exit statuses and files.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use throttlesim::measure::Recording;
use throttlesim::report::run::plots;
use throttlesim::scenario::Document;
use throttlesim::sim::Simulation;

use crate::support::{assert_section_fresh, load, project, stdout_of, throttlesim};

const SMALL: &str = "tests/data/hostile-names.toml";
const IMPOSSIBLE: [&str; 2] = ["--set", "workload.app.task.get.objective.p99=1us"];

fn run<'a>(args: impl IntoIterator<Item = &'a str>) -> String {
    stdout_of(["run"].into_iter().chain(args))
}

fn json<'a>(args: impl IntoIterator<Item = &'a str>) -> Value {
    serde_json::from_str(&run(args.into_iter().chain(["-o", "json"]))).unwrap()
}

#[test]
fn a_small_scenario_fits_one_screen_and_the_docs_show_it() {
    let text = run(["list-flood"]);
    assert!(text.lines().count() <= 50 && text.lines().all(|line| line.chars().count() <= 100), "{text}");
    assert_section_fresh("docs/reports.md", "run", &format!("\n```text\n$ throttlesim run list-flood\n{text}```\n"));
}

#[test]
fn a_large_result_fits_one_screen_and_keeps_what_went_wrong() {
    for (scenario, trouble) in [("lost-lease", "\nLeases\n"), ("slow-disk", "etcd was slow"), ("cluster-100", "MET")] {
        let text = run([scenario, "--runs", "1"]);
        assert!(
            text.lines().count() <= 60 && text.contains(trouble) && text.contains("The tables leave out"),
            "{text}"
        );
    }
}

#[test]
fn an_sli_above_the_servers_own_latency_is_explained() {
    let explains = |wait: &str| {
        let steps = format!("workload.app.task.get.steps=[{{api='get pods', cost.wait='{wait}'}}]");
        run([SMALL, "--set", "duration=2m", "--set", &steps]).contains("first bucket ends at 50ms")
    };
    assert_eq!(["1ms", "80ms"].map(explains), [true, false]);
}

#[test]
fn a_miss_fails_only_under_check() {
    let status = |more: &[&'static str]| throttlesim(["run", SMALL].iter().chain(more).copied()).0;
    let checked = [&IMPOSSIBLE[..], &["--check"]].concat();
    assert_eq!([status(&["--check"]), status(&IMPOSSIBLE), status(&checked), status(&["--set", "x=1"])], [0, 0, 1, 2]);
}

#[test]
fn a_closed_pipe_is_quiet_and_hides_no_miss() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_throttlesim"));
    command.current_dir(project("")).args(["run", SMALL, "--check"]).args(IMPOSSIBLE);
    let ended = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(1), &b""[..]));
}

#[test]
fn several_runs_are_the_mean_of_consecutive_seeds() {
    let ok = |result: &Value| result["tasks"]["app.get"]["ok"].clone();
    let singles = ["5", "6", "7"].map(|seed| ok(&json([SMALL, "--seed", seed])).as_f64().unwrap());
    let together = json([SMALL, "--seed", "5", "--runs", "3"]);
    let (mean, interval) = (singles.iter().sum::<f64>() / 3.0, ok(&together["intervals"]));
    assert!((ok(&together).as_f64().unwrap() - mean).abs() < 1e-9);
    assert!(interval[0].as_f64().unwrap() < mean && mean < interval[1].as_f64().unwrap());
    assert_eq!([&together["seed"], &together["runs"], &together["runs_missed"]], [5, 3, 0]);
}

#[test]
fn the_shown_config_gives_the_same_result_without_the_flags() {
    let flags = [SMALL, "--seed", "9", "--set", "level.global-default.shares=1"];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shown.toml");
    fs::write(&path, run(flags.into_iter().chain(["--show-config"]))).unwrap();
    assert_eq!(json([path.to_str().unwrap()]), json(flags));
}

#[test]
fn files_change_no_figure_keep_names_as_text_and_are_replaced_only_by_force() {
    let folder = tempfile::tempdir().unwrap();
    let [report, plots] = ["report.html", "plots"].map(|name| folder.path().join(name).display().to_string());
    let args = [SMALL, "--report", &report, "--plots", &plots];
    assert_eq!(json(args), json([SMALL]));
    let flows = fs::read_to_string(format!("{plots}/flows-global-default.svg")).unwrap();
    for file in [flows, fs::read_to_string(&report).unwrap()] {
        assert!(file.contains("&lt;img src=x&gt;") && !file.contains("<img") && !file.contains("<script"));
    }
    fs::write(&report, "mine").unwrap();
    let (status, result, problem) = throttlesim(["run"].into_iter().chain(args));
    assert!(status == 2 && result.is_empty() && problem.contains("--force"), "{problem}");
    assert_eq!(fs::read_to_string(&report).unwrap(), "mine");
    run(args.into_iter().chain(["--force"]));
    assert!(fs::read_to_string(&report).unwrap().contains("--force"));
}

#[test]
fn of_two_hundred_tasks_the_text_shows_the_one_that_missed() {
    let task = |n| format!("--set=workload.app.task.t{n}={{arrival={{poisson=1}}, steps=[{{wait='{n}ms'}}]}}");
    let tasks: Vec<_> = (1..200).map(task).collect();
    let text = run([SMALL, "--set=workload.app.task.t150.objective.p50=1ms"]
        .into_iter()
        .chain(tasks.iter().map(String::as_str)));
    let first_row = text.lines().skip_while(|line| !line.starts_with("task ")).nth(1).unwrap();
    assert!(
        first_row.starts_with("app.t150") && text.contains("leave out 190 rows") && text.lines().count() <= 60,
        "{text}"
    );
}

#[test]
fn every_field_of_the_json_is_documented() {
    fn fields<'a>(value: &'a Value, named: bool, found: &mut Vec<&'a str>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            found.extend((!named).then_some(key.as_str()));
            fields(inner, ["tasks", "workloads", "levels"].contains(&key.as_str()), found);
        }
        value.as_array().into_iter().flatten().for_each(|inner| fields(inner, false, found));
    }
    let (result, mut found) = (json([SMALL, "--runs", "2"].into_iter().chain(IMPOSSIBLE)), Vec::new());
    fields(&result, false, &mut found);
    let page = fs::read_to_string(project("docs/reports.md")).unwrap();
    found.retain(|field| !page.contains(&format!("`{field}`")));
    assert!(found.is_empty(), "docs/reports.md lacks {found:?}");
}

#[test]
fn a_workload_named_apiserver_has_a_cpu_plot_apart_from_the_servers() {
    let scenario = r#"
        duration = "20s"
        warmup = "0s"
        apiserver.cpu = { node_cores = 2, limit = "100m" }
        [workload.apiserver]
        cpu = { node_cores = 8, limit = "1", gomaxprocs = "node" }
        task.t = { arrival = { closed = 8 }, steps = [{ cpu = "50ms" }, { api = "get pods", cost = { cpu = "1ms" } }] }
    "#;
    let model = Document::from_text("test.toml", scenario, None).unwrap().resolve().unwrap();
    let outcome = Simulation::new(&model, 1).record(Recording::PLOTS).run();
    let throttled: Vec<_> =
        outcome.detail.cpu_timelines.values().map(|cpus| cpus.spans.iter().any(|it| it.throttled)).collect();
    assert_eq!(throttled, [true, false]);
    let drawn = plots::all(&model, &outcome);
    let cpus: Vec<_> = drawn.iter().filter(|plot| plot.name.starts_with("cpu-")).collect();
    assert!(cpus[0].svg.contains("apiserver: limit 1 core, GOMAXPROCS 8, throttled in 100%"));
    assert!(cpus[1].svg.contains("the apiserver: limit 0.1 cores"));
}

#[test]
fn the_cpu_plot_shows_a_busy_stretch_with_any_limit_or_none() {
    for (limit, procs) in [("4", 1), ("4", 2), ("4", 8), ("none", 2), ("none", 8)] {
        let settings = [format!("workload.app.cpu.limit={limit}"), format!("workload.app.cpu.gomaxprocs={procs}")];
        let model = load("gomaxprocs-node", &[&settings[0], &settings[1]]);
        let outcome = Simulation::new(&model, 1).record(Recording::PLOTS).run();
        let timeline = &outcome.detail.cpu_timelines[0];
        let busy: f64 = timeline.spans.iter().map(|span| (span.to - span.from).as_secs()).sum();
        assert!(busy > 0.75 * f64::from(procs) * (timeline.to - timeline.from).as_secs(), "{settings:?}: {busy}");
        assert!(plots::all(&model, &outcome).iter().any(|plot| plot.name == "cpu-app"), "{settings:?}");
    }
}

#[test]
#[cfg(unix)]
fn under_the_name_of_a_kubectl_plugin_the_usage_is_what_the_user_types() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-throttlesim");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_throttlesim"), &plugin).unwrap();
    let said = String::from_utf8(std::process::Command::new(plugin).arg("run").output().unwrap().stderr).unwrap();
    assert!(said.contains("Usage: kubectl throttlesim run <SCENARIO>"), "{said}");
}
