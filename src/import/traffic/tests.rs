//! Clients of known kinds against a small server: which of them are taken to loop, or to retry.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::backoff::Backoff;
use super::{loops, rates, retries};
use crate::apf::RetryAfter;
use crate::engine::{Nanos, StreamKey, Time};
use crate::import::audit::{Fate, Record};

const START: Time = Time(Nanos::secs(1_000).0);
const END: Time = Time(Nanos::secs(1_060).0);
const CLIENT_GO: Backoff = Backoff::RetryAfter { at_most: 32 };
const SEEDS: u64 = 2;

#[derive(Clone, Copy, Debug)]
enum Client {
    Poisson(f64),
    Every { period: Nanos, batch: usize },
    Closed { workers: usize, think: Nanos },
}

/// It serves in order of arrival.
#[derive(Clone, Copy, Debug)]
struct Server {
    seats: usize,
    queue: usize,
    service: Nanos,
    is_constant: bool,
}

/// 40 requests a second.
const SMALL: Server = Server { seats: 4, queue: 20, service: Nanos::millis(100), is_constant: false };

/// The log, and how many of its requests are not retries.
fn record(client: Client, backoff: Option<Backoff>, server: Server, seed: u64) -> (Vec<Record>, usize) {
    let mut draws = (0..).map(|i| StreamKey::seed(seed).child(i));
    let mut exponential = |mean: Nanos| mean.scaled(draws.next().unwrap().exponential());
    let jitter = Nanos::micros(300);
    let mut due = BinaryHeap::new();
    let mut time = START;
    while time < END {
        let (count, gap) = match client {
            Client::Poisson(rate) => (1, exponential(Nanos::from_secs(1.0 / rate))),
            Client::Every { period, batch } => (batch, period),
            Client::Closed { workers, .. } => (workers, END - START),
        };
        due.extend((0..count).map(|_| Reverse((time + exponential(jitter), 0))));
        time += gap;
    }
    let (mut records, mut operations) = (Vec::new(), 0);
    let (mut free, mut starts, mut header) = (vec![START; server.seats], VecDeque::new(), RetryAfter::default());
    while let Some(Reverse((now, attempt))) = due.pop().filter(|next| next.0.0 < END) {
        starts.retain(|&start| start > now);
        let seat = free.iter_mut().min().unwrap();
        let request = if *seat > now && starts.len() >= server.queue {
            Record::new(now, jitter, Fate::Rejected { retry_after: header.reject(now).as_secs() as u8 })
        } else {
            starts.push_back(now.max(*seat));
            *seat = now.max(*seat) + if server.is_constant { server.service } else { exponential(server.service) };
            Record::new(now, *seat - now, Fate::Served { queued: false })
        };
        let persists = attempt < retries::RETRIES || matches!(client, Client::Closed { .. });
        match (backoff.filter(|_| request.is_rejected() && persists), client) {
            (Some(backoff), _) => due.push(Reverse((backoff.ready(&request) + exponential(jitter), attempt + 1))),
            (None, Client::Closed { think, .. }) => due.push(Reverse((request.end() + think + exponential(jitter), 0))),
            _ => {}
        }
        operations += usize::from(attempt == 0);
        records.push(request);
    }
    (records, operations)
}

fn open_loops() -> impl Iterator<Item = (Client, Server)> {
    let every = |millis, batch| Client::Every { period: Nanos::millis(millis), batch };
    let clients = [2.0, 30.0, 42.0, 60.0, 200.0].map(Client::Poisson);
    let clients =
        clients.into_iter().chain([every(20, 1), every(100, 1), every(1_000, 1), every(1_000, 45), every(2_000, 90)]);
    let servers =
        [SMALL, Server { queue: 0, ..SMALL }, Server { queue: 300, ..SMALL }, Server { is_constant: true, ..SMALL }];
    clients.flat_map(move |client| servers.map(|server| (client, server)))
}

#[test]
fn open_loops_are_never_taken_to_wait_or_to_retry() {
    for ((client, server), seed) in open_loops().zip(0..) {
        let (mut records, _) = record(client, None, server, seed);
        assert!(loops::find(&records).is_empty(), "{client:?} {server:?} {seed}");
        assert!(retries::join(&mut records, END).is_none(), "{client:?} {server:?} {seed}");
    }
}

#[test]
fn retrying_does_not_make_an_open_loop_closed() {
    for ((client, server), seed) in open_loops().zip(0..) {
        let (records, _) = record(client, Some(CLIENT_GO), server, seed);
        assert!(loops::find(&records).is_empty(), "{client:?} {server:?} {seed}");
    }
}

#[test]
fn retries_are_not_counted_as_demand() {
    for (rate, backoff) in [(45.0, CLIENT_GO), (70.0, CLIENT_GO), (42.0, Backoff::Fixed(3))] {
        for seed in 0..SEEDS {
            let (mut records, operations) =
                record(Client::Poisson(rate), Some(backoff), Server { queue: 5, ..SMALL }, seed);
            let found = retries::join(&mut records, END).map_or(records.len(), |joined| joined.operations);
            assert!(
                found.abs_diff(operations) * 50 < operations,
                "{rate} {backoff:?}: {found} of {}, not {operations}",
                records.len()
            );
        }
    }
}

#[test]
fn closed_loops_are_found_with_their_workers() {
    let capped = Some(Backoff::RetryAfter { at_most: 4 });
    for (workers, think, backoff) in
        [(1, 0, None), (1, 1_000, None), (12, 0, None), (12, 20, None), (32, 0, Some(CLIENT_GO)), (32, 0, capped)]
    {
        for seed in 0..SEEDS {
            let (records, _) = record(Client::Closed { workers, think: Nanos::millis(think) }, backoff, SMALL, seed);
            let found = loops::find(&records);
            let [only] = &found[..] else { panic!("{workers} {think} {backoff:?} {seed}: {found:?}") };
            assert_eq!((only.workers as usize, only.retries), (workers, backoff.is_some()), "{only:?}");
            assert!((only.think.mean * 1e3 - think as f64).abs() < 1.0, "{only:?}");
        }
    }
}

#[test]
fn a_burst_keeps_its_own_rate() {
    let (mut records, _) = record(Client::Poisson(10.0), None, SMALL, 1);
    assert_eq!(rates::stretches(&records, START..END).len(), 1);
    let burst = START + Nanos::secs(20)..START + Nanos::secs(25);
    records.extend(
        record(Client::Poisson(200.0), None, SMALL, 2).0.into_iter().filter(|record| burst.contains(&record.at)),
    );
    records.sort_by_key(|record| record.at);
    let found = rates::stretches(&records, START..END);
    let seconds: Vec<_> = found.iter().map(|stretch| (stretch.time.end - START).as_secs().round()).collect();
    assert_eq!(seconds, [20.0, 25.0, 60.0]);
    assert!((found[1].rate() / 210.0 - 1.0).abs() < 0.1);
}
