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
    /// The routes under the present config: by site, or by site and replica where these differ.
    shared: Vec<RouteId>,
    own: Vec<Vec<RouteId>>,
    /// Without their attempts.
    flows: IndexSet<Flow, foldhash::fast::RandomState>,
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
        Self {
            plan,
            config: 0,
            watches: WatchIndex::default(),
            routes: Vec::new(),
            shared: vec![NONE; plan.sites.len()],
            own: vec![Vec::new(); plan.sites.len()],
            flows: IndexSet::default(),
        }
    }

    pub fn next_config(&mut self) {
        self.config += 1;
        self.shared.fill(NONE);
        self.own.iter_mut().for_each(Vec::clear);
    }

    /// The route from a site of the replica of this `index`.
    #[inline(always)]
    pub fn find(&mut self, site: &Site, index: u32, apf: &Controller) -> (RouteId, &mut Route) {
        let id = match self.current(site, index) {
            Some(&id) if self.get(id).is_some() => id,
            _ => self.classify(site, index, apf),
        };
        (id, &mut self[id])
    }

    /// Where that route is noted, if it is. The note may be [`NONE`].
    #[inline(always)]
    pub fn current(&self, site: &Site, index: u32) -> Option<&RouteId> {
        if site.varies { self.own[site.id as usize].get(index as usize) } else { self.shared.get(site.id as usize) }
    }

    #[inline(always)]
    pub fn get(&self, id: RouteId) -> Option<&Route> {
        self.routes.get(id as usize)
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
        let id = self.routes.len() as RouteId;
        self.routes.push(route);
        if site.varies {
            let own = &mut self.own[site.id as usize];
            own.resize(own.len().max(index as usize + 1), NONE);
            own[index as usize] = id;
        } else {
            self.shared[site.id as usize] = id;
        }
        id
    }

    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter()
    }

    /// A route's flow, and a number that tells it from the others.
    pub fn flow(&self, route: RouteId) -> Option<(u32, &Flow)> {
        let id = self.routes.get(route as usize)?.flow;
        Some((id, self.flows.get_index(id as usize)?))
    }

    /// The flows that had attempts.
    pub fn flows(&self) -> Vec<Flow> {
        let mut flows: Vec<_> = self.flows.iter().cloned().collect();
        for route in self.iter().filter(|route| route.level.is_some()) {
            flows[route.flow as usize].attempts += u64::from(route.attempts);
        }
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
