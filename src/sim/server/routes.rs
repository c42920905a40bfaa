//! Where each replica's requests go in APF. Each is classified once for each config, when it is first sent.

use std::ops::{Index, IndexMut};

use indexmap::IndexSet;

use crate::apf::{self, Controller, Interest, LevelId, WatchIndex};
use crate::measure::Flow;
use crate::sim::plan::{Plan, Site};
use crate::sim::world::NONE;

pub type RouteId = u32;

/// A hand may take 60 bits to deal, which allows 15 of 16 queues and no more.
const LARGEST_HAND: usize = 15;

pub struct Routes<'a> {
    plan: &'a Plan<'a>,
    /// An index into the plan's `configs`.
    pub config: usize,
    pub watches: WatchIndex,
    /// Those of earlier configs too.
    routes: Vec<Route>,
    /// By site, and then by replica where they differ: the route under the present config.
    current: Vec<Vec<RouteId>>,
    /// Without their attempts.
    flows: IndexSet<Flow>,
}

/// It also keeps the counts that every request adds to, so that a request touches one record for them all.
#[repr(align(64))]
pub struct Route {
    pub task: u32,
    flow: u32,
    /// None if it bypasses APF.
    pub level: Option<LevelId>,
    hand: [u32; LARGEST_HAND],
    hand_size: u8,
    pub interest: Interest,
    /// Attempts of the window's operations, and those among them that ran at once.
    pub attempts: u32,
    pub unqueued: u32,
    /// Seats times nanoseconds, within the window.
    pub seat_time: f64,
}

impl Route {
    #[inline(always)]
    pub fn hand(&self) -> &[u32] {
        &self.hand[..self.hand_size.into()]
    }
}

impl<'a> Routes<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let current = vec![Vec::new(); plan.sites.len()];
        Self { plan, config: 0, watches: WatchIndex::default(), routes: Vec::new(), current, flows: IndexSet::new() }
    }

    pub fn next_config(&mut self) {
        self.config += 1;
        self.current.iter_mut().for_each(Vec::clear);
    }

    /// The route from a site of the replica of this `index`.
    #[inline(always)]
    pub fn find(&mut self, site: &Site, index: u32, apf: &Controller) -> (RouteId, &mut Route) {
        let index = if site.varies { index } else { 0 };
        let id = match self.current[site.id as usize].get(index as usize) {
            Some(&id) if id != NONE => id,
            _ => self.classify(site, index, apf),
        };
        (id, &mut self[id])
    }

    #[cold]
    fn classify(&mut self, site: &Site, index: u32, apf: &Controller) -> RouteId {
        let (request, user) = (site.info_for(index), self.plan.model.tasks[site.task].user_at(index));
        let mut route = Route {
            task: site.task as u32,
            flow: NONE,
            level: None,
            hand: [0; LARGEST_HAND],
            hand_size: 0,
            interest: self.watches.interest(&request),
            attempts: 0,
            unqueued: 0,
            seat_time: 0.0,
        };
        if let Some(found) = apf::classify(&self.plan.configs[self.config], &user, &request) {
            (route.level, route.hand_size) = (apf.level_id(&found.level.name), found.hand.len() as u8);
            route.hand[..found.hand.len()].copy_from_slice(&found.hand);
            let flow = Flow {
                level: found.level.name.clone(),
                schema: found.schema.name.clone(),
                distinguisher: found.distinguisher.into(),
                queues: found.level.queuing().map_or(0, |queuing| queuing.queues),
                hand: found.hand,
                attempts: 0,
            };
            route.flow = self.flows.insert_full(flow).0 as u32;
        }
        let current = &mut self.current[site.id as usize];
        current.resize(current.len().max(index as usize + 1), NONE);
        current[index as usize] = self.routes.len() as RouteId;
        self.routes.push(route);
        current[index as usize]
    }

    /// The routes that pass through APF, each with its level.
    pub fn through_apf(&self) -> impl Iterator<Item = (LevelId, &Route)> {
        self.routes.iter().filter_map(|route| Some((route.level?, route)))
    }

    /// A route's flow, and a number that tells it from the others.
    pub fn flow(&self, route: RouteId) -> Option<(u32, &Flow)> {
        let id = self.routes.get(route as usize)?.flow;
        Some((id, self.flows.get_index(id as usize)?))
    }

    /// The flows that had attempts.
    pub fn flows(&self) -> Vec<Flow> {
        let mut flows: Vec<_> = self.flows.iter().cloned().collect();
        self.through_apf().for_each(|(_, route)| flows[route.flow as usize].attempts += u64::from(route.attempts));
        flows.retain(|flow| flow.attempts > 0);
        flows
    }
}

impl Index<RouteId> for Routes<'_> {
    type Output = Route;

    #[inline(always)]
    fn index(&self, id: RouteId) -> &Route {
        &self.routes[id as usize]
    }
}

impl IndexMut<RouteId> for Routes<'_> {
    #[inline(always)]
    fn index_mut(&mut self, id: RouteId) -> &mut Route {
        &mut self.routes[id as usize]
    }
}
