use super::Desk;

const CLUSTER: &str = "duration = '1m'\nwarmup = '10s'\ncluster = { nodes = 50, pod_churn = 1 }";

#[test]
fn the_advised_size_survives_the_loss_of_an_instance() {
    let desk = Desk::with(CLUSTER);
    let answer = desk.json("size s.toml");
    let server =
        format!("{{ replicas = 3, cpu.node_cores = {}, memory.limit = {} }}", answer["cores"], answer["memory_bytes"]);
    desk.write(
        "lost.toml",
        &format!("{CLUSTER}\napiserver = {server}\nchange = [{{ at = '5s', lose_apiserver = 0 }}]"),
    );
    let lost = desk.json("run lost.toml");
    assert_eq!(lost["apiserver"]["oom_kills"], 0);
    assert!(lost["misses"].as_array().unwrap().iter().all(|miss| miss["objective"] != "lease"));
}

#[test]
fn more_load_needs_a_larger_size() {
    let desk = Desk::with(CLUSTER);
    let [small, large] = ["", " --set cluster.nodes=200 --set cluster.pod_churn=30"]
        .map(|set| desk.json(&format!("size s.toml --runs 1{set}")));
    assert!(["cores", "memory_bytes"].iter().all(|key| large[key].as_u64() > small[key].as_u64()), "{small} {large}");
}

#[test]
fn clients_that_come_back_at_once_call_for_seats_and_not_for_a_huge_machine() {
    let desk = Desk::with("extends = 'cluster-100'\ncluster.nodes = 1000");
    let answer = desk.json("size s.toml --runs 1");
    assert!(answer["cores"].as_u64().unwrap() <= 8 && answer["misses"][0]["objective"] == "max_wait", "{answer}");
    let next = answer["diagnosis"][0]["next"].as_str().unwrap().strip_prefix("throttlesim ").unwrap();
    assert!(desk.text(&format!("{next} --runs 1")).starts_with("SIZE"), "{next}");
}

#[test]
fn no_size_cures_a_slow_disk() {
    assert_eq!(Desk::with(&format!("{CLUSTER}\netcd.sync = '3s'")).status("size s.toml --runs 1 --check"), 1);
}

#[test]
fn tune_breaks_a_crash_loop_and_capacity_finds_the_memory_that_does() {
    let desk = Desk::with("extends = 'oom-loop'\nduration = '4m'");
    assert_eq!(desk.json("tune s.toml --runs 4")["finding"], "repaired");
    let listing = Desk::with("extends = 'custom-lists-cached'\nduration = '1m'");
    assert!(listing.text("capacity s.toml --runs 2 --vary apiserver.memory.limit").starts_with("SMALLEST"));
}

#[test]
fn no_verdict_is_all_clear_over_a_peak_that_nothing_bounds() {
    let desk = Desk::with("extends = 'oom-loop-saved'\nduration = '3m'");
    let doubts = |line: &str| desk.text(line).contains("`apiserver.memory.limit`");
    assert!(!doubts("run s.toml") && doubts("run s.toml --set apiserver.memory.limit=none"));
    assert!(doubts("tune s.toml --runs 2 --set apiserver.memory.limit=none"));
}
