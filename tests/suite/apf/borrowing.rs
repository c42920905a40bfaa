use std::collections::BTreeMap;

use serde_json::{Value, json};
use throttlesim::apf::allocation::{Claim, fair_fraction};
use throttlesim::apf::borrowing::{Borrower, adjust};
use throttlesim::apf::{self, DemandMeter};

use super::*;

pub fn fields(Borrower { limits, demand, .. }: Borrower, current: u32) -> Value {
    json!({
        "nominal": limits.nominal, "min": limits.min, "max": limits.max, "level_max_seats": limits.max_seats.unwrap_or(0),
        "high": demand.high, "avg": demand.mean, "sd": demand.deviation, "smoothed": demand.smoothed, "current": current,
    })
}

#[test]
fn totals_are_shared_out_as_upstream_does() {
    for case in cases("allocations") {
        let number = |item: &Value, key| item[key].as_f64().unwrap();
        let claim =
            |item| Claim { lower: number(item, "lower"), upper: number(item, "upper"), target: number(item, "target") };
        let claims: Vec<Claim> = list(&case["items"]).iter().map(claim).collect();
        let fraction = fair_fraction(number(&case, "total"), &claims);
        assert_fields(&json!(fraction), &case["fair_frac"], &case.to_string());
        for (claim, expected) in claims.iter().zip(list(&case["allocs"])) {
            assert_fields(&json!(claim.share(fraction.unwrap())), expected, &case.to_string());
        }
    }
}

/// Plays the steps of demand from `from` up to `to`.
fn play(meter: &mut DemandMeter, steps: &Value, mut from: Time, to: Time) {
    let period = from..to;
    for step in list(steps).iter().filter(|step| period.contains(&time(&step[0]))) {
        meter.pass((time(&step[0]) - from).0 as f64);
        from = time(&step[0]);
        meter.remove(meter.seats() as u32);
        meter.add(count(&step[1]));
    }
    meter.pass((to - from).0 as f64);
}

#[test]
fn limits_follow_demand_as_upstream() {
    for (name, file) in vectors("borrowing") {
        for (key, version) in [("adjustments_1.29_1.30", Version::OLDEST), ("adjustments_1.31_1.37", Version::NEWEST)] {
            let mut meters = BTreeMap::<String, (DemandMeter, Time)>::new();
            for expected in list(&file[key]) {
                let now = time(&expected["at_ns"]);
                let config = config(list(&file["changes"]).iter().rfind(|c| time(&c["at_ns"]) <= now).unwrap_or(&file));
                meters.retain(|name, _| config.level_index(name).is_some());
                let limits = apf::seat_limits(config.levels(), count(&file["server_seats"]));
                let mut borrowers = Vec::new();
                for (level, limits) in config.levels().iter().zip(limits) {
                    let (meter, since) = meters.entry(level.name.clone()).or_insert((DemandMeter::default(), now));
                    play(meter, &file["demand"][&level.name], std::mem::replace(since, now), now);
                    borrowers.push(Borrower { exempt: level.is_exempt(), limits, demand: meter.close_period() });
                }
                let adjustment = adjust(version, &borrowers).unwrap();
                let level =
                    |(i, &borrower): (usize, _)| (&config.levels()[i].name, fields(borrower, adjustment.limits[i]));
                let levels: Value = borrowers.iter().enumerate().map(level).collect();
                let actual = json!({"fair_frac": adjustment.fair_fraction, "levels": levels});
                assert_fields(&actual, expected, &format!("{name} {version} {now:?}"));
            }
        }
    }
}
