//! From addresses in an executable or library to functions, files and lines.

use super::debug_file;
use object::{Object, ObjectSymbol, SymbolKind};
use std::path::Path;
use streamscope_format::{AddressSymbols, Symbol};
use streamscope_trace::names::is_user_module;

const MAX_NAME_BYTES: usize = 2048;
const MAX_INLINED: usize = 128;

/// `addresses` are sorted. `None` when the file is missing, or is not the one that was recorded.
pub fn symbolise(path: &str, build_id: &[u8], addresses: &[u64]) -> Option<Vec<AddressSymbols>> {
    let bytes = crate::input::map(&super::open_regular(path)?).ok()?;
    let object = object::File::parse(&*bytes).ok()?;
    if !build_id.is_empty() && object.build_id().ok()? != Some(build_id) {
        return None;
    }
    let split_off = (!object.has_debug_symbols()).then(|| debug_file::of(path.as_ref(), &object));
    let split_off = split_off.flatten();
    let split_object = (split_off.as_ref()).and_then(|file| object::File::parse(&*file.bytes).ok());
    let (debug_path, debug_object) = match (&split_off, &split_object) {
        (Some(file), Some(object)) => (&*file.path, object),
        _ => (Path::new(path), &object),
    };
    // No site is ever in a library's code, and its debug info may take seconds to read.
    let wants_lines = is_user_module(path) && debug_object.has_debug_symbols();
    let load = || {
        let supplement = debug_file::supplement_of(debug_path, debug_object);
        addr2line::Loader::new_with_sup(debug_path, supplement).ok()
    };
    let debug_info = wants_lines.then(load).flatten();

    let symbols = object.dynamic_symbols().chain(debug_object.symbols());
    let symbols = addresses.iter().zip(function_names(symbols, addresses));
    let symbols = symbols.map(|(&address, name)| {
        let frames = debug_info
            .as_ref()
            .map(|info| inlined_frames(info, address));
        let mut frames = frames.unwrap_or_default();
        if let Some(name) = name {
            let function = clip(&addr2line::demangle_auto(name.into(), None));
            // Debug info gives a static function no namespace or parameters.
            match frames.last_mut() {
                Some(outermost) if outermost.function.contains(['(', ':']) => {}
                Some(outermost) => outermost.function = function,
                None => frames.push(Symbol {
                    function,
                    file: String::new(),
                    line: 0,
                }),
            }
        }
        AddressSymbols { address, frames }
    });
    Some(symbols.collect())
}

/// One pass over the symbol tables, which reads only the names that are wanted. PyTorch's have
/// hundreds of thousands of entries, and sorting them would take longer.
fn function_names<'a>(
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
    addresses: &[u64],
) -> Vec<Option<&'a str>> {
    let mut names = vec![None; addresses.len()];
    for symbol in symbols {
        let (start, end) = (
            symbol.address(),
            symbol.address().saturating_add(symbol.size()),
        );
        let first = addresses.partition_point(|&address| address < start);
        let inside = addresses[first..]
            .iter()
            .take_while(|&&address| address < end);
        for name in &mut names[first..first + inside.count()] {
            if name.is_none() && symbol.kind() == SymbolKind::Text {
                *name = symbol.name().ok();
            }
        }
    }
    names
}

/// Innermost first.
fn inlined_frames(debug_info: &addr2line::Loader, address: u64) -> Vec<Symbol> {
    let Ok(mut frames) = debug_info.find_frames(address) else {
        return Vec::new();
    };
    let frames = std::iter::from_fn(|| frames.next().ok().flatten());
    let symbol = |frame: addr2line::Frame<_>| {
        let function = frame
            .function
            .as_ref()
            .and_then(|name| name.demangle().ok());
        let location = frame.location.as_ref();
        Symbol {
            function: clip(&function.unwrap_or_default()),
            file: clip(location.and_then(|at| at.file).unwrap_or_default()),
            line: location.and_then(|at| at.line).unwrap_or(0),
        }
    };
    frames.take(MAX_INLINED).map(symbol).collect()
}

fn clip(name: &str) -> String {
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()
}
