//! etcd alone, under clients that call back to back.

use std::collections::BTreeSet;

use super::*;

const SECONDS: i64 = 4;

/// What the clients of one kind came to.
#[derive(Default)]
struct Tally {
    calls: f64,
    total_ms: f64,
    timed_out: u32,
}

impl Tally {
    fn mean_ms(&self) -> f64 {
        self.total_ms / self.calls
    }

    fn per_second(&self) -> f64 {
        self.calls / SECONDS as f64
    }
}

fn spec(members: u32, sync: Nanos) -> EtcdSpec {
    EtcdSpec { members, sync: Dist::Constant(sync), round_trip: Nanos::ZERO, ..EtcdSpec::default() }
}

/// The first `writers` clients write, and the others read. Returns the tallies of writers and readers.
fn load(spec: &EtcdSpec, writers: u32, readers: u32, bytes: u64) -> [Tally; 2] {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Event {
        Call(u32),
        Wake(u32),
    }
    let mut etcd = Etcd::new(spec, Vec::new(), StreamKey::seed(1), Time::ZERO);
    let mut events: BTreeSet<_> =
        (0..writers + readers).map(|client| (Time(client.into()), Event::Call(client))).collect();
    let mut tallies = [Tally::default(), Tally::default()];
    while let Some((now, event)) = events.pop_first() {
        let key = StreamKey::seed(now.0 as u64);
        match event {
            Event::Call(_) if now >= Time::ZERO + Nanos::secs(SECONDS) => {}
            Event::Call(client) if client < writers => etcd.write(now, (client, now), bytes, key),
            Event::Call(client) => etcd.read(now, (client, now), key),
            Event::Wake(errand) => etcd.wake(now, errand),
        }
        while let Some(notice) = etcd.take_notice() {
            match notice {
                Notice::Wake { errand, at } => _ = events.insert((at, Event::Wake(errand))),
                Notice::Answer { caller: (client, sent), at } => {
                    let tally = &mut tallies[usize::from(client >= writers)];
                    tally.calls += 1.0;
                    tally.total_ms += (at - sent).as_millis();
                    events.insert((at, Event::Call(client)));
                }
                Notice::TimedOut((_, sent)) => {
                    assert_eq!(now - sent, WRITE_TIMEOUT);
                    tallies[0].timed_out += 1;
                }
            }
        }
    }
    tallies
}

#[test]
fn a_lone_write_on_the_default_disks_takes_what_etcds_docs_give() {
    let [writes, _] = load(&EtcdSpec::default(), 1, 0, 256);
    assert!((writes.mean_ms() - 1.6).abs() < 0.15, "{}", writes.mean_ms());
}

#[test]
fn a_slow_disk_limits_latency_and_not_throughput() {
    let [few, many] = [4, 64].map(|writers| load(&spec(1, Nanos::millis(40)), writers, 0, 1_000));
    assert!(many[0].mean_ms() < 1.3 * few[0].mean_ms() && many[0].per_second() > 12.0 * few[0].per_second());
}

#[test]
fn reads_wait_for_the_disk_only_beside_writes() {
    let spec = spec(3, Nanos::millis(40));
    assert!(load(&spec, 0, 4, 0)[1].mean_ms() < 2.0);
    let [writes, reads] = load(&spec, 16, 4, 1_000);
    assert!(reads.mean_ms() > 0.8 * writes.mean_ms());
}

#[test]
fn the_rate_of_writes_is_bounded_by_applying_them_and_by_the_disks_bandwidth() {
    let spec = spec(1, Nanos::micros(100));
    assert!((40_000.0..44_000.0).contains(&load(&spec, 1_000, 0, 100)[0].per_second()));
    assert!((80.0..=210.0).contains(&load(&spec, 40, 0, 1_000_000)[0].per_second()));
}

#[test]
fn a_write_fails_after_seven_seconds_and_a_read_does_not() {
    let [writes, reads] = load(&spec(3, Nanos::secs(9)), 2, 2, 1_000);
    assert_eq!((writes.calls, writes.timed_out), (0.0, 2));
    assert!(reads.calls > 0.0 && reads.total_ms > 9_000.0);
}
