//! Objects a second, from the text of 2,000 of them to the answers of `seats`, `classify` and `lint`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use throttlesim::apf::{Config, SeatTable};
use throttlesim::engine::Nanos;
use throttlesim::kube::{Call, Manifests, Objects, User, Version};
use throttlesim::lint::{Input, lint};
use throttlesim::source::Source;
use throttlesim::study::explain::{Pricing, Server};

const LEVELS: u64 = 500;
const SCHEMAS: u64 = 1_500;

fn level(index: u64) -> String {
    format!(
        "kind: PriorityLevelConfiguration
metadata: {{name: level-{index}}}
spec:
  type: Limited
  limited: {{nominalConcurrencyShares: 5, limitResponse: {{type: Queue, queuing: {{queues: 64}}}}}}"
    )
}

/// Each shares a group with 29 others, so that `lint` has rules to compare.
fn schema(index: u64) -> String {
    let (level, group, precedence) = (index % LEVELS, index % 50, 1_000 + index * 37 % 7_000);
    format!(
        "kind: FlowSchema
metadata: {{name: team-{index}}}
spec:
  matchingPrecedence: {precedence}
  priorityLevelConfiguration: {{name: level-{level}}}
  distinguisherMethod: {{type: ByUser}}
  rules:
  - subjects:
    - {{kind: ServiceAccount, serviceAccount: {{namespace: team-{index}, name: '*'}}}}
    - {{kind: Group, group: {{name: group-{group}}}}}
    resourceRules:
    - {{verbs: [get, list], apiGroups: [''], resources: [pods, secrets], namespaces: [team-{index}]}}"
    )
}

fn commands(criterion: &mut Criterion) {
    let objects = (0..LEVELS).map(level).chain((0..SCHEMAS).map(schema));
    let text: String =
        objects.map(|rest| format!("---\napiVersion: flowcontrol.apiserver.k8s.io/v1\n{rest}\n")).collect();
    let (source, version, seats) = (Source::new("teams.yaml", text), Version::NEWEST, 600);
    let applied = || {
        let mut objects = Objects::defaults(version);
        objects.apply(Objects::parse(&source, version).unwrap());
        objects
    };
    let mut group = criterion.benchmark_group("manifests");
    group.sample_size(10).throughput(Throughput::Elements(LEVELS + SCHEMAS));
    group.bench_function("seats", |bencher| bencher.iter(|| SeatTable::new(version, seats, &Config::new(&applied()))));
    group.bench_function("classify", |bencher| {
        bencher.iter(|| {
            let server = Server { version, seats, request_timeout: Nanos::secs(60), objects: &applied() };
            let call = Call::from_words("list pods", "", "", "").unwrap();
            server.explain(User::authenticated("alice".to_owned(), ["group-7"]), call, &Pricing::default())
        })
    });
    group.bench_function("lint", |bencher| {
        bencher.iter(|| {
            let (base, manifests) = (&Objects::defaults(version), &Manifests::parse(&source, version).unwrap());
            lint(&Input { version, seats, node_cores: 16, base, manifests, scenario: None }, &[]).unwrap()
        })
    });
}

criterion_group!(benches, commands);
criterion_main!(benches);
