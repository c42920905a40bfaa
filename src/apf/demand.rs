//! A level's seat demand over time: the statistics that borrowing decides from.

/// The share of the smoothed demand that survives one period. It halves in 30 periods.
const RETAINED: f64 = 0.977;

/// What a level demanded in the period before an adjustment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DemandSummary {
    /// The peak, however short.
    pub high: u64,
    pub mean: f64,
    pub deviation: f64,
    /// Follows `mean + deviation` at once upwards, and slowly downwards.
    pub smoothed: f64,
}

/// What a real server's metrics show of a level's last period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecentDemand {
    pub peak: u32,
    pub smoothed: f64,
}

/// Integrates the seats that are in use or waited for.
#[derive(Clone, Debug, Default)]
pub struct DemandMeter {
    seats: i64,
    peak: i64,
    nanos: f64,
    area: f64,
    square_area: f64,
    summary: DemandSummary,
}

impl DemandMeter {
    /// Lets time pass at the present demand.
    #[inline(always)]
    pub fn pass(&mut self, nanos: f64) {
        let seats = self.seats as f64;
        self.nanos += nanos;
        self.area += seats * nanos;
        self.square_area += seats * nanos * seats;
    }

    #[inline(always)]
    pub fn add(&mut self, seats: u32) {
        self.seats += i64::from(seats);
        self.peak = self.peak.max(self.seats);
    }

    #[inline(always)]
    pub fn remove(&mut self, seats: u32) {
        self.seats -= i64::from(seats);
    }

    /// Takes a recorded period for the present one, which must have no length yet.
    pub fn recall(&mut self, recent: RecentDemand) {
        (self.peak, self.summary.smoothed) = (recent.peak.into(), recent.smoothed);
    }

    /// Ends the period and starts the next. A period of no length changes only the peak.
    pub fn close_period(&mut self) -> DemandSummary {
        let mut summary = DemandSummary { high: self.peak as u64, ..self.summary };
        if self.nanos > 0.0 {
            summary.mean = self.area / self.nanos;
            summary.deviation = (self.square_area / self.nanos - summary.mean * summary.mean).max(0.0).sqrt();
            let envelope = summary.mean + summary.deviation;
            summary.smoothed = envelope.max(RETAINED * summary.smoothed + (1.0 - RETAINED) * envelope);
        }
        *self = Self { seats: self.seats, peak: self.seats, summary, ..Self::default() };
        summary
    }

    /// The demand at this instant.
    pub fn seats(&self) -> u64 {
        self.seats as u64
    }

    /// The last period that was closed.
    pub fn summary(&self) -> DemandSummary {
        self.summary
    }
}
