//! For a terminal. The result holds colour codes, which `anstream` drops where they are not wanted.

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::report::{Block, Report, Table, Tone};
use crate::source::printable;

/// Prose is wrapped here. Table rows and code never are.
const WIDTH: usize = 100;

impl Report {
    pub fn text(&self) -> String {
        let mut text = String::new();
        let mut previous = None;
        for block in &self.blocks {
            let lines = match block {
                Block::Verdict(tone, prose) => painted(style(*tone).bold(), wrap(prose, "", "")),
                Block::Heading(heading) => painted(Style::new().bold(), wrap(heading, "", "")),
                Block::Paragraph(prose) => wrap(prose, "", ""),
                Block::List(items) => items.iter().flat_map(|item| wrap(item, "- ", "  ")).collect(),
                Block::Table(table) => table_lines(table),
                Block::Code(code) => code.lines().map(|line| format!("  {}", printable(line))).collect(),
                Block::Plot(_) => continue,
            };
            let joins_previous = matches!(
                (previous, block),
                (None | Some(&Block::Heading(_)), _)
                    | (Some(Block::Verdict(..) | Block::Paragraph(_)), Block::List(_) | Block::Code(_))
                    | (Some(Block::Verdict(..)), Block::Paragraph(_))
            );
            if !joins_previous {
                text.push('\n');
            }
            text.extend(lines.iter().flat_map(|line| [line, "\n"]));
            previous = Some(block);
        }
        text
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Doubtful => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

fn painted(style: Style, lines: Vec<String>) -> Vec<String> {
    lines.iter().map(|line| format!("{style}{line}{style:#}")).collect()
}

fn wrap(prose: &str, first_indent: &str, indent: &str) -> Vec<String> {
    // Names such as `workload-low` stay whole.
    let options = Options::new(WIDTH).word_separator(WordSeparator::AsciiSpace).break_words(false);
    let options =
        options.word_splitter(WordSplitter::NoHyphenation).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::wrap(&printable(prose), options).into_iter().map(Into::into).collect()
}

fn table_lines(table: &Table) -> Vec<String> {
    let header = (Style::new().dimmed(), &table.header);
    let rows = std::iter::once(header).chain(table.rows.iter().map(|(tone, cells)| (style(*tone), cells)));
    let shown = |cell: &str| printable(cell).replace('\t', " ");
    let widest = |column: usize| rows.clone().map(|(_, cells)| display_width(&shown(&cells[column]))).max();
    let columns: Vec<_> = (0..table.header.len()).filter_map(widest).zip(table.figure_columns()).collect();
    let line = |(style, cells): (Style, &Vec<String>)| {
        let mut line = String::new();
        for (cell, &(width, is_figures)) in cells.iter().map(|cell| shown(cell)).zip(&columns) {
            let padding = " ".repeat(width - display_width(&cell));
            line.extend(if is_figures { [&*padding, &cell, "  "] } else { [&*cell, &padding, "  "] });
        }
        format!("{style}{}{style:#}", line.trim_end())
    };
    rows.map(line).collect()
}
