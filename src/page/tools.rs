//! `lint`, `seats`, `classify` and `tune`, for the scenario and the manifests on the page.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::playground::Problem;
use super::progress::Progress;
use super::setup::{Loaded, MANIFESTS_FILE, Setup, Shelf};
use crate::apf::{Config, SeatTable};
use crate::kube::{Call, Manifests, Objects, RequestInfo, Resource, User};
use crate::measure::Recording;
use crate::report::{self, Length};
use crate::source::{Diagnostic, Result, Source};
use crate::study::explain::{Pricing, Server};
use crate::study::tune::Options;

#[derive(Serialize)]
pub(super) struct Findings {
    findings: Vec<Problem>,
    checked: String,
}

/// As for `lint SCENARIO -f FILE`, the manifests may hold pods, and objects that a server would refuse.
pub(super) fn lint(shelf: &Shelf, setup: &Setup) -> Result<Findings> {
    let document = shelf.load(&setup.without_apf_changes())?.document;
    let model = document.resolve()?;
    let (version, seats) = (model.apiserver.version, model.apiserver.seats);
    let pasted = setup.has_manifests().then(|| Source::new(MANIFESTS_FILE, &*setup.manifests));
    let manifests = pasted.map(|text| Manifests::inspect_text(&text, version)).transpose()?.unwrap_or_default();
    let input = crate::lint::Input {
        version,
        seats,
        node_cores: crate::cpu::CpuSpec::default().node_cores,
        base: &Objects::defaults(version),
        manifests: &manifests,
        scenario: Some((&document, &model)),
    };
    Ok(Findings { findings: Problem::list(crate::lint::lint(&input, &[])?), checked: report::lint::checked(&input) })
}

#[derive(Serialize)]
pub(super) struct Html {
    html: String,
}

pub(super) fn seats(shelf: &Shelf, setup: &Setup) -> Result<Html> {
    let table = |setup: &Setup| -> Result<_> {
        let server = shelf.load(setup)?.document.resolve()?.apiserver;
        Ok(SeatTable::new(server.version, server.seats, &Config::new(&server.objects)))
    };
    let (now, before) = (table(setup)?, table(&setup.without_apf_changes())?);
    Ok(Html { html: report::seats::report(&now, &now.gains_since(&before), "the scenario's objects").html_blocks() })
}

/// The fields of the form, as they were typed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Request {
    /// A user's name, or a service account as `NAMESPACE/NAME`.
    who: String,
    /// With commas or spaces between them.
    groups: String,
    /// Such as `list pods`, or `GET /api/v1/pods`.
    call: String,
    namespace: String,
    query: String,
}

/// A list is charged by the scenario's objects of its resource, if the scenario has that resource.
pub(super) fn classify(shelf: &Shelf, setup: &Setup, request: &Request) -> Result<Html> {
    let model = shelf.load(setup)?.document.resolve()?;
    let who = request.who.trim();
    if who.is_empty() {
        return Err(
            Diagnostic::error("the request has no sender").help("give a user, or a service account as NAMESPACE/NAME")
        );
    }
    let name = User::parse_service_account(who).map_or_else(|_| who.into(), |account| account.name);
    let groups: Vec<_> = request.groups.split([',', ' ']).filter(|group| !group.is_empty()).map(String::from).collect();
    let (verb, target) = request.call.trim().split_once(' ').unwrap_or((&request.call, ""));
    let (target, object) = Resource::split_name(target.trim()).unwrap_or((target, ""));
    let call = Call::from_words(&format!("{verb} {target}"), request.namespace.trim(), object, request.query.trim())?;
    let asked = RequestInfo::parse(call.method, &call.url);
    let stored = model.resources.iter().find(|it| it.name == asked.resource && it.group == asked.api_group);
    let pricing = Pricing {
        count: stored.map(|it| it.count),
        mean_bytes: stored.map(|it| it.size),
        watchers: None,
        old_etcd: false,
    };
    let crate::scenario::Apiserver { version, seats, request_timeout, ref objects, .. } = model.apiserver;
    let server = Server { version, seats, request_timeout, objects };
    let explanation = server.explain(User::authenticated(name, &groups), call, &pricing);
    Ok(Html { html: report::classify::report(&explanation).html_blocks() })
}

#[derive(Serialize)]
pub(super) struct Tuned {
    html: String,
    /// None unless the change is ready to apply.
    fix: Option<Fix>,
}

/// The change, as the page's own manifests and settings.
#[derive(Serialize)]
struct Fix {
    manifests: String,
    set: Vec<String>,
}

pub(super) fn tune(shelf: &Shelf, setup: &Setup, progress: &Progress) -> Result<Tuned> {
    let Loaded { document, arguments, .. } = shelf.load(setup)?;
    let options = Options {
        apf: true,
        cpu: true,
        server: false,
        runs: Options::RUNS,
        budget: Options::BUDGET.into(),
        recording: Recording::default(),
    };
    let tuning = crate::study::tune::tune(&document, &options, progress)?;
    let manifests = report::tune::Manifests::new(&tuning.change, &tuning.model, &BTreeMap::new());
    let answer = report::tune::Answer::new(&tuning, &options, manifests, &arguments);
    let before = shelf.load(&setup.without_apf_changes())?.document.resolve()?.apiserver.objects;
    let fix = answer.is_ready_to_apply().then(|| Fix {
        manifests: tuning.model.apiserver.objects.changed_from(&before).to_yaml(),
        set: answer.set.clone(),
    });
    Ok(Tuned { html: answer.report(Length::Whole).html_blocks(), fix })
}
