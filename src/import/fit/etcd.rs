//! etcd's round trip and sync, from the quickest kinds of small reads and writes.

use super::{EtcdTimes, Prices};
use crate::engine::Nanos;
use crate::etcd::EtcdSpec;
use crate::import::draft::Known;
use crate::import::twin::Twin;
use crate::model::cost::Source;

/// On a busier server, even quick calls have waited for the CPU.
const MOST_USE_OF_CORES: f64 = 0.7;
const LEAST_CALLS: f64 = 30.0;
/// Quicker calls than these, in seconds, can only come from one member nearby.
const QUICKEST_READ_OF_THREE: f64 = 0.000_8;
const QUICKEST_WRITE_OF_THREE: f64 = 0.001_2;
/// Even between continents a read takes fewer seconds, so a slower one waited for something other than etcd.
const SLOWEST_READ: f64 = 0.5;
/// The time that a small call takes outside etcd: a read, and a write.
const OUTSIDE: [f64; 2] = [0.000_2, 0.000_7];

pub(super) fn fit(twin: &Twin, use_of_cores: f64) -> Option<Known<EtcdTimes>> {
    let [read, write] = [0, 1].map(|kind| quickest(twin, kind == 1).map(|seconds| seconds - OUTSIDE[kind]));
    let read = read.filter(|&seconds| seconds < SLOWEST_READ);
    if use_of_cores > MOST_USE_OF_CORES || read.or(write).is_none() {
        return None;
    }
    let usual = EtcdSpec::default();
    let is_alone = read.map_or(write < Some(QUICKEST_WRITE_OF_THREE), |read| read < QUICKEST_READ_OF_THREE);
    // A read goes to a member, which asks the others. A write also waits for a sync.
    let (least, trips) = if is_alone { (QUICKEST_READ_OF_THREE / 2.0, 1.0) } else { (QUICKEST_READ_OF_THREE, 2.5) };
    let read = read.map(|read| read.min(write.unwrap_or(read)));
    let round_trip = read.map_or(usual.round_trip.as_secs(), |read| (read - least).max(0.0) / trips);
    let sync = write.map_or(usual.sync.mean().as_secs(), |write| (write - least - trips * round_trip).max(0.000_05));
    let [round_trip, sync] = [round_trip, sync].map(Nanos::from_secs);
    let times = EtcdTimes { members: if is_alone { 1 } else { usual.members }, round_trip, sync };
    Some(Known::inferred(times, "from the quickest kinds of reads and writes"))
}

/// In seconds. Other kinds take longer for reasons of their own.
fn quickest(twin: &Twin, writes: bool) -> Option<f64> {
    let tasks = twin.workloads.iter().flat_map(|workload| &workload.tasks);
    let logged = tasks.filter(|task| task.recorded.served >= LEAST_CALLS).filter_map(|task| {
        let request = task.request();
        let reads = request.verb == "get" && Prices(twin.server).of(&request, None).source == Source::Etcd;
        let is_meant = request.is_resource && if writes { request.is_stored() } else { reads };
        Some(task.recorded.logged.filter(|_| is_meant)?.quick.min(task.cost.value?.own_time()))
    });
    let verbs: &[&str] = if writes { &["PUT", "PATCH", "APPLY"] } else { &["GET"] };
    let calls = twin.server.metrics.iter().filter(|_| !twin.is_logged).flat_map(|metrics| &metrics.calls);
    let scraped = calls.filter(|(call, total)| {
        verbs.contains(&&*call.verb) && !call.resource.is_empty() && total.count >= LEAST_CALLS
    });
    logged.chain(scraped.filter_map(|(_, total)| total.mean())).reduce(f64::min)
}
