//! The tables `[resource]` and `[etcd]`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Count, Dist, Duration, SECOND, Size};
use crate::etcd::EtcdSpec;
use crate::scenario::limits::{MAX_ETCD_MEMBERS, MAX_REPLICAS};
use crate::scenario::tree::At;

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Resource {
    /// Objects, over all namespaces.
    pub count: Option<Count>,
    /// Their mean stored size.
    pub size: Option<At<Size>>,
    /// What an object is made of. The default follows from its kind.
    pub shape: Option<Shape>,
    /// How many namespaces they are spread over, evenly.
    pub namespaces: Count<1>,
    /// Watches open on all namespaces, beside those of informers.
    pub watchers: Count<0, MAX_REPLICAS>,
    /// Watches open on single namespaces, by name, beside those of informers.
    pub namespace_watchers: IndexMap<String, Count<0, MAX_REPLICAS>>,
}

impl Default for Resource {
    fn default() -> Self {
        Self {
            count: None,
            size: None,
            shape: None,
            namespaces: Count(1),
            watchers: Count(0),
            namespace_watchers: IndexMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Shape {
    /// Many small fields, as in a pod.
    Structured,
    /// Mostly a few long strings, as in a ConfigMap.
    Opaque,
    /// Many small fields of a custom resource.
    Custom,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Etcd {
    /// The members, which all apiservers share.
    pub members: Count<1, MAX_ETCD_MEMBERS>,
    /// The time of one `fdatasync`. The default is that of a fast SSD.
    pub sync: Option<Dist>,
    /// The network's round trip, to a member and between members.
    pub round_trip: Duration<0, SECOND>,
    /// What a member's disk writes in a second.
    pub bandwidth: Size<1_000>,
    /// `--quota-backend-bytes`: the largest database.
    pub quota: Size<1>,
    /// `--max-request-bytes`: the largest object.
    pub max_object: Size<1>,
}

impl Default for Etcd {
    fn default() -> Self {
        let spec = EtcdSpec::default();
        Self {
            members: Count(spec.members),
            sync: None,
            round_trip: Duration(spec.round_trip),
            bandwidth: Size(spec.bandwidth),
            quota: Size(spec.quota),
            max_object: Size(spec.max_object),
        }
    }
}
