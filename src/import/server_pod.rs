//! What the apiserver's own pod says of it.

use super::draft::Known;
use super::metrics::Metrics;
use crate::engine::Nanos;
use crate::kube::{Container, DEFAULT_INFLIGHT, PodTemplate, Version, parse_duration};
use crate::scenario::limits::MAX_INFLIGHT;
use crate::units::percent;

const PROGRAM: &str = "kube-apiserver";

#[derive(Clone)]
pub(super) struct ServerPod(Container);

impl ServerPod {
    /// Takes the apiserver's pods out from among those of its clients. The first stands for all.
    pub(super) fn take_from(templates: &mut Vec<PodTemplate>) -> Option<Self> {
        let server = |template: &PodTemplate| template.containers.iter().find(|it| it.name == PROGRAM).cloned();
        let found = templates.iter().find_map(server);
        templates.retain(|template| server(template).is_none());
        found.map(Self)
    }

    pub(super) fn version(&self) -> Option<Known<Version>> {
        let (_, tag) = self.0.image.split('@').next()?.rsplit_once(':')?;
        Some(Known::observed(tag.parse().ok()?, "the tag of the apiserver's image"))
    }

    /// The two in-flight flags, unless the command has no flag at all, as when they come from a file.
    pub(super) fn inflight_flags(&self) -> [Option<u32>; 2] {
        let has_flags = self.words().any(|word| word.starts_with("--"));
        let given = ["max-requests-inflight", "max-mutating-requests-inflight"].map(|name| self.flag(name));
        let seats = |index: usize| given[index].map_or(Some(DEFAULT_INFLIGHT[index]), |text| text.parse().ok());
        [0, 1].map(|index| seats(index).filter(|&seats| has_flags && seats <= MAX_INFLIGHT))
    }

    pub(super) fn request_timeout(&self) -> Option<Nanos> {
        parse_duration(self.flag("request-timeout")?).ok().filter(|&timeout| timeout > Nanos::ZERO)
    }

    pub(super) fn memory_limit_bytes(&self) -> Option<u64> {
        self.0.memory_limit_bytes
    }

    /// A shell's script holds many flags in one argument.
    fn words(&self) -> impl Iterator<Item = &str> {
        self.0
            .command
            .iter()
            .flat_map(|argument| argument.split([' ', '\n', '=', '"', '\'']))
            .filter(|word| !word.is_empty())
    }

    /// The last setting wins.
    fn flag(&self, name: &str) -> Option<&str> {
        let settings = self.words().zip(self.words().skip(1));
        settings.filter(|(flag, _)| flag.strip_prefix("--") == Some(name)).map(|(_, value)| value).last()
    }
}

/// The apiserver's CPU limit in millicores. What Prometheus recorded is preferred, since the pod may have changed since.
pub(super) fn cpu_limit(pod: Option<&ServerPod>, metrics: Option<&Metrics>) -> Option<Known<u64>> {
    let recorded = metrics.and_then(|metrics| metrics.container.limit_millicores);
    let recorded = recorded.map(|limit| Known::observed(limit, "of the apiserver's container, in Prometheus"));
    recorded.or_else(|| Some(Known::observed(pod?.0.limit_millicores?, "in the apiserver's pod")))
}

/// A warning, if the apiserver was throttled by a limit that no input gives.
pub(super) fn unknown_limit(pod: Option<&ServerPod>, metrics: Option<&Metrics>) -> Option<String> {
    let share = metrics?.container.throttled.filter(|&share| share > 0.0 && cpu_limit(pod, metrics).is_none())?;
    Some(format!(
        "the apiserver was throttled in {} of its CFS periods, but its CPU limit is not known; pass its Pod with -f",
        percent(share)
    ))
}
