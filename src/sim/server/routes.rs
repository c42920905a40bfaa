//! Where each replica's requests go in APF. Each is classified once for each config, when it is first sent.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::apf::{self, Interest, LevelId, WatchIndex};
use crate::kube::User;
use crate::measure::Flow;
use crate::scenario::REPLICA;
use crate::sim::plan::{Plan, SiteId};
use crate::sim::world::{NONE, World};

pub struct Routes {
    /// An index into the plan's `configs`.
    pub config: usize,
    pub watches: WatchIndex,
    /// By site, and then by replica where they differ.
    routes: Vec<Vec<Option<Route>>>,
    /// Each flow, with no attempts, and what is known of it.
    flows: IndexMap<Flow, (LevelId, u64)>,
    /// The hands of all flows, end to end.
    hands: Vec<u32>,
    /// By site: the attempts at each level under earlier configs.
    attempts: Vec<BTreeMap<LevelId, u64>>,
}

#[derive(Clone, Copy)]
pub struct Route {
    /// [`NONE`] if it bypasses APF.
    pub flow: u32,
    pub level: LevelId,
    pub interest: Interest,
    hand: (u32, u32),
    /// In the window.
    pub attempts: u32,
}

impl Routes {
    pub fn new(plan: &Plan) -> Self {
        Self {
            config: 0,
            watches: WatchIndex::default(),
            routes: vec![Vec::new(); plan.sites.len()],
            flows: IndexMap::new(),
            hands: Vec::new(),
            attempts: vec![BTreeMap::new(); plan.sites.len()],
        }
    }

    #[inline(always)]
    pub fn hand(&self, route: &Route) -> &[u32] {
        &self.hands[route.hand.0 as usize..route.hand.1 as usize]
    }

    pub fn flow(&self, flow: u32) -> Option<&Flow> {
        self.flows.get_index(flow as usize).map(|(flow, _)| flow)
    }

    pub fn next_config(&mut self) {
        self.forget();
        self.config += 1;
    }

    /// Forgets the routes, and keeps their counts.
    pub fn forget(&mut self) {
        self.hands.clear();
        for (routes, attempts) in self.routes.iter_mut().zip(&mut self.attempts) {
            for route in routes.drain(..).flatten().filter(|route| route.flow != NONE && route.attempts > 0) {
                self.flows[route.flow as usize].1 += u64::from(route.attempts);
                *attempts.entry(route.level).or_default() += u64::from(route.attempts);
            }
        }
    }

    /// The attempts of one site by level, as of the last [`Self::forget`].
    pub fn attempts(&self, site: usize) -> &BTreeMap<LevelId, u64> {
        &self.attempts[site]
    }

    /// The flows that had attempts, as of the last [`Self::forget`].
    pub fn flows(&self) -> Vec<Flow> {
        let seen = self.flows.iter().filter(|(_, (_, attempts))| *attempts > 0);
        seen.map(|(flow, &(_, attempts))| Flow { attempts, ..flow.clone() }).collect()
    }
}

impl World<'_> {
    /// The route of one attempt by the replica of this `index`.
    #[inline(always)]
    pub fn route(&mut self, site: SiteId, index: u32, counted: bool) -> Route {
        let index = if self.plan.sites[site as usize].varies { index as usize } else { 0 };
        let route = match self.routes.routes[site as usize].get_mut(index) {
            Some(Some(route)) => route,
            _ => self.classify(site, index),
        };
        route.attempts += u32::from(counted);
        *route
    }

    #[cold]
    fn classify(&mut self, site_id: SiteId, index: usize) -> &mut Route {
        let (site, routes) = (&self.plan.sites[site_id as usize], &mut self.routes);
        let (request, template) = (site.info_for(index as u32), &self.plan.model.tasks[site.task].user);
        let fill = |text: &String| text.replace(REPLICA, &index.to_string());
        let user = User { name: fill(&template.name), groups: template.groups.iter().map(fill).collect() };
        let interest = routes.watches.interest(&request);
        let mut route = Route { flow: NONE, level: LevelId::default(), interest, hand: (0, 0), attempts: 0 };
        if let Some(found) = apf::classify(&self.plan.configs[routes.config], &user, &request) {
            route.level = self.instances[0].apf.level_id(&found.level.name).expect("every instance has the config");
            route.hand = (routes.hands.len() as u32, (routes.hands.len() + found.hand.len()) as u32);
            routes.hands.extend(&found.hand);
            let entry = routes.flows.entry(Flow {
                level: found.level.name.clone(),
                schema: found.schema.name.clone(),
                distinguisher: found.distinguisher.into(),
                queues: found.level.queuing().map_or(0, |queuing| queuing.queues),
                hand: found.hand,
                attempts: 0,
            });
            route.flow = entry.index() as u32;
            entry.or_insert((route.level, 0));
        }
        let known = &mut routes.routes[site_id as usize];
        known.resize(known.len().max(index + 1), None);
        known[index].insert(route)
    }
}
