//! The one memory budget that all runs of this process share.

use std::sync::{Condvar, Mutex, MutexGuard};

use crate::scenario::memory::{BACKLOG_BYTES, bytes_with_results};
use crate::scenario::{MemoryBudget, Model};
use crate::source::{Diagnostic, Result};
use crate::units::gigabytes;

struct Account {
    budget: MemoryBudget,
    /// The bytes of all permits that are held.
    taken: u64,
}

static ACCOUNT: Mutex<Account> = Mutex::new(Account { budget: MemoryBudget::UNLIMITED, taken: 0 });
static PERMIT_RETURNED: Condvar = Condvar::new();
const UNPOISONED: &str = "nothing panics while it holds the account";

fn account() -> MutexGuard<'static, Account> {
    ACCOUNT.lock().expect(UNPOISONED)
}

/// Sets the budget. Until then there is no limit.
pub fn limit_memory(budget: MemoryBudget) {
    account().budget = budget;
}

/// Fails unless there is room for one run beside the results of so many, and so many summaries with intervals.
pub fn check_room_for(model: &Model, results: usize, summaries: usize) -> Result<()> {
    let needed = bytes_with_results(model, results, summaries);
    if account().budget.holds(needed) {
        return Ok(());
    }
    let needs = format!("{results} runs of {} tasks would need about {}", model.tasks.len(), gigabytes(needed));
    Err(Diagnostic::error(format!("{needs}; this process cannot have that much memory"))
        .help("make fewer runs, or write workloads that are alike as `replicas` of one"))
}

/// The most memory that one run may come to need, set aside until the permit is dropped. Runs go side by side only
/// while the budget holds all their permits, so that several runs whose backlogs explode do not exhaust it.
pub(super) struct MemoryPermit {
    bytes: u64,
}

impl MemoryPermit {
    /// A run that is alone never waits.
    pub(super) fn wait_for(model: &Model) -> Self {
        let bytes = (model.memory_bytes + BACKLOG_BYTES) as u64;
        let is_crowded = |all: &mut Account| all.taken > 0 && !all.budget.holds((all.taken + bytes) as f64);
        PERMIT_RETURNED.wait_while(account(), is_crowded).expect(UNPOISONED).taken += bytes;
        Self { bytes }
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        account().taken -= self.bytes;
        PERMIT_RETURNED.notify_all();
    }
}
