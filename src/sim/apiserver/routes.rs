//! Where each replica's requests go in APF. Each is classified once for each config, when it is first sent.

use std::ops::{Index, IndexMut};

use indexmap::IndexSet;

use crate::apf::{self, Config, Controller, Interest, LevelId, WatchIndex, WatchSlot};
use crate::engine::{Id, IdVec, ids, prefetch};
use crate::kube::RequestInfo;
use crate::measure::Flow;
use crate::model::Task;
use crate::sim::ids::{ReplicaIndex, SiteId};
use crate::sim::meters::{Meters, RouteTally};
use crate::sim::plan::{CallSite, Plan};
use crate::sim::protocol::Fetch;

ids! {
    RouteId;
    FlowId;
}

/// A hand may take 60 bits to deal, which allows 15 of 16 queues and no more.
const LARGEST_HAND: usize = 15;

pub(super) struct Routes<'a> {
    plan: &'a Plan<'a>,
    /// An index into the plan's `configs`.
    config: usize,
    watches: WatchIndex,
    /// The routes under earlier configs stay, for their tallies.
    routes: IdVec<RouteId, Route>,
    /// The routes under the present config: by site, or by site and replica where replicas differ.
    shared: IdVec<SiteId, Option<RouteId>>,
    own: IdVec<SiteId, Vec<Option<RouteId>>>,
    /// The distinct flows. Their `attempts` stay 0 here, and [`Self::flows`] fills them in.
    flows: IndexSet<Flow, foldhash::fast::RandomState>,
}

#[repr(align(64))]
pub(super) struct Route {
    site: SiteId,
    /// Both are None for a request that bypasses APF.
    flow: Option<FlowId>,
    pub level: Option<LevelId>,
    hand: [u32; LARGEST_HAND],
    hand_size: u8,
    /// The watches that hear of it, if it is a write.
    pub interest: Interest,
    pub tally: RouteTally,
}

const _: () = assert!(size_of::<Route>() == 128, "a route takes two cache lines");

impl Route {
    #[inline(always)]
    pub(super) fn hand(&self) -> &[u32] {
        &self.hand[..self.hand_size.into()]
    }
}

impl<'a> Routes<'a> {
    pub(super) fn new(plan: &'a Plan<'a>) -> Self {
        Self {
            plan,
            config: 0,
            watches: WatchIndex::default(),
            routes: IdVec::default(),
            shared: plan.sites.iter().map(|_| None).collect(),
            own: plan.sites.iter().map(|_| Vec::new()).collect(),
            flows: IndexSet::default(),
        }
    }

    /// The first config, and each that has followed it so far.
    pub(super) fn configs(&self) -> &'a [Config] {
        &self.plan.configs[..=self.config]
    }

    /// Moves on to the plan's next config, and returns it.
    pub(super) fn next_config(&mut self) -> &'a Config {
        self.config += 1;
        self.shared.fill(None);
        self.own.iter_mut().for_each(Vec::clear);
        &self.plan.configs[self.config]
    }

    pub(super) fn watch_slot(&mut self, watch: &RequestInfo) -> Option<WatchSlot> {
        self.watches.slot(watch)
    }

    #[inline(always)]
    pub(super) fn find(&mut self, site: &CallSite, replica: ReplicaIndex, apf: &Controller) -> RouteId {
        self.entry(site, replica).copied().flatten().unwrap_or_else(|| self.classify(site, replica, apf))
    }

    #[inline(always)]
    fn entry(&self, site: &CallSite, replica: ReplicaIndex) -> Option<&Option<RouteId>> {
        if site.varies { self.own[site.id].get(replica.index()) } else { self.shared.get(site.id) }
    }

    #[cold]
    fn classify(&mut self, site: &CallSite, replica: ReplicaIndex, apf: &Controller) -> RouteId {
        let (request, user) = (site.info_for(replica), self.task_of(site).user_at(replica.number()));
        let mut route = Route {
            site: site.id,
            flow: None,
            level: None,
            hand: [0; LARGEST_HAND],
            hand_size: 0,
            interest: self.watches.interest(&request),
            tally: RouteTally::default(),
        };
        if let Some(found) = apf::classify(&self.plan.configs[self.config], &user, &request) {
            route.level = apf.level_id(&found.level.name);
            route.hand_size = found.hand.len() as u8;
            route.hand[..found.hand.len()].copy_from_slice(&found.hand);
            let flow = Flow {
                level: found.level.name.clone(),
                schema: found.schema.name.clone(),
                distinguisher: found.distinguisher.into(),
                queues: found.level.queuing().map_or(0, |queuing| queuing.queues),
                hand: found.hand,
                attempts: 0,
            };
            route.flow = Some(FlowId::new(self.flows.insert_full(flow).0));
        }
        let id = self.routes.push(route);
        if site.varies {
            let own = &mut self.own[site.id];
            own.resize(own.len().max(replica.index() + 1), None);
            own[replica.index()] = Some(id);
        } else {
            self.shared[site.id] = Some(id);
        }
        id
    }

    pub(super) fn task_of(&self, site: &CallSite) -> &'a Task {
        &self.plan.model.tasks[site.task]
    }

    /// A route's flow, and a number that tells that flow from the others.
    pub(super) fn flow(&self, route: RouteId) -> Option<(u32, &Flow)> {
        self.routes[route].flow.map(|id| (id.number(), &self.flows[id.index()]))
    }

    pub(super) fn all_flows(&self) -> impl Iterator<Item = &Flow> {
        self.flows.iter()
    }

    /// The flows that had attempts.
    pub(super) fn flows(&self) -> Vec<Flow> {
        let mut flows: Vec<_> = self.flows.iter().cloned().collect();
        for (flow, route) in self.routes.iter().filter_map(|route| Some((route.flow?, route))) {
            flows[flow.index()].attempts += u64::from(route.tally.attempts);
        }
        flows.retain(|flow| flow.attempts > 0);
        flows
    }

    /// Call this once, when the run has ended.
    pub(super) fn hand_over_tallies(&self, meters: &mut Meters) {
        self.routes
            .iter()
            .for_each(|route| meters.add_route(self.plan.sites[route.site].task, route.level, route.tally));
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, site: &CallSite, replica: ReplicaIndex, fetch: Fetch) {
        let entry = self.entry(site, replica);
        match fetch {
            Fetch::First => prefetch(entry),
            Fetch::Second => prefetch(entry.and_then(|&route| self.routes.get(route?))),
        }
    }
}

impl Index<RouteId> for Routes<'_> {
    type Output = Route;

    #[inline(always)]
    fn index(&self, id: RouteId) -> &Route {
        &self.routes[id]
    }
}

impl IndexMut<RouteId> for Routes<'_> {
    #[inline(always)]
    fn index_mut(&mut self, id: RouteId) -> &mut Route {
        &mut self.routes[id]
    }
}
