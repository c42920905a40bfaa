//! `client` tables and their presets.

use crate::kube::Version;
use crate::model::{Bucket, BucketScope, Client};
use crate::scenario::format::{self, Encoding, Preset};

/// What client-go fills in for a rate or a burst that is not set.
const DEFAULT_BUCKET: Bucket = Bucket { qps: 5.0, burst: 10 };
const CONTROLLER_RUNTIME_BUCKET: Bucket = Bucket { qps: 20.0, burst: 30 };
const KUBELET_BUCKET: Bucket = Bucket { qps: 50.0, burst: 100 };

/// `version` stands in if the table has none.
pub(super) fn resolve(keys: &format::Client, version: Version) -> Client {
    let plain = Client::plain(keys.version.map_or(version, |release| release.0));
    let preset = match keys.preset {
        None => plain,
        Some(Preset::ClientGo) => Client { limiter: Some(DEFAULT_BUCKET), ..plain },
        Some(Preset::ControllerRuntime) => {
            let limiter = plain.version.controller_runtime_has_limiter().then_some(CONTROLLER_RUNTIME_BUCKET);
            Client { limiter, protobuf: true, is_controller_runtime: true, ..plain }
        }
        Some(Preset::Kubelet) => Client { limiter: Some(KUBELET_BUCKET), protobuf: true, ..plain },
    };
    let bucket = preset.limiter.unwrap_or(DEFAULT_BUCKET);
    let qps = match keys.qps {
        Some(qps) => qps.0.and_then(|qps| qps.0),
        None => (preset.limiter.is_some() || keys.burst.is_some()).then_some(bucket.qps),
    };
    Client {
        limiter: qps.map(|qps| Bucket { qps, burst: keys.burst.map_or(bucket.burst, |burst| burst.0) }),
        // A clientset makes one limiter for all its calls only if it is given a rate.
        scope: match (keys.qps, keys.preset) {
            (Some(_), _) | (_, Some(Preset::Kubelet)) => BucketScope::All,
            (None, Some(Preset::ControllerRuntime)) => BucketScope::Kind,
            (None, Some(Preset::ClientGo) | None) => BucketScope::ApiGroup,
        },
        retries: keys.retries.map_or(preset.retries, |retries| retries.0),
        timeout: keys.timeout.and_then(|timeout| timeout.0).map(|timeout| timeout.0),
        protobuf: keys.encoding.map_or(preset.protobuf, |encoding| encoding == Encoding::Protobuf),
        gzip: keys.compression.unwrap_or(preset.gzip),
        read_rate: keys.read_rate.and_then(|rate| rate.0).map(|rate| rate.0),
        read_buffer: keys.read_buffer.map_or(preset.read_buffer, |size| size.0),
        bandwidth: keys.bandwidth.and_then(|rate| rate.0).map(|rate| rate.0),
        ..preset
    }
}

/// A task's own keys over its workload's. A preset starts afresh.
pub(super) fn inherit(own: format::Client, shared: &format::Client) -> format::Client {
    if own.preset.is_some() {
        return own;
    }
    // A burst of its own asks for a limiter, also where the workload has turned that off.
    let qps = shared.qps.filter(|qps| own.burst.is_none() || qps.0.is_some_and(|qps| qps.0.is_some()));
    format::Client {
        preset: shared.preset,
        version: own.version.or(shared.version),
        qps: own.qps.or(qps),
        burst: own.burst.or(shared.burst),
        retries: own.retries.or(shared.retries),
        timeout: own.timeout.or(shared.timeout),
        encoding: own.encoding.or(shared.encoding),
        compression: own.compression.or(shared.compression),
        read_rate: own.read_rate.or(shared.read_rate),
        read_buffer: own.read_buffer.or(shared.read_buffer),
        bandwidth: own.bandwidth.or(shared.bandwidth),
    }
}
