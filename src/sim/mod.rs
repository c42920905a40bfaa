//! The simulator: an event loop, and the owners of the state that it changes.
//!
//! A [`Model`] is first compiled into a `plan`, which never changes. The `world` then hands each event to its owner:
//! the `apiserver`, the `workloads` that are its clients, or the `containers` that both run in. The apiserver and the
//! workloads know each other only through the `protocol`. The `meters` count, and the `readout` turns their counts
//! into an [`Outcome`].

mod apiserver;
mod containers;
mod context;
mod draw;
mod event;
#[cfg(test)]
mod fixture;
mod ids;
mod meters;
mod plan;
mod protocol;
mod readout;
mod workloads;
mod world;

use self::plan::Plan;
use self::world::World;
use crate::measure::{Observer, Outcome, Recording};
use crate::model::Model;

/// A run stops after this many events, which is some minutes of work.
pub const MAX_EVENTS: u64 = 4_000_000_000;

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
        world.finish(self.seed)
    }
}
