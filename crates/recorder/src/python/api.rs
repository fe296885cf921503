//! The functions of the interpreter that the program runs in, if it runs in one.

use crate::{guard, journal};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;
use streamscope_format::NoticeKind;

/// A `PyObject*`.
pub type Object = *mut c_void;
/// A function for the main thread to run with the GIL.
pub type PendingCall = extern "C-unwind" fn(*mut c_void) -> c_int;
/// Takes itself, a tuple of arguments, and a dict of keywords or null.
pub type Callback = unsafe extern "C" fn(Object, Object, Object) -> Object;

pub fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string. Extension modules find the interpreter in the same way.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

macro_rules! functions {
    ($(#[$meta:meta])* struct $table:ident; $($name:ident: $type:ty,)*) => {
        $(#[$meta])*
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: $type,)*
        }

        impl $table {
            fn load() -> Option<Self> {
                Some(Self {$(
                    $name: {
                        let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                        // SAFETY: every CPython 3 declares the symbol so. Data is kept as its address.
                        unsafe { std::mem::transmute::<NonNull<c_void>, $type>(symbol(name)?) }
                    },
                )*})
            }
        }
    };
}

pub(super) use functions;

functions! {
    /// What every CPython 3 has.
    struct Api;
    Py_GetVersion: unsafe extern "C" fn() -> *const c_char,
    Py_IsInitialized: unsafe extern "C" fn() -> c_int,
    Py_AddPendingCall: unsafe extern "C" fn(PendingCall, *mut c_void) -> c_int,
    PyGILState_GetThisThreadState: unsafe extern "C" fn() -> usize,
    PyCode_Type: usize,
    // The rest need the GIL.
    PyExc_Exception: usize,
    Py_BuildValue: unsafe extern "C" fn(*const c_char, ...) -> Object,
    Py_DecRef: unsafe extern "C" fn(Object),
    PyCFunction_NewEx: unsafe extern "C" fn(*const Method, Object, Object) -> Object,
    PyDict_GetItemString: unsafe extern "C" fn(Object, *const c_char) -> Object,
    PyErr_Clear: unsafe extern "C" fn(),
    PyErr_ExceptionMatches: unsafe extern "C" fn(Object) -> c_int,
    PyImport_ImportModule: unsafe extern "C-unwind" fn(*const c_char) -> Object,
    PyLong_AsUnsignedLongLongMask: unsafe extern "C" fn(Object) -> u64,
    PyObject_CallMethod: unsafe extern "C-unwind" fn(Object, *const c_char, *const c_char, ...) -> Object,
    PyRun_StringFlags: unsafe extern "C-unwind" fn(*const c_char, c_int, Object, Object, *mut c_void) -> Object,
}

pub fn get() -> Option<&'static Api> {
    static API: OnceLock<Api> = OnceLock::new();
    API.get()
        .or_else(|| Api::load().map(|api| API.get_or_init(|| api)))
}

/// A `PyMethodDef`.
#[repr(C)]
pub struct Method {
    name: *const c_char,
    function: Callback,
    flags: c_int,
    documentation: usize,
}

// SAFETY: the name is a constant.
unsafe impl Sync for Method {}

impl Method {
    pub const fn new(name: &'static CStr, function: Callback) -> Self {
        const VARARGS_AND_KEYWORDS: c_int = 3;
        Self {
            name: name.as_ptr(),
            function,
            flags: VARARGS_AND_KEYWORDS,
            documentation: 0,
        }
    }
}

impl Api {
    #[inline]
    pub fn is_running(&self) -> bool {
        // SAFETY: it reads a flag, which is cleared when finalisation begins.
        unsafe { (self.Py_IsInitialized)() != 0 }
    }

    /// Has the main thread make the call between two instructions, and says whether it will. Taking
    /// the GIL ourselves could deadlock, since our caller may hold a framework's lock.
    pub fn call_soon(&self, call: PendingCall) -> bool {
        // SAFETY: a running interpreter takes pending calls from any thread.
        self.is_running() && unsafe { (self.Py_AddPendingCall)(call, null_mut()) } == 0
    }

    /// # Safety
    /// The GIL is held.
    pub unsafe fn function(&self, method: &'static Method) -> Object {
        // SAFETY: the caller's promise.
        unsafe { (self.PyCFunction_NewEx)(method, null_mut(), null_mut()) }
    }

    /// # Safety
    /// The GIL is held.
    pub unsafe fn none(&self) -> Object {
        // SAFETY: the caller's promise.
        unsafe { (self.Py_BuildValue)(c"".as_ptr()) }
    }

    /// The status of a pending call that came to `result`. A failure of ours becomes a notice, but
    /// a `KeyboardInterrupt` that happened to strike our code is the program's.
    ///
    /// # Safety
    /// The GIL is held, and `result` is a new reference, or null with an exception set.
    pub unsafe fn conclude(&self, result: Object, loss: &str) -> c_int {
        // SAFETY: the caller's promise.
        unsafe {
            if !result.is_null() {
                (self.Py_DecRef)(result);
            } else if (self.PyErr_ExceptionMatches)(*(self.PyExc_Exception as *const Object)) != 0 {
                (self.PyErr_Clear)();
                guard::shield(|| journal::notice(NoticeKind::Limitation, loss));
            } else {
                return -1;
            }
        }
        0
    }
}
