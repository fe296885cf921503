//! Finds every process that the program started, whatever group or session it moved to.
//!
//! The program stays in our process group, so that the terminal treats it as it would without us.
//! That rules out signalling a group.

use libc::pid_t;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// The processes that the program has started, however far down.
pub struct Descendants {
    /// Children that we had before the program: a shell's `2> >(tee log)` leaves one.
    strangers: Vec<pid_t>,
}

impl Descendants {
    /// From now on, orphans among our descendants become our children.
    pub fn adopt() -> Self {
        // SAFETY: it only sets a flag of this process.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) };
        Self {
            strangers: children_by_parent(&mut BTreeMap::new())
                .remove(&our_pid())
                .unwrap_or_default(),
        }
    }

    pub fn list(&self) -> Vec<pid_t> {
        self.follower()()
    }

    /// Lists them again and again, and reads the parent of each process only once.
    pub fn follower(&self) -> impl FnMut() -> Vec<pid_t> + Send + use<> {
        let (strangers, mut parents) = (self.strangers.clone(), BTreeMap::new());
        move || {
            let mut children = children_by_parent(&mut parents);
            let mut found = children.remove(&our_pid()).unwrap_or_default();
            found.retain(|pid| !strangers.contains(pid));
            let mut visited = 0;
            while let Some(pid) = found.get(visited) {
                found.extend(children.remove(pid).unwrap_or_default());
                visited += 1;
            }
            found
        }
    }
}

fn our_pid() -> pid_t {
    std::process::id() as pid_t
}

/// `parents` is what the last call found. An orphan is asked for its new one.
fn children_by_parent(parents: &mut BTreeMap<pid_t, pid_t>) -> BTreeMap<pid_t, Vec<pid_t>> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let pids: BTreeSet<pid_t> = pids.collect();
    parents.retain(|pid, parent| pids.contains(pid) && (*parent == 0 || pids.contains(parent)));
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for pid in pids {
        if let Some(parent) = parents.get(&pid).copied().or_else(|| parent_of(pid)) {
            parents.insert(pid, parent);
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// The file reads `pid (name) state parent …`, and the name may hold any byte.
fn parent_of(pid: pid_t) -> Option<pid_t> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    fields.split_whitespace().nth(1)?.parse().ok()
}
