//! What writing an output may do to the files that are already there.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::project;

const SCENARIO: &str = r#"
duration = "2s"
[apiserver]
manifests = ["d/apf.yaml"]
[workload.app.task.get]
arrival = { trace = "trace.csv" }
steps = [{ api = "get pods" }]
"#;

/// A folder with one input of each kind.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.path("d")).unwrap();
        fs::copy(project("tests/data/explain/my-app.yaml"), folder.path("d/apf.yaml")).unwrap();
        fs::write(folder.path("base.toml"), SCENARIO).unwrap();
        fs::write(folder.path("s.toml"), "extends = 'base.toml'").unwrap();
        fs::write(folder.path("trace.csv"), "at_ms\n100\n200\n").unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a shell's line in it, with the program as `$T`. Returns the exit status and standard error.
    fn shell(&self, line: &str) -> (i32, String) {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).env("T", env!("CARGO_BIN_EXE_throttlesim")).current_dir(self.0.path());
        let output = shell.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn succeed(&self, line: &str) {
        let (status, errors) = self.shell(line);
        assert_eq!(status, 0, "{line}: {errors}");
    }

    /// The line fails for this reason, and changes no file.
    #[track_caller]
    fn assert_refused(&self, line: &str, reason: &str) {
        let before = contents(self.0.path());
        let (status, errors) = self.shell(line);
        assert!(status == 2 && errors.contains(reason), "{line}: {status} {errors}");
        assert!(contents(self.0.path()) == before, "{line} changed a file");
    }
}

/// Every plain file under a folder.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.is_symlink());
    let files =
        |path: PathBuf| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() };
    paths.flat_map(files).collect()
}

#[test]
fn no_command_overwrites_an_input() {
    let folder = Folder::new();
    let recorded = project("tests/data/recorded/apiserver/what-if-a");
    folder.succeed(&format!(
        "ln -s s.toml soft && ln s.toml hard && ln -s d linked && mkdir log scrape && cp d/apf.yaml extra.yaml && \
         cp '{0}/audit.log.gz' log/scenario.toml && cp '{0}/metrics-before.txt.gz' before && \
         cp '{0}/metrics-after.txt.gz' scrape/scenario.toml && $T sweep s.toml --vary seed=1,2 -o jsonl > part",
        recorded.display()
    ));
    for command in [
        "run s.toml --report s.toml",
        "run s.toml --requests base.toml",
        "run s.toml --metrics trace.csv",
        "run s.toml --report d/apf.yaml",
        "run s.toml --report soft",
        "run soft --report s.toml",
        "run s.toml --report hard",
        "run s.toml --report linked/apf.yaml",
        "run s.toml --report new/../s.toml",
        "run s.toml --report \"$PWD/./s.toml\"",
        "run s.toml --requests /dev/stdout >> s.toml",
        "run s.toml -f - --report extra.yaml < extra.yaml",
        "compare s.toml -f extra.yaml --report extra.yaml",
        "tune s.toml --report trace.csv",
        "sweep s.toml --vary seed=1,2 --report base.toml",
        "sweep --merge part --report part",
        "import -f d/apf.yaml --out d",
        "import -f d --out linked",
        "import --audit log/scenario.toml --out log",
        "import --metrics before scrape/scenario.toml --out scrape",
    ] {
        folder.assert_refused(&format!("$T {command} --force"), "is an input");
    }
}

#[test]
fn two_outputs_never_share_a_file() {
    let folder = Folder::new();
    folder.succeed("ln -s out dangling && echo mine > one && ln one two");
    for flags in [
        "--report out --requests ./out",
        "--report dangling --metrics out",
        "--metrics one --requests two",
        "--dumps d --requests d/dump_queues.txt",
        "--requests one >> one",
        "--metrics /dev/stdout --requests /dev/fd/1",
    ] {
        folder.assert_refused(&format!("$T run s.toml --force {flags}"), "the same file");
    }
    folder.assert_refused("$T run s.toml --force --plots p --report p/breakdown.svg", "the same file");
    folder.succeed("$T run s.toml --metrics /dev/null --requests /dev/null");
}

#[test]
fn a_replaced_file_keeps_its_mode() {
    let folder = Folder::new();
    folder.succeed("touch private open && chmod 600 private && chmod 666 open && ln -s open link");
    folder.succeed("umask 022 && $T run s.toml --force --report private --requests link --metrics new");
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["private", "open", "new"].map(mode), [0o600, 0o666, 0o644]);
    assert!(folder.read("open").starts_with("at_ms,"));
}

#[test]
fn a_descriptor_is_added_to() {
    let folder = Folder::new();
    for redirection in ["/dev/stdout >> log", "/dev/stdout --force >> log", "/dev/stderr 2>> log", "/dev/fd/3 3>> log"]
    {
        folder.succeed(&format!("echo earlier > log && $T run s.toml --requests {redirection}"));
        assert!(folder.read("log").starts_with("earlier\nat_ms,"), "{redirection}: {}", folder.read("log"));
    }
    folder.succeed("$T run s.toml --requests rows > result && $T run s.toml --requests /dev/stdout > both");
    assert_eq!(folder.read("both"), folder.read("rows") + &folder.read("result"));
}

#[test]
fn a_folder_holds_the_plots_of_one_run_and_all_of_the_users_files() {
    let folder = Folder::new();
    let names = |name: &str| -> Vec<_> {
        contents(&folder.path(name)).keys().map(|path| path.file_name().unwrap().to_owned()).collect()
    };
    let busy = "--set 'workload.app.task.get.steps=[{cpu=\"1ms\"}]' --set workload.app.cpu.limit=5m";
    folder.succeed(&format!("$T run s.toml --plots fresh && $T run s.toml {busy} --plots p"));
    assert!(folder.path("p/cpu-app.svg").exists() && !folder.path("fresh/cpu-app.svg").exists());
    folder
        .succeed("cp -r p edited && echo '<!-- mine -->' >> edited/cpu-app.svg && mkdir lone && cp p/cpu-app.svg lone");
    folder.assert_refused("$T run s.toml --plots lone", "the plots of another run");

    folder.succeed("for d in p fresh; do cp p/cpu-app.svg $d/kept.svg && echo '<svg/>' > $d/mine.svg; done");
    folder.succeed("$T run s.toml --plots p --force && $T run s.toml --plots edited --force");
    assert_eq!(names("p"), names("fresh"));
    assert!(folder.read("edited/cpu-app.svg").ends_with("<!-- mine -->\n"));
}
