//! Which users are replicas of one workload.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::import::audit::Log;
use crate::import::draft::{Known, Owner};
use crate::import::privacy::Privacy;
use crate::kube::User;

const NODE_PREFIX: &str = "system:node:";
/// Nodes' real names often hold their addresses.
pub(in crate::import) const NODE_PATTERN: &str = "system:node:node-{i}";
/// One user's addresses and flows wrap round at this many replicas.
pub(super) const MAX_COPIES: u32 = 10_000;
const LEAST_NUMBERED: usize = 3;

pub(super) struct Family {
    pub owner: Owner,
    /// One of its users.
    pub member: User,
}

impl Family {
    /// Replaces its name and groups, as far as no FlowSchema needs them.
    pub(super) fn hide(&mut self, privacy: &mut Privacy) {
        let user = &mut self.owner.user;
        privacy.hide_groups(&mut user.value);
        privacy.hide_groups(&mut self.member);
        if user.value.name != NODE_PATTERN
            && let Some(name) = privacy.pseudonym(&user.value)
        {
            *user = Known::observed(User { name, ..user.value.clone() }, "in the log, under another name");
            self.owner.name = short_name(&user.value);
        }
        if self.member.as_service_account().is_none()
            && !privacy.is_named(&self.member.name)
            && !privacy.is_named(&user.value.name)
        {
            self.member.name = user.value.name.replace("{i}", "0");
        }
    }
}

/// The families, and for each client of the log its family and replica.
pub(super) fn families(log: &Log) -> (Vec<Family>, Vec<(u32, u32)>) {
    // Names that differ in a final number are a family if they count up from 0 or 1, so that `{i}` gives them back.
    let mut series = HashMap::<_, Vec<u32>>::new();
    for (stem, number, user) in log.users.iter().filter_map(numbered) {
        series.entry((stem, &user.groups)).or_default().push(number);
    }
    series.retain(|_, numbers| numbers.len() >= LEAST_NUMBERED && numbers.iter().all(|&n| n as usize <= numbers.len()));

    let mut families = IndexMap::<User, (Family, IndexSet<u32>)>::new();
    let mut places = Vec::with_capacity(log.clients.len());
    for (id, client) in log.clients.iter().enumerate() {
        let user = &log.users[client.user as usize];
        let number = numbered(user).filter(|(stem, ..)| series.contains_key(&(*stem, &user.groups)));
        let (name, member, number, how) = match number {
            _ if user.name.starts_with(NODE_PREFIX) => (NODE_PATTERN.into(), client.user, None, "nodes"),
            Some((stem, number, _)) => (format!("{stem}{{i}}"), client.user, Some(number), "numbered users"),
            None => {
                (user.name.clone(), id as u32 % MAX_COPIES, None, "one for each address that called each apiserver")
            }
        };
        let entry = families.entry(User { name, groups: user.groups.clone() });
        let index = entry.index() as u32;
        let pattern = entry.key().clone();
        let (family, members) = entry.or_insert_with(|| {
            let (name, replicas) = (short_name(&pattern), Known::observed(0, how));
            let owner = Owner { name, user: Known::observed(pattern, "in the log"), replicas };
            (Family { owner, member: user.clone() }, IndexSet::new())
        });
        let replica = number.unwrap_or_else(|| members.insert_full(member).0 as u32);
        family.owner.replicas.value = family.owner.replicas.value.max(replica + 1);
        places.push((index, replica));
    }
    (families.into_values().map(|(family, _)| family).collect(), places)
}

fn numbered(user: &User) -> Option<(&str, u32, &User)> {
    let stem = user.name.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &user.name[stem.len()..];
    digits.parse::<u32>().ok().filter(|number| number.to_string() == digits).map(|number| (stem, number, user))
}

fn short_name(user: &User) -> String {
    let name = user.as_service_account().map_or(user.name.as_str(), |(_, name)| name);
    match name {
        NODE_PATTERN => "nodes".into(),
        // `apiserver` means the server itself, in changes and in results.
        "system:apiserver" => "apiserver-loopback".into(),
        _ => name.trim_start_matches("system:").replace("{i}", ""),
    }
}
