//! The job `fifo` on simcore: Poisson arrivals at identical servers behind one bounded queue, and nothing else.
//!
//! It is one component in callback mode, which sends itself events. simcore's `f64` clock counts whole nanoseconds here.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use hdrhistogram::Histogram;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;
use simcore::{Event, EventHandler, Simulation, SimulationContext, cast};

pub const REQUESTS: u64 = 5_000_000;
const SERVERS: u32 = 600;
const QUEUE_LIMIT: usize = 50_000;
const MEAN_GAP_NS: f64 = 1e9 / 11_400.0;
const MEAN_SERVICE_NS: f64 = 50e6;

#[derive(Clone, Serialize)]
struct Arrival {}

#[derive(Clone, Serialize)]
struct Departure {
    arrived: u64,
}

struct Station {
    context: SimulationContext,
    issued: u64,
    busy: u32,
    waiting: VecDeque<u64>,
    gaps: Pcg64Mcg,
    services: Pcg64Mcg,
    latency_us: Histogram<u64>,
}

impl Station {
    /// Arrivals are emitted in order of time, which lets simcore keep them off its heap.
    fn schedule_arrival(&mut self) {
        if self.issued < REQUESTS {
            self.issued += 1;
            self.context.emit_ordered_self(Arrival {}, exponential(&mut self.gaps, MEAN_GAP_NS));
        }
    }

    fn serve(&mut self, arrived: u64) {
        self.context.emit_self(Departure { arrived }, exponential(&mut self.services, MEAN_SERVICE_NS));
    }
}

impl EventHandler for Station {
    fn on(&mut self, event: Event) {
        let now = event.time as u64;
        cast!(match event.data {
            Arrival {} => {
                self.schedule_arrival();
                if self.busy < SERVERS {
                    self.busy += 1;
                    self.serve(now);
                } else if self.waiting.len() < QUEUE_LIMIT {
                    self.waiting.push_back(now);
                }
            }
            Departure { arrived } => {
                self.latency_us.saturating_record((now - arrived) / 1_000);
                match self.waiting.pop_front() {
                    Some(next) => self.serve(next),
                    None => self.busy -= 1,
                }
            }
        });
    }
}

fn exponential(random: &mut Pcg64Mcg, mean: f64) -> f64 {
    ((mean * random.sample::<f64, _>(Exp1)) as u64) as f64
}

/// Runs all the requests, and returns their mean latency in milliseconds.
pub fn run() -> f64 {
    let mut simulation = Simulation::new(0);
    let station = Rc::new(RefCell::new(Station {
        context: simulation.create_context("station"),
        issued: 0,
        busy: 0,
        waiting: VecDeque::new(),
        gaps: Pcg64Mcg::seed_from_u64(1),
        services: Pcg64Mcg::seed_from_u64(2),
        latency_us: Histogram::new_with_max(3_600_000_000, 3).expect("the bounds are valid"),
    }));
    simulation.add_handler("station", station.clone());
    station.borrow_mut().schedule_arrival();
    simulation.step_until_no_events();
    station.borrow().latency_us.mean() / 1e3
}
