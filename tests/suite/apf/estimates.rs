use serde_json::{Value, json};
use throttlesim::apf::{self, Estimator, ResourceStats, WatchCounts, WatchIndex, Work};
use throttlesim::kube::{self, LevelKind, PriorityLevel, Queuing, RequestInfo};

use super::*;

pub fn stats(value: &Value) -> Option<ResourceStats> {
    let state = value["state"].as_str().filter(|&state| state != "missing")?;
    let number = |key| value[key].as_u64().unwrap_or(0);
    Some(ResourceStats { count: number("count"), mean_bytes: number("mean_bytes"), stale: state == "stale" })
}

pub fn fields(work: Work) -> Value {
    json!({"initial": work.initial, "final": work.last, "extra_ns": work.extra.0})
}

/// The open watches, among those of the case, that hear of its request.
fn watchers(case: &Value) -> u32 {
    let (mut index, mut counts) = (WatchIndex::default(), WatchCounts::default());
    for watch in list(&case["watches"]) {
        let url = text(&watch["url"]);
        let url = format!("{url}{}watch=1", if url.contains('?') { '&' } else { '?' });
        if let Some(slot) = index.slot(&RequestInfo::parse("GET", &url)) {
            counts.add(slot, count(&watch["count"]));
        }
    }
    counts.count(index.interest(&request(case)))
}

#[test]
fn estimates_match_upstream_in_every_version() {
    for case in cases("estimates") {
        let watchers = watchers(&case);
        if !case["interested_watches"].is_null() {
            assert_eq!(case["interested_watches"], watchers, "{case}");
        }
        let cap = Some(count(&case["level_max_seats"])).filter(|&seats| seats > 0);
        for expected in list(&case["expect"]) {
            for version in list(&expected["versions"]).iter().map(version) {
                let consistent = version.consistent_list_from_cache() && case["etcd_watch_progress"] == true;
                let mut estimator = Estimator::new(version, consistent);
                estimator.watch_list = case["gates"]["WatchList"].as_bool().unwrap_or(estimator.watch_list);
                estimator.by_size &= case["gates"]["SizeBasedListCostEstimate"] != false;
                let work = estimator.demand(&request(&case), stats(&case["stats"])).work(cap, watchers);
                assert_fields(&fields(work), expected, &format!("{version} {case}"));
            }
        }
    }
}

#[test]
fn estimates_match_real_servers() {
    for (name, file) in files(DATA.as_ref(), "measured") {
        let estimator = Estimator::new(version(&file["version"]), false);
        for case in list(&file["requests"]) {
            let (request, level) = (request(case), &case["level"]);
            let queuing = level["hand_size"].as_u64().map(|n| Queuing { hand_size: n as u32, ..Queuing::default() });
            let alone = PriorityLevel::new("level", 1, queuing.map_or(LevelKind::Reject, LevelKind::Queue));
            let cap = apf::seat_limits([&alone], count(&level["nominal_seats"]))[0].max_seats;
            let stats = case["objects"].as_u64().map(|count| {
                let mean_bytes = case["size_estimate_bytes"].as_u64().unwrap_or(0) / count.max(1);
                ResourceStats { count, mean_bytes, stale: false }
            });
            // The server itself watches these two resources.
            let watchers = watchers(case) + u32::from(matches!(&*request.resource, "pods" | "serviceaccounts"));
            if !case["watchers_counted"].is_null() {
                assert_eq!(case["watchers_counted"], watchers, "{name} {case}");
            }
            let expected = Work {
                initial: count(&case["initial_seats"]),
                last: count(&case["final_seats"]),
                extra: kube::parse_duration(text(&case["additional_latency"])).unwrap(),
            };
            assert_eq!(estimator.demand(&request, stats).work(cap, watchers), expected, "{name} {case}");
        }
    }
}
