//! Counts of open watches, for which writes are charged.
//!
//! A watch is filed under its resource, namespace and name; other selectors are ignored. [`WatchIndex`] turns these
//! into numbers once, and any number of servers' [`WatchCounts`] then use those.

use foldhash::HashMap;

use crate::kube::RequestInfo;

/// Where a watch is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchSlot(u32);

/// The watches that hear of a write: those on all namespaces, on its namespace, and on its object. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest([u32; 3]);

/// Numbers the slots from 1, since nothing is ever counted in slot 0.
#[derive(Clone, Debug, Default)]
pub struct WatchIndex {
    slots: HashMap<String, u32>,
}

impl WatchIndex {
    /// `None` for a request that is not a counted watch.
    pub fn slot(&mut self, watch: &RequestInfo) -> Option<WatchSlot> {
        (watch.is_watch() && !watch.selects_one_node())
            .then(|| WatchSlot(self.intern(watch, &watch.namespace, &watch.name)))
    }

    pub fn interest(&mut self, write: &RequestInfo) -> Interest {
        if !write.is_mutation() {
            return Interest::default();
        }
        Interest([
            self.intern(write, "", ""),
            if write.namespace.is_empty() { 0 } else { self.intern(write, &write.namespace, "") },
            if write.name.is_empty() { 0 } else { self.intern(write, &write.namespace, &write.name) },
        ])
    }

    fn intern(&mut self, request: &RequestInfo, namespace: &str, name: &str) -> u32 {
        let next = self.slots.len() as u32 + 1;
        *self.slots.entry([&request.api_group, &request.resource, namespace, name].join("/")).or_insert(next)
    }
}

/// The watches that are open on one server, from their dispatch until they close.
#[derive(Clone, Debug, Default)]
pub struct WatchCounts {
    open: Vec<u32>,
}

impl WatchCounts {
    pub fn add(&mut self, WatchSlot(slot): WatchSlot, watches: u32) {
        if self.open.len() <= slot as usize {
            self.open.resize(slot as usize + 1, 0);
        }
        self.open[slot as usize] += watches;
    }

    pub fn remove(&mut self, WatchSlot(slot): WatchSlot, watches: u32) {
        self.open[slot as usize] -= watches;
    }

    #[inline(always)]
    pub fn count(&self, Interest(slots): Interest) -> u32 {
        slots.iter().map(|&slot| self.open.get(slot as usize).copied().unwrap_or(0)).sum()
    }
}
