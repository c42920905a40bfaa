//! A [`Report`](super::Report) in each of its forms. Users' text stays text in all of them.

mod html;
mod markdown;
mod text;

pub use html::STYLE_SHEET;

/// Prose in pieces, each with whether it stood between backticks. With an unpaired backtick, it is all one piece.
fn spans(prose: &str) -> Vec<(bool, &str)> {
    if prose.matches('`').count() % 2 == 1 {
        return vec![(false, prose)];
    }
    [false, true].into_iter().cycle().zip(prose.split('`')).filter(|(_, text)| !text.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use crate::report::{Report, Table, Tone};

    const HOSTILE: &str = "<script>\"a\"</script> |*b*| [c](d) @e\n# \x1b[2J`";

    fn sample(name: &str) -> Report {
        let mut table = Table::new(["task", "p99", "main cause"]);
        table.row([name, "1.5s", "APF queue 90%"]);
        table.toned_row(Tone::Bad, ["網頁", "12.3ms"]);
        let mut report = Report::new(name);
        report.verdict(Tone::Bad, format!("MISSED: {name}")).list([name]).heading(name).table(table);
        report.paragraph(format!("Try `tune {name}`.")).code(format!("```\n{name}"));
        report
    }

    #[test]
    fn text_aligns_columns_by_their_width_on_screen() {
        insta::assert_snapshot!(anstream::adapter::strip_str(&sample("app").text()));
    }

    #[test]
    fn markdown_keeps_users_text_as_text() {
        insta::assert_snapshot!(sample(HOSTILE).markdown());
    }

    #[test]
    fn users_text_makes_no_markup_in_html_and_no_control_sequence_in_a_terminal() {
        let (hostile, plain) = (sample(HOSTILE), sample("app`"));
        assert_eq!(hostile.html().matches(['<', '"']).count(), plain.html().matches(['<', '"']).count());
        assert_eq!(hostile.text().matches('\x1b').count(), plain.text().matches('\x1b').count());
    }
}
