//! The few questions that we ask NVML, the driver's management library. The numbers are `nvml.h`'s.

use libloading::Library;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use streamscope_format::GpuState;

const SUCCESS: u32 = 0;
const INSUFFICIENT_SIZE: u32 = 7;
const SM_CLOCK: u32 = 1;
const MEMORY_CLOCK: u32 = 2;
const DIE_SENSOR: u32 = 0;
const UUID_BYTES: usize = 96;

type Handle = *mut c_void;

/// The library, started. It stays loaded, since it may have threads of its own.
#[derive(Clone, Copy)]
struct Nvml(&'static Library);

/// Calls a function with these arguments, then a pointer to the value that it gives.
macro_rules! ask {
    ($nvml:expr, $name:literal($($argument:expr => $kind:ty),*) -> $value:ty) => {{
        let mut value = <$value>::default();
        // SAFETY: the signature is the header's, and the output is a local.
        let status = unsafe {
            let function = $nvml.function::<unsafe extern "C" fn($($kind,)* *mut $value) -> u32>($name);
            function.map(|function| function($($argument,)* &mut value))
        };
        (status == Some(SUCCESS)).then_some(value)
    }};
}

impl Nvml {
    /// # Safety
    /// `F` is the type of that function.
    unsafe fn function<F: Copy>(self, name: &str) -> Option<F> {
        // SAFETY: the caller's promise.
        unsafe { self.0.get::<F>(name.as_bytes()).ok().map(|symbol| *symbol) }
    }
}

/// One GPU of the machine.
pub struct Gpu {
    nvml: Nvml,
    handle: Handle,
    uuid: [u8; 16],
}

/// Those that we may see. There are none without the library.
pub fn gpus() -> Option<Vec<Gpu>> {
    // SAFETY: it is the driver's own library, and the signature is the header's.
    let nvml = unsafe {
        let library = Library::new("libnvidia-ml.so.1").ok()?;
        let nvml = Nvml(Box::leak(Box::new(library)));
        let start = nvml.function::<unsafe extern "C" fn() -> u32>("nvmlInit_v2")?;
        (start() == SUCCESS).then_some(nvml)?
    };
    let count = ask!(nvml, "nvmlDeviceGetCount_v2"() -> u32)?;
    let all = (0..count).filter_map(|index| Gpu::at(nvml, index));
    Some(all.collect())
}

impl Gpu {
    fn at(nvml: Nvml, index: u32) -> Option<Self> {
        type GetUuid = unsafe extern "C" fn(Handle, *mut c_char, u32) -> u32;
        let handle = ask!(nvml, "nvmlDeviceGetHandleByIndex_v2"(index => u32) -> Handle)?;
        let mut text = [0u8; UUID_BYTES];
        // SAFETY: the signature is the header's, and the buffer is as long as we say.
        unsafe {
            let get = nvml.function::<GetUuid>("nvmlDeviceGetUUID")?;
            get(handle, text.as_mut_ptr().cast(), UUID_BYTES as u32);
        }
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?;
        let digits = text.strip_prefix("GPU-")?.replace('-', "");
        let uuid = u128::from_str_radix(&digits, 16).ok()?.to_be_bytes();
        Some(Self { nvml, handle, uuid })
    }

    /// How many processes have a context on it.
    pub fn processes(&self) -> Option<u32> {
        type List = unsafe extern "C" fn(Handle, *mut u32, *mut c_void) -> u32;
        let mut count = 0;
        // SAFETY: the signature is the header's. With no room for the list, it gives the count.
        let status = unsafe {
            let list = (self.nvml).function::<List>("nvmlDeviceGetComputeRunningProcesses_v3")?;
            list(self.handle, &mut count, null_mut())
        };
        matches!(status, SUCCESS | INSUFFICIENT_SIZE).then_some(count)
    }

    /// Without its time and its processes.
    pub fn state(&self) -> GpuState {
        let Self { nvml, handle, uuid } = *self;
        let clock =
            |kind| ask!(nvml, "nvmlDeviceGetClockInfo"(handle => Handle, kind => u32) -> u32);
        let watts = |milliwatts: u32| milliwatts.saturating_add(500) / 1000;
        let rates = ask!(nvml, "nvmlDeviceGetUtilizationRates"(handle => Handle) -> [u32; 2]);
        GpuState {
            uuid,
            sm_mhz: clock(SM_CLOCK),
            memory_mhz: clock(MEMORY_CLOCK),
            watts: ask!(nvml, "nvmlDeviceGetPowerUsage"(handle => Handle) -> u32).map(watts),
            watts_limit: ask!(nvml, "nvmlDeviceGetEnforcedPowerLimit"(handle => Handle) -> u32)
                .map(watts),
            celsius: ask!(nvml, "nvmlDeviceGetTemperature"(handle => Handle, DIE_SENSOR => u32) -> u32),
            busy_percent: rates.map(|[kernels, _memory]| kernels),
            clock_reasons: ask!(nvml, "nvmlDeviceGetCurrentClocksEventReasons"(handle => Handle) -> u64),
            ..GpuState::default()
        }
    }
}
