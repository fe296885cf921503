//! Five situations that surprise CUDA programmers, each broken and fixed.
//!
//! Each makes its own CUDA calls, rather than going through shared helpers, so that a report names
//! the line in its file. `tests/gpu/programs/situations` has the same five in C++.

mod callback_upload;
mod host_copies;
mod missing_wait;
mod setup;
mod starved_host_node;
mod upload_then_kernel;

pub mod recording;

use anyhow::ensure;
use clap::ValueEnum;

/// The situation to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Sample {
    /// A callback fills a pageable buffer that its stream then uploads
    CallbackUpload,
    /// A second stream copies a kernel's output without waiting for it
    MissingWait,
    /// A kernel reads an upload that was made on another stream
    UploadThenKernel,
    /// Host-to-host copies in a stream are not asynchronous
    HostCopies,
    /// A host node waits for another that is queued behind it, and hangs
    StarvedHostNode,
}

/// Which form of a sample to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Variant {
    Broken,
    Fixed,
    /// upload-then-kernel: a synchronous copy from pageable memory, which races too
    Pageable,
    /// upload-then-kernel: that copy from pinned memory, which is correct
    Pinned,
    /// upload-then-kernel: that copy with the kernel on a blocking stream, which is correct
    Blocking,
}

impl Sample {
    /// Whether the output was right, which it may be by luck.
    pub fn run(self, variant: Variant) -> anyhow::Result<bool> {
        let fixed = variant == Variant::Fixed;
        ensure!(
            fixed || variant == Variant::Broken || self == Self::UploadThenKernel,
            "this sample is either broken or fixed"
        );
        let gpu = setup::Gpu::open()?;
        match self {
            Self::CallbackUpload => callback_upload::run(&gpu, fixed),
            Self::MissingWait => missing_wait::run(&gpu, fixed),
            Self::UploadThenKernel => upload_then_kernel::run(&gpu, variant),
            Self::HostCopies => host_copies::run(&gpu, fixed),
            Self::StarvedHostNode => starved_host_node::run(&gpu, fixed),
        }
    }
}
