mod export;
mod import;
mod import_slices;
mod nsys;
mod tables;
mod two_gpus;

use streamscope_analysis::Analysis;
use streamscope_interchange::{Selection, Source, chrome};
use streamscope_trace::Trace;

fn source<'a>(trace: &'a Trace, analysis: &'a Analysis, selection: Selection) -> Source<'a> {
    Source {
        trace,
        analysis,
        selection,
        progress: &|_| (),
    }
}

fn import(file: impl AsRef<[u8]>) -> Trace {
    chrome::import(file.as_ref(), &|_| ()).unwrap()
}
