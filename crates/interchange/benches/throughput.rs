//! Imports a generated 1 GB PyTorch profile, and exports it in each format.
//!
//! `cargo bench -p streamscope-interchange [-- MEGABYTES]`

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use streamscope_analysis::Analysis;
use streamscope_interchange::{Selection, Source, chrome, parquet, perfetto};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(
            IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(),
            Relaxed,
        );
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// `job` returns the size of the file that it read or wrote.
fn measure(name: &str, job: impl FnOnce() -> io::Result<u64>) -> io::Result<()> {
    let before = IN_USE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let (wall, cpu) = (Instant::now(), cpu_seconds());
    let megabytes = job()? as f64 / 1e6;
    let (wall, cpu) = (wall.elapsed().as_secs_f64(), cpu_seconds() - cpu);
    let heap = (PEAK.load(Relaxed) - before) as f64 / 1e6;
    println!(
        "{name:16} {megabytes:5.0} MB  {wall:5.2} s  {cpu:5.2} s of CPU  {:4.0} MB per CPU second  peak heap +{heap:.0} MB",
        megabytes / cpu
    );
    Ok(())
}

/// An operator, its launch and its kernel, with the fields that PyTorch writes.
fn write_launch(out: &mut impl Write, id: u64) -> io::Result<()> {
    let (ts, part, kind) = (7_337_716_000_000 + id * 20, id * 37 % 1000, id % 500);
    write!(
        out,
        r#"{{"ph": "X", "cat": "cpu_op", "name": "aten::op{kind}", "pid": 4089, "tid": 4089, "ts": {ts}.000, "dur": 15.{part:03},
 "args": {{"External id": {id}, "Record function id": 0, "Sequence number": {id}, "Fwd thread id": 0, "Ev Idx": {id}}}}},
{{"ph": "X", "cat": "kernel", "name": "void at::native::elementwise_kernel<4, at::native::Functor{kind}<float>, std::array<char*, 2ul> >(int, std::array<char*, 2ul>)",
 "pid": 0, "tid": 7, "ts": {ts}.{part:03}, "dur": 3.{part:03},
 "args": {{"External id": {id}, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {id}, "registers per thread": 32, "shared memory": 0,
  "blocks per SM": 1.939394, "warps per SM": 7.757576, "grid": [256, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 12}}}},
{{"ph": "f", "id": {id}, "pid": 0, "tid": 7, "ts": {ts}.{part:03}, "cat": "ac2g", "name": "ac2g", "bp": "e"}},
{{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 4089, "tid": 4089, "ts": {ts}.000, "dur": 4.{part:03},
 "args": {{"External id": {id}, "cbid": 211, "correlation": {id}}}}},
{{"ph": "s", "id": {id}, "pid": 4089, "tid": 4089, "ts": {ts}.000, "cat": "ac2g", "name": "ac2g"}},
"#
    )
}

fn main() -> io::Result<()> {
    let megabytes = std::env::args()
        .find_map(|arg| arg.parse().ok())
        .unwrap_or(1000u64);
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("trace");
    let mut out = BufWriter::new(File::create(&path)?);
    out.write_all(b"[")?;
    let mut ids = 1..;
    while out.stream_position()? < megabytes * 1_000_000 {
        ids.by_ref()
            .take(1000)
            .try_for_each(|id| write_launch(&mut out, id))?;
    }
    out.flush()?;

    let import = |trace: &mut _| {
        *trace = chrome::import(File::open(&path)?, &|_| ()).map_err(io::Error::other)?;
        Ok(path.metadata()?.len())
    };
    let mut trace = Default::default();
    measure("import", || import(&mut trace))?;
    println!(
        "{} calls, {} operations, {} ranges",
        trace.calls.len(),
        trace.ops.len(),
        trace.slices.len()
    );

    let source = Source {
        trace: &trace,
        analysis: &Analysis::default(),
        selection: Selection::default(),
        progress: &|_| (),
    };
    let export = |write: fn(Source, File) -> io::Result<()>| {
        write(source, File::create(&path)?)?;
        Ok(path.metadata()?.len())
    };
    measure("export perfetto", || export(perfetto::export))?;
    measure("export chrome", || export(chrome::export))?;
    measure("import of that", || import(&mut Default::default()))?;
    let tables = scratch.path().join("tables");
    measure("export parquet", || {
        parquet::export(source, &tables)?;
        size_of_tree(&tables)
    })
}

fn size_of_tree(path: &std::path::Path) -> io::Result<u64> {
    if path.is_file() {
        return Ok(path.metadata()?.len());
    }
    path.read_dir()?
        .map(|entry| size_of_tree(&entry?.path()))
        .sum()
}
