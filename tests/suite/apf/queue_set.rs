use std::collections::BTreeMap;

use serde_json::{Value, json};
use throttlesim::apf::queue_set::Dispatched;
use throttlesim::apf::{self, Admission, LevelId, QueueSet, Reason, Seats, Waiter, Work};
use throttlesim::kube::{LevelKind, Queuing};

use super::*;

enum Event {
    Configure,
    Arrive,
    GiveUp(Waiter),
    Finish(Seats),
    Release(Seats),
}

fn kind(config: &Value) -> LevelKind {
    match text(&config["type"]) {
        "Exempt" => LevelKind::Exempt,
        "Reject" => LevelKind::Reject,
        _ => LevelKind::Queue(Queuing {
            queues: count(&config["queues"]),
            hand_size: count(&config["hand_size"]),
            queue_length_limit: count(&config["queue_length_limit"]),
        }),
    }
}

/// What became of each request, and the level at the end.
fn replay(file: &Value) -> (Vec<Value>, QueueSet) {
    let requests = list(&file["requests"]);
    let configs: Vec<&Value> = [&file["config"]].into_iter().chain(list(&file["changes"])).collect();
    let mut events = BTreeMap::new();
    events.extend(
        configs.iter().enumerate().map(|(i, c)| ((Time(c["at_ns"].as_i64().unwrap_or(0)), i), Event::Configure)),
    );
    events.extend(requests.iter().enumerate().map(|(i, request)| ((time(&request["at_ns"]), i), Event::Arrive)));
    let nothing = json!({"arrival_r": null, "dispatch_ns": null, "release_ns": null, "rejected_ns": null});
    let mut fates = vec![nothing; requests.len()];
    let (mut level, mut present, mut dispatched) =
        (QueueSet::new(LevelId(0), Time::ZERO), LevelKind::Reject, Dispatched::new());

    while let Some(((now, i), event)) = events.pop_first() {
        let mut rejected = None;
        match event {
            Event::Configure => {
                present = kind(configs[i]);
                level.reconfigure(now, present, count(&configs[i]["limit"]), &mut dispatched);
            }
            Event::Arrive => {
                let request = &requests[i];
                let hash = apf::flow_hash(text(&request["schema"]), text(&request["distinguisher"]));
                let hand = match present {
                    LevelKind::Queue(queuing) => apf::deal(hash, queuing.queues, queuing.hand_size),
                    _ => Vec::new(),
                };
                let work = Work {
                    initial: count(&request["initial"]),
                    last: count(&request["final"]),
                    extra: nanos(&request["extra_ns"]),
                };
                match level.arrive(now, &hand, work, i as u32, &mut dispatched) {
                    Admission::Running(seats) => dispatched.push_back((i as u32, seats)),
                    Admission::Queued(waiter) => {
                        events.insert((now + nanos(&request["wait_limit_ns"]), i), Event::GiveUp(waiter));
                    }
                    Admission::Rejected(reason) => rejected = Some(reason),
                }
                if let Some(queue) = level.queues().position(|q| q.waiting.last().is_some_and(|w| w.0 == i as u32)) {
                    fates[i]["queue"] = queue.into();
                }
                if rejected.is_none() {
                    fates[i]["arrival_r"] = level.virtual_time().into();
                }
            }
            Event::GiveUp(waiter) if fates[i]["dispatch_ns"].is_null() => {
                level.cancel(now, waiter);
                rejected = Some(Reason::TimeOut);
            }
            Event::GiveUp(_) => {}
            Event::Finish(seats) => {
                let extra = level.finish(now, seats, &mut dispatched);
                events.extend(extra.map(|extra| ((now + extra, i), Event::Release(seats))));
                fates[i]["release_ns"] = (now + extra.unwrap_or_default()).0.into();
            }
            Event::Release(seats) => level.release(now, seats, &mut dispatched),
        }
        if let Some(reason) = rejected {
            (fates[i]["outcome"], fates[i]["rejected_ns"]) = (reason.name().into(), now.0.into());
        }
        for (i, seats) in dispatched.drain(..).map(|(owner, seats)| (owner as usize, seats)) {
            (fates[i]["outcome"], fates[i]["dispatch_ns"]) = ("executed".into(), now.0.into());
            events.insert((now + nanos(&requests[i]["service_ns"]), i), Event::Finish(seats));
        }
    }
    (fates, level)
}

#[test]
fn every_request_meets_its_upstream_fate_to_the_nanosecond() {
    for (name, file) in vectors("queueset") {
        let (fates, level) = replay(&file);
        for (i, (fate, expected)) in fates.iter().zip(list(&file["requests"])).enumerate() {
            assert_fields(fate, expected, &format!("{name} request {i}"));
        }
        let end = json!({
            "virtual_time": level.virtual_time(),
            "queues": level.queues().len(),
            "no_accommodation": level.blocked_dispatches(),
            "seat_demand": level.demand().seats(),
        });
        assert_fields(&end, &file["end"], &name);
    }
}
