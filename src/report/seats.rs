//! The report of `seats`.

use std::collections::BTreeMap;

use super::{Report, Table, Tone};
use crate::apf::{HEAVY_FLOWS, LevelSeats, SeatGain, SeatTable};
use crate::units;

/// `gains` are those since the objects that `base` names.
pub fn report(table: &SeatTable, gains: &BTreeMap<String, SeatGain>, base: &str) -> Report {
    let mut report = Report::new("Seats by priority level");
    let shares: f64 = table.levels.values().map(|level| f64::from(level.shares)).sum();
    let seats = units::counted(table.server_seats.into(), "seat");
    report.verdict(
        Tone::Plain,
        format!("Kubernetes {}: {seats} on each apiserver, split by {} shares", table.version, units::number(shares)),
    );
    report.table(seats_table(table, gains));
    let compared = (!gains.is_empty()).then(|| format!("in brackets: the gain or loss against {base}"));
    let legend = [
        "guaranteed: the seats that the level never lends",
        "nominal: the seats that its shares are worth. It gets them back within 10s of needing them",
        "idle: its limit on an idle server. A sudden burst gets no more than this for up to 10s",
        "can reach: its limit when it is the only busy level, and borrows all that it may",
    ];
    report.list(legend.map(String::from).into_iter().chain(compared));
    report.heading("Queues").table(queues_table(table)).list([
        "hand, length: the queues that one flow may use, and the requests that one queue holds",
        "widest: the most seats that one request is charged",
        "per flow: the requests that one flow can keep waiting before it gets 429s",
        "1, 4, 16 heavy: the odds that this many heavy flows fill every queue that a quiet flow may use",
    ]);
    report
}

fn seats_table(seats: &SeatTable, gains: &BTreeMap<String, SeatGain>) -> Table {
    let mut table = Table::new(["level", "shares", "guaranteed", "nominal", "idle", "can reach", "schemas"]);
    for (name, level) in &seats.levels {
        let gain = gains.get(name).copied().unwrap_or_default();
        let cell = |seats: u32, change: i64| {
            if gain.new || change == 0 { seats.to_string() } else { format!("{seats} ({change:+})") }
        };
        let limit = |seats, change| if level.kind == "Exempt" { "∞".into() } else { cell(seats, change) };
        let tone = if gain.nominal_seats < 0 { Tone::Doubtful } else { Tone::Plain };
        table.toned_row(
            tone,
            [
                if gain.new { format!("{name} (new)") } else { name.clone() },
                level.shares.to_string(),
                limit(level.lower_seats, gain.lower_seats),
                cell(level.nominal_seats, gain.nominal_seats),
                limit(level.idle_seats, gain.idle_seats),
                limit(level.reachable_seats, gain.reachable_seats),
                schemas(level),
            ],
        );
    }
    table
}

fn schemas(level: &LevelSeats) -> String {
    match &level.flow_schemas[..] {
        [] => "none".into(),
        [only] => only.clone(),
        [first, others @ ..] => format!("{first} +{}", others.len()),
    }
}

fn queues_table(seats: &SeatTable) -> Table {
    let header = ["level", "queues", "hand", "length", "widest", "per flow"].map(String::from);
    let mut table = Table::new(header.into_iter().chain(HEAVY_FLOWS.map(|flows| format!("{flows} heavy"))));
    for (name, queuing) in seats.levels.iter().filter_map(|(name, level)| Some((name, level.queuing.as_ref()?))) {
        let figures = [queuing.queues, queuing.hand_size, queuing.queue_length_limit, queuing.max_seats_per_request];
        let figures =
            figures.into_iter().map(u64::from).chain([queuing.max_waiting_per_flow]).map(|figure| figure.to_string());
        table.row(
            std::iter::once(name.clone())
                .chain(figures)
                .chain(queuing.collision_odds.values().map(|&chance| odds(chance))),
        );
    }
    table
}

fn odds(chance: f64) -> String {
    match 1.0 / chance {
        ..1e3 => units::percent(chance),
        ..1e6 => format!("1 in {}", units::number(1.0 / chance)),
        one_in => format!("1 in {one_in:.0e}"),
    }
}
