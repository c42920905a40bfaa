//! The memory that objects take, at rest and in a list. docs/memory-model.md gives each term's source.

use super::cost::{RequestCost, Source};
use super::{Client, Model, Resource, Shape};
use crate::cpu::{Footprint, Rest};
use crate::engine::Nanos;
use crate::kube::{RequestInfo, Version};

const SERVER_CODE: f64 = 80e6;
const EMPTY_SERVER: f64 = 72e6;
/// Both are assumed.
const CLIENT_CODE: f64 = 30e6;
const EMPTY_CLIENT: f64 = 10e6;
/// An object's entries in the indexes of a watch cache.
const CACHE_ENTRY: f64 = 600.0;
/// The server keeps most of a second copy of each pod, probably in an informer of its own.
const COPIES_OF_A_POD: f64 = 1.8;
const COPIES_IN_HISTORY: f64 = 1.2;
/// etcd's reply is held in gRPC's buffers, and again as a message.
const COPIES_OF_ETCDS_REPLY: f64 = 2.4;
/// The history of a watch cache doubles from the first size up to the second.
const HISTORY_SIZES: [f64; 2] = [100.0, 102_400.0];
pub(crate) const WATCH: f64 = 55e3;
pub(crate) const CONNECTION: f64 = 30e3;

/// How far back a watch cache is sure to reach.
pub(crate) const HISTORY: Nanos = Nanos::secs(75);

impl Resource {
    fn decoded_size(&self) -> f64 {
        let per_byte = match self.shape {
            Shape::Structured => 2.2,
            Shape::Opaque => 1.04,
            Shape::Custom => 5.5,
        };
        1_300.0 + per_byte * self.size as f64
    }

    /// What a server keeps of this many writes a second.
    pub(crate) fn history_bytes(&self, per_second: f64) -> f64 {
        let (wanted, [least, most]) = (per_second * HISTORY.as_secs(), HISTORY_SIZES);
        let room = (least * (wanted / least).log2().ceil().exp2()).clamp(least, most);
        if self.has_cache() && wanted > 0.0 { room * COPIES_IN_HISTORY * self.decoded_size() } else { 0.0 }
    }

    /// What a client keeps of this many objects.
    pub(crate) fn cache_bytes(&self, objects: u64) -> f64 {
        objects as f64 * (self.decoded_size() + CACHE_ENTRY)
    }
}

/// A server that nobody watches or writes to.
pub(crate) fn server_at_rest(model: &Model) -> Rest {
    let objects = model.resources.iter().filter(|resource| resource.has_cache()).map(|resource| {
        let copies = if resource.name == "pods" && resource.group.is_empty() { COPIES_OF_A_POD } else { 1.0 };
        resource.count as f64 * (copies * resource.decoded_size() + CACHE_ENTRY)
    });
    let scale = model.apiserver.heap_scale;
    Rest { code: SERVER_CODE, empty: scale * EMPTY_SERVER, objects: scale * objects.sum::<f64>(), ..Rest::default() }
}

/// A client whose informers have not synced. `live_heap` is that of its `gc` table.
pub(crate) fn client_at_rest(live_heap: Option<u64>) -> Rest {
    Rest { code: CLIENT_CODE, empty: live_heap.map_or(EMPTY_CLIENT, |bytes| bytes as f64), ..Rest::default() }
}

/// What a list takes in the server.
pub(crate) fn of_list(
    version: Version,
    client: &Client,
    request: &RequestInfo,
    resource: &Resource,
    cost: &RequestCost,
) -> Footprint {
    let (stored, decoded, sent) = (resource.size as f64, resource.decoded_size(), resource.sent_size(client));
    let (copy, garbage_from_etcd, garbage_of_answer) = match resource.shape {
        Shape::Structured => (3_500.0, 4.0 * stored, 0.0),
        Shape::Opaque => (300.0, 4.0 * stored, 0.0),
        Shape::Custom => (0.8 * decoded, 58.0 * stored, 3.5 * sent),
    };
    let (held, garbage) = match () {
        () if request.is_watch() => (1_000.0, copy + 1.2 * sent),
        () if version.encodes_lists_as_it_sends() => (copy, 1.2 * sent),
        () if client.protobuf && !resource.custom => (copy + sent, 0.0),
        // The buffer for JSON grows by doubling.
        () => (copy + 1.6 * sent, 1.8 * sent),
    };
    let (listed, scanned) = (cost.listed as f64, cost.scanned as f64);
    let answer = Footprint { held: listed * held, garbage: listed * (garbage + garbage_of_answer) };
    if cost.source != Source::Etcd {
        return answer;
    }
    let (dropped, reply) = ((scanned - listed).max(0.0) * decoded, scanned * stored * COPIES_OF_ETCDS_REPLY);
    // The decoded objects take the reply's place.
    Footprint {
        held: answer.held + reply.max(listed * decoded),
        garbage: answer.garbage + scanned * garbage_from_etcd + dropped,
    }
}

/// What a list takes in its client, which reads the whole answer before it decodes any, unless the list is streamed.
pub(crate) fn of_answer(client: &Client, request: &RequestInfo, resource: &Resource, listed: u64) -> Footprint {
    let (decoded, sent) = (resource.cache_bytes(listed), listed as f64 * resource.sent_size(client));
    Footprint { held: if request.is_watch() { decoded } else { decoded + sent }, garbage: sent }
}
