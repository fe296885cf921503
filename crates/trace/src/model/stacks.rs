//! Call stacks, the user's own line in each, and the source around those lines.

use super::renumber::{Renumber, Renumbering};
use super::{NameId, StackId, Table};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// One function in a stack, native or Python, and the line that it is at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Demangled, or an address when there is no symbol.
    pub function: NameId,
    pub file: Option<NameId>,
    /// From 1, or 0 when unknown.
    pub line: u32,
    /// The executable or library. Python frames have none.
    pub module: Option<NameId>,
    pub is_python: bool,
    /// It is not of CUDA, a library or a framework.
    pub is_user: bool,
}

renumber!(Frame: function, file, module);

#[derive(Debug, Clone, Copy)]
struct Node {
    frame: Frame,
    caller: Option<StackId>,
    innermost_user: Option<StackId>,
}

/// A tree of frames, in which a stack is the path from a node to the root. Python and
/// native frames may alternate along it.
#[derive(Debug, Clone, Default)]
pub struct Stacks {
    nodes: Table<StackId, Node>,
    ids: FxHashMap<(Option<StackId>, Frame), StackId>,
    sources: FxHashMap<NameId, BTreeMap<u32, String>>,
}

impl Stacks {
    /// The stack in which `caller` calls `frame`.
    pub fn push(&mut self, caller: Option<StackId>, frame: Frame) -> StackId {
        *self.ids.entry((caller, frame)).or_insert_with(|| {
            let inherited = caller.and_then(|caller| self.nodes[caller].innermost_user);
            let innermost_user = if frame.is_user {
                Some(self.nodes.next_key())
            } else {
                inherited
            };
            self.nodes.push_and_get_key(Node {
                frame,
                caller,
                innermost_user,
            })
        })
    }

    /// The innermost frame, and the stack that called it.
    pub(crate) fn split(&self, stack: StackId) -> (Frame, Option<StackId>) {
        (self.nodes[stack].frame, self.nodes[stack].caller)
    }

    /// Innermost first.
    pub fn frames(&self, stack: Option<StackId>) -> impl Iterator<Item = &Frame> {
        self.callers(stack).map(|(_, frame)| frame)
    }

    /// Like [`Self::frames`], each with the stack that ends in it.
    pub fn callers(&self, stack: Option<StackId>) -> impl Iterator<Item = (StackId, &Frame)> {
        let ids = std::iter::successors(stack, |&id| self.nodes[id].caller);
        ids.map(|id| (id, &self.nodes[id].frame))
    }

    /// The innermost frame of the user's own code.
    pub fn site(&self, stack: Option<StackId>) -> Option<&Frame> {
        Some(&self.nodes[self.nodes[stack?].innermost_user?].frame)
    }

    pub fn add_source_line(&mut self, file: NameId, line: u32, text: String) {
        self.sources.entry(file).or_default().insert(line, text);
    }

    /// Only lines near the user's frames are kept.
    pub fn source_line(&self, file: NameId, line: u32) -> Option<&str> {
        self.sources.get(&file)?.get(&line).map(String::as_str)
    }

    /// Takes in another trace's stacks and source lines, and gives the ids that its stacks get.
    pub(crate) fn add_all(
        &mut self,
        other: &Self,
        change: &Renumbering,
    ) -> Table<StackId, StackId> {
        for (mut file, lines) in other.sources.clone() {
            file.renumber(change);
            self.sources.entry(file).or_default().extend(lines);
        }
        let mut ids = Table::new();
        for &Node {
            mut frame, caller, ..
        } in &other.nodes
        {
            frame.renumber(change);
            ids.push(self.push(caller.map(|caller| ids[caller]), frame));
        }
        ids
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }
}
