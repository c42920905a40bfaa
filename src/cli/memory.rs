//! How much memory this process can have: what the system grants, and what its container allows.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::LazyLock;

use crate::scenario::MemoryBudget;
use crate::scenario::memory::BACKLOG_BYTES;
use crate::study;

/// Any process is taken to have this much.
const LEAST_BYTES: f64 = 50e6;
/// The address space of one thread: a stack, and an arena of the allocator.
const THREAD_BYTES: f64 = 72e6;

/// Asked once, so that the answer does not change while runs hold memory.
static GRANTED_BYTES: LazyLock<f64> = LazyLock::new(granted_bytes);
static CONTAINER_BYTES: LazyLock<f64> = LazyLock::new(|| {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    container_bytes(&groups, Path::new("/sys/fs/cgroup"))
});

/// The budget of one run that has the process to itself.
pub(super) fn budget() -> MemoryBudget {
    budget_beside(0.0)
}

/// Chooses the number of threads, and the budget that their runs share. It must come before any parallel work.
pub(super) fn share_among_threads() {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|threads| threads.parse().ok());
    let threads = asked.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let threads_bytes = threads as f64 * THREAD_BYTES;
    if *GRANTED_BYTES >= 2.0 * BACKLOG_BYTES + threads_bytes {
        study::limit_memory(budget_beside(threads_bytes));
    } else {
        // Two runs could never go side by side. This fails only if the threads have already started.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(1).build_global();
        study::limit_memory(budget());
    }
}

/// Address space that is only reserved does not count against a container's limit.
fn budget_beside(reserved_bytes: f64) -> MemoryBudget {
    MemoryBudget::of_bytes((*GRANTED_BYTES - reserved_bytes).min(*CONTAINER_BYTES).max(LEAST_BYTES))
}

/// The largest allocation that succeeds, to within 5%. It touches no page, so it sees `ulimit -v` but no cgroup.
fn granted_bytes() -> f64 {
    let is_granted = |bytes: &f64| black_box(&mut Vec::<u8>::new()).try_reserve_exact(*bytes as usize).is_ok();
    let falling = std::iter::successors(Some(256e9), |bytes| Some(bytes * 0.95));
    falling.take_while(|&bytes| bytes > LEAST_BYTES).find(is_granted).unwrap_or(LEAST_BYTES)
}

/// The lowest memory limit of the process's cgroup and those above it. `groups` is the text of /proc/self/cgroup.
fn container_bytes(groups: &str, mount: &Path) -> f64 {
    let limit_files = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
        ("", group) => Some((mount.to_owned(), group, "memory.max")),
        ("memory", group) => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let paths = limit_files.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(file))
    });
    paths.filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok()).fold(f64::INFINITY, f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_either_version_of_cgroups() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pods/a/app/memory.max", "max\n"),
            ("pods/a/memory.max", "1000\n"),
            ("pods/memory.max", "5000\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        let groups = ["0::/pods/a/app", "0::/pods/b", "5:cpu:/pods/a\n4:memory:/docker/1\n0::/", "0::/", ""];
        let limits = groups.map(|groups| container_bytes(groups, mount.path()));
        assert_eq!(limits, [1000.0, 5000.0, 3000.0, f64::INFINITY, f64::INFINITY]);
    }
}
