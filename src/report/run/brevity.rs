//! How much of a run's report is shown, so that it fits one screen.

use crate::report::diagnosis::Explained;
use crate::report::{Table, Tone};
use crate::study::Bottleneck;

/// The lines of a screen.
pub(super) const SCREEN: usize = 60;

/// The most of each thing that is shown.
#[derive(Clone, Copy)]
pub(super) struct Brevity {
    /// Of a list.
    pub items: usize,
    pub clients: usize,
    /// Of any other table.
    pub rows: usize,
    /// Whether only what shows trouble is kept, beside the clients and their levels.
    pub is_terse: bool,
}

pub(super) const WHOLE: Brevity = Brevity { items: usize::MAX, clients: usize::MAX, rows: usize::MAX, is_terse: false };
pub(super) const USUAL: Brevity = Brevity { items: 8, clients: 20, rows: 20, is_terse: false };
/// From the longest to the shortest.
pub(super) const BRIEF: [Brevity; 4] = [
    USUAL,
    Brevity { items: 5, clients: 10, rows: 5, is_terse: false },
    Brevity { items: 4, clients: 8, rows: 4, is_terse: true },
    Brevity { items: 3, clients: 5, rows: 2, is_terse: true },
];

impl Brevity {
    /// A terse report explains each priority level once.
    pub(super) fn causes(self, mut all: Vec<Explained>) -> Vec<Explained> {
        let mut levels = std::collections::BTreeSet::new();
        all.retain(|one| match &one.diagnosis.bottleneck {
            Bottleneck::Level { level, .. } if self.is_terse => levels.insert(level.clone()),
            _ => true,
        });
        all
    }
}

/// Keeps the bad rows, then the doubtful ones, then the first.
pub(super) fn most_telling(mut table: Table, most: usize) -> Table {
    if table.rows.len() > most {
        table.rows.sort_by_key(|(tone, _)| (*tone != Tone::Bad, *tone != Tone::Doubtful));
        table.rows.truncate(most);
    }
    table
}
