//! Thread-local state that lasts as long as its thread can call CUDA.
//!
//! Rust's own thread-locals are destroyed before exit handlers and static destructors run, and
//! those still make calls. A pthread key's destructor runs later, and never for `exit`.

/// Declares `fn $name(|&mut T| …)`. Callers are inside [`crate::guard::shield`].
macro_rules! per_thread {
    ($(#[$meta:meta])* $visibility:vis fn $name:ident: $type:ty = $init:expr;) => {
        $(#[$meta])*
        #[inline(always)]
        $visibility fn $name<R>(body: impl FnOnce(&mut $type) -> R) -> R {
            use std::cell::{Cell, RefCell};
            thread_local! {
                static VALUE: Cell<*mut RefCell<$type>> = const { Cell::new(std::ptr::null_mut()) };
            }
            unsafe extern "C" fn destroy(value: *mut std::ffi::c_void) {
                VALUE.set(std::ptr::null_mut());
                // SAFETY: the key holds the box made in `create`, to which nothing refers any more.
                drop(unsafe { Box::from_raw(value.cast::<RefCell<$type>>()) });
            }
            #[cold]
            #[inline(never)]
            fn create() {
                static KEY: std::sync::OnceLock<Option<libc::pthread_key_t>> = std::sync::OnceLock::new();
                VALUE.set(Box::into_raw(Box::new(RefCell::new($init))));
                $crate::per_thread::destroy_with_thread(&KEY, VALUE.get().cast(), destroy);
            }
            if VALUE.get().is_null() {
                create();
            }
            // SAFETY: only this thread's end frees the box.
            body(&mut unsafe { &*VALUE.get() }.borrow_mut())
        }
    };
}

pub(crate) use per_thread;

pub fn destroy_with_thread(
    key: &std::sync::OnceLock<Option<libc::pthread_key_t>>,
    value: *mut std::ffi::c_void,
    destroy: unsafe extern "C" fn(*mut std::ffi::c_void),
) {
    let mut created = 0;
    // SAFETY: the pointer is to a local, and `destroy` takes what `value` points to.
    unsafe {
        if let Some(key) = key.get_or_init(|| {
            (libc::pthread_key_create(&mut created, Some(destroy)) == 0).then_some(created)
        }) {
            libc::pthread_setspecific(*key, value);
        }
    }
}
