//! The commands in README.md and under docs/ work, and print what is shown. Each page runs in a folder of its own.
//!
//! - In an `sh` block, a line with a `throttlesim` command must exit with status 0, or as `# exits 1` says.
//! - In a `console` block it follows `$ `, and the lines below it, if any, are its output. `...` skips lines, up to the
//!   next that starts with the same word as the one shown. `UPDATE=1` rewrites the output.
//! - A `toml` block whose first line is `# NAME.toml` is saved under that name, for the page's commands to read.
//! - `serve`, a command that reads from another program, and one that names a user's own file, `my-…`, are only parsed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;

use crate::support::{assert_unchanged_by, project};

fn all_pages() -> Vec<PathBuf> {
    [pages(&project("docs")), vec![project("README.md")]].concat()
}

/// The Markdown files under a folder.
fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let pages = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// A command as it is written, with the output that is shown below it.
struct Example<'a> {
    text: String,
    shown: Vec<&'a str>,
}

fn examples(page: &str) -> Vec<Example<'_>> {
    let (mut examples, mut language) = (Vec::<Example>::new(), None);
    for line in page.lines() {
        if let Some(name) = line.trim_start().strip_prefix("```") {
            language = language.xor(Some(name));
            continue;
        }
        match (language, examples.last_mut()) {
            (Some("sh" | "console"), Some(last)) if last.text.ends_with('\\') => last.text += &format!("\n{line}"),
            (Some("console"), Some(last)) if !line.starts_with("$ ") => last.shown.push(line),
            (Some("sh" | "console"), _) => examples.push(Example { text: line.into(), shown: Vec::new() }),
            _ => {}
        }
    }
    examples
}

impl Example<'_> {
    /// Returns its output, if it could be run.
    fn run(&self, folder: &Path) -> Result<Option<String>, String> {
        let line = self.text.trim_start_matches(['$', ' ']).replace("\\\n", " ");
        let (line, comment) = line.split_once(" # ").unwrap_or((&line, ""));
        // Other programs in a pipe are left out, since they may be missing or may reach a cluster.
        let stages: Vec<_> = line.split(" | ").map(str::trim).filter(|it| it.starts_with("throttlesim ")).collect();
        let words: Vec<_> = line.split_whitespace().collect();
        let lacks_file = |pair: &[&str]| pair[0] != ">" && pair[1].starts_with("my-") && !folder.join(pair[1]).exists();
        let runs = line.starts_with("throttlesim ") && words[1] != "serve" && !words.windows(2).any(lacks_file);
        let (script, expected) = match stages[..] {
            [] => return Ok(None),
            _ if runs => (stages.join(" | "), comment.split_once("exits ").map_or("0", |(_, status)| &status[..1])),
            [.., last] => (format!("{} --help", last.split(" > ").next().unwrap()), "0"),
        };
        let mut shell = Command::new("/bin/sh");
        let programs = Path::new(env!("CARGO_BIN_EXE_throttlesim")).parent().unwrap();
        let output =
            shell.args(["-c", &script]).env_clear().env("PATH", programs).current_dir(folder).output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        if output.status.code() != expected.parse().ok() {
            return Err(format!("`{script}` ended with {}:\n{text:.600}", output.status));
        }
        Ok(runs.then_some(text))
    }

    /// The lines of `output` that stand where those shown do.
    fn excerpt<'a>(&self, output: &'a str) -> Vec<&'a str> {
        let (mut lines, mut excerpt) = (output.lines(), Vec::new());
        if !self.shown.contains(&"...") {
            return lines.collect();
        }
        for shown in &self.shown {
            let skips = excerpt.last() == Some(&"...");
            let wanted = |line: &&str| !skips || line.split(' ').next() == shown.split(' ').next();
            excerpt.push(if *shown == "..." {
                "..."
            } else {
                lines.find(wanted).unwrap_or_else(|| panic!("`{}` prints no {shown}", self.text))
            });
        }
        excerpt
    }

    fn with_output(&self, lines: &[&str]) -> String {
        format!("{}\n{}\n", self.text, lines.join("\n"))
    }
}

/// The name and the text of each file that a page tells its reader to save.
fn files_to_save(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let blocks = page.split("```toml\n# ").skip(1).filter_map(|rest| rest.split("```").next()?.split_once('\n'));
    blocks.filter(|(name, _)| name.ends_with(".toml"))
}

/// Returns a result for each command: whether it was run, or why it failed.
pub fn check(path: &Path) -> Vec<Result<bool, String>> {
    let (page, folder) = (fs::read_to_string(path).unwrap(), tempfile::tempdir().unwrap());
    ["scenarios", "tests"].iter().for_each(|name| symlink(project(name), folder.path().join(name)).unwrap());
    files_to_save(&page).for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let check = |example: &Example| {
        let output = example.run(folder.path()).map_err(|problem| format!("{}: {problem}", path.display()))?;
        if let Some(output) = output.as_ref().filter(|_| !example.shown.is_empty()) {
            let [old, new] = [&example.shown, &example.excerpt(output)].map(|lines| example.with_output(lines));
            assert_unchanged_by(path.to_str().unwrap(), |page| page.replacen(&old, &new, 1));
        }
        Ok(output.is_some())
    };
    examples(&page).iter().map(check).collect()
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "the output is from x86-64 Linux")]
fn the_commands_in_the_docs_do_what_they_show() {
    let results: Vec<_> = all_pages().par_iter().flat_map(|path| check(path)).collect();
    let problems: Vec<_> = results.iter().cloned().filter_map(Result::err).collect();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
    assert!(results.iter().filter(|&ran| ran == &Ok(true)).count() >= 20, "hardly a command was found");
}

/// What follows `#` in a link to each heading of a page.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let anchor =
        |heading: &str| heading.replace(|c: char| !c.is_alphanumeric() && !"-_ ".contains(c), "").replace(' ', "-");
    headings.map(|heading| anchor(heading).to_lowercase()).collect()
}

#[test]
fn each_link_and_picture_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for path in all_pages() {
        let page = fs::read_to_string(&path).unwrap();
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (name, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if name.is_empty() { path.clone() } else { path.with_file_name(name) };
            let has_heading = || anchors(&fs::read_to_string(&file).unwrap()).iter().any(|known| known == anchor);
            if !file.exists() || !(anchor.is_empty() || has_heading()) {
                broken.push(format!("{}: {target}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
