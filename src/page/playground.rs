//! The questions that a page can ask, and the JSON of their answers. Nothing is remembered from one to the next.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::progress::Progress;
use super::replay::Scene;
use super::setup::{Served, Setup, Shelf};
use super::{cpu, run, tools};
use crate::scenario::MemoryBudget;
use crate::source::{Diagnostic, Result, Severity};

pub struct Playground {
    shelf: Shelf,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase", deny_unknown_fields)]
enum Question {
    Scenarios,
    Run {
        setup: Setup,
    },
    Watch {
        setup: Setup,
        scene: Option<Scene>,
        /// Parts of the report: plots by their names, and tables by the start of their headings.
        #[serde(default)]
        show: Vec<String>,
    },
    Lint {
        setup: Setup,
    },
    Seats {
        setup: Setup,
    },
    Classify {
        setup: Setup,
        request: tools::Request,
    },
    Tune {
        setup: Setup,
    },
    Cpu {
        fields: cpu::Fields,
    },
}

impl Playground {
    /// The most that a question may hold.
    pub const MAX_QUESTION_BYTES: usize = 16 << 20;

    /// Offers the built-in scenarios, and before them the one that is `served`.
    pub fn new(served: Option<Served>, budget: MemoryBudget) -> Self {
        Self { shelf: Shelf { served, budget } }
    }

    /// Gives `{"answer": …}` or `{"problems": […]}`. `progress` is often told the share of the work that is done.
    pub fn answer(&self, question: &str, progress: &(dyn Fn(f64) + Sync)) -> String {
        let problems = |all: Diagnostic| json!({"problems": Problem::list(all.into_parts())}).to_string();
        self.try_answer(question, &Progress::new(progress)).unwrap_or_else(problems)
    }

    fn try_answer(&self, question: &str, progress: &Progress) -> Result<String> {
        if question.len() > Self::MAX_QUESTION_BYTES {
            let problem = format!("the page takes at most {} MiB of text", Self::MAX_QUESTION_BYTES >> 20);
            return Err(Diagnostic::error(problem).help("give larger files to the `throttlesim` program"));
        }
        let unreadable = |error| Diagnostic::error(format!("this is no question that the engine knows: {error}"));
        let shelf = &self.shelf;
        Ok(match serde_json::from_str(question).map_err(unreadable)? {
            Question::Scenarios => wrap(shelf.list()),
            Question::Run { setup } => wrap(run::run(shelf, &setup, progress)?),
            Question::Watch { setup, scene, show } => wrap(run::watch(shelf, &setup, scene, &show, progress)?),
            Question::Lint { setup } => wrap(tools::lint(shelf, &setup)?),
            Question::Seats { setup } => wrap(tools::seats(shelf, &setup)?),
            Question::Classify { setup, request } => wrap(tools::classify(shelf, &setup, &request)?),
            Question::Cpu { fields } => wrap(cpu::advise(fields, progress)?),
            Question::Tune { setup } => wrap(tools::tune(shelf, &setup, progress)?),
        })
    }
}

fn wrap(answer: impl Serialize) -> String {
    format!(r#"{{"answer":{}}}"#, serde_json::to_string(&answer).expect("answers have string keys"))
}

/// An error or a finding, with the place that an editor can jump to.
#[derive(Serialize)]
pub(super) struct Problem {
    severity: Severity,
    /// As a terminal shows it.
    text: String,
    file: Option<String>,
    line: Option<usize>,
}

impl Problem {
    const MOST: usize = 200;

    pub(super) fn list(all: impl IntoIterator<Item = Diagnostic>) -> Vec<Self> {
        let one = |it: Diagnostic| Self {
            severity: it.severity,
            text: it.to_string(),
            file: it.position.as_ref().map(|at| at.source().name().into()),
            line: it.position.as_ref().map(|at| at.line()),
        };
        let mut all = all.into_iter();
        let mut problems: Vec<_> = all.by_ref().take(Self::MOST).map(one).collect();
        let more = all.count();
        problems.extend((more > 0).then(|| one(Diagnostic::warning(format!("and {more} more")))));
        problems
    }
}
