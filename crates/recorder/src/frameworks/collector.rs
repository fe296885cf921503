//! Hears of Python's garbage collections, through `gc.callbacks`.

use super::nest::with_nest;
use crate::guard;
use crate::python::api::{self, Api, Method, Object};
use crate::python::objects::Reference;
use std::ffi::c_int;
use std::ptr::null_mut;
use streamscope_format::SliceKind;

const NAMES: [&str; 3] = [
    "garbage collection, generation 0",
    "garbage collection, generation 1",
    "garbage collection, generation 2",
];

static ON_COLLECTION: Method = Method::new(c"streamscope_collection", on_collection);

/// Gives the status of a pending call.
///
/// # Safety
/// The GIL is held.
pub unsafe fn install(api: &Api) -> c_int {
    // SAFETY: the caller's promise. `N` hands our reference to the function over.
    unsafe {
        let mut result = (api.PyImport_ImportModule)(c"gc".as_ptr());
        if !result.is_null()
            && let Some(callbacks) = Reference::to(result).and_then(|gc| gc.attribute(c"callbacks"))
        {
            (api.Py_DecRef)(result);
            result = (api.PyObject_CallMethod)(
                callbacks.address() as Object,
                c"append".as_ptr(),
                c"(N)".as_ptr(),
                api.function(&ON_COLLECTION),
            );
        }
        api.conclude(result, "Python's garbage collections are not recorded")
    }
}

unsafe extern "C" fn on_collection(_: Object, arguments: Object, _: Object) -> Object {
    guard::shield(|| {
        // SAFETY: Python calls us with the GIL.
        let arguments = unsafe { Reference::to(arguments) }?;
        let token = (&raw const ON_COLLECTION) as usize;
        if arguments.item(0)?.text()? == "start" {
            let generation = arguments.item(1)?.value(c"generation")?.count()?;
            let name = NAMES.get(generation as usize)?;
            with_nest(|nest| nest.begin(token, SliceKind::GarbageCollection, name));
        } else {
            with_nest(|nest| nest.end(token));
        }
        Some(())
    });
    // SAFETY: as above.
    api::get().map_or(null_mut(), |api| unsafe { api.none() })
}
