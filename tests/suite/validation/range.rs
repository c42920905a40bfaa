//! Whether the range of a result holds the real p99, when the costs are the built-in ones.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use statrs::statistics::{Data, OrderStatistics};
use throttlesim::sim;
use throttlesim::study::{Uncertainty, readings};
use throttlesim::units::{millis, number, percent};

use super::apiserver_scenario::{Costs, scenario};
use super::recording::{Field, Recording, document};
use crate::support::assert_section_fresh;

struct Stream {
    name: String,
    has_own_core: bool,
    real_ms: f64,
    range_ms: [f64; 2],
}

impl Stream {
    fn is_held(&self) -> bool {
        (self.range_ms[0]..=self.range_ms[1]).contains(&self.real_ms)
    }
}

static STREAMS: LazyLock<Vec<Stream>> = LazyLock::new(|| {
    // A scenario has one size for each resource.
    let has_one_size = |recording: &Recording| {
        let resources = recording.case["resources"].items();
        !recording.is_mix()
            || resources.iter().map(|it| it["resource"].text()).collect::<BTreeSet<_>>().len() == resources.len()
    };
    let all = Recording::all("apiserver");
    all.iter().filter(|it| it.case["kind"] == "cpu-bound" && has_one_size(it)).flat_map(streams).collect()
});

/// As `run` gives them, with no flag.
fn streams(recording: &Recording) -> Vec<Stream> {
    let document = document(&format!("{}-range", recording.name), scenario(recording, Costs::BuiltIn));
    let model = document.resolve().unwrap();
    let range =
        Uncertainty::of(&readings(&document, &model, &()).unwrap(), &[sim::run(&model, model.seed)], &()).unwrap();
    let real = recording.measured["streams"].as_object().unwrap().iter();
    let stream = |(name, real): (&String, &serde_json::Value)| Stream {
        name: format!("{}: {name}", recording.name),
        has_own_core: recording.case["server"]["own_core"] == true,
        real_ms: real["latency_ms"]["p99"].number(),
        range_ms: range.tasks[&format!("{name}.call")].p99_ms.unwrap(),
    };
    real.filter(|(_, real)| real["ok"].number() >= 100.0).map(stream).collect()
}

#[test]
fn the_range_holds_the_real_p99_of_four_streams_in_five() {
    let mut table = String::from(
        "\n| Server | Streams | Inside the range | Above it | Below it | Median width |\n|---|--:|--:|--:|--:|--:|\n",
    );
    for (title, own_core) in [("One core", Some(true)), ("Two cores", Some(false)), ("All", None)] {
        let streams: Vec<_> = STREAMS.iter().filter(|it| own_core.is_none_or(|own| it.has_own_core == own)).collect();
        let held = streams.iter().filter(|it| it.is_held()).count();
        let above = streams.iter().filter(|it| it.real_ms > it.range_ms[1]).count();
        let width = Data::new(Vec::from_iter(streams.iter().map(|it| it.range_ms[1] / it.range_ms[0]))).median();
        let (all, share) = (streams.len(), percent(held as f64 / streams.len() as f64));
        table +=
            &format!("| {title} | {all} | {share} | {above} | {} | {} times |\n", all - held - above, number(width));
    }
    let missed = STREAMS.iter().filter(|it| !it.is_held()).map(|it| {
        let [low, high] = it.range_ms.map(|ms| millis(Some(ms)));
        format!("{} took {}, outside {low} to {high}", it.name, millis(Some(it.real_ms)))
    });
    let missed: Vec<_> = missed.collect();
    assert!(5 * missed.len() <= STREAMS.len(), "{table}{missed:#?}");
    assert_section_fresh("docs/validation.md", "range", &table);
}
