//! References to Python's objects. Everything here needs the GIL, and runs no Python code of ours.
//!
//! In a free-threaded build, "the GIL is held" means that the thread's state is attached. Other
//! threads then change dicts under us, so nothing is borrowed from one.

use super::api::{self, Object, functions, symbol};
use super::frames::past_header;
use super::layout::{OBJECT_TYPE, field};
use crate::ffi::c_text;
use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

const TYPE_NAME: usize = 24;
const TYPE_VECTORCALL_OFFSET: usize = 56;

/// Takes the function, its arguments, their count with a flag, and the names of its keywords.
pub type Vectorcall = unsafe extern "C-unwind" fn(Object, *const Object, usize, Object) -> Object;

functions! {
    /// The functions that every interpreter whose frames can be read has.
    struct Functions;
    PyFunction_Type: usize,
    Py_DecRef: unsafe extern "C" fn(Object),
    Py_IncRef: unsafe extern "C" fn(Object),
    PyDict_Copy: unsafe extern "C" fn(Object) -> Object,
    PyDict_GetItemString: unsafe extern "C" fn(Object, *const c_char) -> Object,
    PyDict_Next: unsafe extern "C" fn(Object, *mut isize, *mut Object, *mut Object) -> c_int,
    PyErr_Clear: unsafe extern "C" fn(),
    PyGC_Disable: unsafe extern "C" fn() -> c_int,
    PyGC_Enable: unsafe extern "C" fn() -> c_int,
    PyImport_GetModuleDict: unsafe extern "C" fn() -> Object,
    PyLong_AsLong: unsafe extern "C" fn(Object) -> i64,
    PyObject_CallNoArgs: unsafe extern "C" fn(Object) -> Object,
    PyObject_GenericGetDict: unsafe extern "C" fn(Object, *mut c_void) -> Object,
    PyObject_GetAttrString: unsafe extern "C-unwind" fn(Object, *const c_char) -> Object,
    PyTuple_GetItem: unsafe extern "C" fn(Object, isize) -> Object,
    PyUnicode_AsUTF8: unsafe extern "C" fn(Object) -> *const c_char,
    PyWeakref_NewRef: unsafe extern "C" fn(Object, Object) -> Object,
}

fn loaded() -> Option<&'static Functions> {
    static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
    FUNCTIONS.get_or_init(Functions::load).as_ref()
}

/// A counted reference. Whatever fails gives `None`, and leaves no exception behind.
pub struct Reference {
    object: Object,
    functions: &'static Functions,
}

// SAFETY: whoever made it promised that it is used with the GIL only.
unsafe impl Send for Reference {}

impl Clone for Reference {
    fn clone(&self) -> Self {
        // SAFETY: the GIL is held.
        unsafe { (self.functions.Py_IncRef)(self.object) };
        Self { ..*self }
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { (self.functions.Py_DecRef)(self.object) }
    }
}

impl Reference {
    /// # Safety
    /// `object` is alive. The GIL is held, with no exception set, whenever the result or one that
    /// comes of it is used or dropped.
    pub unsafe fn to(object: Object) -> Option<Self> {
        let functions = loaded()?;
        // SAFETY: the caller's promise. Null is ignored.
        unsafe { (functions.Py_IncRef)(object) };
        (!object.is_null()).then(|| Self { object, functions })
    }

    /// `sys.modules`.
    ///
    /// # Safety
    /// As for [`Self::to`].
    pub unsafe fn modules() -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::to((loaded()?.PyImport_GetModuleDict)()) }
    }

    fn take(&self, object: Object) -> Option<Self> {
        let functions = self.functions;
        if object.is_null() {
            // SAFETY: the GIL is held.
            unsafe { (functions.PyErr_Clear)() };
            return None;
        }
        Some(Self { object, functions })
    }

    fn share(&self, object: Object) -> Option<Self> {
        // SAFETY: the GIL is held, and null is ignored.
        unsafe { (self.functions.Py_IncRef)(object) };
        self.take(object)
    }

    pub fn address(&self) -> usize {
        self.object as usize
    }

    fn class(&self) -> usize {
        // SAFETY: every object begins so.
        unsafe { field(self.address(), past_header(OBJECT_TYPE)) }
    }

    pub fn class_name(&self) -> Cow<'_, str> {
        // SAFETY: an object keeps its class alive.
        unsafe { c_text(field(self.class(), past_header(TYPE_NAME))) }
    }

    pub fn attribute(&self, name: &CStr) -> Option<Self> {
        // SAFETY: the GIL is held.
        self.take(unsafe { (self.functions.PyObject_GetAttrString)(self.object, name.as_ptr()) })
    }

    /// As [`Self::attribute`], but past all that the object's class may do about it.
    pub fn own_attribute(&self, name: &CStr) -> Option<Self> {
        // SAFETY: the GIL is held.
        let own = unsafe { (self.functions.PyObject_GenericGetDict)(self.object, null_mut()) };
        self.take(own)?.value(name)
    }

    /// Of a dict.
    pub fn value(&self, key: &CStr) -> Option<Self> {
        type Getter = unsafe extern "C" fn(Object, *const c_char, *mut Object) -> c_int;
        static COUNTING: OnceLock<Option<usize>> = OnceLock::new();
        let find = || Some(symbol(c"PyDict_GetItemStringRef")?.as_ptr() as usize);
        // SAFETY: the GIL is held, and both check the type. The second is in 3.13 and later.
        unsafe {
            let Some(get) = *COUNTING.get_or_init(find) else {
                return self.share((self.functions.PyDict_GetItemString)(
                    self.object,
                    key.as_ptr(),
                ));
            };
            let mut value = null_mut();
            std::mem::transmute::<usize, Getter>(get)(self.object, key.as_ptr(), &mut value);
            self.take(value)
        }
    }

    /// A dict's keys and values. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (Self, Self)> {
        // SAFETY: the GIL is held, and it checks the type.
        let copy = self.take(unsafe { (self.functions.PyDict_Copy)(self.object) });
        let mut position = 0;
        std::iter::from_fn(move || {
            let (mut key, mut value) = (null_mut(), null_mut());
            // SAFETY: the GIL is held, and the copy is ours. It leaves both null at the end.
            unsafe {
                (self.functions.PyDict_Next)(
                    copy.as_ref()?.object,
                    &mut position,
                    &mut key,
                    &mut value,
                )
            };
            self.share(key).zip(self.share(value))
        })
    }

    /// Of a tuple.
    pub fn item(&self, index: isize) -> Option<Self> {
        // SAFETY: the GIL is held, and it checks the type and the index.
        self.share(unsafe { (self.functions.PyTuple_GetItem)(self.object, index) })
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        // SAFETY: the GIL is held, and the string owns the bytes.
        unsafe {
            let bytes = (self.functions.PyUnicode_AsUTF8)(self.object);
            if bytes.is_null() {
                (self.functions.PyErr_Clear)();
            }
            (!bytes.is_null()).then(|| c_text(bytes))
        }
    }

    /// A number that is not negative, or a truth value.
    pub fn count(&self) -> Option<u64> {
        // SAFETY: the GIL is held.
        unsafe {
            let number = u64::try_from((self.functions.PyLong_AsLong)(self.object));
            number.map_err(|_| (self.functions.PyErr_Clear)()).ok()
        }
    }

    pub fn weakly(&self) -> Option<Weak> {
        // SAFETY: the GIL is held.
        let weak = unsafe { (self.functions.PyWeakref_NewRef)(self.object, null_mut()) };
        Some(Weak {
            reference: self.take(weak)?,
            address: self.address(),
        })
    }

    /// Keeps `body` from starting a collection, whose finalisers could do anything.
    pub fn without_collections<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Resume(&'static Functions);
        impl Drop for Resume {
            fn drop(&mut self) {
                // SAFETY: the GIL is held.
                unsafe { (self.0.PyGC_Enable)() };
            }
        }
        // There the switch is shared with running threads, and collections start only in Python code.
        let is_free_threaded = past_header(0) != 0;
        // SAFETY: the GIL is held.
        let was_enabled = !is_free_threaded && unsafe { (self.functions.PyGC_Disable)() } != 0;
        let _resume = was_enabled.then(|| Resume(self.functions));
        body()
    }

    fn vectorcall_slot(&self) -> Option<*mut Vectorcall> {
        let class = Some(self.class()).filter(|&class| class == self.functions.PyFunction_Type)?;
        // SAFETY: the class says where its objects keep it.
        let offset: usize = unsafe { field(class, past_header(TYPE_VECTORCALL_OFFSET)) };
        Some((self.address() + offset) as *mut Vectorcall)
    }

    /// What runs when this is called, if it is a function written in Python.
    pub fn vectorcall(&self) -> Option<Vectorcall> {
        // SAFETY: the slot is never empty.
        Some(unsafe { *self.vectorcall_slot()? })
    }

    /// The function stays the same object with the same code, and its calls gain no Python frame,
    /// so nothing in Python can tell. It is never freed, so that its address stays its own.
    pub fn set_vectorcall(self, replacement: Vectorcall) {
        type Setter = unsafe extern "C" fn(Object, Vectorcall);
        // SAFETY: the GIL is held. From 3.12 on, the setter also undoes inlined calls.
        unsafe {
            match (self.vectorcall_slot(), symbol(c"PyFunction_SetVectorcall")) {
                (None, _) => return,
                (Some(slot), None) => *slot = replacement,
                (Some(_), Some(set)) => {
                    std::mem::transmute::<NonNull<c_void>, Setter>(set)(self.object, replacement)
                }
            }
        }
        std::mem::forget(self);
    }
}

/// Python 3.11 runs a plain call from Python to Python without looking at the function's
/// vectorcall. Calls from C, of special methods and with `*` or `**` do go through it.
pub fn plain_calls_bypass_vectorcall() -> bool {
    // SAFETY: the version is a static string.
    api::get().is_some_and(|api| unsafe { c_text((api.Py_GetVersion)()) }.starts_with("3.11."))
}

/// Tells an object from a later one at its address.
pub struct Weak {
    reference: Reference,
    address: usize,
}

impl Weak {
    pub fn is_alive(&self) -> bool {
        let Self { reference, address } = self;
        // SAFETY: the GIL is held. A weak reference gives its object, or `None`.
        let object = unsafe { (reference.functions.PyObject_CallNoArgs)(reference.object) };
        (reference.take(object)).is_some_and(|object| object.address() == *address)
    }
}
