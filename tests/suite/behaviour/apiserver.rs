//! The keys of `[apiserver]`, `[level]` and `[resource]`, and a request's `cost`.

use super::{assert_exact, assert_near, get, level_of, outcome, task};

#[test]
fn identity_decides_the_level() {
    for (identity, level) in [
        ("", "workload-low"),
        ("service_account = 'kube-system/thing'", "workload-high"),
        ("user = 'alice'", "global-default"),
        ("user = 'system:node:n{i}'\ngroups = ['system:nodes']", "system"),
        ("user = 'root'\ngroups = ['system:masters']", "exempt"),
    ] {
        let main = task(&format!("{identity}\narrival = {{ once = 1 }}\nsteps = [{}]", get("'1ms'")));
        assert_eq!(main.levels, [level], "{identity}");
    }
}

#[test]
fn a_flow_can_fill_the_queues_of_its_hand_and_no_more() {
    let level = level_of(2, "queues = 16\nhand_size = 3\nqueue_length_limit = 4");
    let run =
        outcome(&format!("arrival = {{ once = 20 }}\nclient = {{ retries = 0 }}\nsteps = [{}]\n{level}", get("'1s'")));
    let level = &run.levels["workload-low"];
    assert_eq!((level.nominal_seats.0, level.dispatched.0, level.rejected.queue_full.0), (2.0, 14.0, 6.0));
    assert_exact(level.wait_ms.mean, 3000.0);
}

#[test]
fn a_request_waits_a_quarter_of_the_request_timeout_at_most() {
    let level = level_of(1, "").replace("[apiserver]", "[apiserver]\nrequest_timeout = '10s'");
    let main =
        task(&format!("arrival = {{ once = 10 }}\nclient = {{ retries = 0 }}\nsteps = [{}]\n{level}", get("'1s'")));
    assert_eq!((main.ok.0, main.rejected.0), (3.0, 7.0));
}

#[test]
fn each_instance_has_seats_of_its_own() {
    let level = level_of(1, "").replace("[apiserver]", "[apiserver]\nreplicas = 3");
    let main = task(&format!(
        "arrival = {{ closed = 1 }}\nsteps = [{}]\n[workload.app]\nreplicas = 30\n{level}",
        get("'100ms'")
    ));
    assert_near(main.ok.0, 3000.0, 0.02);
}

#[test]
fn borrowing_begins_at_the_first_adjustment() {
    let last_ms = |at: &str| {
        let server = format!("[apiserver]\nfirst_adjustment = '{at}'");
        task(&format!("arrival = {{ once = 100 }}\nsteps = [{}]\n{server}", get("'10s'"))).latency_ms.max
    };
    assert_exact(last_ms("2s"), 12_000.0);
    assert_exact(last_ms("7s"), 17_000.0);
}

#[test]
fn a_change_applies_manifests_during_the_run() {
    let manifest = "apiVersion: flowcontrol.apiserver.k8s.io/v1\nkind: FlowSchema\nmetadata: {name: app}\nspec:\n  \
        priorityLevelConfiguration: {name: workload-high}\n  \
        rules: [{subjects: [{kind: ServiceAccount, serviceAccount: {namespace: default, name: app}}],\n    \
        resourceRules: [{verbs: [get], apiGroups: [''], resources: [pods], namespaces: [default]}]}]";
    let change = format!("[[change]]\nat = '29.5s'\napply = [{manifest:?}]");
    let run = outcome(&format!("arrival = {{ every = '1s' }}\nstart = '0s'\nsteps = [{}]\n{change}", get("'1ms'")));
    assert_eq!(["workload-low", "workload-high"].map(|level| run.levels[level].dispatched.0), [30.0, 70.0]);
}

#[test]
fn the_sli_leaves_out_queue_wait_and_webhooks() {
    let step = "{ api = 'create pods', namespace = 'default', cost = { wait = '10ms', webhook = '2s' } }";
    let run = outcome(&format!("arrival = {{ every = '10s', batch = 3 }}\nsteps = [{step}]\n{}", level_of(1, "")));
    let (main, sli) = (&run.tasks["app.main"], &run.sli[0]);
    assert_exact(main.server_ms.webhook, 2000.0);
    assert!(sli.met && sli.p99_s.unwrap() < 0.05 && sli.server_p99_s.unwrap() > 6.0, "{sli:?}");
}

#[test]
fn requests_share_the_servers_cpu_up_to_its_limit() {
    for (cpu, cores) in [("node_cores = 2", 2.0), ("node_cores = 8, limit = '500m'", 0.5)] {
        let run = outcome(&format!(
            "arrival = {{ closed = 20 }}\nsteps = [{{ api = 'get pods', namespace = 'a', name = 'a', cost = {{ cpu = '50ms' }} }}]\n\
             [apiserver]\ncpu = {{ {cpu}, overhead = false }}"
        ));
        assert_near(run.apiserver.cpu.cpu_cores_used, cores, 0.02);
        assert_near(run.tasks["app.main"].ok.0, cores * 2000.0, 0.06);
    }
}

#[test]
fn a_list_costs_by_its_namespace_its_answer_and_the_servers_speed() {
    let cpu = |keys: &str, server: &str| {
        let pods = "[resource.pods]\ncount = 10000\nsize = '3kB'\nnamespaces = 10";
        let step = format!("steps = [{{ api = 'list pods'{keys} }}]");
        task(&format!("arrival = {{ every = '200ms' }}\n{step}\n{pods}\n[apiserver]\n{server}")).server_ms.cpu.unwrap()
    };
    let namespace = cpu(", namespace = 'a'", "");
    assert_near(cpu("", ""), 10.0 * namespace, 0.05);
    assert_near(cpu(", namespace = 'a'", "speed = 2"), namespace / 2.0, 0.02);
    assert!(cpu(", namespace = 'a', query = 'labelSelector=a', returns = 1", "") < namespace / 10.0);
    assert!(cpu(", namespace = 'a'", "consistent_list_from_cache = false") > 1.2 * namespace);
}

#[test]
fn watchers_make_writes_wide() {
    let queued = |watchers: &str| {
        let step = "{ api = 'create pods', namespace = 'a', cost = { wait = '100ms' } }";
        let pods = format!("[resource.pods]\ncount = 10\nsize = '1kB'\n{watchers}");
        task(&format!("arrival = {{ once = 20 }}\nsteps = [{step}]\n{pods}\n{}", level_of(20, "")))
            .breakdown_ms
            .apf_queue
            .unwrap()
    };
    assert_eq!(queued("namespace_watchers = { b = 100 }"), 0.0);
    assert!(queued("namespace_watchers = { a = 100 }") > 50.0);
    assert_eq!(queued("watchers = 100"), queued("namespace_watchers = { a = 100 }"));
}

#[test]
fn scale_and_extra_adjust_a_built_in_cost() {
    let of = |cost: &str| {
        let call = format!("{{ api = 'list pods', query = 'resourceVersion=0', cost = {{ {cost} }} }}");
        super::task(&format!("arrival.every = '1s'\nsteps = [{call}]"))
    };
    let (plain, adjusted) = (of(""), of("scale = 0.5, extra = '300ms'"));
    let cpu = plain.server_ms.cpu.unwrap();
    crate::support::assert_near(adjusted.server_ms.cpu, cpu / 2.0, 0.01);
    crate::support::assert_near(adjusted.latency_ms.mean, 300.0 + cpu / 2.0, 0.01);
}

#[test]
fn large_answers_share_their_replicas_bandwidth_and_small_ones_pass() {
    let outcome = crate::support::simulate(
        "duration = '50s'\nresource.configmaps = { count = 10, size = '100kB' }\nresource.secrets.size = '1kB'
        [workload.app]\nreplicas = 2\nclient = { bandwidth = '5MB', compression = false }
        task.list = { arrival.closed = 8, steps = [{ api = 'list configmaps' }] }
        task.get = { arrival.poisson = 5, steps = [{ api = 'get secrets' }] }",
    );
    crate::support::assert_near(outcome.tasks["app.list"].ok.0, 2.0 * 5.0 * 50.0, 0.02);
    assert!(outcome.tasks["app.get"].latency_ms.p99 < Some(10.0));
}

#[test]
fn a_level_that_was_busy_before_the_run_starts_with_borrowed_seats() {
    let wait = |recent: &str| {
        let outcome = crate::support::simulate(&format!(
            "duration = '5s'\nwarmup = '0s'\n[apiserver]\nfirst_adjustment = '9s'\n{recent}
            [workload.app.task.main]\narrival.once = 200\nsteps = [{}]",
            super::get("'1s'")
        ));
        outcome.tasks["app.main"].latency_ms.p99.unwrap()
    };
    assert!(wait("") >= 2_000.0);
    assert_eq!(wait("recent_demand.workload-low = { peak = 200, smoothed = 200 }"), 1_000.0);
}
