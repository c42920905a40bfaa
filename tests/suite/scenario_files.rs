//! Reading, merging, editing and printing scenario files, and what is refused in them.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use throttlesim::engine::{Dist, Nanos};
use throttlesim::kube::{LevelKind, Objects, PriorityLevel};
use throttlesim::scenario::{self, Action, Arrival, Bucket, Document, EXAMPLES, Job, Model, Role};
use throttlesim::source::{Diagnostic, Result};

use crate::support::project;

const APP: &str = r#"
[workload.app.task.sync]
arrival = { poisson = 20 }
steps = [{ api = "list pods" }, { cpu = { exponential = "40ms" } }]
"#;

fn document(text: &str, overrides: &[&str]) -> Result<Document> {
    let mut document = Document::from_text("test.toml", text, None)?;
    overrides.iter().try_for_each(|assignment| document.set(assignment))?;
    Ok(document)
}

fn model(text: &str, overrides: &[&str]) -> Model {
    document(text, overrides).and_then(|document| document.resolve()).unwrap_or_else(|error| panic!("{error}"))
}

fn refusal(text: &str, overrides: &[&str]) -> Diagnostic {
    document(text, overrides).and_then(|document| document.resolve()).map(drop).expect_err(text)
}

fn job<'a>(model: &'a Model, name: &str) -> &'a Job {
    match &model.tasks.iter().find(|task| task.name == name).unwrap().role {
        Role::Steps(job) => job,
        other => panic!("{other:?}"),
    }
}

fn folder_of(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn level_yaml(name: &str, shares: u32) -> String {
    let mut objects = Objects::default();
    objects.apply_level(PriorityLevel::new(name, shares, LevelKind::Reject));
    objects.to_yaml()
}

fn shares(model: &Model, level: &str) -> u32 {
    model.apiserver.objects.level(level).unwrap().shares
}

#[test]
fn a_word_after_a_slash_is_a_name_unless_it_is_a_subresource() {
    let path = |step: &str| {
        let model = model(APP, &[&format!("workload.app.task.sync.steps=[{{ {step} }}]")]);
        model.tasks[0].requests()[0].path.replace("/namespaces/default", "")
    };
    assert_eq!(path("api = 'get pods/web-{i}'"), "/api/v1/pods/web-{i}");
    assert_eq!(path("api = 'get pods/status'"), "/api/v1/pods/example/status");
    assert_eq!(path("api = 'get pods/novel', name = 'web'"), "/api/v1/pods/web/novel");
    assert_eq!(path("api = 'get widgets.example.com/spin'"), "/apis/example.com/v1/widgets/example/spin");
}

/// Each case is a scenario, and the line that its error must point at ends in `# <-`.
#[test]
fn every_mistake_is_refused_at_its_line() {
    let cases = fs::read_to_string(project("tests/data/scenarios/mistakes.txt")).unwrap();
    let mut shown = String::new();
    for case in cases.split("\n\n") {
        let error = refusal(case, &[]);
        let marked = case.lines().position(|line| line.ends_with("# <-")).map(|index| index + 1);
        assert_eq!(error.position.as_ref().map(|at| at.line()), marked, "{case}\n{error}");
        shown += &format!("{}\n  = {}\n", error.message, error.help.unwrap_or_default());
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn a_mistake_in_an_override_is_shown_in_it() {
    let overrides = [
        "duration",
        "a..b=1",
        "duraton=1m",
        "extends=list-flood",
        "workload.ap.replicas=3",
        "workload.app.task.snyc.workers=3",
        "workload.app.task.sync.steps.2.cpu=1ms",
        "workload.app.task.sync.steps.0.cpu=1ms",
        "workload.app.task.sync.arrival.poisson=nan",
        "resource.secrets.count=5",
        "level.workload-lo.shares=5",
        "level.workload-low.hand_size=200",
    ];
    let shown = overrides.map(|assignment| {
        let error = refusal(APP, &[assignment]);
        assert_eq!(error.position.as_ref().unwrap().source().text(), assignment);
        error.to_string()
    });
    insta::assert_snapshot!(shown.join("\n\n"));
}

#[test]
fn overrides_reach_into_arrays_dotted_names_and_other_kinds() {
    let overrides = [
        "apiserver.version=1.30",
        "workload.app.cpu.limit=500m",
        "workload.app.task.sync.arrival.every=2s",
        "workload.app.task.sync.steps[0]={ api = \"list widgets.example.com\" }",
        "workload.app.task.sync.steps.1.cpu.uniform=[\"1ms\", \"2ms\"]",
        "resource.widgets.example.com.count=1e3",
        "resource.\"widgets.example.com\".size=4096",
    ];
    let model = model(APP, &overrides);
    let (job, widgets) = (job(&model, "app.sync"), &model.resources[0]);
    assert_eq!(model.apiserver.version.to_string(), "1.30");
    assert_eq!(model.workloads[0].cpu.unwrap().limit_millicores, Some(500));
    assert!(matches!(job.arrival, Some(Arrival::Every { batch: 1, .. })));
    assert!(matches!(&job.steps[1].action, Action::Cpu { work: Dist::Uniform { .. }, .. }));
    assert_eq!((&*widgets.group, widgets.count, widgets.size, widgets.custom), ("example.com", 1_000, 4_096, true));
}

#[test]
fn a_key_has_its_written_expanded_or_default_value() {
    let document = document(APP, &["cluster.nodes=70", "level.system.queues=32"]).unwrap();
    let keys = [
        ("workload.app.task.sync.steps.1.cpu.exponential", Some("\"40ms\"")),
        ("workload.kubelet.replicas", Some("70")),
        ("workload.app.replicas", Some("1")),
        ("apiserver.cpu.node_cores", Some("16")),
        ("level.system.queues", Some("32")),
        ("level.system.shares", Some("30")),
        ("workload.app.client.qps", None),
    ];
    for (key, value) in keys {
        assert_eq!(document.get(key).unwrap().map(|value| value.to_string()).as_deref(), value, "{key}");
    }
    assert_eq!(document.position("workload.app.task.sync.arrival.think").unwrap().to_string(), "test.toml:3:1");
}

#[test]
fn extends_merges_tables_appends_lists_and_keeps_each_files_folder() {
    let base = "apiserver.manifests = ['a.yaml']\nchange = [{ at = '2s', restart = 'app' }]\n\
                workload.app = { user = 'jo', groups = ['system:masters'], replicas = 3, client.qps = 7, \
                task.sync = { arrival = { closed = 2, think = '1s' }, timeout = '1s', steps = [{ wait = '1s' }] } }";
    let top = "extends = 'sub/base.toml'\napiserver.manifests = ['b.yaml']\nchange = [{ at = '1s', restart = 'app' }]\n\
               [workload.app]\nservice_account = 'ns/sa'\nclient.burst = 9\n\
               task.sync = { arrival.poisson = 1, timeout = 'none' }";
    let (a, b) = (level_yaml("a", 1), level_yaml("b", 2));
    let folder = folder_of(&[("sub/base.toml", base), ("sub/a.yaml", &a), ("b.yaml", &b), ("top.toml", top)]);
    let model = Document::load(folder.path().join("top.toml")).unwrap().resolve().unwrap();
    assert_eq!((shares(&model, "a"), shares(&model, "b"), model.workloads[0].replicas), (1, 2, 3));
    assert_eq!(model.changes.iter().map(|change| change.at.as_secs()).collect::<Vec<_>>(), [1.0, 2.0]);
    assert_eq!(model.workloads[0].clients[0].limiter, Some(Bucket { qps: 7.0, burst: 9 }));
    assert_eq!(model.tasks[0].user, throttlesim::kube::User::service_account("ns", "sa"));
    assert!(matches!(job(&model, "app.sync"), Job { arrival: Some(Arrival::Poisson { .. }), timeout: None, .. }));
}

#[test]
fn an_error_names_the_file_of_the_chain_that_holds_it() {
    let files = [
        ("base.toml", &*format!("{APP}workers = 0")),
        ("top.toml", "extends = 'base.toml'\nseed = 2"),
        ("a.toml", "extends = 'b.toml'"),
        ("b.toml", "\nextends = './a.toml'"),
    ];
    let folder = folder_of(&files);
    let place = |name| {
        let error = Document::load(folder.path().join(name)).and_then(|document| document.resolve()).unwrap_err();
        Path::new(&error.position.unwrap().to_string()).file_name().unwrap().to_owned()
    };
    assert_eq!([place("top.toml"), place("a.toml")], ["base.toml:5:11", "b.toml:2:11"]);
}

#[test]
fn later_wins_among_manifests_level_tables_flags_and_overrides() {
    let text = format!("apiserver.manifests = ['''{}''']\nlevel.mine.shares = 2\n{APP}", level_yaml("mine", 1));
    let mut document = document(&text, &[]).unwrap();
    assert_eq!(shares(&document.resolve().unwrap(), "mine"), 2);
    document.apply_text("last.yaml", &level_yaml("mine", 3));
    assert_eq!(shares(&document.resolve().unwrap(), "mine"), 3);
    document.set("level.mine.shares=4").unwrap();
    assert_eq!(shares(&document.resolve().unwrap(), "mine"), 4);
}

#[test]
fn defaults_that_shape_the_result_and_idle_tasks_are_named() {
    let overrides = ["apiserver.version=1.34", "resource.pods.size=8kB", "workload.app.task.forgotten.steps=[]"];
    let expected = [
        "The apiserver has these defaults: one instance, 600 seats, 16 cores with no limit.",
        "Lists of pods assume 1000 objects. Set `count` in [resource.pods].",
    ];
    let model = model(APP, &overrides);
    assert_eq!(model.assumptions, expected);
    assert!(model.unused_input.iter().any(|note| note.contains("app.forgotten")), "{:?}", model.unused_input);
}

#[test]
fn what_is_too_large_or_too_deep_is_refused_before_it_is_built() {
    let steps = |list: String| format!("workload.a.task.t.steps = {list}");
    let chain = (0..40).map(|n| format!("workload.a.task.t{n}.steps = [{{ call = 't{}' }}]\n", n + 1));
    let cases = [
        (steps(format!("[{}]", "{},".repeat(500_000))), "brackets and dots"),
        (steps("[{steps=".repeat(5_000) + "[]" + &"}]".repeat(5_000)), "recursion depth"),
        (chain.collect::<String>() + "workload.a.task.t40.steps = []", "in a chain"),
    ];
    for (text, reason) in cases {
        assert!(refusal(&text, &[]).message.contains(reason), "{reason}");
    }
}

#[test]
fn a_sealed_document_reads_no_file() {
    let folder = folder_of(&[("a.yaml", &level_yaml("a", 1))]);
    let assignment = format!("apiserver.manifests=['{}']", folder.path().join("a.yaml").display());
    let mut open = document(APP, &[]).unwrap();
    let mut sealed = open.clone();
    sealed.seal();
    [&mut open, &mut sealed].into_iter().for_each(|document| document.set(&assignment).unwrap());
    assert_eq!(shares(&open.resolve().unwrap(), "a"), 1);
    assert_eq!(sealed.resolve().unwrap_err().message, "no file can be named here");
}

#[test]
fn an_expanded_scenario_is_the_same_from_any_folder_and_holds_no_secret() {
    let manifest = level_yaml("a", 1) + "---\n{apiVersion: v1, kind: Secret, stringData: {key: hunter2}}";
    let text = "cluster.nodes = 3\napiserver.manifests = ['a.yaml']\nlevel.a.shares = 9\n\
                change = [{ at = '1s', apply = ['a.yaml'] }, { at = '2s', delete = ['a.yaml', 'flowschema/probes'] }]\n\
                workload.app.task.t = { arrival.trace = 't.csv', steps = [] }";
    let folder = folder_of(&[("a.yaml", &manifest), ("t.csv", "at_ms\n5"), ("s.toml", text)]);
    let own = Document::load(folder.path().join("s.toml")).unwrap();
    let built_in = EXAMPLES.iter().map(|example| Document::load(example.name).unwrap());
    for document in built_in.chain([own]) {
        let expanded = document.expanded().unwrap();
        let again = Document::from_text("again", &expanded, Some(Path::new("elsewhere"))).unwrap();
        let (before, after) = (document.resolve().unwrap(), again.resolve().unwrap());
        assert_eq!(
            format!("{:?}", (&before.tasks, &before.workloads)),
            format!("{:?}", (&after.tasks, &after.workloads))
        );
        assert_eq!((before.apiserver.objects, before.changes.len()), (after.apiserver.objects, after.changes.len()));
        assert_eq!(again.to_string(), expanded);
        assert!(!expanded.contains("hunter2") && !expanded.contains("[cluster]\n"));
    }
}

#[test]
fn the_keys_of_a_large_cluster_can_be_overridden() {
    let overrides =
        ["cluster.nodes=50000", "workload.kubelet.task.start-pod.steps.1.times=2", "workload.kube-proxy.replicas=0"];
    let model = model("duration = '1h'\ncluster = { nodes = 10, pods_per_node = 110 }", &overrides);
    assert_eq!(
        model.workloads.iter().map(|workload| workload.replicas).take(6).collect::<Vec<_>>(),
        [50_000, 0, 1, 1, 50_000, 3_125]
    );
    assert_eq!((&*model.resources[0].name, model.resources[0].count), ("pods", 5_500_000));
    assert_eq!(job(&model, "kubelet.start-pod").steps.iter().map(|step| step.times).collect::<Vec<_>>(), [1, 2]);
}

/// The time, replica and `cpu_ms` of each row.
fn replay(csv: &str) -> Result<Vec<(f64, u32, f64)>> {
    let text =
        "[workload.app]\nreplicas = 2\ntask.t = { arrival.trace = 't.csv', steps = [{ wait.column = 'cpu_ms' }] }";
    let folder = folder_of(&[("t.csv", csv)]);
    let model = Document::from_text("test.toml", text, Some(folder.path()))?.resolve()?;
    let job = job(&model, "app.t");
    let (Some(Arrival::Trace(rows)), Action::Wait(Dist::Column(values))) = (&job.arrival, &job.steps[0].action) else {
        panic!("{job:?}");
    };
    Ok(rows
        .iter()
        .zip(values.iter())
        .map(|(row, value)| (Nanos(row.at.0).as_millis(), row.replica, value.as_millis()))
        .collect())
}

#[test]
fn a_trace_is_the_same_however_it_was_saved() {
    let forms = [
        "at_ms,replica,cpu_ms\n1.5,0,2\n7,1,0.25\n",
        "\u{feff}Monday's load\r\n\r\n\"AT_MS\";Replica; cpu_ms ;note\r\n7;1;0,25;slow\r\n;;;\r\n1,5;0;2;\r\n",
        "cpu_ms\treplica\tat_ms\t\n9\t0\t-70000\n2\t0\t1.5\t\n\n0.25\t1.0\t7e0",
        "At ms,Replica,CPU ms\r1.5,0,2\r7,1,0.25\r",
    ];
    for csv in forms {
        assert_eq!(replay(csv).unwrap(), [(1.5, 0, 2.0), (7.0, 1, 0.25)], "{csv}");
    }
    assert_eq!(replay("at_ms,cpu_ms\n").unwrap(), []);
}

#[test]
fn a_bad_row_of_a_trace_is_refused_at_its_line() {
    let rows = ["x,0,1", "1,0,", "1,0,-2", "nan,0,1", "1700000000000,0,1", "1,2,1", "1,0.5,1", "1,0,1,5"];
    for (row, newline) in rows.iter().flat_map(|row| [(row, "\n"), (row, "\r\n")]) {
        let error = replay(&["title", "at_ms,replica,cpu_ms", "0,0,1", "", row, "2,0,1"].join(newline)).unwrap_err();
        assert!(error.position.as_ref().unwrap().to_string().ends_with("t.csv:5:1"), "{error}");
    }
    assert!(replay("at_ms\tcpu_ms\n1,234\t1").unwrap_err().message.contains("not a plain number"));
    assert!(replay("at_ms;cpu_ms\n1.234;1\n5;0,5").unwrap_err().message.contains("may separate thousands"));
    assert_eq!(replay("at_ms,cpu_ms\n1, ").unwrap_err().message, "this row has no `cpu_ms`");
    assert!(replay("time,cpu_ms\n1,1").unwrap_err().message.ends_with("has no column `at_ms`"));
}

fn schema_keys() -> Vec<String> {
    fn collect(value: &serde_json::Value, keys: &mut Vec<String>) {
        keys.extend(value["properties"].as_object().into_iter().flat_map(|table| table.keys().cloned()));
        let children = value.as_object().into_iter().flat_map(|table| table.values());
        children.chain(value.as_array().into_iter().flatten()).for_each(|child| collect(child, keys));
    }
    let mut keys = Vec::new();
    collect(&scenario::schema(), &mut keys);
    keys
}

#[test]
fn the_reference_has_every_key_and_built_in_scenario_and_its_examples_load() {
    let page = fs::read_to_string(project("docs/scenarios.md")).unwrap();
    let code = page.replace("```", "").split('`').skip(1).step_by(2).collect::<Vec<_>>().join(" ");
    let words: Vec<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let keys = schema_keys();
    assert!(keys.len() > 150);
    assert_eq!(keys.iter().find(|key| !words.contains(&key.as_str())), None);
    assert_eq!(EXAMPLES.iter().map(|example| example.name).find(|name| !page.contains(&format!("`{name}`"))), None);
    let files =
        ["scenarios", "scenarios/lessons"].into_iter().flat_map(|folder| fs::read_dir(project(folder)).unwrap());
    assert_eq!(files.filter(|file| file.as_ref().unwrap().path().is_file()).count(), EXAMPLES.len());
    for block in page.split("```toml\n").skip(1) {
        model(block.split("```").next().unwrap(), &[]);
    }
}

fn awkward_value() -> impl Strategy<Value = String> {
    const VALUES: &str = "0 1 -1 0.5 1e9 1e-9 nan inf 4294967296 0x10 true none 0s 1ns 1h 720h 100% 1Ti [] {} [{}] [[]] \
                          \"\" é {i} push pods apiserver 1979-05-27 {keys=1} {cpu=0} {closed=1} {column='x'} ['\\n']";
    prop_oneof![9 => prop::sample::select(VALUES.split(' ').collect::<Vec<_>>()).prop_map(String::from), 1 => ".{0,12}"]
}

/// The dotted path of every value in a table.
fn paths(value: &toml::Value, path: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        toml::Value::Table(table) => table.iter().map(|(key, child)| (key.clone(), child)).collect(),
        toml::Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| paths(child, &format!("{path}{key}.")));
    below.chain([path.trim_end_matches('.').into()]).collect()
}

/// Either it resolves and prints as a scenario that resolves too, or the error has a place.
fn assert_handled(document: Result<Document>) {
    match document.and_then(|document| document.expanded()) {
        Ok(text) => drop(model(&text, &[])),
        Err(error) => assert!(error.position.is_some(), "{error}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_override_panics(
        example in prop::sample::select(EXAMPLES),
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), prop::option::of(prop::sample::select(schema_keys())), awkward_value()),
            1..3,
        ),
    ) {
        let mut document = Document::load(example.name).unwrap();
        document.seal();
        let known = paths(&toml::from_str(&document.expanded().unwrap()).unwrap(), "");
        let edited = edits.iter().try_for_each(|(path, key, value)| {
            let key = key.as_ref().map_or(String::new(), |key| format!(".{key}"));
            document.set(&format!("{}{key}={value}", path.get(&known)))
        });
        assert_handled(edited.map(|()| document));
    }

    #[test]
    fn no_key_or_damaged_file_panics(
        example in prop::sample::select(EXAMPLES),
        cut in any::<prop::sample::Index>(),
        length in 0..20usize,
        filler in awkward_value(),
        assignment in r#"(level|resource|[a-c0.'"\[\]= é]){0,12}"#,
    ) {
        let start = example.text.floor_char_boundary(cut.index(example.text.len()));
        let end = example.text.floor_char_boundary(start + length);
        assert_handled(document(&[&example.text[..start], &filler, &example.text[end..]].concat(), &[]));
        assert_handled(document(APP, &[&assignment]));
    }
}
