//! A folder of plots, which holds those of one run only.
//!
//! Each plot ends with a digest of its file's name and contents. So a plot that is still as throttlesim wrote it can be told
//! from a user's own file, and from a plot that the user has renamed or edited.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::report::Plot;
use crate::source::{Diagnostic, Existing, Result, files_in, free_name};

const SIGNATURE: &str = "<!-- throttlesim plot ";

/// Fails if the folder cannot take a new run's plots.
pub(super) fn check(folder: &Path, existing: Existing) -> Result<()> {
    if let Some(file) = folder.ancestors().find(|path| path.exists()).filter(|path| !path.is_dir()) {
        return Err(Diagnostic::error(format!("{} is not a folder", file.display())).help("choose another path"));
    }
    if existing == Existing::Refuse && !own_plots(folder)?.is_empty() {
        return Err(Diagnostic::error(format!("{} already holds the plots of another run", folder.display()))
            .help("choose another folder, or pass --force to replace them"));
    }
    Ok(())
}

/// The path and the text of each plot's file.
pub(super) fn files<'a>(folder: &Path, plots: impl Iterator<Item = &'a Plot>) -> Vec<(PathBuf, String)> {
    let mut taken = BTreeSet::new();
    let file = |plot: &Plot| {
        let path = folder.join(file_name(&plot.name, &mut taken));
        let text = signed(&path, &plot.svg);
        (path, text)
    };
    plots.map(file).collect()
}

/// Deletes the plots of earlier runs that none of the `written` files has replaced.
pub(super) fn remove_earlier(folder: &Path, written: &[(PathBuf, String)]) -> Result<()> {
    let mut earlier = own_plots(folder)?.into_iter().filter(|plot| written.iter().all(|(path, _)| path != plot));
    earlier.try_for_each(|plot| {
        std::fs::remove_file(&plot)
            .map_err(|error| Diagnostic::error(format!("cannot remove the earlier plot {}: {error}", plot.display())))
    })
}

fn own_plots(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_own = |path: &PathBuf| {
        // A link is the user's, and reading a pipe would never end.
        let is_plain = path.symlink_metadata().is_ok_and(|found| found.is_file());
        is_plain
            && std::fs::read_to_string(path)
                .is_ok_and(|text| text.rsplit_once(SIGNATURE).is_some_and(|(svg, _)| signed(path, svg) == text))
    };
    let files = if folder.is_dir() { files_in(folder, &["svg"])? } else { Vec::new() };
    Ok(files.into_iter().filter(is_own).collect())
}

fn signed(path: &Path, svg: &str) -> String {
    let name = path.file_name().unwrap_or_default();
    let digest = Sha256::new().chain_update(name.as_encoded_bytes()).chain_update(svg).finalize();
    format!("{svg}{SIGNATURE}{:016x} -->\n", u64::from_be_bytes(std::array::from_fn(|i| digest[i])))
}

/// A plot's name may hold a user's, so it is cut down to what is safe and distinct on any file system.
fn file_name(name: &str, taken: &mut BTreeSet<String>) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = name.chars().take(100).map(safe).collect();
    free_name(&stem, |name| taken.insert(name.into())) + ".svg"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plots_stay_in_their_folder_and_apart() {
        let mut taken = BTreeSet::new();
        let names = ["cpu-../a", "cpu-App", "cpu-app"].map(|name| file_name(name, &mut taken));
        assert_eq!(names, ["cpu----a.svg", "cpu-app.svg", "cpu-app-2.svg"]);
    }
}
