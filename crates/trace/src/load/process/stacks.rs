//! Turns the addresses of a process's stacks into frames.

use super::id_map::IdMap;
use crate::load::symbols::{ModuleSymbols, Symbols};
use crate::names::{file_name, is_host_stub, is_user_native, is_user_python};
use crate::*;
use rustc_hash::FxHashMap;

struct Module<'a> {
    path: NameId,
    symbols: Option<&'a ModuleSymbols>,
    /// For each address, its frames, outermost first.
    frames: FxHashMap<u64, Vec<Frame>>,
}

/// The modules and stacks that one process has defined.
pub struct StackLoader<'a> {
    symbols: &'a Symbols,
    modules: IdMap<Module<'a>>,
    stacks: IdMap<StackId>,
    user_python: FxHashMap<NameId, bool>,
    host_stubs: FxHashMap<(NameId, NameId), bool>,
}

impl<'a> StackLoader<'a> {
    pub fn new(symbols: &'a Symbols) -> Self {
        Self {
            symbols,
            modules: IdMap::default(),
            stacks: IdMap::default(),
            user_python: FxHashMap::default(),
            host_stubs: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<StackId> {
        self.stacks.get(id).copied()
    }

    pub fn add_module(&mut self, trace: &mut Trace, id: u32, path: &str, build_id: Vec<u8>) {
        let module = Module {
            path: trace.names.intern_ref(path),
            symbols: self.symbols.of_module(path, build_id),
            frames: FxHashMap::default(),
        };
        self.modules.insert(id, module);
    }

    pub fn add_python(
        &mut self,
        trace: &mut Trace,
        id: u32,
        caller: u32,
        function: NameId,
        file: Option<NameId>,
        line: u32,
    ) {
        let is_user = file.is_some_and(|file| {
            let known = self.user_python.entry(file);
            *known.or_insert_with(|| is_user_python(trace.name(file)))
        });
        let frame = Frame {
            function,
            file,
            line,
            module: None,
            is_python: true,
            is_user,
        };
        self.stacks
            .insert(id, trace.stacks.push(self.get(caller), frame));
    }

    pub fn add_native(
        &mut self,
        trace: &mut Trace,
        id: u32,
        caller: u32,
        module: u32,
        address: u64,
    ) {
        let frames = match self.modules.get_mut(module) {
            Some(module) => module.frames_at(trace, address).to_vec(),
            None => vec![unnamed(trace, None, address)],
        };
        let caller = self.get(caller);
        let push = |caller, frame| Some(self.push(trace, caller, frame));
        if let Some(stack) = frames.into_iter().fold(caller, push) {
            self.stacks.insert(id, stack);
        }
    }

    /// Only its callee shows that a frame is a kernel's host stub, and so not the user's.
    fn push(&mut self, trace: &mut Trace, mut caller: Option<StackId>, frame: Frame) -> StackId {
        if let Some(stack) = caller
            && let (mut outer, its_caller) = trace.stacks.split(stack)
            && outer.is_user
            && !frame.is_user
            && *(self.host_stubs.entry((outer.function, frame.function))).or_insert_with(|| {
                is_host_stub(trace.name(outer.function), trace.name(frame.function))
            })
        {
            outer.is_user = false;
            caller = Some(trace.stacks.push(its_caller, outer));
        }
        trace.stacks.push(caller, frame)
    }
}

impl Module<'_> {
    fn frames_at(&mut self, trace: &mut Trace, address: u64) -> &[Frame] {
        self.frames.entry(address).or_insert_with(|| {
            let symbols = self.symbols.and_then(|symbols| symbols.get(&address));
            let Some(symbols) = symbols.filter(|symbols| !symbols.is_empty()) else {
                return vec![unnamed(trace, Some(self.path), address)];
            };
            let frame = |symbol: &streamscope_format::Symbol| Frame {
                function: match symbol.function.as_str() {
                    "" => unnamed(trace, Some(self.path), address).function,
                    function => trace.names.intern_ref(function),
                },
                file: (!symbol.file.is_empty()).then(|| trace.names.intern_ref(&symbol.file)),
                line: symbol.line,
                module: Some(self.path),
                is_python: false,
                is_user: is_user_native(trace.name(self.path), &symbol.function, &symbol.file),
            };
            symbols.iter().rev().map(frame).collect()
        })
    }
}

fn unnamed(trace: &mut Trace, module: Option<NameId>, address: u64) -> Frame {
    let function = match module {
        Some(path) => format!("{:.255}+{address:#x}", file_name(trace.name(path))),
        None => format!("{address:#x}"),
    };
    Frame {
        function: trace.names.intern(function.into()),
        file: None,
        line: 0,
        module,
        is_python: false,
        is_user: false,
    }
}
