//! Writing a file whole or not at all.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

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
    existing.check(path)?;
    write_and_rename(path, contents, existing).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists if path.exists() => already_exists(path),
        _ => Diagnostic::error(format!("cannot write {}: {error}", path.display())),
    })
}

fn write_and_rename(path: &Path, contents: &[u8], existing: Existing) -> io::Result<()> {
    // Renaming would put a plain file in the place of a pipe or of /dev/null.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return std::fs::write(path, contents);
    }
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // Unlike tempfile's own, a file made this way gets the user's usual permissions.
    let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    file.write_all(contents)?;
    match existing {
        Existing::Refuse => file.persist_noclobber(path)?,
        Existing::Replace => file.persist(path)?,
    };
    Ok(())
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
