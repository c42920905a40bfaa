use std::collections::BTreeMap;

use serde_json::{Value, json};
use throttlesim::apf::{self, Admission, Controller, Estimator, LevelId, Reason, Seats, Status, Waiter};
use throttlesim::apf::{WatchCounts, WatchIndex, WatchSlot};

use super::*;

enum Event {
    Adjust,
    Reload,
    Arrive,
    GiveUp(Waiter),
    Finish(Seats),
    Release(Seats),
    Close(WatchSlot),
}

/// All of APF, in front of a handler that sleeps.
struct Server<'a> {
    file: &'a Value,
    config: Config,
    controller: Controller,
    estimator: Estimator,
    index: WatchIndex,
    watches: WatchCounts,
    events: BTreeMap<(Time, usize), Event>,
    fates: Vec<Value>,
}

impl<'a> Server<'a> {
    fn new(file: &'a Value) -> Self {
        let (version, config) = (version(&file["version"]), config(file));
        let mut events = BTreeMap::from([((Time::ZERO + apf::ADJUSTMENT_PERIOD, 0), Event::Adjust)]);
        let times = |key| list(&file[key]).iter().map(|item| time(&item["at_ns"])).zip(0..);
        events.extend(times("changes").map(|key| (key, Event::Reload)));
        events.extend(times("requests").map(|key| (key, Event::Arrive)));
        Self {
            file,
            controller: Controller::new(version, count(&file["server_seats"]), &config, Time::ZERO),
            config,
            estimator: Estimator::new(
                version,
                version.consistent_list_from_cache() && file["etcd_watch_progress"] == true,
            ),
            index: WatchIndex::default(),
            watches: WatchCounts::default(),
            events,
            fates: vec![json!({"outcome": "bypass"}); list(&file["requests"]).len()],
        }
    }

    fn run_through(&mut self, end: Time) {
        while let Some(((now, i), event)) =
            self.events.first_entry().filter(|e| e.key().0 <= end).map(|e| e.remove_entry())
        {
            match event {
                Event::Adjust => {
                    self.controller.adjust(now);
                    self.events.insert((now + apf::ADJUSTMENT_PERIOD, 0), Event::Adjust);
                }
                Event::Reload => {
                    self.config = config(&self.file["changes"][i]);
                    self.controller.reload(now, &self.config);
                }
                Event::Arrive => self.arrive(now, i),
                Event::GiveUp(waiter) if self.fates[i]["dispatch_ns"].is_null() => {
                    self.controller.cancel(now, waiter);
                    self.reject(now, i, waiter.level(), Reason::TimeOut);
                }
                Event::GiveUp(_) => {}
                Event::Finish(seats) => {
                    let lingers = self.controller.finish(now, seats);
                    self.events.extend(lingers.map(|(extra, seats)| ((now + extra, i), Event::Release(seats))));
                }
                Event::Release(seats) => self.controller.release(now, seats),
                Event::Close(slot) => self.watches.remove(slot, 1),
            }
            while let Some((owner, seats)) = self.controller.poll_dispatch() {
                self.start(now, owner as usize, seats);
            }
        }
    }

    fn arrive(&mut self, now: Time, i: usize) {
        let case = &self.file["requests"][i];
        let (user, request) = (user(case), request(case));
        let Some(found) = apf::classify(&self.config, &user, &request) else { return };
        let level = self.controller.level_id(&found.level.name).unwrap();
        let demand = self.estimator.demand(&request, estimates::stats(&self.file["resources"][&request.resource]));
        let work =
            demand.work(self.controller.level_max_seats(level), self.watches.count(self.index.interest(&request)));
        self.fates[i] = estimates::fields(work);
        (self.fates[i]["schema"], self.fates[i]["level"]) = (json!(found.schema.name), json!(found.level.name));
        match self.controller.arrive(now, level, &found.hand, work, i as u32) {
            Admission::Running(seats) => self.start(now, i, seats),
            Admission::Rejected(reason) => self.reject(now, i, level, reason),
            Admission::Queued(waiter) => {
                let most = Nanos::secs(60);
                let deadline = request.options.timeout.filter(|_| !request.is_watch()).map_or(most, |t| t.min(most));
                self.events.insert((now + apf::wait_limit(deadline), i), Event::GiveUp(waiter));
            }
        }
    }

    fn start(&mut self, now: Time, i: usize, seats: Seats) {
        let case = &self.file["requests"][i];
        (self.fates[i]["outcome"], self.fates[i]["dispatch_ns"]) = ("executed".into(), now.0.into());
        let end = now + nanos(&case["service_ns"]);
        self.events.insert((end, i), Event::Finish(seats));
        if let Some(slot) = self.index.slot(&request(case)) {
            self.watches.add(slot, 1);
            self.events.insert((end + nanos(&case["open_ns"]), usize::MAX - i), Event::Close(slot));
        }
    }

    fn reject(&mut self, now: Time, i: usize, level: LevelId, reason: Reason) {
        (self.fates[i]["outcome"], self.fates[i]["rejected_ns"]) = (reason.name().into(), now.0.into());
        self.fates[i]["retry_after"] = (self.controller.retry_after(now, level).as_secs() as u32).into();
    }

    fn levels(&self) -> Value {
        let present = self.controller.levels().iter().filter(|level| level.status != Status::Removed);
        let fields = |level: &apf::Level| {
            let mut fields = borrowing::fields(level.borrower(), level.queues.limit());
            fields["quiescing"] = (level.status == Status::Quiescing).into();
            (level.spec.name.clone(), fields)
        };
        present.map(fields).collect()
    }
}

#[test]
fn the_whole_filter_matches_upstream_through_reloads() {
    for (name, file) in vectors("server") {
        let mut server = Server::new(&file);
        for expected in list(&file["adjustments"]) {
            server.run_through(time(&expected["at_ns"]));
            let actual = json!({"fair_frac": server.controller.fair_fraction(), "levels": server.levels()});
            assert_fields(&actual, expected, &format!("{name} at {}", expected["at_ns"]));
        }
        server.run_through(time(&file["end_ns"]));
        for (i, (fate, expected)) in server.fates.iter().zip(list(&file["requests"])).enumerate() {
            assert_fields(fate, expected, &format!("{name} request {i}"));
        }
    }
}

#[test]
fn the_levels_are_as_upstream_dumps_them() {
    for (name, file) in vectors("server") {
        let mut server = Server::new(&file);
        server.run_through(time(&file["dump_at_ns"]));
        for row in text(&file["dump_priority_levels"]).lines().skip(1) {
            let cells: Vec<&str> = row.split(',').map(str::trim).collect();
            let level = server.controller.level(server.controller.level_id(cells[0]).unwrap());
            let (queues, quiescing) = (&level.queues, level.status == Status::Quiescing);
            let active = queues.queues().filter(|queue| !queue.waiting.is_empty()).count();
            let actual = format!("{active} {} {quiescing} {} {}", queues.is_idle(), queues.waiting(), queues.running());
            assert_eq!(actual, cells[1..6].join(" "), "{name} {row}");
        }
    }
}
