//! The one subscriber that CUPTI and the Sanitizer API allow between them, and its callbacks.

pub mod activity;
mod cupti;
pub mod sanitizer;

use crate::state::{Handle, named_context};
use cupti_sys::*;
use sanitizer_sys::*;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, Once, OnceLock, RwLock};

// Both libraries number these domains alike.
pub const DRIVER_API: u32 = CUPTI_CB_DOMAIN_DRIVER_API;
pub const RUNTIME_API: u32 = CUPTI_CB_DOMAIN_RUNTIME_API;
const RESOURCE: u32 = CUPTI_CB_DOMAIN_RESOURCE;

type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Cupti,
    Sanitizer,
}

struct Subscriber {
    library: Library,
    callback: Callback,
    user_data: usize,
}

/// What the subscriber has asked to hear of.
struct Enabled {
    domains: BTreeSet<u32>,
    /// By domain and id. These go before their domain's setting.
    callbacks: BTreeMap<(u32, u32), bool>,
}

static SUBSCRIBER: OnceLock<Subscriber> = OnceLock::new();
static ENABLED: RwLock<Enabled> = RwLock::new(Enabled {
    domains: BTreeSet::new(),
    callbacks: BTreeMap::new(),
});
/// An entry point's id is its position here, plus one. The recorder goes by names alone.
static NAMES: Mutex<Vec<&'static CStr>> = Mutex::new(Vec::new());

thread_local! {
    /// That of the call that this thread is in.
    static CORRELATION: Cell<u32> = const { Cell::new(0) };
}

/// Loads the injected library, as the driver does when it starts.
pub unsafe fn inject() {
    static INJECTED: Once = Once::new();
    INJECTED.call_once(|| {
        let Some(path) = std::env::var_os("CUDA_INJECTION64_PATH") else {
            return;
        };
        let library = libc::dlopen(
            CString::new(path.into_vec()).unwrap().as_ptr(),
            libc::RTLD_NOW,
        );
        let initialize: Option<extern "C" fn() -> i32> =
            std::mem::transmute(libc::dlsym(library, c"InitializeInjection".as_ptr()));
        initialize.expect("the injected library loads")();
    });
}

/// The subscriber can turn an entry point off only if it was named before the injection.
pub fn entry_point(name: &str) -> (u32, &'static CStr) {
    let mut names = NAMES.lock().unwrap();
    let position = names
        .iter()
        .position(|known| known.to_bytes() == name.as_bytes())
        .unwrap_or_else(|| {
            names.push(Box::leak(CString::new(name).unwrap().into()));
            names.len() - 1
        });
    (position as u32 + 1, names[position])
}

fn subscribe(library: Library, callback: Callback, user_data: usize) -> bool {
    SUBSCRIBER
        .set(Subscriber {
            library,
            callback,
            user_data,
        })
        .is_ok()
}

fn subscribed() -> Option<Library> {
    SUBSCRIBER.get().map(|subscriber| subscriber.library)
}

fn enable_domain(is_on: bool, domain: u32) {
    let mut enabled = ENABLED.write().unwrap();
    enabled.callbacks.retain(|key, _| key.0 != domain);
    enabled.domains.retain(|&other| other != domain);
    enabled.domains.extend(is_on.then_some(domain));
}

fn enable_callback(is_on: bool, domain: u32, id: u32) {
    ENABLED
        .write()
        .unwrap()
        .callbacks
        .insert((domain, id), is_on);
}

fn is_enabled(domain: u32, id: u32) -> bool {
    let enabled = ENABLED.read().unwrap();
    enabled
        .callbacks
        .get(&(domain, id))
        .copied()
        .unwrap_or_else(|| enabled.domains.contains(&domain))
}

pub unsafe fn notify<Data>(domain: u32, id: u32, data: *const Data) {
    if let Some(subscriber) = SUBSCRIBER.get().filter(|_| is_enabled(domain, id)) {
        (subscriber.callback)(subscriber.user_data as _, domain, id, data.cast());
    }
}

/// A context has been created, or else is about to end.
pub unsafe fn announce_context(context: Handle, is_new: bool) {
    let id = match (subscribed(), is_new) {
        (Some(Library::Sanitizer), true) => SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED,
        (Some(Library::Sanitizer), false) => SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        (_, true) => CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
        (_, false) => CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    };
    // Both libraries' data begin with the context.
    notify(RESOURCE, id, &[context, 0, 0]);
    sanitizer::forget_module(context);
}

/// A call that has begun.
pub struct Call {
    domain: u32,
    id: u32,
    name: &'static CStr,
    parameters: *mut c_void,
    correlation: u32,
    was_heard: bool,
}

impl Call {
    pub unsafe fn enter(
        domain: u32,
        name: &str,
        parameters: *mut c_void,
        correlation: u32,
    ) -> Self {
        let (id, name) = entry_point(name);
        let call = Self {
            domain,
            id,
            name,
            parameters,
            correlation,
            was_heard: is_enabled(domain, id),
        };
        CORRELATION.set(correlation);
        call.announce(CUPTI_API_ENTER, 0);
        call
    }

    pub unsafe fn leave(self, status: u32) {
        assert!(
            !self.was_heard || is_enabled(self.domain, self.id),
            "{:?} was turned off while a thread was in it, so its correlation id would stick",
            self.name
        );
        self.announce(CUPTI_API_EXIT, status);
    }

    /// The Sanitizer API's data is the beginning of CUPTI's.
    unsafe fn announce(&self, site: CUpti_ApiCallbackSite, mut status: u32) {
        let data = CUpti_CallbackData {
            callbackSite: site,
            functionName: self.name.as_ptr(),
            functionParams: self.parameters,
            functionReturnValue: (&raw mut status).cast(),
            context: named_context() as _,
            correlationId: self.correlation,
            ..std::mem::zeroed()
        };
        notify(self.domain, self.id, &data);
    }
}

/// The CUDA release that the library claims: that in a file `release` beside it, as in `13 4`.
fn release() -> Option<(u32, u32)> {
    let mut own: libc::Dl_info = unsafe { std::mem::zeroed() };
    unsafe { libc::dladdr(release as *const _, &mut own) };
    let path = unsafe { std::ffi::CStr::from_ptr(own.dli_fname) }
        .to_str()
        .ok()?;
    let text =
        std::fs::read_to_string(std::path::Path::new(path).with_file_name("release")).ok()?;
    let (major, minor) = text.split_once(' ')?;
    major.parse().ok().zip(minor.parse().ok())
}
