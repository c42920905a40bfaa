//! A pause that doubles with each failure.

use super::Nanos;

/// A pause that doubles with each failure, up to a longest one.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Nanos,
    pub longest: Nanos,
}

impl Backoff {
    /// The pause after a failure that followed `earlier` others.
    pub fn after(self, earlier: u32) -> Nanos {
        Nanos(self.first.0.saturating_mul(1 << earlier.min(62))).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_the_longest_and_stays_there() {
        let backoff = Backoff { first: Nanos::millis(200), longest: Nanos::secs(7) };
        assert_eq!([0, 1, 5, 6, u32::MAX].map(|earlier| backoff.after(earlier).as_secs()), [0.2, 0.4, 6.4, 7.0, 7.0]);
    }
}
