//! All that reading asks of the file system. Without the feature `host`, no_disk.rs takes this file's place.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ledger;

pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    ledger::note_input(path);
    Ok(Box::new(File::open(path)?))
}

pub(crate) fn standard_input() -> io::Result<Box<dyn Read + Send>> {
    ledger::note_input(Path::new("/dev/stdin"));
    Ok(Box::new(io::stdin()))
}

/// A folder's entries, in no order.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

pub(crate) fn exists(path: &Path) -> bool {
    path.exists()
}

pub(crate) fn is_folder(path: &Path) -> bool {
    path.is_dir()
}

/// The one name that all paths to a file share.
pub(crate) fn canonical(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

/// A path that leads to the same place from any folder.
pub(crate) fn absolute(path: &Path) -> Option<PathBuf> {
    std::path::absolute(path).ok()
}
