//! Shares out a total in proportion to targets, keeping each share within its bounds.

/// Even a target of zero gets a share, once all the others are at their upper bounds.
const MIN_TARGET: f64 = 0.001;
const TOLERANCE: f64 = 1e-7;

/// One claim on the total.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub lower: f64,
    pub upper: f64,
    pub target: f64,
}

impl Claim {
    /// This claim's share when all targets are scaled by `fraction`.
    pub fn share(&self, fraction: f64) -> f64 {
        (fraction * self.weight()).clamp(self.lower, self.upper)
    }

    fn weight(&self) -> f64 {
        self.target.max(MIN_TARGET)
    }

    /// The fractions at which the share leaves its lower bound and reaches its upper one.
    fn corners(&self) -> [f64; 2] {
        [self.lower / self.weight(), self.upper / self.weight()]
    }
}

/// The fraction at which the shares add up to `total`, or `None` if the bounds do not allow that.
pub fn fair_fraction(total: f64, claims: &[Claim]) -> Option<f64> {
    let sum = |fraction| claims.iter().map(|claim| claim.share(fraction)).sum::<f64>();
    let mut corners: Vec<f64> = claims.iter().flat_map(Claim::corners).collect();
    corners.sort_by(f64::total_cmp);
    let (&first, &last) = (corners.first()?, corners.last()?);
    for end in [first, last] {
        if (sum(end) - total).abs() <= TOLERANCE {
            return Some(end);
        }
    }
    if !(sum(first)..sum(last)).contains(&total) {
        return None;
    }
    // The sum is linear between neighbouring corners.
    let above = corners.partition_point(|&corner| sum(corner) < total - TOLERANCE);
    let (from, to) = (corners[above - 1], corners[above]);
    let (mut rest, mut slope) = (total, 0.0);
    for claim in claims {
        match claim.corners() {
            [rises, _] if rises >= to => rest -= claim.lower,
            [_, stops] if stops <= from => rest -= claim.upper,
            _ => slope += claim.weight(),
        }
    }
    Some(rest / slope)
}
