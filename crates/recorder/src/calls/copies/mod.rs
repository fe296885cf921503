//! Copies of every shape, reduced to the bytes that they read and write.

pub mod batch;
mod plan;

use super::invocation::decoders;
use cupti_sys::*;
use plan::{Extent, Operand, Plan};
use streamscope_format::Work;

pub(super) fn of_node(descriptor: &CUDA_MEMCPY3D) -> Work {
    Plan::volume(descriptor).into_work(true)
}

decoders! {
    fn linear<const IS_ASYNC: bool>(call, p: cuMemcpy_params) {
        Plan::linear(p.dst, p.src, p.ByteCount).enqueue(call, p, IS_ASYNC)
    }

    fn directed<const TO_DEVICE: bool, const FROM_DEVICE: bool>(call, p: cuMemcpy_params) {
        Plan { named_device: [TO_DEVICE, FROM_DEVICE], ..Plan::linear(p.dst, p.src, p.ByteCount) }.enqueue(call, p, true)
    }

    fn peer<const IS_ASYNC: bool>(call, p: cuMemcpyPeer_params) {
        Plan { peers: Some([p.srcContext, p.dstContext]), ..Plan::linear(p.dstDevice, p.srcDevice, p.ByteCount) }.enqueue(call, p, IS_ASYNC)
    }

    fn planar<const IS_ASYNC: bool>(call, p: cuMemcpy2D_v2_params) {
        let c = p.pCopy.as_ref()?;
        let to = Operand::described(c.dstMemoryType, (c.dstHost as u64, c.dstDevice, c.dstArray), [c.dstXInBytes, c.dstY, 0], c.dstPitch, c.Height);
        let from = Operand::described(c.srcMemoryType, (c.srcHost as u64, c.srcDevice, c.srcArray), [c.srcXInBytes, c.srcY, 0], c.srcPitch, c.Height);
        Plan::new(to, from, Extent { width_bytes: c.WidthInBytes as u64, height: c.Height as u64, depth: 1 }).enqueue(call, p, IS_ASYNC)
    }

    fn volume<const IS_ASYNC: bool>(call, p: cuMemcpy3D_v2_params) {
        Plan::volume(p.pCopy.as_ref()?).enqueue(call, p, IS_ASYNC)
    }

    /// The peer descriptor is the plain one, with contexts in its reserved fields.
    fn volume_peer<const IS_ASYNC: bool>(call, p: cuMemcpy3DPeer_params) {
        let descriptor = p.pCopy.as_ref()?;
        let peers = Some([descriptor.srcContext, descriptor.dstContext]);
        Plan { peers, ..Plan::volume(&*p.pCopy.cast()) }.enqueue(call, p, IS_ASYNC)
    }

    fn to_array<const IS_ASYNC: bool>(call, p: cuMemcpyHtoA_v2_params) {
        Plan::of_bytes(Operand::array(p.dstArray, [p.dstOffset, 0, 0]), Operand::linear(p.srcHost as u64), p.ByteCount).enqueue(call, p, IS_ASYNC)
    }

    fn from_array<const IS_ASYNC: bool>(call, p: cuMemcpyAtoH_v2_params) {
        Plan::of_bytes(Operand::linear(p.dstHost as u64), Operand::array(p.srcArray, [p.srcOffset, 0, 0]), p.ByteCount).enqueue(call, p, IS_ASYNC)
    }

    fn between_arrays(call, p: cuMemcpyAtoA_v2_params) {
        Plan::of_bytes(Operand::array(p.dstArray, [p.dstOffset, 0, 0]), Operand::array(p.srcArray, [p.srcOffset, 0, 0]), p.ByteCount).enqueue(call, p, false)
    }
}
