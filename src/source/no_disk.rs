//! Stands in for disk.rs without the feature `host`: no file exists, so only text and built-in scenarios can be read.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

fn refused<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this build of throttlesim reads no files"))
}

pub(crate) fn open(_: &Path) -> io::Result<Box<dyn Read + Send>> {
    refused()
}

pub(crate) fn standard_input() -> io::Result<Box<dyn Read + Send>> {
    refused()
}

pub(crate) fn list(_: &Path) -> io::Result<Vec<PathBuf>> {
    refused()
}

pub(crate) fn exists(_: &Path) -> bool {
    false
}

pub(crate) fn is_folder(_: &Path) -> bool {
    false
}

pub(crate) fn canonical(_: &Path) -> Option<PathBuf> {
    None
}

pub(crate) fn absolute(_: &Path) -> Option<PathBuf> {
    None
}
