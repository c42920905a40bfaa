//! plots/, which the docs show. `UPDATE=1 cargo test plots` regenerates it.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{assert_fresh, project, throttlesim};

/// A folder under plots/, the command that draws it, and the plots to keep.
const GALLERY: &[(&str, &str, &[&str])] = &[
    ("list-flood", "run list-flood", &["breakdown", "latency", "seats"]),
    ("list-flood-isolated", "run list-flood-isolated", &["breakdown"]),
    ("gomaxprocs-node", "run gomaxprocs-node", &["cpu-app", "distribution"]),
    ("gomaxprocs-limit", "run gomaxprocs-limit", &["cpu-app"]),
    ("lesson-shares", "run lessons/shares", &["seats"]),
    ("lesson-qps", "run lessons/qps", &["seats"]),
    ("lesson-borrowing", "run lessons/borrowing", &["seats"]),
    ("lesson-sharding", "run lessons/sharding", &["flows-global-default"]),
    ("lesson-wide-lists", "run lessons/wide-lists", &["seats"]),
    ("lesson-queue-or-reject", "run lessons/queue-or-reject", &["distribution"]),
    ("lesson-green-sli", "run lessons/green-sli", &["latency"]),
    ("lesson-idle-pod", "run lessons/idle-pod", &["cpu-app"]),
];

/// Another platform's maths library may round a draw differently, and so move a pixel.
#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "drawn on x86-64 Linux")]
fn the_plots_are_what_their_commands_draw_now() {
    let mut listed = BTreeSet::new();
    for (folder, command, names) in GALLERY {
        let drawn = tempfile::tempdir().unwrap();
        let (status, _, problems) = throttlesim(command.split(' ').chain(["--plots", drawn.path().to_str().unwrap()]));
        assert_eq!(status, 0, "{command}: {problems}");
        for name in *names {
            let svg = fs::read_to_string(drawn.path().join(format!("{name}.svg")));
            let path = format!("plots/{folder}/{name}.svg");
            assert_fresh(&path, &svg.unwrap_or_else(|_| panic!("`{command}` draws no {name}")));
            listed.insert(project(path));
        }
    }
    let files = fs::read_dir(project("plots")).unwrap().flat_map(|folder| fs::read_dir(folder.unwrap().path()));
    let strays: Vec<_> =
        files.flatten().map(|file| file.unwrap().path()).filter(|file| !listed.contains(file)).collect();
    assert!(strays.is_empty(), "no command draws {strays:?}");
}
