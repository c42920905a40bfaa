//! The tables of a workload and its tasks.

use super::ScenarioWriter;
use super::values::{arrival, step, trace, trace_path};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::engine::Nanos;
use crate::import::draft::{Arrival, Known, Task, Workload};
use crate::kube::{Probe, ProbeKind, User};
use crate::scenario::limits::{MAX_COUNT, MAX_TIME};
use crate::scenario::toml_string;
use crate::source::printable;
use crate::units::{Millicores, limit_text, three_digits};

impl ScenarioWriter {
    pub(super) fn workload(&mut self, workload: &Workload) {
        let owner = &workload.owner;
        self.line(format_args!("\n[workload.{}]", owner.name));
        self.identity(&owner.user);
        if self.is_on_every_node(workload) {
            self.set("replicas", toml_string("nodes"), &owner.replicas);
        } else if owner.replicas.value != 1 {
            self.set("replicas", owner.replicas.value, &owner.replicas);
        }
        if let Some(apiserver) = &workload.apiserver {
            self.set("apiserver", apiserver.value, apiserver);
        }
        if let (Some(limit), Some(gomaxprocs)) = (&workload.cpu_limit, &workload.gomaxprocs) {
            let millicores = limit.value.map(|millicores| millicores.min(u64::from(Gomaxprocs::MAX) * 1_000));
            let cores = millicores.unwrap_or(0).div_ceil(1_000).max(CpuSpec::default().node_cores.into());
            self.set("cpu.node_cores", cores, &Known::default((), "no manifest shows it"));
            self.set("cpu.limit", toml_string(limit_text(millicores, Millicores::in_millis)), limit);
            match gomaxprocs.value {
                Gomaxprocs::Fixed(procs) => self.set("cpu.gomaxprocs", procs, gomaxprocs),
                rule => self.set("cpu.gomaxprocs", toml_string(rule), gomaxprocs),
            }
        }
        if workload.tasks.is_empty() {
            self.set(
                "task.work.arrival",
                "{ poisson = 0 }",
                &Known::default((), "fill in the operations a second in each replica"),
            );
            self.set("task.work.steps", "[{ cpu = \"5ms\" }]", &Known::default((), "fill in what each operation does"));
        }
        for task in &workload.tasks {
            self.task(workload, task);
        }
        workload.probes.iter().for_each(|probe| self.probe(&owner.name, probe));
    }

    /// No other task's name has an underscore.
    fn probe(&mut self, workload: &str, probe: &Probe) {
        let [period, timeout, delay] =
            [probe.period, probe.timeout, probe.initial_delay].map(|time| toml_string(time.min(MAX_TIME)));
        let (kind, failures) = (probe.kind.name(), probe.failure_threshold.min(MAX_COUNT));
        self.line(format_args!("\n[workload.{workload}.task.{kind}_probe]  # from the pod template"));
        self.line(format_args!("arrival = {{ every = {period} }}\ntimeout = {timeout}"));
        self.line(format_args!(
            "probe.kind = \"{kind}\"\nprobe.initial_delay = {delay}\nprobe.failure_threshold = {failures}"
        ));
        if probe.kind == ProbeKind::Readiness {
            self.line(format_args!("probe.success_threshold = {}", probe.success_threshold.min(MAX_COUNT)));
        }
    }

    fn identity(&mut self, user: &Known<User>) {
        let account = user.value.as_service_account().map(|(namespace, name)| format!("{namespace}/{name}"));
        match account.filter(|account| User::parse_service_account(account).is_ok()) {
            Some(account) => self.set("service_account", toml_string(account), user),
            None => self.set("user", toml_string(&user.value.name), user),
        }
        let implied = User::authenticated(&user.value.name, [""; 0]);
        let groups: Vec<_> = user.value.groups.iter().filter(|group| !implied.is_in(group)).map(toml_string).collect();
        if !groups.is_empty() {
            self.line(format_args!("groups = [{}]", groups.join(", ")));
        }
    }

    fn task(&mut self, workload: &Workload, task: &Task) {
        self.line(format_args!("\n[workload.{}.task.{}]", workload.owner.name, task.name));
        if let Arrival::Trace(rows) = &task.arrival.value {
            let rows = &rows[..rows.len().min(1 + rows.partition_point(|row| row.at <= self.until))];
            self.files.push((trace_path(workload, task), trace(rows, task.cost.value)));
        }
        self.set("arrival", arrival(workload, task), &task.arrival);
        for (name, time) in [("start", task.start), ("stop", task.stop)] {
            time.inspect(|time| self.line(format_args!("{name} = {}", toml_string(Nanos::millis(time.0 / 1_000_000)))));
        }
        if let Some(retries) = &task.retries {
            self.set("client.retries", retries.value.times, retries);
            if let Some(patience) = retries.value.patience {
                let guessed = Known::default((), "a client's patience shows only once it has run out");
                let seen = Known::inferred((), "it sent no retry later than this");
                self.set("timeout", toml_string(patience), if retries.is_default() { &guessed } else { &seen });
            }
        }
        task.bandwidth.as_ref().inspect(|known| self.set("client.bandwidth", three_digits(known.value as f64), known));
        let later = task.later_pages.iter().map(|pages| step(&pages.shape, pages.cost, pages.times));
        let steps: Vec<_> = [step(&task.shape.value, task.cost.value, 1)].into_iter().chain(later).collect();
        self.line(format_args!("# The call is {}.", printable(&task.shape.source)));
        self.line(format_args!("# Its time in its seats is {}.", printable(&task.cost.source)));
        self.line(format_args!("steps = [{}]", steps.join(", ")));
    }
}
