//! The report of `size`.

use super::diagnosis::{self, Explained};
use super::{Report, Table, Tone};
use crate::study::Bottleneck;
use crate::study::sizing::{Situation, Sizing};
use crate::units::{bytes, counted, number};

const SHOWN_MISSES: usize = 5;

/// Where a level is short of the server's `seats`, it suggests the same command with more of them.
pub fn explain(sizing: &Sizing, seats: u32, arguments: &str) -> Vec<Explained> {
    let (mut explained, more) = (diagnosis::explain(&sizing.diagnosis, None), 3 * u64::from(seats));
    for one in explained.iter_mut().filter(|one| matches!(one.diagnosis.bottleneck, Bottleneck::Level { .. })) {
        one.next = Some(format!("throttlesim size {arguments} --set apiserver.max_requests_inflight={more}"));
    }
    explained
}

pub fn report(sizing: &Sizing, diagnosis: &[Explained]) -> Report {
    let mut report = Report::new("The size of the control plane");
    let (cores, least) = (counted(sizing.cores.into(), "core"), counted(sizing.least_cores.into(), "core"));
    let size =
        format!("{} apiservers, each with {cores} and {}Gi of memory", sizing.instances, sizing.memory_bytes >> 30);
    report.unused_input(&sizing.unused_input);
    if sizing.misses.is_empty() {
        let answer = format!("SIZE: {size}, are enough even if one is lost, and in a rolling restart");
        let (tone, sentence) = super::unless_interrupted((Tone::Good, answer), sizing.interrupted);
        report.verdict(tone, sentence);
    } else {
        report.verdict(
            Tone::Bad,
            format!(
                "NO SIZE IS ENOUGH: larger machines are no cure for these misses. The other objectives need {size}"
            ),
        );
        report.list(sizing.misses.iter().take(SHOWN_MISSES).map(ToString::to_string));
    }
    if sizing.interrupted {
        report.list(["A smaller size may do, and this one may not hold on every seed."]);
    }
    diagnosis::add(&mut report, "Why", diagnosis);
    report.paragraph(format!(
        "The simulation needed {least} and up to {} on each instance. The answer is twice that, because real costs and \
         peaks can be twice as high. It leaves out the other programs on those machines. etcd's database will take {}.",
        bytes(sizing.peak_memory_bytes),
        bytes(sizing.etcd_database_bytes)
    ));
    let mut table = Table::new(["cores", "situation", "cores used", "peak memory", "first missed"]);
    for trial in &sizing.trials {
        let situation = match trial.situation {
            Situation::Usual => "as it is",
            Situation::OneLost => "one is lost",
            Situation::RollingRestart => "rolling restart",
        };
        let figures =
            [trial.cores.to_string(), situation.into(), number(trial.cores_used), bytes(trial.peak_memory_bytes)];
        let missed = trial.misses.first().map(|miss| miss.subject.clone());
        table.toned_row(if missed.is_some() { Tone::Bad } else { Tone::Plain }, figures.into_iter().chain(missed));
    }
    let up_to = if sizing.trials.iter().all(|trial| trial.runs == sizing.runs as usize) { "" } else { "up to " };
    let runs = counted(sizing.runs.into(), "run");
    report.heading(format!("Sizes tried: the busiest instance in {up_to}{runs}")).table(table);
    report.titled_list("Assumptions", &sizing.assumptions);
    report
}
