//! A small random scenario that may use any feature. Its seed says all about it.

use std::fmt::Write;

use throttlesim::engine::StreamKey;

const RESOURCES: [&str; 3] = ["pods", "configmaps", "events"];
const TASKS: u32 = 2;

const LEVEL: &str = r#"
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: own}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: SHARES, lendablePercent: LENDS, limitResponse: RESPONSE}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: own}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: own}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects: [{kind: Group, group: {name: "system:serviceaccounts:a"}}]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
"#;

pub fn scenario(seed: u64) -> String {
    let mut dice =
        Dice { key: StreamKey::seed(seed), text: String::new(), workloads: 0, ramped: Vec::new(), limited: Vec::new() };
    dice.workloads = 1 + dice.below(3);
    dice.server();
    (0..dice.workloads).for_each(|workload| dice.workload(workload));
    dice.webhook();
    dice.changes();
    dice.text
}

struct Dice {
    key: StreamKey,
    text: String,
    workloads: u32,
    /// The tasks with a Poisson rate, and the workloads with a CPU table.
    ramped: Vec<String>,
    limited: Vec<String>,
}

impl Dice {
    fn below(&mut self, bound: u32) -> u32 {
        self.key = self.key.child(0);
        self.key.below(bound)
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len() as u32) as usize].clone()
    }

    fn line(&mut self, line: impl std::fmt::Display) {
        writeln!(self.text, "{line}").unwrap();
    }

    /// One time in `odds`, sets a key to one of the values. Says whether it did.
    fn key(&mut self, key: &str, odds: u32, values: &[&str]) -> bool {
        let (set, value) = (self.below(odds) == 0, self.pick(values));
        if set {
            self.line(format!("{key} = {value}"));
        }
        set
    }

    fn dist(&mut self) -> String {
        let mean = self.pick(&["\"300us\"", "\"5ms\"", "\"40ms\"", "\"400ms\"", "\"3s\""]);
        match self.below(5) {
            0 => format!("{{ exponential = {mean} }}"),
            1 => format!("{{ uniform = [\"100us\", {mean}] }}"),
            2 => format!("{{ lognormal = {{ p50 = \"200us\", p99 = {mean} }} }}"),
            3 => format!("{{ empirical = [\"1ms\", {mean}] }}"),
            _ => mean.into(),
        }
    }

    fn cpu(&mut self) -> String {
        let (cores, limit) = (self.pick(&[1, 2, 8]), self.pick(&["none", "50m", "500m", "1", "3"]));
        let procs = self.pick(&["\"node\"", "\"limit\"", "\"go1.25\"", "\"downward-api\"", "12"]);
        let extra = self.pick(&["", "", ", period = \"20ms\"", ", overhead = false", ", gc = { live_heap = \"8MB\" }"]);
        let node = self.pick(&[
            "",
            "",
            "",
            ", request = \"40m\", neighbours = [{ request = \"100m\" }]",
            ", neighbours = [{ limit = 1, threads = 3 }, { busy = { exponential = \"30ms\" }, idle = \"50ms\" }]",
        ]);
        format!("{{ node_cores = {cores}, limit = \"{limit}\", gomaxprocs = {procs}{extra}{node} }}")
    }

    fn level(&mut self) -> String {
        let queue = |queues, hand, length| {
            format!("{{type: Queue, queuing: {{queues: {queues}, handSize: {hand}, queueLengthLimit: {length}}}}}")
        };
        let response = self.pick(&["{type: Reject}".into(), queue(1, 1, 3), queue(4, 2, 2), queue(16, 3, 20)]);
        let (shares, lends) = (self.pick(&["1", "10", "100"]), self.pick(&["0", "50", "100"]));
        format!("['''{}''']", LEVEL.replace("SHARES", shares).replace("LENDS", lends).replace("RESPONSE", &response))
    }

    fn server(&mut self) {
        self.key("duration", 1, &["\"5s\"", "\"20s\"", "\"50s\""]);
        self.key("warmup", 1, &["\"0s\"", "\"3s\""]);
        self.key("drain", 1, &["\"0s\"", "\"10s\"", "\"40s\""]);
        self.key("load", 4, &["0.5", "1.7"]);
        self.line("[apiserver]\nreplicas = 2\nmax_mutating_requests_inflight = 0");
        self.key("max_requests_inflight", 1, &["3", "20", "200"]);
        self.key("version", 2, &["\"1.29\"", "\"1.32\"", "\"1.34\""]);
        self.key("request_timeout", 2, &["\"1s\"", "\"8s\""]);
        self.key("goaway_chance", 4, &["0.02"]);
        let (cpu, level) = (self.cpu(), self.level());
        self.key("cpu", 2, &[&cpu]);
        self.key("memory", 4, &["{ limit = \"350MB\" }", "{ gogc = 50, gomemlimit = \"150MB\", limit = \"260MB\" }"]);
        self.line(format!("manifests = {level}\n[etcd]"));
        self.key("members", 2, &["1", "2", "5"]);
        let sync = self.dist();
        self.key("sync", 3, &[&sync]);
        for resource in RESOURCES {
            self.line(format!("[resource.{resource}]"));
            self.key("count", 1, &["0", "30", "1200"]);
            self.key("size", 4, &["\"20kB\""]);
            self.key("shape", 4, &["\"custom\"", "\"opaque\""]);
            self.key("watchers", 3, &["40", "600"]);
        }
    }

    fn workload(&mut self, id: u32) {
        self.line(format!("[workload.w{id}]"));
        let replicas = self.pick(&[0, 1, 1, 1, 1, 2, 3, 3]);
        self.line(format!("replicas = {replicas}"));
        self.key("service_account", 1, &["\"a/one\"", "\"a/each-{i}\"", "\"b/other\""]);
        self.key(
            "client",
            2,
            &[
                "{ qps = 8, burst = 2 }",
                "{ retries = 0 }",
                "{ timeout = \"2s\", qps = 30 }",
                "{ preset = \"client-go\", read_rate = \"300kB\" }",
            ],
        );
        let cpu = self.cpu();
        if self.key("cpu", 2, &[&cpu]) {
            self.limited.push(format!("w{id}"));
        }
        self.key("memory", 5, &["{}", "{ limit = \"70MB\" }"]);
        if self.key("start", 4, &["\"0s\"", "\"2s\""]) {
            self.key("spread", 2, &["\"3s\""]);
        }
        self.key("restart_delay", 1, &["\"0s\"", "\"2s\""]);
        let hasty = "{ lease_duration = \"3s\", renew_deadline = \"2s\", retry_period = \"500ms\" }";
        self.key("leader_election", 4, &["{}", hasty]);
        self.key("node_lease", 5, &["{ interval = \"1s\", grace = \"4s\" }"]);
        let options =
            self.pick(&["", ", copies = 2", ", paged = true", ", per_item = \"100us\"", ", name = \"n-{i}\""]);
        let informer = format!("{{ resource = \"{}\"{options} }}", self.pick(&RESOURCES));
        // Only the last workload follows writes, so that no write feeds on itself.
        let follows = self.key("informer.cache", 2, &[&informer]) && id + 1 == self.workloads;
        for kind in ["liveness", "readiness", "startup"] {
            let (wait, probe) = (self.dist(), format!("probe = {{ kind = \"{kind}\", failure_threshold = 2 }}"));
            let task = format!("{{ {probe}, arrival = {{ every = \"700ms\" }}, steps = [{{ wait = {wait} }}] }}");
            self.key(&format!("task.{kind}"), 8, &[&task]);
        }
        (0..TASKS).for_each(|task| self.task(id, task, follows));
        if replicas > 0 && self.below(3) == 0 {
            self.replay(id, replicas);
        }
        self.line(format!("[workload.w{id}.task.serve]"));
        self.key("workers", 2, &["1", "4"]);
        self.key("ignores_cancel", 3, &["true"]);
        self.key("shed", 3, &["{ latency = \"100ms\", always_admit = 2 }", "{ qps = 5, max_wait = \"300ms\" }"]);
        self.steps(id, false);
        self.line(format!("[workload.w{id}.task.keyed]\nqueue = {{ keys = 4 }}"));
        self.key("workers", 2, &["1", "2"]);
        self.key("timeout", 3, &["\"2s\""]);
        self.steps(id, false);
    }

    fn task(&mut self, workload: u32, id: u32, follows: bool) {
        self.line(format!("[workload.w{workload}.task.t{id}]"));
        let kind = self.below(if follows { 7 } else { 5 });
        let arrival = match kind {
            0 => format!("{{ closed = {}, think = \"{}\" }}", self.pick(&[1, 4]), self.pick(&["30ms", "1s"])),
            1 => format!("{{ every = \"{}\", batch = 3 }}", self.pick(&["500ms", "4s"])),
            2 => "{ once = 12 }".into(),
            3 | 4 => format!("{{ poisson = {} }}", self.pick(&[1, 8])),
            _ => "{ watch = \"cache\" }".into(),
        };
        self.line(format!("arrival = {arrival}"));
        if matches!(kind, 3 | 4) {
            self.ramped.push(format!("w{workload}.t{id}"));
        }
        let batches = ["{ quiet = \"100ms\", max_age = \"1s\" }", "{ max_age = \"500ms\", max_items = 3 }"];
        if kind != 0 && !self.key("batch", 5, &batches) {
            self.key("queue", 4, &["{ keys = 3 }", "{ keys = 20, requeue = false }"]);
        }
        self.key("workers", 3, &["1", "3"]);
        self.key("timeout", 3, &["\"50ms\"", "\"3s\""]);
        self.key("start", 5, &["\"0s\"", "\"1s\""]);
        self.key("stop", 6, &["\"4s\""]);
        self.steps(workload, true);
    }

    /// A task whose arrivals and work come from a trace, with some rows at the same instant.
    fn replay(&mut self, workload: u32, replicas: u32) {
        let mut row = |_| format!("{},{},{}\n", 250 * self.below(30), self.below(replicas), 1 + self.below(300));
        let rows: String = (0..20).map(&mut row).collect();
        self.line(format!("[workload.w{workload}.task.replay]\narrival.trace = '''\nat_ms,replica,work_ms\n{rows}'''"));
        let step = self.step(workload, true, 0);
        self.line(format!("steps = [{{ cpu = {{ column = \"work_ms\" }} }}, {step}]"));
    }

    fn steps(&mut self, workload: u32, may_enqueue: bool) {
        let steps = self.step_list(workload, may_enqueue, 0);
        self.line(format!("steps = {steps}"));
    }

    fn step_list(&mut self, workload: u32, may_enqueue: bool, depth: u32) -> String {
        let steps: Vec<_> = (0..=self.below(2)).map(|_| self.step(workload, may_enqueue, depth)).collect();
        format!("[{}]", steps.join(", "))
    }

    /// A workload calls only later ones.
    fn step(&mut self, workload: u32, may_enqueue: bool, depth: u32) -> String {
        let action = match self.below(10) {
            0 | 1 => format!("cpu = {}, alloc = \"500kB\", per_item = \"5us\"", self.dist()),
            2 => format!("wait = {}", self.dist()),
            3 if depth < 2 => format!("steps = {}", self.step_list(workload, may_enqueue, depth + 1)),
            4 if depth < 2 => {
                let bound = self.pick(&["", ", max_concurrent = 1", ", max_concurrent = 2"]);
                format!("parallel = {}{bound}", self.step_list(workload, may_enqueue, depth + 1))
            }
            5 if workload + 1 < self.workloads => {
                let (how, option) = (
                    self.pick(&["call", "call", "send"]),
                    self.pick(&["", ", timeout = \"200ms\"", ", balance = \"sticky\""]),
                );
                format!("{how} = \"w{}.serve\"{option}", workload + 1)
            }
            6 if may_enqueue => format!("enqueue = \"keyed\"{}", self.pick(&["", ", keys = 4"])),
            _ => self.api(),
        };
        let cached = ", cache = { keys = 3, ttl = \"1s\", uses = 2 }";
        format!("{{ {action}{} }}", self.pick(&["", "", "", "", ", times = 3", ", chance = 0.5", cached]))
    }

    fn api(&mut self) -> String {
        let (verb, resource) =
            (self.pick(&["get", "list", "watch", "create", "update", "delete"]), self.pick(&RESOURCES));
        let cost = match self.below(5) {
            0 => format!(", cost = {{ wait = {} }}", self.dist()),
            1 => format!(", cost = {{ cpu = {}, webhook = {} }}", self.dist(), self.dist()),
            2 => ", cost = { wait = \"36s\" }".into(),
            _ => String::new(),
        };
        format!("api = \"{verb} {resource}\", namespace = \"{}\"{cost}", self.pick(&["a", "n-{i}"]))
    }

    fn webhook(&mut self) {
        if self.below(3) == 0 {
            let (cpu, work) = (self.cpu(), self.dist());
            self.line(format!("[workload.hook]\ncpu = {cpu}\ntask.admit.steps = [{{ cpu = {work} }}]"));
            self.line("[webhook.admit]\ncall = \"hook.admit\"\nwrites = [\"create pods\", \"update configmaps\"]");
            self.key("timeout", 2, &["\"1s\""]);
            self.key("failure_policy", 2, &["\"Ignore\""]);
            for name in ["first", "second"].into_iter().take(self.below(3) as usize) {
                self.line(format!(
                    "[webhook.{name}]\nkind = \"validating\"\ncall = \"hook.admit\"\nwrites = [\"create pods\"]"
                ));
            }
            self.line("[[change]]\nat = \"3s\"\nrestart = \"hook\"");
        }
    }

    fn changes(&mut self) {
        let mut has_level = true;
        for second in 0..self.below(6) {
            let workload = format!("w{}", self.pick(&Vec::from_iter(0..self.workloads)));
            let action = match self.below(9) {
                0 if std::mem::take(&mut has_level) => "delete = [\"prioritylevelconfiguration/own\"]".into(),
                1 => format!(
                    "restart_apiserver = {}\n{}",
                    second % 2,
                    self.pick(&["down = '0s'", "down = '1.5s'", "down = '1s'\ngrace = '500ms'"])
                ),
                2 | 8 if second == 4 => "lose_apiserver = 0".into(),
                2 => format!("etcd_sync = {}", self.dist()),
                3 => format!("restart = \"{workload}\""),
                4 => format!("roll = \"{workload}\"\nover = \"2s\""),
                5 => format!("scale = \"{workload}\"\nreplicas = {}\nover = \"{}s\"", self.below(5), self.below(3)),
                6 if self.limited.contains(&workload) => format!("cpu_limit = \"{workload}\"\nlimit = \"200m\""),
                7 if !self.ramped.is_empty() => {
                    format!(
                        "ramp = \"{}\"\nto = {}\nover = \"3s\"",
                        self.pick(&self.ramped.clone()),
                        self.pick(&[0, 15])
                    )
                }
                _ => {
                    has_level = true;
                    format!("apply = {}", self.level())
                }
            };
            self.line(format!("[[change]]\nat = \"{second}s\"\n{action}"));
        }
    }
}
