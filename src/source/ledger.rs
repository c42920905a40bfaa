//! The files that one command reads and writes, kept so that no output takes the place of an input or of another output.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Diagnostic, Result};

/// The most symbolic links that a path may lead through, as on Linux.
const MAX_LINKS: usize = 40;

static LEDGER: Mutex<Option<Ledger>> = Mutex::new(None);

#[derive(Default)]
struct Ledger {
    read: BTreeSet<Identity>,
    planned: BTreeSet<Identity>,
    written: BTreeSet<Identity>,
}

/// What all the names of one file share.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    /// Hard links share only this.
    #[cfg(unix)]
    Inode(u64, u64),
    /// A file that does not exist yet has only this.
    Path(PathBuf),
}

/// Most outputs are claimed twice: before the command's work, and when they are written.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Planned,
    Written,
}

/// Takes the rest of this process for one command. A library's caller may well rewrite a file that it read earlier.
pub fn guard_files() {
    *LEDGER.lock().unwrap_or_else(PoisonError::into_inner) = Some(Ledger::default());
}

fn with_ledger<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work)
}

pub(super) fn note_input(path: &Path) {
    with_ledger(|ledger| {
        // A pipe or a terminal holds nothing that writing to it could destroy.
        if path.is_file() {
            ledger.read.extend(identities(path));
        }
    });
}

/// Fails if the file is one of the command's inputs, or another of its outputs.
pub(super) fn claim_output(path: &Path, stage: Stage) -> Result<()> {
    let refusal = with_ledger(|ledger| {
        let names = identities(path);
        if names.iter().any(|name| ledger.read.contains(name)) {
            return Some("is an input of this command, and not even --force replaces an input");
        }
        let claimed = match stage {
            Stage::Planned => &mut ledger.planned,
            Stage::Written => &mut ledger.written,
        };
        let is_taken = names.iter().any(|name| claimed.contains(name)) || holds_the_result(path);
        claimed.extend(names);
        is_taken.then_some("is the same file as another output of this command")
    });
    refusal.flatten().map_or(Ok(()), |problem| {
        Err(Diagnostic::error(format!("{} {problem}", path.display())).help("choose another path"))
    })
}

/// Whether replacing the file would lose what the shell sends there from standard output.
fn holds_the_result(path: &Path) -> bool {
    let target = resolve(path);
    !is_descriptor(&target) && target.is_file() && standard_stream(&target).is_some()
}

/// A device such as /dev/null has none, since any number of outputs can go there.
fn identities(path: &Path) -> Vec<Identity> {
    let target = resolve(path);
    let found = target.metadata().ok();
    if found.as_ref().is_some_and(is_device) {
        return Vec::new();
    }
    found.as_ref().and_then(inode).into_iter().chain([Identity::Path(target)]).collect()
}

/// Where a path leads, once its missing folders are made. It stops at a descriptor, such as /dev/stdout leads to.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or(path.into());
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent().map(real_folder), path.file_name()) else { break };
        path = folder.join(name);
        match path.read_link() {
            Ok(target) if !is_descriptor(&path) => path = folder.join(target),
            _ => break,
        }
    }
    path
}

/// Unlike `canonicalize`, it also sees through `new/..` while there is no folder `new`.
fn real_folder(folder: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in folder.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}

/// Whether a resolved path names a file that the shell has opened for this process.
pub(super) fn is_descriptor(target: &Path) -> bool {
    Path::new("/dev/fd").canonicalize().is_ok_and(|descriptors| target.parent() == Some(&descriptors))
}

cfg_select! {
    unix => {
        use std::os::fd::AsFd;
        use std::os::unix::fs::{FileTypeExt, MetadataExt};

        fn inode(found: &Metadata) -> Option<Identity> {
            Some(Identity::Inode(found.dev(), found.ino()))
        }

        fn is_device(found: &Metadata) -> bool {
            found.file_type().is_char_device()
        }

        /// Standard output or standard error, if the path leads to the same file.
        pub(super) fn standard_stream(path: &Path) -> Option<File> {
            let wanted = inode(&path.metadata().ok()?);
            let streams = [std::io::stdout().as_fd().try_clone_to_owned(), std::io::stderr().as_fd().try_clone_to_owned()];
            let mut files = streams.into_iter().flatten().map(File::from);
            files.find(|file| file.metadata().is_ok_and(|found| inode(&found) == wanted))
        }
    }
    _ => {
        fn inode(_: &Metadata) -> Option<Identity> {
            None
        }

        fn is_device(found: &Metadata) -> bool {
            !found.is_file() && !found.is_dir()
        }

        pub(super) fn standard_stream(_: &Path) -> Option<File> {
            None
        }
    }
}
