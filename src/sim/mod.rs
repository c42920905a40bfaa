//! The event loop, and the parts that it wires together.
//!
//! A [`Model`] is first compiled into a `plan`, which never changes. The `world` holds all that does, and each folder
//! adds its own methods to it: `workload` runs operations on replicas, `client` is client-go, `server` is the
//! apiserver around APF, and `meters` turns what happened into an [`Outcome`].

mod changes;
mod client;
mod meters;
mod plan;
mod prefetch;
mod server;
mod timeouts;
mod workload;
mod world;

pub use plan::cost::{BuiltInCost, built_in_cost};
pub use world::MAX_EVENTS;

use self::plan::Plan;
use self::world::World;
use crate::measure::{Observer, Outcome, Recording};
use crate::model::Model;

/// Simulates a scenario once. The same model and seed give the same outcome.
pub fn run(model: &Model, seed: u64) -> Outcome {
    Simulation::new(model, seed).run()
}

/// A run that records more than its figures, or is watched as it goes. Neither changes the figures.
pub struct Simulation<'a> {
    model: &'a Model,
    seed: u64,
    recording: Recording,
    observer: Option<&'a mut dyn Observer>,
    max_events: u64,
}

impl<'a> Simulation<'a> {
    pub fn new(model: &'a Model, seed: u64) -> Self {
        Self { model, seed, recording: Recording::default(), observer: None, max_events: MAX_EVENTS }
    }

    pub fn record(self, recording: Recording) -> Self {
        Self { recording, ..self }
    }

    pub fn observe(self, observer: &'a mut dyn Observer) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Stops the run after about this many events, with what it has. An event takes 50 to 200 ns.
    pub fn stop_after(self, events: u64) -> Self {
        Self { max_events: events.min(MAX_EVENTS), ..self }
    }

    pub fn run(self) -> Outcome {
        let plan = Plan::new(self.model);
        let observer = self.observer.map(|observer| observer as &mut dyn Observer);
        let mut world = World::new(&plan, self.seed, self.recording, observer);
        world.run(self.max_events);
        world.outcome()
    }
}
