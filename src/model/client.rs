//! A client-go client, and the habits that follow from its settings.

use crate::engine::Nanos;
use crate::kube::{RequestInfo, Resource, Version};

/// The window of a stream in Go's HTTP/2 client.
const GO_READ_BUFFER: u64 = 4 << 20;
/// HTTP/2 sends an answer of a few frames between those of the large ones, so it does not wait for them.
const SMALL_ANSWER: f64 = 32e3;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Client {
    pub limiter: Option<Bucket>,
    pub(crate) scope: BucketScope,
    /// Whether it takes its tokens from the buckets of the workload's first client.
    pub(crate) shares_buckets: bool,
    pub retries: u32,
    pub timeout: Option<Nanos>,
    pub protobuf: bool,
    /// Whether it asks for compressed answers.
    pub gzip: bool,
    /// The bytes of an answer that it reads in a second. Positive.
    pub read_rate: Option<u64>,
    /// The bytes of an answer that it takes before the program has read any. Positive.
    pub read_buffer: u64,
    /// The bytes that one replica's large answers together receive in a second. Positive.
    pub bandwidth: Option<u64>,
    /// The release whose libraries it is built with.
    pub version: Version,
    pub(crate) is_controller_runtime: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    /// Positive.
    pub qps: f64,
    /// At least 1.
    pub burst: u32,
}

/// Which calls of a client take their tokens from the same bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BucketScope {
    All,
    ApiGroup,
    Kind,
}

impl Client {
    /// client-go with no limiter.
    pub(crate) fn plain(version: Version) -> Self {
        Self {
            limiter: None,
            scope: BucketScope::All,
            shares_buckets: false,
            retries: 10,
            timeout: None,
            protobuf: false,
            gzip: true,
            read_rate: None,
            read_buffer: GO_READ_BUFFER,
            bandwidth: None,
            version,
            is_controller_runtime: false,
        }
    }

    /// Equal for the calls in one replica that share a bucket. `index` is this client's own, among its workload's.
    pub(crate) fn bucket_for(&self, index: usize, request: &RequestInfo) -> (usize, String) {
        let part = match self.scope {
            BucketScope::All => String::new(),
            BucketScope::ApiGroup => format!("{}/{}", request.api_group, request.api_version),
            BucketScope::Kind => format!("{}/{}", request.api_group, request.resource),
        };
        (if self.shares_buckets { 0 } else { index }, part)
    }

    /// Whether the server is told the time-out, which then covers all attempts. A clientset's call on a collection
    /// replaces it with that of its options, so only the HTTP client enforces it, on each attempt.
    pub(crate) fn sends_timeout(&self, request: &RequestInfo) -> bool {
        let uses_clientset =
            !self.is_controller_runtime && Resource::get(&request.api_group, &request.resource).is_some();
        !(uses_clientset && matches!(request.verb.as_str(), "list" | "watch" | "deletecollection"))
    }

    /// Whether the retries of all keys of a work queue share a token bucket.
    pub(crate) fn limits_requeues(&self) -> bool {
        !self.is_controller_runtime || self.version.controller_runtime_limits_requeues()
    }

    /// How long it takes to read this many bytes.
    pub(crate) fn time_to_read(&self, bytes: f64) -> Nanos {
        self.read_rate.map_or(Nanos::ZERO, |rate| Nanos::from_secs(bytes / rate as f64))
    }

    /// How long an answer of this many bytes has the replica's connection to itself, if it must take its turn.
    pub(crate) fn time_on_connection(&self, bytes: f64) -> Option<Nanos> {
        self.bandwidth.filter(|_| bytes > SMALL_ANSWER).map(|rate| Nanos::from_secs(bytes / rate as f64))
    }

    /// The share of an answer that the program must have read before the server can send the last of it.
    pub(crate) fn share_awaited(&self, bytes: f64) -> f64 {
        (1.0 - self.read_buffer as f64 / bytes).max(0.0)
    }
}
