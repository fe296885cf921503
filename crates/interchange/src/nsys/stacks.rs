//! The tables of call chains, which have functions and modules but no lines.

use super::{Importer, Result};
use rustc_hash::FxHashMap;
use streamscope_trace::names::{file_name, is_host_stub, is_user_native};
use streamscope_trace::{Frame, NameId, StackId, Trace};

/// The profiler's own library, which wraps the calls that it traces.
const INJECTION: &str = "libToolsInjection";

/// A library's frames without a symbol have only their addresses in the process, so all are one.
fn frame(trace: &mut Trace, function: Option<&str>, module: &str) -> Frame {
    let name = function.map_or_else(|| format!("{}+0x…", file_name(module)), String::from);
    Frame {
        function: trace.names.intern(name.into()),
        file: None,
        line: 0,
        module: Some(trace.names.intern_ref(module)),
        is_python: false,
        is_user: !module.starts_with('[')
            && function.is_some_and(|function| is_user_native(module, function, "")),
    }
}

#[derive(Default)]
struct Chains {
    stacks: FxHashMap<i64, StackId>,
    /// The one that is being read, innermost first.
    id: i64,
    frames: Vec<Frame>,
    host_stubs: FxHashMap<[NameId; 2], bool>,
}

impl Chains {
    fn add(&mut self, trace: &mut Trace, mut frame: Frame) {
        if let Some(callee) = self.frames.last() {
            if *callee == frame && trace.name(frame.function).ends_with('…') {
                return;
            }
            let names = [frame.function, callee.function];
            let is_stub = || is_host_stub(trace.name(names[0]), trace.name(names[1]));
            frame.is_user = frame.is_user && !*self.host_stubs.entry(names).or_insert_with(is_stub);
        }
        self.frames.push(frame);
    }

    fn close(&mut self, trace: &mut Trace) {
        let frames = self.frames.drain(..).rev();
        let stack = frames.fold(None, |caller, frame| Some(trace.stacks.push(caller, frame)));
        self.stacks.extend(stack.map(|stack| (self.id, stack)));
    }
}

impl Importer<'_> {
    /// By the id of the chain.
    pub(super) fn read_stacks(&mut self, table: &str) -> Result<FxHashMap<i64, StackId>> {
        let (file, trace) = (self.file, &mut *self.trace);
        let (mut chains, mut frames) = (Chains::default(), FxHashMap::default());
        let columns = "id stackDepth symbol module unresolved specialEntry kernelMode";
        file.each_by(table, columns, "1, 2", |row| {
            let Some(id) = row.get(0) else { return };
            if id != chains.id {
                chains.close(trace);
                chains.id = id;
            }
            let [is_unresolved, is_special, is_kernel] =
                [4, 5, 6].map(|column| row.get::<i64>(column).is_some_and(|flag| flag != 0));
            if is_special || is_kernel {
                return;
            }
            let key: [Option<i64>; 2] = [row.get(2).filter(|_| !is_unresolved), row.get(3)];
            let own = *frames.entry(key).or_insert_with(|| {
                let module = file.string(key[1]).unwrap_or_default();
                let is_ours = file_name(module).starts_with(INJECTION);
                (!is_ours).then(|| frame(trace, file.string(key[0]), module))
            });
            own.into_iter().for_each(|own| chains.add(trace, own));
        })?;
        chains.close(trace);
        Ok(chains.stacks)
    }
}
