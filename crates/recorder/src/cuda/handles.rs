//! Gives contexts and streams ids that, unlike their handles, are never reused.

use crate::driver::{self, ask, cu};
use crate::per_thread::per_thread;
use crate::{guard, journal};
use cupti_sys::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard};
use streamscope_format::{Record, Stream, StreamKind};

const LEGACY: usize = 1;
const PER_THREAD: usize = 2;

#[derive(Default)]
struct Registry {
    contexts: FxHashMap<usize, u32>,
    /// The primary context of each green one, by id.
    primaries: FxHashMap<u32, u32>,
    devices: FxHashSet<CUdevice>,
    /// Created and legacy streams. A per-thread stream is known to its thread alone.
    streams: FxHashMap<StreamHandle, Stream>,
    last_context: u32,
    last_stream: u32,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
    guard::lock(&REGISTRY)
}

/// Counts destroyed streams and contexts, which outdate the threads' caches.
static DESTROYED: AtomicU64 = AtomicU64::new(0);

static HAS_GREEN_CONTEXT: AtomicBool = AtomicBool::new(false);

/// A callback names the primary context while a green one is current.
#[inline]
pub fn current(named: CUcontext) -> CUcontext {
    // SAFETY: it only writes the output.
    let ask = || unsafe { ask!(|out| cuCtxGetCurrent(out)) };
    let current = HAS_GREEN_CONTEXT.load(SeqCst).then(ask).flatten();
    current.filter(|it| !it.is_null()).unwrap_or(named)
}

#[derive(Default)]
struct Cache {
    destroyed: u64,
    /// Spares the lookup while a thread stays on one stream.
    latest: Option<(StreamHandle, Stream)>,
    streams: FxHashMap<StreamHandle, Stream>,
    /// By context id.
    per_thread: FxHashMap<u32, Stream>,
}

per_thread! { fn with_cache: Cache = Cache::default(); }

/// A stream handle that needs nothing else to be understood.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamHandle {
    stream: usize,
    /// Set for the default streams only.
    context: usize,
}

impl StreamHandle {
    #[inline]
    pub fn new(stream: CUstream, context: CUcontext, is_per_thread: bool) -> Self {
        let stream = match stream as usize {
            0 if is_per_thread => PER_THREAD,
            0 => LEGACY,
            explicit => explicit,
        };
        Self {
            stream,
            context: if stream <= PER_THREAD {
                context as usize
            } else {
                0
            },
        }
    }

    /// A green context has a null stream of its own, but shares the per-thread ones.
    #[inline]
    pub fn in_current_context(mut self) -> Self {
        if self.is_legacy() {
            self.context = current(self.context as CUcontext) as usize;
        }
        self
    }

    fn of_created(stream: CUstream) -> Self {
        Self {
            stream: stream as usize,
            context: 0,
        }
    }

    pub fn raw(self) -> CUstream {
        self.stream as CUstream
    }

    pub fn is_legacy(self) -> bool {
        self.stream == LEGACY
    }

    #[inline]
    pub fn resolve(self) -> Option<Stream> {
        with_cache(|cache| match cache.latest {
            Some((handle, stream))
                if handle == self && cache.destroyed == DESTROYED.load(SeqCst) =>
            {
                Some(stream)
            }
            _ => self.switch_to(cache),
        })
    }

    #[inline(never)]
    fn switch_to(self, cache: &mut Cache) -> Option<Stream> {
        let destroyed = DESTROYED.load(SeqCst);
        if std::mem::replace(&mut cache.destroyed, destroyed) != destroyed {
            cache.streams.clear();
        }
        let stream = cache.streams.get(&self).copied().or_else(|| {
            let stream = self.look_up(&mut cache.per_thread)?;
            cache.streams.insert(self, stream);
            Some(stream)
        });
        cache.latest = stream.map(|stream| (self, stream));
        stream
    }

    #[cold]
    #[inline(never)]
    fn look_up(self, per_thread: &mut FxHashMap<u32, Stream>) -> Option<Stream> {
        if self.stream == PER_THREAD {
            let context = context_id(self.context as CUcontext)?;
            return Some(
                *per_thread
                    .entry(context)
                    .or_insert_with(|| registry().define(self.describe(context))),
            );
        }
        if let Some(&stream) = registry().streams.get(&self) {
            return Some(stream);
        }
        let context = match self.stream {
            LEGACY => self.context as CUcontext,
            // SAFETY: the driver checks the handle, as it would for the program's own call.
            _ => unsafe { ask!(|out| cuStreamGetCtx(self.raw(), out))? },
        };
        Some(self.register(context_id(context)?))
    }

    fn register(self, context: u32) -> Stream {
        let described = self.describe(context);
        let mut registry = registry();
        let stream = registry
            .streams
            .get(&self)
            .copied()
            .unwrap_or_else(|| registry.define(described));
        registry.streams.insert(self, stream);
        stream
    }

    /// These queries would invalidate a capture, so streams are resolved before they begin one.
    fn describe(self, context: u32) -> Stream {
        // SAFETY: the handle is a live stream.
        let (flags, priority, number) = unsafe {
            let stream = self.raw();
            (
                ask!(|out| cuStreamGetFlags(stream, out)),
                ask!(|out| cuStreamGetPriority(stream, out)),
                ask!(|out| cuStreamGetId(stream, out)),
            )
        };
        let kind = match self.stream {
            LEGACY => StreamKind::Legacy,
            PER_THREAD => StreamKind::PerThread,
            _ if flags.unwrap_or(0) & CU_STREAM_NON_BLOCKING != 0 => StreamKind::NonBlocking,
            _ => StreamKind::Blocking,
        };
        Stream {
            id: 0,
            context,
            kind,
            priority: priority.unwrap_or(0),
            number: number.unwrap_or(0) as u32,
        }
    }
}

impl Registry {
    fn define(&mut self, mut stream: Stream) -> Stream {
        self.last_stream += 1;
        stream.id = self.last_stream;
        journal::define(Record::Stream(stream));
        stream
    }
}

/// The id of a stream that the program made, if we have seen it.
pub fn known_stream(stream: CUstream) -> Option<u32> {
    Some(
        registry()
            .streams
            .get(&StreamHandle::of_created(stream))?
            .id,
    )
}

/// A stream that this thread has just used.
pub fn with_id(id: u32) -> Option<(StreamHandle, Stream)> {
    with_cache(|cache| {
        let mut streams = cache
            .streams
            .iter()
            .map(|(&handle, &stream)| (handle, stream));
        streams.find(|(_, stream)| stream.id == id)
    })
}

pub fn context_id(context: CUcontext) -> Option<u32> {
    context_id_with_parent(context, false)
}

pub fn green_context_id(green: CUgreenCtx) -> Option<u32> {
    HAS_GREEN_CONTEXT.store(true, SeqCst);
    // SAFETY: the driver checks the handle.
    context_id_with_parent(unsafe { ask!(|out| cuCtxFromGreenCtx(out, green))? }, true)
}

fn context_id_with_parent(context: CUcontext, is_green: bool) -> Option<u32> {
    if let Some(&id) = registry().contexts.get(&(context as usize)) {
        return Some(id);
    }
    // SAFETY: the driver checks the handle, and the thread's context stack is left as it was.
    let device = unsafe {
        cu!(cuCtxPushCurrent_v2(context)).ok()?;
        let device = ask!(|out| cuCtxGetDevice(out));
        ask!(|out| cuCtxPopCurrent_v2(out));
        device?
    };
    let name = driver::get()?.device_name(device).unwrap_or_default();
    // SAFETY: it only writes the output.
    let uuid = unsafe { ask!(|out| cuDeviceGetUuid_v2(out, device)) };
    let uuid = uuid.map(|uuid| uuid.bytes.map(|byte| byte.to_ne_bytes()[0]));
    let multiprocessors = super::multiprocessors::of(device);
    let parent = is_green.then(|| primary_id(device)).flatten().unwrap_or(0);

    let registry = &mut *registry();
    if registry.devices.insert(device) {
        journal::define(Record::Device {
            ordinal: device as u32,
            name,
            uuid,
        });
        if let Some(each) = multiprocessors {
            let ordinal = device as u32;
            journal::define(Record::Multiprocessors { ordinal, each });
        }
    }
    Some(
        *registry
            .contexts
            .entry(context as usize)
            .or_insert_with(|| {
                registry.last_context += 1;
                if parent != 0 {
                    registry.primaries.insert(registry.last_context, parent);
                }
                journal::define(Record::Context {
                    id: registry.last_context,
                    device: device as u32,
                    parent,
                });
                registry.last_context
            }),
    )
}

/// For a device with a green context, which keeps the primary one alive meanwhile.
fn primary_id(device: CUdevice) -> Option<u32> {
    // SAFETY: the reference that we take is given back, and is not the last.
    unsafe {
        let id = context_id(ask!(|out| cuDevicePrimaryCtxRetain(out, device))?);
        let _ = cu!(cuDevicePrimaryCtxRelease_v2(device));
        id
    }
}

/// The context with which memory and objects made in this one end, or 0 if that is unknown.
pub fn owner_id(context: CUcontext) -> u32 {
    let id = context_id(context).unwrap_or(0);
    registry().primaries.get(&id).copied().unwrap_or(id)
}

/// A primary context keeps its handle over a reset, but nothing that was in it.
pub fn forget_context(context: CUcontext) -> Option<u32> {
    let mut registry = registry();
    let id = registry.contexts.remove(&(context as usize))?;
    registry.primaries.remove(&id);
    registry.streams.retain(|_, stream| stream.context != id);
    DESTROYED.fetch_add(1, SeqCst);
    Some(id)
}

pub fn add_stream(stream: CUstream, context: u32) -> u32 {
    remove_stream(stream);
    StreamHandle::of_created(stream).register(context).id
}

pub fn remove_stream(stream: CUstream) -> Option<u32> {
    let stream = registry()
        .streams
        .remove(&StreamHandle::of_created(stream))?;
    DESTROYED.fetch_add(1, SeqCst);
    Some(stream.id)
}
