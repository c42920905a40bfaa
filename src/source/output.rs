//! Writing a file whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Diagnostic, Result};

/// What to do when an output file is already there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    Replace,
}

impl Existing {
    /// The choice that a `--force` flag makes.
    pub fn replace_if(force: bool) -> Self {
        if force { Self::Replace } else { Self::Refuse }
    }

    /// Fails if writing to `path` would be refused, so that a command can stop before its work.
    pub fn check(self, path: &Path) -> Result<()> {
        if self == Self::Refuse && path.symlink_metadata().is_ok() { Err(already_exists(path)) } else { Ok(()) }
    }
}

/// Writes a file through a temporary one beside it, creating its folder if need be.
pub fn write_atomically(path: &Path, contents: &[u8], existing: Existing) -> Result<()> {
    stream_atomically(path, existing, |out| out.write_all(contents))
}

/// The same, for contents that are too large to hold.
pub fn stream_atomically(
    path: &Path,
    existing: Existing,
    write: impl FnOnce(&mut Draft) -> io::Result<()>,
) -> Result<()> {
    let mut draft = Draft::new(path, existing)?;
    write(&mut draft).map_err(|error| cannot_write(path, error))?;
    draft.publish()
}

/// A file that is being written. Dropped before it is published, it leaves nothing behind.
pub struct Draft {
    file: BufWriter<File>,
    temporary: Option<TempPath>,
    path: PathBuf,
    existing: Existing,
}

impl Draft {
    pub fn new(path: &Path, existing: Existing) -> Result<Self> {
        existing.check(path)?;
        let (file, temporary) = open(path).map_err(|error| cannot_write(path, error))?;
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), temporary, path: path.into(), existing })
    }

    pub fn publish(self) -> Result<()> {
        let Self { mut file, temporary, path, existing } = self;
        file.flush().map_err(|error| cannot_write(&path, error))?;
        drop(file);
        let renamed = temporary.map_or(Ok(()), |temporary| match existing {
            Existing::Refuse => temporary.persist_noclobber(&path),
            Existing::Replace => temporary.persist(&path),
        });
        renamed.map_err(|failure| cannot_write(&path, failure.error))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn open(path: &Path) -> io::Result<(File, Option<TempPath>)> {
    // Renaming would put a plain file in the place of a pipe or of /dev/null.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Ok((File::create(path)?, None));
    }
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // Unlike tempfile's own, a file made this way gets the user's usual permissions.
    let (file, temporary) = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?.into_parts();
    Ok((file, Some(temporary)))
}

/// The error for a failed write to `path`.
pub fn cannot_write(path: &Path, error: io::Error) -> Diagnostic {
    match error.kind() {
        ErrorKind::AlreadyExists if path.exists() => already_exists(path),
        _ => Diagnostic::error(format!("cannot write {}: {error}", path.display())),
    }
}

fn already_exists(path: &Path) -> Diagnostic {
    Diagnostic::error(format!("{} already exists", path.display()))
        .help("choose another path, or pass --force to replace it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_replaced_only_when_asked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/out.txt");
        write_atomically(&path, b"first", Existing::Refuse).unwrap();
        assert!(write_atomically(&path, b"second", Existing::Refuse).is_err());
        assert_eq!(std::fs::read(&path).unwrap(), b"first");
        write_atomically(&path, b"third", Existing::Replace).unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"third");
        assert_eq!(std::fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }
}
