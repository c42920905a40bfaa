//! The figures to compare for a recording of real clients, under the names that the rig gives them.

use indexmap::IndexMap;
use serde_json::Value;
use statrs::statistics::Statistics;
use throttlesim::measure::{Cause, Exchange, Outcome};

use super::client_scenario::{LEAD_S, scenario};
use super::recording::{Field, Recording, on_each_seed};
use super::score::{Figure, Metric, median};
use crate::support::with_exchanges;

const SLACK_MS: f64 = 5.0;

type Figures = IndexMap<String, f64>;

pub fn figures(recording: &Recording) -> Vec<Figure> {
    let runs = on_each_seed(&recording.name, scenario(recording), |model, seed| {
        let (outcome, log) = with_exchanges(model, seed, Seen::of);
        Run { case: &recording.case, outcome, log, figures: Figures::new() }.figures()
    });
    let real = &recording.measured["figures"];
    let figure = |name: &String| {
        let (subject, unit) = name.rsplit_once('_').unwrap();
        let (metric, scale, slack) = match unit {
            "count" => (Metric::Count, 1.0, 1.0),
            "share" => (Metric::FailedShare, 1.0, 0.0),
            _ if subject.ends_with("cpu_per_rejection") => (Metric::ServerCpu, 1e3, 0.0),
            _ => (Metric::Time, 1e3, SLACK_MS),
        };
        // The rig leaves out a count of 0, and the time of something that did not happen.
        let measured = real[name].as_f64().unwrap_or(0.0);
        let read = |run: &Figures| Some(scale * run.get(name)?);
        let figure = Figure::new(&subject.replace('_', " "), metric, scale * measured, &runs, read).slack(slack);
        let has_happened = figure.measured > 0.0 || figure.predicted > 0.0;
        figure.scored_if(has_happened || subject == "leases_lost")
    };
    runs[0].keys().map(figure).collect()
}

/// An exchange, with its times in seconds from the recording's time 0.
struct Seen {
    task: String,
    verb: String,
    is_streaming_list: bool,
    status: Option<u16>,
    arrived: f64,
    wait: f64,
    ended: f64,
}

impl Seen {
    fn of(exchange: &Exchange) -> Self {
        Self {
            task: exchange.task.name.clone(),
            verb: exchange.request.verb.clone(),
            is_streaming_list: exchange.request.options.send_initial_events.is_some(),
            status: exchange.status(),
            arrived: exchange.arrived.as_secs() - LEAD_S,
            wait: exchange.wait().as_secs(),
            ended: exchange.ended.as_secs() - LEAD_S,
        }
    }

    fn is_ok(&self) -> bool {
        matches!(self.status, Some(200 | 201))
    }
}

struct Run<'a> {
    case: &'a Value,
    outcome: Outcome,
    log: Vec<Seen>,
    figures: Figures,
}

impl Run<'_> {
    fn figures(mut self) -> Figures {
        let (clients, streams) = (&self.case["clients"], self.case["streams"].items());
        if let Some(restart) = clients.get("restart") {
            self.of_restart(restart["at_s"].number());
        } else if clients.get("lease").is_some() {
            self.of_lease();
        } else if clients.get("scale").is_some() {
            self.of_scale_up();
        } else if clients.get("flood").is_some() {
            self.of_floods();
        } else if streams[0]["verb"] == "watch" {
            self.of_slow_streams();
        } else {
            self.of_consistent_lists();
        }
        self.figures
    }

    fn set(&mut self, name: impl AsRef<str>, value: f64) {
        self.figures.insert(name.as_ref().replace('-', "_"), value);
    }

    /// The exchanges of the tasks whose names begin so, from time 0 on.
    fn of(&self, prefix: &str) -> impl Iterator<Item = &Seen> {
        self.log.iter().filter(move |seen| seen.task.starts_with(prefix) && seen.arrived >= 0.0)
    }

    fn names(&self, items: &Value) -> Vec<String> {
        items.items().iter().map(|item| item["name"].text().to_owned()).collect()
    }

    fn of_restart(&mut self, signal: f64) {
        for program in self.names(&self.case["clients"]["programs"]) {
            let after: Vec<_> = self.of(&program).filter(|seen| seen.arrived > signal).collect();
            let fetches = |seen: &&&Seen| seen.is_ok() && (seen.is_streaming_list || seen.verb == "list");
            let synced: Vec<_> = after.iter().filter(fetches).map(|seen| seen.ended - signal).collect();
            let count = |test: fn(&Seen) -> bool| after.iter().filter(|seen| test(seen)).count() as f64;
            let figures = [
                ("half_synced_s", median(synced.clone())),
                ("all_synced_s", synced.into_iter().fold(0.0, f64::max)),
                ("list_count", count(|seen| seen.verb == "list")),
                ("streaming_list_count", count(|seen| seen.is_streaming_list)),
                ("watch_count", count(|seen| seen.verb == "watch" && !seen.is_streaming_list)),
                ("429_count", count(|seen| seen.status == Some(429))),
            ];
            figures.into_iter().for_each(|(name, value)| self.set(format!("{program}_{name}"), value));
        }
        for stream in self.names(&self.case["streams"]) {
            self.set(format!("{stream}_ok_count"), self.outcome.tasks[&format!("{stream}.call")].ok.0);
        }
    }

    fn of_lease(&mut self) {
        const TASK: &str = "kube-controller-manager.leader_election";
        let lease = self.outcome.tasks[TASK].lease.unwrap();
        self.set("leases_lost_count", lease.lost.0);
        self.set("last_renewal_to_loss_s", if lease.lost.0 > 0.0 { lease.longest_gap_s } else { 0.0 });
        for (verb, (outcome, status)) in
            ["get", "update"].into_iter().flat_map(|verb| [(verb, ("ok", 200)), (verb, ("429", 429))])
        {
            let count = self.of(TASK).filter(|seen| seen.verb == verb && seen.status == Some(status)).count();
            self.set(format!("lease_{verb}_{outcome}_count"), count as f64);
        }
    }

    fn of_scale_up(&mut self) {
        for (task, done) in [("kube-controller-manager.create", "created"), ("kube-scheduler.bind", "bound")] {
            let times: Vec<_> = self.of(task).map(|seen| seen.ended).collect();
            self.set(format!("half_{done}_s"), median(times.clone()));
            self.set(format!("last_{done}_s"), times.into_iter().fold(0.0, f64::max));
        }
        for (task, name) in [
            ("kube-controller-manager.create", "replicaset_controller_create_pods_count"),
            ("kube-scheduler.bind", "kube_scheduler_create_pods_binding_count"),
            ("kube-scheduler.event", "kube_scheduler_create_events_count"),
        ] {
            self.set(name, self.outcome.tasks[task].attempts.0);
        }
    }

    fn of_floods(&mut self) {
        for flood in self.case["clients"]["flood"]["streams"].items().iter().map(Field::text) {
            let cpu_ms = self.outcome.tasks[&format!("{flood}.call")].failed_ms[&Cause::ServerCpu];
            self.set(format!("{flood}_cpu_per_rejection_s"), cpu_ms / 1e3);
            let probe = flood.replace("flood", "probe");
            let mean_ms = self.outcome.tasks[&format!("{probe}.call")].latency_ms.mean.unwrap();
            self.set(format!("{probe}_latency_mean_s"), mean_ms / 1e3);
        }
        for command in self.names(&self.case["clients"]["kubectl"]) {
            let task = self.outcome.tasks[&format!("{command}.call")].clone();
            self.set(format!("{command}_attempts_count"), task.attempts.0);
            self.set(format!("{command}_run_s"), task.failed_ms.values().sum::<f64>() / 1e3);
        }
    }

    fn of_slow_streams(&mut self) {
        let [streams, get] = ["streams.call", "get.call"].map(|name| self.outcome.tasks[name].clone());
        self.set("streams_latency_p50_s", streams.latency_ms.p50.unwrap() / 1e3);
        self.set("streams_ok_count", streams.ok.0);
        self.set("streams_429_count", streams.throttled.0);
        for name in ["streams", "get"] {
            let wait = self.of(name).filter(|seen| seen.is_ok()).map(|seen| seen.wait).mean();
            self.set(format!("{name}_wait_mean_s"), wait);
        }
        self.set("get_429_share", get.throttled_share());
    }

    fn of_consistent_lists(&mut self) {
        let names = [self.names(&self.case["streams"]), self.names(&self.case["clients"]["kubectl"])].concat();
        for name in names.into_iter().filter(|name| name != "writes") {
            let times: Vec<_> = self.of(&format!("{name}.")).map(|seen| seen.ended - seen.arrived).collect();
            self.set(format!("{name}_server_p50_s"), median(times.clone()));
            self.set(format!("{name}_server_mean_s"), times.mean());
        }
    }
}
