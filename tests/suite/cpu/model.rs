//! The CPU model against published benchmarks, and through scenarios.

use throttlesim::measure::Cause;
use throttlesim::units::number;

use crate::support::{assert_section_fresh, simulate};

/// GOMAXPROCS; requests a second, p50 and p99.9 in ms. From the README of uber-go/automaxprocs.
const PUBLISHED: [(u32, [f64; 3]); 6] = [
    (1, [28_893.0, 1.46, 19.70]),
    (2, [44_715.0, 0.84, 26.38]),
    (3, [44_213.0, 0.66, 30.07]),
    (4, [41_071.0, 0.57, 42.94]),
    (8, [33_112.0, 0.43, 64.32]),
    (24, [22_191.0, 0.45, 76.19]),
];

fn load_balancer(gomaxprocs: u32) -> [f64; 3] {
    let scenario = format!(
        r#"duration = "2s"
        warmup = "200ms"
        [workload.app]
        cpu = {{ node_cores = 24, limit = "2", gomaxprocs = {gomaxprocs} }}
        task.handle.steps = [{{ cpu = {{ exponential = "38us" }} }}]
        [workload.load.task.call]
        arrival = {{ closed = 48 }}
        steps = [{{ wait = {{ uniform = ["200us", "600us"] }} }}, {{ call = "app.handle" }}]"#
    );
    let outcome = simulate(&scenario);
    let task = &outcome.tasks["load.call"];
    [task.ok.0 / outcome.duration_s, task.latency_ms.p50.unwrap(), task.latency_ms.p999.unwrap()]
}

#[test]
fn the_published_gomaxprocs_table_is_reproduced_in_direction() {
    let rows = PUBLISHED.map(|(procs, published)| (procs, published, load_balancer(procs)));
    let mut table =
        String::from("\n| GOMAXPROCS | Requests/s | simulated | p50, ms | simulated | p99.9, ms | simulated |\n");
    table += "|--:|--:|--:|--:|--:|--:|--:|";
    for (procs, published, simulated) in rows {
        let cells = (0..3).map(|figure| format!(" {} | {} |", number(published[figure]), number(simulated[figure])));
        table += &format!("\n| {procs} |{}", cells.collect::<String>());
    }
    assert_section_fresh("docs/cpu-model.md", "published-table", &(table + "\n"));

    // From the limit upwards, each step of over 5% goes the same way.
    for ((procs, published_before, before), (_, published, simulated)) in rows.iter().zip(&rows[1..]).skip(1) {
        for figure in (0..3).filter(|&figure| (published[figure] / published_before[figure] - 1.0).abs() > 0.05) {
            let rises = published[figure] > published_before[figure];
            assert_eq!(simulated[figure] > before[figure], rises, "figure {figure} after GOMAXPROCS {procs}");
        }
    }
    assert!((0.4..0.6).contains(&(rows[5].2[0] / rows[1].2[0])), "throughput halves");
}

#[test]
fn a_time_out_under_a_limit_is_put_down_to_throttling() {
    let outcome = simulate(
        r#"duration = "10s"
        apiserver.cpu = { limit = "100m" }
        [workload.slow]
        cpu = { limit = "100m" }
        task.run = { arrival = { once = 1 }, timeout = "2s", steps = [{ cpu = "5s" }] }
        [workload.client]
        task.run = { arrival = { once = 1 }, timeout = "2s", steps = [{ api = "get pods", name = "a", cost = { cpu = "5s" } }] }"#,
    );
    for (task, cause) in [("slow.run", Cause::CfsThrottled), ("client.run", Cause::ServerCfsThrottled)] {
        let failed_ms = &outcome.tasks[task].failed_ms;
        assert!((1_700.0..1_900.0).contains(&failed_ms[&cause]), "{task}: {failed_ms:?}");
    }
}

#[test]
fn a_requests_allocation_costs_the_server_collections() {
    let cores_used = |alloc| {
        let scenario = format!(
            r#"duration = "100s"
            apiserver.cpu = {{ overhead = false, gc = {{ live_heap = "100MB", cycle_cpu = "100ms" }} }}
            [workload.client.task.run]
            arrival = {{ every = "100ms" }}
            steps = [{{ api = "get pods", name = "a", cost = {{ cpu = "1ms", alloc = "{alloc}" }} }}]"#
        );
        simulate(&scenario).apiserver.cpu.cpu_cores_used
    };
    assert!((cores_used("10MB") - cores_used("0") - 0.1).abs() < 0.005);
}

/// 1.24 was published for a handler like this one.
#[test]
fn surplus_threads_cost_a_saturated_server_of_cheap_requests_only_a_little() {
    let served = |procs: u32| {
        let cpu = format!("cpu = {{ node_cores = 32, limit = 1, gomaxprocs = {procs} }}");
        let task = "task.r = { arrival = { closed = 1000 }, steps = [{ cpu = '20us' }] }";
        simulate(&format!("duration = '1s'\nwarmup = '200ms'\n[workload.s]\n{cpu}\n{task}")).tasks["s.r"].ok.0
    };
    assert!(served(1) > 35_000.0 && (1.02..1.5).contains(&(served(1) / served(32))), "{} {}", served(1), served(32));
}

#[test]
fn a_higher_request_shields_the_apiserver_and_a_client_from_their_neighbours() {
    let p99 = |container: &str, request: &str| {
        let scenario = format!(
            "{container}.cpu = {{ node_cores = 2, request = '{request}', neighbours = [{{ request = 1 }}] }}
            workload.app.task.get.arrival = {{ poisson = 100 }}
            workload.app.task.get.steps = [{{ cpu = '2ms' }}, {{ api = 'get pods', name = 'a', cost = {{ cpu = '2ms' }} }}]"
        );
        simulate(&scenario).tasks["app.get"].latency_ms.p99.unwrap()
    };
    for container in ["apiserver", "workload.app"] {
        let [small, large] = ["200m", "1"].map(|request| p99(container, request));
        assert!(large > 6.0 && small > 2.0 * large, "{container}: {small} and {large}");
    }
}

#[test]
fn gogc_and_gomemlimit_are_one_setting_in_either_table() {
    let cycles = |gc: &str, memory: &str| {
        let scenario = format!(
            "[workload.app]
            cpu.gc = {{ live_heap = '100Mi'{gc} }}
            memory = {{ {memory} }}
            task.run = {{ arrival = {{ every = '10ms' }}, steps = [{{ cpu = '1ms', alloc = '500Ki' }}] }}"
        );
        simulate(&scenario).workloads["app"].gc_cycles.unwrap().0
    };
    let [usual, tight] = [cycles("", ""), cycles(", gomemlimit = '140Mi'", "")];
    assert!(tight > 3.0 * usual && cycles("", "gomemlimit = '140Mi'") == tight, "{usual} and {tight}");
    assert!(cycles(", gogc = 'off'", "gomemlimit = '1Gi'") < usual / 5.0);
}
