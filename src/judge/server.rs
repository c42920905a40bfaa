//! Judges the apiserver: the API call latency SLO, and the bytes of lists in flight.

use super::{Evidence, Findings, above, at_most};
use crate::engine::Nanos;
use crate::measure::sli::ALLOWED_SLOW_SHARE;
use crate::measure::{Check, MissKind, Outcome};
use crate::model::Model;
use crate::units::{bytes, percent};

pub(super) fn judge(model: &Model, outcome: &Outcome, evidence: &Evidence, findings: &mut Findings) {
    for (row, &(ref call, slow)) in outcome.sli.iter().zip(&evidence.slow_calls) {
        findings.add(Check { met: row.met, ..at_most(MissKind::Slo, call, slow, ALLOWED_SLOW_SHARE) }, || {
            format!(
                "{} of these calls took over {} in the worst five minutes (allowed: 1%)",
                above(slow, ALLOWED_SLOW_SHARE, percent),
                Nanos::from_secs(row.threshold_s)
            )
        });
    }
    if let Some(limit) = model.apiserver.max_list_bytes {
        let (peak, limit) = (outcome.apiserver.peak_list_bytes.0, limit as f64);
        findings.add(at_most(MissKind::MaxListBytes, "apiserver", peak, limit), || {
            format!("it was building {} of LIST answers at once (allowed: {})", above(peak, limit, bytes), bytes(limit))
        });
    }
}
