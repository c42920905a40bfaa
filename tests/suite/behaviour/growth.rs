//! `load`, and replicas that are added to a trace.

use throttlesim::engine::{Nanos, Time};
use throttlesim::scenario::{Arrival, Document, Role};

use super::{outcome, task};
use crate::support::{assert_near, simulate};

const WORK: &str = "steps = [{ wait = '1s' }]";

#[test]
fn load_multiplies_every_kind_of_arrival() {
    let arrivals = ["poisson = 200", "every = '50ms'", "every = '1s', batch = 7", "once = 40", "closed = 4"];
    for (arrival, load) in arrivals.into_iter().flat_map(|arrival| [0.5, 2.5].map(|load| (arrival, load))) {
        let started = |load| task(&format!("load = {load}\narrival = {{ {arrival} }}\n{WORK}")).started.0;
        assert_near(started(load), load * started(1.0), 0.03);
        assert_eq!(started(0.0), 0.0, "{arrival}");
    }
}

#[test]
fn the_three_loads_multiply_and_a_ramp_grows_with_them() {
    let outcome = simulate(&format!(
        "duration = '100s'\nwarmup = '0s'\nload = 2
        change = [{{ at = '0s', ramp = 'app.main', to = 20 }}]
        workload.app = {{ load = 3, task.main = {{ load = 0.5, arrival.poisson = 1, {WORK} }} }}"
    ));
    assert_near(outcome.tasks["app.main"].started.0, 100.0 * 20.0 * 3.0, 0.04);
}

#[test]
fn a_load_with_nothing_to_multiply_is_named() {
    let outcome = outcome(&format!("arrival.once = 1\n{WORK}\n[workload.idle]\nload = 2\ninformer.pods = {{}}"));
    assert!(matches!(&outcome.unused_input[..], [only] if only.starts_with("`workload.idle.load` had no effect")));
}

/// The times and replicas of a trace of two replicas, with a burst of 100 a second in the first 2 s of each minute.
fn grown_bursts(keys: &str) -> Vec<(Time, u32)> {
    let row = |row: u32| format!("{},{}\n", row / 200 * 60_000 + row % 200 * 10, row % 2);
    let rows: String = (0..1_000).map(row).collect();
    let text = format!(
        "[workload.app]\n{keys}\ntask.main = {{ {WORK}, arrival = {{ replicas = 2, trace = '''at_ms,replica\n{rows}''' }} }}"
    );
    let model = Document::from_text("test.toml", &text, None).unwrap().resolve().unwrap();
    let Role::Steps(job) = &model.tasks[0].role else { panic!() };
    let Some(Arrival::Trace(rows)) = &job.arrival else { panic!() };
    rows.iter().map(|row| (row.at, row.replica)).collect()
}

#[test]
fn a_grown_trace_keeps_its_bursts_without_clumps_of_copies() {
    let (plain, grown) = (grown_bursts("replicas = 2"), grown_bursts("replicas = 2\nload = 3"));
    assert!(grown.len() == 3_000 && plain.iter().all(|row| grown.contains(row)));
    assert!(grown.windows(2).all(|pair| pair[0].0 < pair[1].0));
    let is_in_burst = |time: Time| (time.0 + Nanos::millis(100).0) % Nanos::secs(60).0 < Nanos::millis(2_200).0;
    assert!(grown.iter().all(|&(time, _)| is_in_burst(time)));
    assert_near(grown_bursts("replicas = 2\nload = 0.5").len() as f64, 500.0, 0.1);
}

#[test]
fn each_replica_brings_its_traffic() {
    for replicas in [1, 5] {
        let rows = grown_bursts(&format!("replicas = {replicas}"));
        let of_each: Vec<_> = (0..replicas).map(|replica| rows.iter().filter(|row| row.1 == replica).count()).collect();
        assert_eq!((rows.len(), of_each), (500 * replicas as usize, vec![500; replicas as usize]));
    }
}

#[test]
fn a_steady_trace_grows_without_its_chance_clumps_growing_too() {
    let mut at = 0.0;
    let key = throttlesim::engine::StreamKey::seed(1);
    let rows = (0..4_000).map(|row| {
        at += 100.0 * key.child(row).exponential();
        format!("{at:.3}\n")
    });
    let trace = String::from_iter(rows);
    let scenario = format!(
        "duration = '500s'\nload = 6\n[workload.app.task.main]\narrival.trace = '''\nat_ms\n{trace}'''\n{WORK}"
    );
    let model = Document::from_text("test.toml", &scenario, None).unwrap().resolve().unwrap();
    let Some(Arrival::Trace(rows)) = model.tasks[0].arrival() else { panic!("it has a trace") };
    let mut counts = [0.0; 190];
    rows.iter().for_each(|row| {
        counts.get_mut(((row.at - Time::ZERO).as_secs() / 2.0) as usize).into_iter().for_each(|n| *n += 1.0)
    });
    // Random arrivals have a variance equal to their mean. Copies that stayed in place would have six times that.
    let mean = counts.iter().sum::<f64>() / 190.0;
    let dispersion = counts.iter().map(|n| (n - mean).powi(2)).sum::<f64>() / 190.0 / mean;
    assert!(dispersion < 2.2, "{dispersion}");
}
