//! GitHub's Markdown, as for a comment on a pull request.

use super::spans;
use crate::report::{Block, Report, Table};
use crate::source::printable;

impl Report {
    pub fn markdown(&self) -> String {
        let mut blocks = vec![format!("## {}", escape(&self.title))];
        for block in &self.blocks {
            blocks.push(match block {
                Block::Verdict(_, text) => format!("**{}**", prose(text)),
                Block::Heading(text) => format!("### {}", escape(text)),
                Block::Paragraph(text) => line_start(&prose(text)),
                Block::List(items) => lines(items.iter().map(|item| format!("- {}", line_start(&prose(item))))),
                Block::Table(table) => table_rows(table),
                Block::Code(code) => fenced(code),
                Block::Plot(_) => continue,
            });
        }
        blocks.join("\n\n") + "\n"
    }
}

fn lines(lines: impl Iterator<Item = impl Into<String>>) -> String {
    lines.map(Into::into).collect::<Vec<_>>().join("\n")
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            // GitHub notifies whoever is named after an at sign, escaped or not, unless something stands between.
            '@' => escaped.push_str("@&#8203;"),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn prose(text: &str) -> String {
    // Two code spans side by side would run together.
    if text.contains("``") {
        return escape(text.trim());
    }
    let span = |(is_code, text)| if is_code { format!("`{}`", printable(text)) } else { escape(text) };
    spans(text.trim()).into_iter().map(span).collect()
}

/// Keeps the start of a line from opening a list or a rule.
fn line_start(line: &str) -> String {
    let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    let opens =
        if digits.is_empty() { rest.starts_with(['-', '+']) } else { rest.starts_with(". ") || rest.starts_with(") ") };
    if opens { format!("{digits}\\{rest}") } else { line.into() }
}

fn table_rows(table: &Table) -> String {
    let row =
        |cells: &[String]| format!("| {} |", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "));
    let rule: String = table.figure_columns().iter().map(|&figures| if figures { "--:|" } else { "---|" }).collect();
    lines([row(&table.header), format!("|{rule}")].into_iter().chain(table.rows.iter().map(|(_, cells)| row(cells))))
}

fn fenced(code: &str) -> String {
    let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", lines(code.lines().map(printable)))
}
