//! Writing a file whole or not at all.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::ledger::{self, Stage};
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

    /// Fails if writing to `path` would be refused, so that a command can stop before its work. Call it once for each
    /// output: a second call stands for a second output to the same file.
    pub fn check(self, path: &Path) -> Result<()> {
        self.claim(path, Stage::Planned)
    }

    fn claim(self, path: &Path, stage: Stage) -> Result<()> {
        let refuse =
            |path: &Path, problem, help| Err(Diagnostic::error(format!("{} {problem}", path.display())).help(help));
        let nearest_folder = path.ancestors().skip(1).find(|folder| folder.exists());
        if path == Path::new("-") {
            refuse(path, "is not a file's name", "standard output holds the result; name a file or a pipe")
        } else if path.is_dir() {
            refuse(path, "is a folder", "name a file in it")
        } else if let Some(file) = nearest_folder.filter(|folder| !folder.is_dir()) {
            refuse(file, "is not a folder", "choose another path")
        } else {
            ledger::claim_output(path, stage)?;
            let target = ledger::resolve(path);
            let is_in_the_way = (path.is_symlink() || target.exists()) && !is_stream(&target);
            if self == Self::Refuse && is_in_the_way { Err(already_exists(path)) } else { Ok(()) }
        }
    }
}

/// Writes all the files or, if one is in the way or the disk fills up, none. It creates their folders if need be.
pub fn write_together(
    files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>,
    existing: Existing,
) -> Result<()> {
    let write = |path: &Path, contents: &[u8]| Draft::write_whole(path, existing, |out| out.write_all(contents));
    let written: Vec<_> =
        files.into_iter().map(|(path, contents)| write(path.as_ref(), contents.as_ref())).collect::<Result<_>>()?;
    written.into_iter().try_for_each(Written::publish)
}

/// A file that is being written, under a temporary name beside its own. Dropped, it leaves no file behind.
pub struct Draft {
    file: BufWriter<UntilClosed>,
    destination: Written,
}

/// A complete file that has yet to take its name. Dropped, it leaves no file behind.
#[must_use]
pub struct Written {
    temporary: Option<TempPath>,
    path: PathBuf,
    existing: Existing,
}

impl Draft {
    pub fn new(path: &Path, existing: Existing) -> Result<Self> {
        existing.claim(path, Stage::Written)?;
        // A link stays, and the file that it leads to is replaced.
        let target = ledger::resolve(path);
        let (file, temporary) = open(&target).map_err(|error| cannot_write(path, error))?;
        let file = BufWriter::with_capacity(1 << 16, UntilClosed(file));
        Ok(Self { file, destination: Written { temporary, path: target, existing } })
    }

    /// For contents that are too large to hold, and are written in one go.
    pub fn write_whole(
        path: &Path,
        existing: Existing,
        write: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<Written> {
        let mut draft = Self::new(path, existing)?;
        write(&mut draft).map_err(|error| cannot_write(path, error))?;
        draft.finish()
    }

    pub fn finish(mut self) -> Result<Written> {
        self.file.flush().map_err(|error| cannot_write(&self.destination.path, error))?;
        Ok(self.destination)
    }
}

impl Written {
    pub fn publish(self) -> Result<()> {
        let Self { temporary, path, existing } = self;
        let renamed = temporary.map_or(Ok(()), |temporary| match existing {
            Existing::Refuse => temporary.persist_noclobber(&path),
            Existing::Replace => temporary.persist(&path),
        });
        renamed.map_err(|failure| cannot_write(&path, failure.error))
    }
}

/// Drops what is written to a pipe whose reader has gone.
struct UntilClosed(File);

impl Write for UntilClosed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(bytes.len()) } else { Err(error) })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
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

/// Whether a resolved path is a pipe, a terminal or a descriptor. Those are added to, so nothing in them is lost.
fn is_stream(target: &Path) -> bool {
    #[cfg(unix)]
    use std::os::unix::fs::FileTypeExt;
    ledger::is_descriptor(target)
        || target.metadata().map(|found| found.file_type()).is_ok_and(|kind| {
            cfg_select! {
                unix => kind.is_fifo() || kind.is_char_device(),
                _ => !kind.is_file() && !kind.is_dir(),
            }
        })
}

fn open(target: &Path) -> io::Result<(File, Option<TempPath>)> {
    let old = target.metadata().ok();
    // Renaming would put a plain file in the place of a pipe or of /dev/null.
    if is_stream(target) || old.as_ref().is_some_and(|old| !old.is_file()) {
        // Opened anew, standard output's file would have two positions, and the result would overwrite this output.
        let file = ledger::standard_stream(target).map_or_else(|| File::options().append(true).open(target), Ok)?;
        return Ok((file, None));
    }
    let folder = target.parent().unwrap_or(target);
    std::fs::create_dir_all(folder)?;
    let draft = match old {
        // tempfile's own file starts private, so it is never more open than the file that it replaces.
        Some(old) => {
            tempfile::NamedTempFile::new_in(folder).and_then(|draft| inherit(draft.as_file(), &old).map(|()| draft))
        }
        // A file made this way gets the user's usual permissions.
        None => tempfile::Builder::new().make_in(folder, |path| File::create_new(path)),
    };
    let (file, temporary) = draft?.into_parts();
    Ok((file, Some(temporary)))
}

/// Gives a new file the mode of the one that it replaces, and its group and owner as far as the user may.
fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, None, Some(old.gid()));
        let _ = fchown(file, Some(old.uid()), None);
    }
    file.set_permissions(old.permissions())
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
        write_together([(&path, b"first")], Existing::Refuse).unwrap();
        assert!(write_together([(&path, b"second")], Existing::Refuse).is_err());
        assert_eq!(std::fs::read(&path).unwrap(), b"first");
        write_together([(&path, b"third")], Existing::Replace).unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"third");
        assert_eq!(std::fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }

    #[test]
    fn files_are_written_all_or_none() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
        std::fs::write(&second, "mine").unwrap();
        for (blocked, cause) in [(second.clone(), "exists"), (second.join("x"), "not a folder"), ("-".into(), "name")] {
            let problem = write_together([(&first, "new"), (&blocked, "new")], Existing::Refuse).unwrap_err();
            assert!(problem.message.contains(cause), "{problem}");
            assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_link_survives_the_replacement_of_its_file() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        std::fs::write(&file, "old").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write_together([(&link, "new")], Existing::Replace).unwrap();
        assert!(link.is_symlink() && std::fs::read(&file).unwrap() == b"new");
    }
}
