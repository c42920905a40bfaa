//! Pieces of text that several reports share. Plain figures are in [`crate::units`].

use std::borrow::Cow;

use crate::measure::{Cause, CpuOutcome, Outcome, share};
use crate::study::tune::PatchTarget;
use crate::units::{number, percent};

/// The share of CFS periods that were throttled. A container without a limit has none.
pub fn throttled_periods(cpu: &CpuOutcome) -> String {
    percent((cpu.nr_periods.0 > 0.0).then(|| cpu.throttled_share()))
}

/// What follows a mean, such as ` ±4%`. Empty without an interval.
pub fn relative_margin(margin: Option<f64>, mean: Option<f64>) -> String {
    margin
        .zip(mean)
        .map_or(String::new(), |(margin, mean)| format!(" ±{}%", number((100.0 * share(margin, mean)).ceil())))
}

/// What the apiserver's container is called beside the workloads, one of which may be named `apiserver` too.
pub fn server_name(outcome: &Outcome) -> &'static str {
    if outcome.workloads.contains_key("apiserver") { "the apiserver" } else { "apiserver" }
}

/// A cause of latency in a word or two.
pub fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::WorkerQueue => "worker queue",
        Cause::Cpu => "CPU",
        Cause::RunQueue => "run queue",
        Cause::CfsThrottled => "CFS throttling",
        Cause::Wait => "wait",
        Cause::ClientLimiter => "client limiter",
        Cause::ApfQueue => "APF queue",
        Cause::RetryBackoff => "retry back-off",
        Cause::ServerCpu => "server CPU",
        Cause::ServerRunQueue => "server run queue",
        Cause::ServerCfsThrottled => "server throttling",
        Cause::ServerWait => "server wait",
        Cause::ServerWebhook => "webhook",
        Cause::Refusal => "refusal",
        Cause::Transfer => "slow reading",
    }
}

/// The command that applies a strategic merge patch.
pub fn patch_command(target: &PatchTarget, patch: &serde_json::Value) -> String {
    let namespace = target.namespace.as_ref().map_or(String::new(), |name| format!(" -n {}", shell_word(name)));
    let object = format!("{}/{}", target.kind.to_ascii_lowercase(), target.name);
    format!("kubectl{namespace} patch {} -p {}", shell_word(&object), shell_word(&patch.to_string()))
}

/// One argument of a shell command, quoted if it must be, so that a printed command is safe to paste.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// An apostrophe keeps a spreadsheet from running a name as a formula. Some also split cells at a semicolon or a tab.
pub fn csv_text(cell: &str) -> Cow<'_, str> {
    const SEPARATORS: [char; 4] = [';', '\t', '\r', '\n'];
    let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    if !cell.split(SEPARATORS).any(is_formula) {
        return cell.into();
    }
    cell.split_inclusive(SEPARATORS).flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]).collect()
}

pub(super) const SEE_ALL: &str = "`--report FILE.html` and `-o json` show them all.";

/// The start of a list, and how many more there are.
pub(super) fn first(items: &[String], most: usize) -> Vec<String> {
    let more = (items.len() > most).then(|| format!("and {} more. {SEE_ALL}", items.len() - most));
    items.iter().take(most).cloned().chain(more).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_a_shell_would_interpret_are_quoted() {
        assert_eq!(["a.b=1", "", "$(x)", "it's"].map(shell_word), ["a.b=1", "''", "'$(x)'", r"'it'\''s'"]);
    }

    #[test]
    fn no_name_becomes_a_formula() {
        let names = ["=1+1", " @a", "-a", "a;=b", "\t+a", "a=b;c"].map(csv_text);
        assert_eq!(names, ["'=1+1", "' @a", "'-a", "a;'=b", "\t'+a", "a=b;c"]);
    }
}
