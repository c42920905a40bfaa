//! Real Prometheus loads an exported run and answers clusterloader2's queries.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::{Exported, SCENARIO, call, number};
use crate::server::Server;

const START: u64 = 1_735_689_600;
const SLI: &str = "apiserver_request_sli_duration_seconds";
const FILTERS: &str = r#"verb!="WATCH", subresource!~"log|exec|portforward|attach|proxy""#;
const CALL: &str = "resource, subresource, verb, scope";

struct Prometheus {
    server: Server,
    /// The test's length in seconds. Queries are evaluated at its end.
    length: u64,
}

impl Prometheus {
    fn load(run: &Exported) -> Self {
        let mut promtool = Command::new("promtool");
        promtool.args(["tsdb", "create-blocks-from", "openmetrics", "metrics", "data"]).current_dir(&run.folder);
        let loaded = promtool.output().expect("promtool is installed");
        assert!(loaded.status.success(), "{loaded:?}");
        // With no configuration it scrapes nothing.
        let script =
            "exec prometheus --config.file=/dev/null --storage.tsdb.path=data --web.listen-address=127.0.0.1:0 2>&1";
        let server = Server::start(
            Command::new("sh").args(["-c", script]).current_dir(&run.folder),
            "\"Listening on\" address=127.0.0.1:",
        );
        let length = run.note.split_once("lasts ").unwrap().1.split_once('s').unwrap().0.parse().unwrap();
        let prometheus = Self { server, length };
        let is_ready = |_| {
            std::thread::sleep(Duration::from_millis(100));
            prometheus.ask("up", 0).is_some()
        };
        assert!((0..600).any(is_ready), "Prometheus never answered");
        prometheus
    }

    fn ask(&self, query: &str, at: u64) -> Option<Vec<Value>> {
        let mut promtool = Command::new("promtool");
        promtool.args([
            "query",
            "-o",
            "json",
            "instant",
            &format!("--time={}", START + at),
            &self.server.url(""),
            query,
        ]);
        serde_json::from_slice(&promtool.output().unwrap().stdout).ok()
    }

    /// The answer for each call. As in clusterloader2, NaN is no answer.
    fn by_call(&self, query: &str) -> BTreeMap<String, f64> {
        let series = self.ask(query, self.length).unwrap_or_else(|| panic!("no answer to {query}"));
        let answers =
            series.iter().map(|it| (call(&it["metric"], ["verb", "resource", "scope"]), number(&it["value"][1])));
        answers.filter(|(_, value)| !value.is_nan()).collect()
    }

    fn value(&self, query: &str, at: u64) -> f64 {
        number(&self.ask(query, at).unwrap()[0]["value"][1])
    }
}

#[track_caller]
fn assert_same(theirs: BTreeMap<String, f64>, ours: BTreeMap<String, f64>) {
    let agree = |(call, ours): (&String, &f64)| theirs.get(call).is_some_and(|theirs| (theirs - ours).abs() < 2e-9);
    assert!(ours.len() >= 3 && ours.len() == theirs.len() && ours.iter().all(agree), "{theirs:#?} against {ours:#?}");
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn prometheus_returns_the_sli_that_run_printed() {
    for scenario in [SCENARIO, "list-flood"] {
        let run = Exported::new(scenario, &["metrics", "api-responsiveness"], &[]);
        let prometheus = Prometheus::load(&run);
        let (length, window) = (prometheus.length, prometheus.length.saturating_sub(300).max(60));
        let quantile = |q: &str, metric: &str, range: u64| {
            format!("histogram_quantile({q}, sum(rate({metric}_bucket{{{FILTERS}}}[{range}s])) by ({CALL}, le))")
        };
        let worst = |records: String| prometheus.by_call(&format!("quantile_over_time(0.99, {records})"));
        let recorded = |rule: &str| {
            worst(format!(
                r#"apiserver:apiserver_request_{rule}:histogram_quantile{{quantile="0.99", {FILTERS}}}[{window}s]"#
            ))
        };
        let recomputed = |metric, range| worst(format!("{}[{window}s:30s]", quantile("0.99", metric, range)));

        assert_same(prometheus.by_call(&quantile("0.99", SLI, length)), run.sli("p99_s"));
        assert_same(recorded("sli_latency_1m"), run.sli("windowed_p99_s"));
        assert_same(recorded("latency"), run.sli("five_minute_p99_s"));
        // The records are what the rules would have made of the histograms.
        assert_same(recomputed(SLI, 60), recorded("sli_latency_1m"));
        assert_same(recomputed(SLI, 300), recorded("latency"));
        assert_same(recomputed("apiserver_request_duration_seconds", 60), recorded("latency_1m"));

        let summary = run.summary("simple_");
        let column = |of: &dyn Fn(&Value) -> f64| summary.iter().map(|(call, item)| (call.clone(), of(item))).collect();
        let calls = |series: &str| format!("round(sum(increase({SLI}_{series}[{length}s])) by ({CALL}))");
        let fast = [
            r#"verb!="LIST", le="1""#,
            r#"verb="LIST", scope!="cluster", le="5""#,
            r#"verb="LIST", scope="cluster", le="30""#,
        ];
        let fast = fast.map(|filter| calls(&format!("bucket{{{filter}}}"))).join(" or ");
        assert_same(prometheus.by_call(&calls("count")), column(&|item| number(&item["labels"]["Count"])));
        let slow = prometheus.by_call(&format!("{} - ({fast})", calls("count")));
        assert_same(slow, column(&|item| number(&item["labels"]["SlowCount"])));
        assert_same(
            prometheus.by_call(&quantile("0.5", SLI, length)),
            column(&|item| number(&item["data"]["Perc50"]) / 1e3),
        );
    }
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn prometheus_shows_the_throttling_the_seats_and_the_names() {
    let run = Exported::new(SCENARIO, &["metrics"], &[]);
    let prometheus = Prometheus::load(&run);
    let end = number(&run.result["duration_s"]) as u64;
    for (metric, figure) in
        [("periods", "nr_periods"), ("throttled_periods", "nr_throttled"), ("throttled_seconds", "throttled_s")]
    {
        let total = |at| prometheus.value(&format!(r#"sum(container_cpu_cfs_{metric}_total{{container="app"}})"#), at);
        let printed = number(&run.result["workloads"]["app"][figure]);
        assert!(printed > 0.0 && (total(end) - total(0) - printed).abs() < 1e-6, "{metric}");
    }
    assert!(prometheus.value(r#"apiserver_request_total{subresource="/=<script>\"a\"\\b"}"#, end) > 0.0);
    let level = r#"{priority_level="global-default", instance="apiserver-0"}"#;
    let fullest =
        prometheus.value(&format!("max_over_time(apiserver_flowcontrol_current_executing_seats{level}[5m])"), end);
    assert_eq!(fullest, number(&run.result["levels"]["global-default"]["limit_seats"]["max"]));
    assert_eq!([115, 125, 155].map(|at| prometheus.value("sum(up)", at)), [2.0, 1.0, 2.0]);
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn an_exported_run_comes_back_through_the_queries_of_import() {
    let run = Exported::new("apiserver-lost", &["metrics"], &[]);
    let prometheus = Prometheus::load(&run);
    let [since, until] =
        [0, prometheus.length].map(|at| jiff::Timestamp::from_second((START + at) as i64).unwrap().to_string());
    let (url, out) = (prometheus.server.url(""), run.folder.path().join("imported"));
    let flags = ["--prometheus", &url, "--since", &since, "--until", &until, "--out", out.to_str().unwrap()];
    let (status, stdout, stderr) = crate::support::throttlesim(["import", "-o", "json"].into_iter().chain(flags));
    assert!(status == 0 && stderr.contains("3 apiservers came and went"), "{stderr}");
    let result: Value = serde_json::from_str(&stdout).unwrap();
    let observed =
        result["levels"].as_object().unwrap().values().map(|level| level["observed"]["requests"].as_f64().unwrap());
    let total = |at| prometheus.value("sum(last_over_time(apiserver_flowcontrol_dispatched_requests_total[1d]))", at);
    crate::support::assert_near(observed.sum::<f64>(), total(prometheus.length) - total(0), 0.01);
}
