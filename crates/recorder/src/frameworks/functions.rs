//! Hears calls of Python functions, by standing in for the C function that runs each.
//!
//! A wrapper or a module hook would show in tracebacks and to `torch.compile`, and would turn
//! PyTorch's fast paths off.

use super::module_names;
use super::nest::with_nest;
use super::targets::{Role, TARGETS, Target};
use crate::python::api::Object;
use crate::python::objects::{Reference, Vectorcall, plain_calls_bypass_vectorcall};
use crate::{guard, journal};
use std::sync::OnceLock;
use streamscope_format::NoticeKind;

/// Bounds a chain of decorators that leads back to itself.
const MAX_DECORATORS: usize = 16;

#[derive(Clone, Copy)]
struct Hook {
    function: usize,
    original: Vectorcall,
}

/// For each target, set once its module has been imported.
static HOOKS: [OnceLock<Option<Hook>>; TARGETS.len()] = [const { OnceLock::new() }; TARGETS.len()];
static AFTER_IMPORT: OnceLock<fn()> = OnceLock::new();

/// Hooks the targets that are imported by now, and the others when they are.
///
/// # Safety
/// The GIL is held.
pub unsafe fn install(after_import: fn()) {
    AFTER_IMPORT.get_or_init(|| after_import);
    // SAFETY: the caller's promise.
    unsafe { hook_imported() };
}

/// # Safety
/// The GIL is held, and no exception is set.
unsafe fn hook_imported() {
    // SAFETY: the caller's promise.
    let Some(modules) = (unsafe { Reference::modules() }) else {
        return;
    };
    let hook_all = || {
        for (target, hook) in TARGETS.iter().zip(&HOOKS) {
            if hook.get().is_none()
                && let Some(module) = modules.value(target.module).filter(is_whole)
            {
                install_in(module, target, hook);
            }
        }
    };
    guard::shield(|| modules.without_collections(hook_all));
}

fn is_whole(module: &Reference) -> bool {
    module.own_attribute(c"__spec__").is_some_and(|spec| {
        let is_running = spec.own_attribute(c"_initializing");
        is_running.and_then(|flag| flag.count()) != Some(1)
    })
}

fn install_in(module: Reference, target: &Target, place: &OnceLock<Option<Hook>>) {
    let is_bypassed = target.is_called_plainly && plain_calls_bypass_vectorcall();
    let found = find(module, target).filter(|_| !is_bypassed);
    let hook = found.as_ref().and_then(|function| {
        let original = function.vectorcall()?;
        let function = function.address();
        hook_of(function)
            .is_none()
            .then_some(Hook { function, original })
    });
    if place.set(hook).is_err() {
        return;
    }
    if let Some(function) = found.filter(|_| hook.is_some()) {
        return function.set_vectorcall(call);
    }
    let cause = if is_bypassed {
        "Python 3.11 hides the calls".into()
    } else {
        format!(
            "this version of {} is not understood",
            target.module.to_string_lossy()
        )
    };
    journal::notice(
        NoticeKind::Limitation,
        format!("{cause}: {}", target.loss()),
    );
}

/// The function under all its decorators, so that a cache's hits are not heard.
fn find(module: Reference, target: &Target) -> Option<Reference> {
    let owner = match target.class {
        Some(class) => module.own_attribute(class)?,
        None => module,
    };
    let outermost = target.names.iter().find_map(|name| owner.attribute(name));
    let layers = std::iter::successors(outermost, |layer| layer.attribute(c"__wrapped__"));
    layers.take(MAX_DECORATORS).last()
}

#[inline]
fn hook_of(function: usize) -> Option<(Role, Vectorcall)> {
    HOOKS.iter().zip(&TARGETS).find_map(|(hook, target)| {
        let hook = (*hook.get()?).filter(|hook| hook.function == function)?;
        Some((target.role, hook.original))
    })
}

/// Finalisation unwinds daemon threads through this frame, which therefore owns nothing.
unsafe extern "C-unwind" fn call(
    function: Object,
    arguments: *const Object,
    count_and_flag: usize,
    keywords: Object,
) -> Object {
    let Some((role, original)) = hook_of(function as usize) else {
        return std::ptr::null_mut();
    };
    let local = 0u8;
    let token = std::hint::black_box(&raw const local) as usize;
    // SAFETY: Python calls us with the GIL, and it is the call that it meant to make.
    unsafe {
        let first = (count_and_flag << 1 != 0).then(|| *arguments);
        begin(role, token, first);
        let result = original(function, arguments, count_and_flag, keywords);
        end(role, token, !result.is_null());
        result
    }
}

/// # Safety
/// The GIL is held, and `first_argument` is alive.
#[inline(never)]
unsafe fn begin(role: Role, token: usize, first_argument: Option<Object>) {
    guard::shield(|| {
        with_nest(|nest| match role {
            Role::Slice(kind, name) => nest.begin(token, kind, name),
            Role::Module if nest.is_listening() => {
                // SAFETY: the caller's promise.
                let module = first_argument.and_then(|first| unsafe { Reference::to(first) });
                if let Some(name) = module.as_ref().and_then(module_names::name_of) {
                    nest.begin_module(token, name);
                }
            }
            Role::Module | Role::Import => {}
        })
    });
}

/// # Safety
/// The GIL is held, and an exception is set only if the call has failed.
#[inline(never)]
unsafe fn end(role: Role, token: usize, has_succeeded: bool) {
    match role {
        Role::Import if has_succeeded => {
            // SAFETY: the caller's promise.
            unsafe { hook_imported() };
            guard::shield(|| AFTER_IMPORT.get().map(|after_import| after_import()));
        }
        Role::Import => {}
        Role::Module | Role::Slice(..) => _ = guard::shield(|| with_nest(|nest| nest.end(token))),
    }
}
