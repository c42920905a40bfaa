//! What a report is made of. All of it is plain text, which each renderer escapes in its own way.

use crate::measure::Outcome;
use crate::units::bytes;

/// How much a report holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Length {
    /// For a terminal.
    Brief,
    Whole,
    /// Whole, and with plots.
    Illustrated,
}

/// Whether something is good or bad news. It only adds colour, so the words must say it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Doubtful,
    Bad,
}

/// One part of a report. In verdicts, paragraphs and lists, text between backticks is shown as code.
#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Verdict(Tone, String),
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Table(Table),
    /// Lines shown as they are.
    Code(String),
    /// Only HTML shows it.
    Plot(Plot),
}

/// A finished picture.
#[derive(Clone, Debug, PartialEq)]
pub struct Plot {
    /// Its file's name under `--plots`, without `.svg`. It is made safe there.
    pub name: String,
    pub svg: String,
    /// The same, laid out for a phone.
    pub narrow_svg: String,
}

/// Rows under a header. A column of figures is aligned to the right.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<(Tone, Vec<String>)>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.toned_row(Tone::Plain, cells);
    }

    /// Missing cells are empty.
    pub fn toned_row(&mut self, tone: Tone, cells: impl IntoIterator<Item = impl Into<String>>) {
        let mut cells: Vec<_> = cells.into_iter().map(Into::into).collect();
        debug_assert!(cells.len() <= self.header.len(), "a row is wider than its header");
        cells.resize(self.header.len(), String::new());
        self.rows.push((tone, cells));
    }

    /// For each column, whether most of it is figures.
    pub(super) fn figure_columns(&self) -> Vec<bool> {
        let is_figure = |cell: &str| cell.chars().next().is_none_or(|c| c.is_ascii_digit() || "+-<>±∞".contains(c));
        let figures = |column: usize| self.rows.iter().filter(|(_, cells)| is_figure(&cells[column])).count();
        let has_prose = |column: usize| {
            self.rows.iter().any(|(_, cells)| cells[column].contains(' ') && !is_figure(&cells[column]))
        };
        (0..self.header.len())
            .map(|column| column > 0 && !has_prose(column) && 2 * figures(column) > self.rows.len())
            .collect()
    }
}

/// A result as people read it, from top to bottom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The heading of the Markdown and HTML forms. A terminal shows the command instead.
    pub title: String,
    pub blocks: Vec<Block>,
}

impl Report {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), blocks: Vec::new() }
    }

    /// Names the input that changed nothing. It goes before the verdict, which may not mean what the user takes it for.
    pub fn unused_input(&mut self, notes: &[String]) -> &mut Self {
        const SHOWN: usize = 8;
        if notes.is_empty() {
            return self;
        }
        let more =
            (notes.len() > SHOWN).then(|| format!("and {} more. `-o json` shows them all.", notes.len() - SHOWN));
        self.paragraph("Some of the input changed nothing:").list(notes.iter().take(SHOWN).cloned().chain(more))
    }

    /// The answer in one sentence.
    pub fn verdict(&mut self, tone: Tone, text: impl Into<String>) -> &mut Self {
        self.push(Block::Verdict(tone, text.into()))
    }

    /// No verdict reads as all clear over a peak of the apiserver's memory that nothing has judged.
    pub fn doubt_memory(&mut self, outcome: &Outcome) -> &mut Self {
        let memory = outcome.apiserver.memory;
        let (peak, rest) = (bytes(memory.peak_memory_bytes.0), bytes(memory.rest_memory_bytes.0));
        let verdict = self.blocks.iter_mut().rfind(|block| matches!(block, Block::Verdict(..)));
        if let Some(Block::Verdict(tone @ Tone::Good, text)) = verdict.filter(|_| memory.has_unbounded_peak()) {
            *tone = Tone::Doubtful;
            *text += &format!(". But the apiserver's memory rose from {rest} to {peak}");
            *text += ": set `apiserver.memory.limit` to judge that";
        }
        self
    }

    pub fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Heading(text.into()))
    }

    pub fn paragraph(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Paragraph(text.into()))
    }

    /// Adds nothing if there are no items.
    pub fn list(&mut self, items: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        let items: Vec<_> = items.into_iter().map(Into::into).collect();
        match self.blocks.last_mut() {
            Some(Block::List(before)) => before.extend(items),
            _ if items.is_empty() => {}
            _ => self.blocks.push(Block::List(items)),
        }
        self
    }

    /// A list under a heading, or nothing if there are no items.
    pub fn titled_list(&mut self, heading: &str, items: &[String]) -> &mut Self {
        if items.is_empty() { self } else { self.heading(heading).list(items) }
    }

    /// Adds nothing if there are no rows.
    pub fn table(&mut self, table: Table) -> &mut Self {
        if table.rows.is_empty() { self } else { self.push(Block::Table(table)) }
    }

    pub fn code(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Code(text.into()))
    }

    pub fn plot(&mut self, plot: Plot) -> &mut Self {
        self.push(Block::Plot(plot))
    }

    pub fn plots(&self) -> impl Iterator<Item = &Plot> {
        self.blocks.iter().filter_map(|block| if let Block::Plot(plot) = block { Some(plot) } else { None })
    }

    fn push(&mut self, block: Block) -> &mut Self {
        self.blocks.push(block);
        self
    }
}
