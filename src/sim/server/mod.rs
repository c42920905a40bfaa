//! The apiserver: its instances, where each request goes in APF, and a request's way from arrival to answer.

mod endings;
mod instance;
mod request;
mod routes;
mod serving;
mod webhooks;
mod writes;

pub use instance::Instance;
pub use request::{REFUSAL, Request, RequestId, State};
pub use routes::{RouteId, Routes};
