//! `[cluster]` as ordinary resources and workloads, which the scenario's own keys then override.

use askama::Template;

use super::format::Cluster;
use super::merge_rules::Lists;
use super::tree::{At, Node, Result, Value};
use crate::units::counted;

const NODES_PER_NAMESPACE: u32 = 100;
/// As the usual autoscaler for CoreDNS has it.
const NODES_PER_DNS_REPLICA: u32 = 16;
const PODS_PER_SERVICE: u32 = 20;
const SYNC_SECONDS: f64 = 180.0;
/// A pod's token is renewed at 80% of its life of 3,607 s.
const TOKEN_SECONDS: f64 = 2_886.0;

#[derive(Template)]
#[template(path = "cluster.toml", escape = "none")]
struct Expansion {
    nodes: u32,
    pods_per_node: u32,
    pods: u64,
    namespaces: u32,
    services: u64,
    dns_replicas: u32,
    syncs: f64,
    churn: f64,
    tokens_per_node: f64,
    controller_qps: f64,
    scheduler_qps: f64,
}

impl Cluster {
    fn churn(&self) -> f64 {
        self.pod_churn.map_or(f64::from(self.nodes.map_or(0, |nodes| nodes.0)) / 100.0, |rate| rate.0)
    }

    /// A component's default limit, raised where it could not keep up, as large clusters raise it.
    fn qps(&self, default: f64) -> f64 {
        default.max((4.0 * self.churn()).ceil())
    }

    fn is_standard(&self) -> bool {
        self.standard != Some(false)
    }

    pub(super) fn assumption(&self) -> Option<String> {
        self.is_standard().then(|| {
            format!(
                "[cluster] starts and deletes {} a second, each of which takes 22 requests, and has the usual add-ons. \
             Unless you override it, controllers are limited to {} qps and the scheduler to {}.",
                counted(self.churn(), "pod"),
                self.qps(20.0),
                self.qps(50.0)
            )
        })
    }
}

/// The scenario laid over the expansion of its `[cluster]`, if it has one.
pub(super) fn expand(root: &Node) -> Result<Node> {
    let Some(cluster) = root.get("cluster").map(Node::decode::<At<Cluster>>).transpose()? else {
        return on_every_node(root.clone(), None);
    };
    let (nodes, pods_per_node) = (cluster.nodes.map(|nodes| nodes.0), cluster.pods_per_node.0);
    if !cluster.is_standard() {
        return on_every_node(root.clone(), nodes);
    }
    let nodes = nodes.ok_or_else(|| cluster.error("`nodes` is missing").help("add `nodes = …`"))?;
    let pods = u64::from(nodes) * u64::from(pods_per_node);
    let expansion = Expansion {
        nodes,
        pods_per_node,
        pods,
        namespaces: nodes.div_ceil(NODES_PER_NAMESPACE),
        services: pods.div_ceil(PODS_PER_SERVICE.into()).max(1),
        dns_replicas: nodes.div_ceil(NODES_PER_DNS_REPLICA).max(2),
        syncs: (f64::from(nodes.div_ceil(NODES_PER_NAMESPACE)) / SYNC_SECONDS * 1e5).round() / 1e5,
        churn: cluster.churn(),
        tokens_per_node: (f64::from(pods_per_node) / TOKEN_SECONDS * 1e5).round() / 1e5,
        controller_qps: cluster.qps(20.0),
        scheduler_qps: cluster.qps(50.0),
    };
    let mut tree = Node::parse(&expansion.to_string(), &|_| cluster.span)?;
    tree.merge("", root.clone(), &Lists::Append);
    on_every_node(tree, Some(nodes))
}

/// Replaces `replicas = "nodes"` with their number.
fn on_every_node(mut tree: Node, nodes: Option<u32>) -> Result<Node> {
    let is_per_node = |node: &Node| matches!(&node.value, Value::Text(text) if text == "nodes");
    let workloads = tree.get("workload").and_then(Node::entries).into_iter().flatten();
    let agents = workloads.filter(|(_, workload)| workload.get("replicas").is_some_and(is_per_node));
    for name in Vec::from_iter(agents.map(|(name, _)| name.clone())) {
        for replicas in tree.select(&["workload", &name, "replicas"]) {
            let span = replicas.span;
            let nodes = nodes.ok_or_else(|| {
                span.error("there are no nodes to count").help("set `cluster.nodes`, or give a number")
            })?;
            *replicas = Node::parse_value(&nodes.to_string(), &|_| span);
        }
    }
    Ok(tree)
}
