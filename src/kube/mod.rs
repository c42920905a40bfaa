//! Kubernetes' own vocabulary: versions, APF objects, users, requests and units.

mod defaults;
mod level;
mod objects;
mod request;
mod resources;
mod schema;
mod units;
mod user;
mod version;

pub use level::{LevelKind, PriorityLevel, Queuing};
pub use objects::{CATCH_ALL, EXEMPT, Objects, Origin};
pub use request::{ListOptions, RequestInfo};
pub use resources::{Call, Resource, WELL_KNOWN};
pub use schema::{ANY, Distinguisher, FlowSchema, NonResourceRule, ResourceRule, Rule, Subject, VERBS};
pub use units::{parse_bytes, parse_duration, parse_millicores};
pub use user::User;
pub use version::Version;
