//! What a page wants simulated: a scenario, pasted manifests, and the settings of its controls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::kube::Queuing;
use crate::report::format::shell_word;
use crate::scenario::{Document, EXAMPLES, Example, MemoryBudget};
use crate::source::{Diagnostic, Result, did_you_mean, disk};

/// The names under which errors and commands speak of the page's two editors.
const SCENARIO_FILE: &str = "scenario.toml";
pub(super) const MANIFESTS_FILE: &str = "manifests.yaml";

/// Values by their keys, as `--set` takes them.
pub(super) type Settings = BTreeMap<String, String>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Setup {
    pub scenario: String,
    /// An edited text, which takes the scenario's place.
    pub toml: Option<String>,
    pub manifests: String,
    pub settings: Settings,
}

/// A scenario of the user's own, which may name files.
pub struct Served {
    pub name: String,
    /// What `run` needs to load it, quoted for a shell.
    pub arguments: String,
    /// Called for each question, so that the page follows edits.
    pub load: Box<dyn Fn() -> Result<Document> + Sync>,
}

/// The scenarios that a page may choose from.
pub(super) struct Shelf {
    pub served: Option<Served>,
    pub budget: MemoryBudget,
}

#[derive(Serialize)]
pub(super) struct Entry<'a> {
    name: &'a str,
    /// None if it is read from the user's files.
    text: Option<&'a str>,
}

/// A setup, loaded.
pub(super) struct Loaded {
    pub document: Document,
    /// The settings as they were applied.
    pub settings: Settings,
    /// What `run` needs to load the same, quoted for a shell.
    pub arguments: String,
}

impl Shelf {
    pub(super) fn list(&self) -> Vec<Entry<'_>> {
        let served = self.served.as_ref().map(|it| Entry {
            name: &it.name,
            text: Example::find(&it.arguments).filter(|_| !disk::exists(it.name.as_ref())).map(|it| it.text),
        });
        let others = EXAMPLES.iter().filter(|example| self.served(example.name).is_none());
        served.into_iter().chain(others.map(|it| Entry { name: it.name, text: Some(it.text) })).collect()
    }

    fn served(&self, name: &str) -> Option<&Served> {
        self.served.as_ref().filter(|served| served.name == name)
    }

    /// Nothing that comes from a page can name a file.
    pub(super) fn load(&self, setup: &Setup) -> Result<Loaded> {
        let (mut document, mut arguments) = self.scenario(setup)?;
        document.limit_memory(self.budget);
        document.seal();
        if setup.has_manifests() {
            document.apply_text(MANIFESTS_FILE, &setup.manifests);
            arguments += &format!(" -f {MANIFESTS_FILE}");
        }
        let settings = reconciled(&setup.settings, &document);
        for assignment in settings.iter().map(|(key, value)| format!("{key}={value}")) {
            document.set(&assignment)?;
            arguments += &format!(" --set {}", shell_word(&assignment));
        }
        Ok(Loaded { document, settings, arguments })
    }

    fn scenario(&self, Setup { scenario: name, toml, .. }: &Setup) -> Result<(Document, String)> {
        match (toml, self.served(name), Example::find(name)) {
            (Some(text), ..) => Ok((Document::from_text(SCENARIO_FILE, text, None)?, SCENARIO_FILE.into())),
            (_, Some(served), _) => Ok(((served.load)()?, served.arguments.clone())),
            (_, _, Some(example)) => Ok((Document::from_text(name, example.text, None)?, name.clone())),
            _ => Err(Diagnostic::error(format!("there is no scenario `{name}` here"))
                .help("choose one from the list")
                .maybe_help(did_you_mean(name, Example::names()))),
        }
    }
}

impl Setup {
    pub(super) fn has_manifests(&self) -> bool {
        !self.manifests.trim().is_empty()
    }

    /// The scenario, with none of the changes to its APF objects.
    pub(super) fn without_apf_changes(&self) -> Self {
        let mut settings = self.settings.clone();
        settings.retain(|key, _| !is_apf(key));
        Self { manifests: String::new(), settings, ..self.clone() }
    }
}

/// Whether a key edits an APF object.
pub(super) fn is_apf(key: &str) -> bool {
    key.starts_with("level.")
}

/// A level's controls depend on each other: one that rejects has no queues, and no hand is larger than its deck. The page
/// keeps what the user asked for, so that it holds again when it can.
fn reconciled(wanted: &Settings, document: &Document) -> Settings {
    let mut settings = wanted.clone();
    for (level, _) in wanted.keys().filter(|key| is_apf(key)).filter_map(|key| key.rsplit_once('.')) {
        let [response, queues, hand, length] =
            ["limit_response", "queues", "hand_size", "queue_length_limit"].map(|name| format!("{level}.{name}"));
        let value = |key: &String| {
            let written = || Some(document.get(key).ok()??.to_string().trim_matches('"').to_owned());
            wanted.get(key).cloned().or_else(written)
        };
        let count = |key, default: u32| value(key).and_then(|value| value.parse().ok()).unwrap_or(default);
        let (deck, dealt) = (count(&queues, u32::MAX), count(&hand, Queuing::default().hand_size));
        if value(&response).is_some_and(|response| response == "Reject") {
            settings.retain(|key, _| ![&queues, &hand, &length].contains(&key));
        } else if (1..dealt).contains(&deck) {
            settings.insert(hand, deck.to_string());
        }
    }
    settings
}
