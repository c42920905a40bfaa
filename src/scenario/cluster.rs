//! `[cluster]` as ordinary resources and workloads, which the scenario's own keys then override.

use askama::Template;

use super::format::Cluster;
use super::merge_rules::Lists;
use super::tree::{At, Node, Result};

const NODES_PER_NAMESPACE: u32 = 100;
const PODS_PER_SERVICE: u32 = 20;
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
    churn: f64,
    tokens_per_node: f64,
    controller_qps: f64,
    scheduler_qps: f64,
}

impl Cluster {
    fn churn(&self) -> f64 {
        self.pod_churn.map_or(f64::from(self.nodes.0) / 100.0, |rate| rate.0)
    }

    /// A component's default limit, raised where it could not keep up, as large clusters raise it.
    fn qps(&self, default: f64) -> f64 {
        default.max((2.0 * self.churn()).ceil())
    }

    pub(super) fn assumption(&self) -> String {
        format!(
            "[cluster] starts {} pods a second, each of which takes 15 requests. Unless you override it, controllers \
             are limited to {} \
             qps and the scheduler to {}.",
            self.churn(),
            self.qps(20.0),
            self.qps(50.0)
        )
    }
}

/// The scenario laid over the expansion of its `[cluster]`, if it has one.
pub(super) fn expand(root: &Node) -> Result<Node> {
    let Some(cluster) = root.get("cluster").map(Node::decode::<At<Cluster>>).transpose()? else {
        return Ok(root.clone());
    };
    let (nodes, pods_per_node) = (cluster.nodes.0, cluster.pods_per_node.0);
    let pods = u64::from(nodes) * u64::from(pods_per_node);
    let expansion = Expansion {
        nodes,
        pods_per_node,
        pods,
        namespaces: nodes.div_ceil(NODES_PER_NAMESPACE),
        services: pods.div_ceil(PODS_PER_SERVICE.into()).max(1),
        churn: cluster.churn(),
        tokens_per_node: (f64::from(pods_per_node) / TOKEN_SECONDS * 1e5).round() / 1e5,
        controller_qps: cluster.qps(20.0),
        scheduler_qps: cluster.qps(50.0),
    };
    let mut tree = Node::parse(&expansion.to_string(), &|_| cluster.span)?;
    tree.merge("", root.clone(), &Lists::Append);
    Ok(tree)
}
