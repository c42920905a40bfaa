//! The readers of manifests, URLs and units, on mutated input. `PROPTEST_CASES` raises the effort.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use throttlesim::engine::Nanos;
use throttlesim::kube::{
    Call, Manifests, Objects, RequestInfo, Version, parse_bytes, parse_duration, parse_millicores,
};
use throttlesim::lint::{self, Input};
use throttlesim::source::Source;

const MANIFESTS: &str = include_str!("../data/lint/mistakes.yaml");
const SPLICES: &[&str] = &[
    "",
    "\n",
    "\r",
    "\t",
    " ",
    "- ",
    ": ",
    ",",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "#",
    "---\n",
    "&a ",
    "*a",
    "<<: ",
    "!!str ",
    "|\n",
    "? ",
    "\"*\"",
    "null",
    "no",
    "0",
    "-1",
    "1",
    "100",
    "2147483647",
    "1e99",
    "0x",
    "é",
    "\u{feff}",
    "\u{1b}",
    "\u{2028}",
    "{{",
    "$(GOMAXPROCS)",
    "exempt",
    "catch-all",
    "List",
    "items: ",
    "[]",
    "{}",
];

/// A few of the fixture's objects, with some words replaced.
fn mutated_manifests() -> impl Strategy<Value = String> {
    let documents = prop::collection::vec(select(MANIFESTS.split("---\n").collect::<Vec<_>>()), 1..4);
    let edits = prop::collection::vec((any::<Index>(), any::<bool>(), select(SPLICES)), 0..4);
    (documents, edits).prop_map(|(documents, edits)| {
        let mut text = documents.join("---\n");
        for (index, whole_value, splice) in edits {
            let mut start = text.floor_char_boundary(index.index(text.len()));
            if whole_value {
                start = text[..start].rfind(": ").map_or(0, |at| at + 2);
            }
            let length = text[start..].find([',', '}', '\n']).filter(|_| whole_value).unwrap_or(0);
            text.replace_range(start..start + length, splice);
        }
        text
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_manifest_is_refused_printably_or_else_prints_back_and_lints(text in mutated_manifests()) {
        let version = Version::NEWEST;
        let problems = match Manifests::parse(&Source::new("fuzz", text), version) {
            Err(error) => vec![error],
            Ok(manifests) => {
                if !manifests.objects.is_empty() {
                    let printed = Source::new("printed", manifests.objects.to_yaml());
                    prop_assert_eq!(&Objects::parse(&printed, version).unwrap(), &manifests.objects);
                }
                let base = &Objects::defaults(version);
                lint::lint(&Input { version, seats: 600, node_cores: 16, base, manifests: &manifests, scenario: None }, &[]).unwrap()
            }
        };
        for problem in problems {
            prop_assert!(!problem.to_string().contains(|c: char| c.is_control() && c != '\n'));
        }
    }

    #[test]
    fn a_printed_duration_reads_back(nanos in (0..58u32).prop_flat_map(|bits| 0..1i64 << bits)) {
        prop_assert_eq!(parse_duration(&Nanos(nanos).to_string()).unwrap(), Nanos(nanos));
    }

    #[test]
    fn quantities_agree_in_every_spelling(millis in 0..1u64 << 40) {
        let (whole, part) = (millis / 1000, millis % 1000);
        for text in [format!("{millis}m"), format!("{whole}.{part:03}"), format!("{millis}e-3"), format!("{millis}000u")] {
            prop_assert_eq!(parse_millicores(&text).unwrap(), millis);
        }
        prop_assert_eq!(parse_bytes(&format!("{whole}.{part:03}kB")).unwrap(), millis);
    }

    #[test]
    fn units_stay_in_range_on_any_text(text in "([-+ ]?[0-9.]{0,45}(ns|µs|ms|s|m|h|k|Ki|Ei|E|B|e-?[0-9]{1,3}|é)?){1,3}") {
        prop_assert!(parse_duration(&text).iter().all(|duration| (Nanos::ZERO..=Nanos::MAX).contains(duration)));
        prop_assert!([parse_bytes(&text), parse_millicores(&text)].into_iter().flatten().all(|value| i64::try_from(value).is_ok()));
    }

    #[test]
    fn a_url_has_attributes_only_if_it_names_a_resource(
        url in "(https://|/|/api|/apis|/v1|/namespaces|/watch|/proxy|/status|/é|%2F|%ff|%){0,8}\\??(watch|limit|timeout|fieldSelector|metadata.name|=|&|,|\\\\|1|é){0,8}",
    ) {
        let info = RequestInfo::parse("GET", &url);
        prop_assert!(info.is_resource || (info.verb == "get" && info.namespace.is_empty() && info.resource.is_empty()));
        prop_assert!(!info.name.contains('/'));
    }

    #[test]
    fn words_become_a_url_that_means_them(
        verb in select(&["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"][..]),
        resource in select(&["pods", "leases", "widgets.example.com"][..]),
        namespace in "[a-z{}é.,=\\\\-]{1,6}",
        name in "[a-z][a-z{}.:-]{0,6}",
    ) {
        let call = Call::from_words(&format!("{verb} {resource}"), &namespace, &name, "").unwrap();
        let info = RequestInfo::parse(call.method, &call.url);
        prop_assert_eq!((&*info.verb, &info.namespace), (verb, &namespace));
        prop_assert!(resource.starts_with(&info.resource) && (info.name == name || ["create", "deletecollection"].contains(&verb)));
    }
}
