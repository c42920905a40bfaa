//! Where one request goes under APF, and why.

mod charge;
mod near_miss;

use serde::Serialize;

pub use self::charge::{Cap, Charge, Pricing};
pub use self::near_miss::NearMiss;
use crate::apf::matching::matching_rule;
use crate::apf::{Classification, Config, LevelSeats, SeatTable, classify, wait_limit};
use crate::engine::Nanos;
use crate::kube::{Call, Distinguisher, Objects, RequestInfo, User, Version};

/// A server with no load.
pub struct Server<'a> {
    pub version: Version,
    pub seats: u32,
    pub request_timeout: Nanos,
    pub objects: &'a Objects,
}

/// Where a request goes. All is `None` if it bypasses APF, and the hand is if the level has no queues.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Placement {
    pub flow_schema: Option<String>,
    pub priority_level: Option<String>,
    pub hand: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub user: User,
    pub method: &'static str,
    pub url: String,
    #[serde(skip)]
    pub request: RequestInfo,
    #[serde(flatten)]
    pub placement: Placement,
    #[serde(flatten)]
    pub reasons: Option<Reasons>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reasons {
    pub precedence: u32,
    /// `None` if no schema matches, so that `catch-all` is used anyway.
    pub rule: Option<MatchedRule>,
    pub near_misses: Vec<NearMiss>,
    pub distinguisher_method: Option<Distinguisher>,
    pub distinguisher: String,
    pub level: LevelSeats,
    pub charge: Charge,
    /// `None` on a level with no queues.
    pub wait_limit_s: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MatchedRule {
    pub index: usize,
    pub subject: String,
    /// Its `resourceRules` or `nonResourceRules` entry, as YAML.
    pub entry: String,
    /// `FILE:LINE:COLUMN`, unless the schema is built in.
    pub position: Option<String>,
}

impl Placement {
    pub fn new(found: Option<&Classification>) -> Self {
        found.map_or_else(Self::default, |found| Self {
            flow_schema: Some(found.schema.name.clone()),
            priority_level: Some(found.level.name.clone()),
            hand: Some(found.hand.clone()).filter(|hand| !hand.is_empty()),
        })
    }
}

impl Server<'_> {
    pub fn explain(&self, user: User, call: Call, pricing: &Pricing) -> Explanation {
        let (config, request) = (Config::new(self.objects), RequestInfo::parse(call.method, &call.url));
        let found = classify(&config, &user, &request);
        let placement = Placement::new(found.as_ref());
        let reasons = found.map(|found| {
            let level = SeatTable::new(self.version, self.seats, &config).levels[&found.level.name].clone();
            let level_cap = level.queuing.as_ref().map(|queuing| queuing.max_seats_per_request);
            let asked = request.options.timeout.filter(|_| !request.is_watch());
            let deadline = asked.unwrap_or(Nanos::MAX).min(self.request_timeout);
            let rule = matching_rule(found.schema, &user, &request);
            Reasons {
                precedence: found.schema.precedence,
                rule: rule.and_then(|index| near_miss::describe_match(found.schema, index, &user, &request)),
                near_misses: near_miss::find(self, found.schema, &user, &request),
                distinguisher_method: found.schema.distinguisher,
                distinguisher: found.distinguisher.into(),
                charge: Charge::new(self.version, &request, pricing, level_cap),
                wait_limit_s: level_cap.map(|_| wait_limit(deadline).as_secs()),
                level,
            }
        });
        Explanation { user, method: call.method, url: call.url, request, placement, reasons }
    }
}
