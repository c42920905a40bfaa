//! Kubernetes' own vocabulary: versions, APF objects, users, requests and units.

mod defaults;
mod level;
mod manifest;
mod objects;
mod origin;
mod pod;
mod request;
mod resources;
mod schema;
mod units;
mod upkeep;
mod user;
mod version;

pub use defaults::{DEFAULT_INFLIGHT, LEADER_ELECTION, inflight_flags};
pub use level::{LevelKind, PriorityLevel, Queuing};
pub use manifest::{AUTOUPDATE_ANNOTATION, Manifests};
pub use objects::{CATCH_ALL, EXEMPT, Objects};
pub use origin::Origin;
pub use pod::{Container, CpuField, GomaxprocsVariable, PodTemplate, Probe, ProbeKind};
pub use request::{ListOptions, RequestInfo};
pub use resources::{Call, Resource, WELL_KNOWN};
pub use schema::{ANY, Distinguisher, FlowSchema, NonResourceRule, ResourceRule, Rule, Subject, VERBS};
pub use units::{parse_bytes, parse_duration, parse_millicores};
pub use upkeep::Omission;
pub use user::User;
pub use version::Version;
