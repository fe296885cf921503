//! CUDA arrays and textures.

use super::*;

fn new_array(format: CUarray_format, channels: u32) -> u64 {
    let shape = CUDA_ARRAY3D_DESCRIPTOR {
        Width: 16,
        Height: 8,
        Format: format,
        NumChannels: channels,
        ..blank()
    };
    make!("cuArray3DCreate_v2", &raw const shape)
}

#[test]
fn copies_to_an_array_race_where_their_rows_meet() {
    let guest = Guest::script(|| {
        let (array, source) = (
            new_array(CU_AD_FORMAT_FLOAT, 1),
            make!("cuMemAlloc_v2", BYTES),
        );
        for first_row in [0, 4 - usize::from(is_bug())] {
            let copy = CUDA_MEMCPY2D {
                srcMemoryType: CU_MEMORYTYPE_DEVICE,
                srcDevice: source,
                srcPitch: 64,
                dstMemoryType: CU_MEMORYTYPE_ARRAY,
                dstArray: array as _,
                dstY: first_row,
                WidthInBytes: 64,
                Height: 4,
                ..blank()
            };
            cu!("cuMemcpy2DAsync_v2", &raw const copy, new_stream());
        }
        cu!("cuArrayDestroy", array);
    });
    tells_bug_from_fix(&guest, "error race");
}

#[test]
fn a_kernel_reads_the_texture_whose_handle_its_code_loads() {
    let guest = Guest::script(|| {
        script::set_cubin(std::fs::read("cubin").unwrap().leak());
        let buffers = [1, 2].map(|mut handle: u64| {
            let (buffer, mut resource) =
                (make!("cuMemAlloc_v2", BYTES), blank::<CUDA_RESOURCE_DESC>());
            resource.resType = CU_RESOURCE_TYPE_LINEAR;
            resource.res.linear.devPtr = buffer;
            (resource.res.linear.format, resource.res.linear.numChannels) = (CU_AD_FORMAT_FLOAT, 1);
            resource.res.linear.sizeInBytes = BYTES;
            cu!("cuTexObjectCreate", &raw mut handle, &raw const resource);
            buffer
        });
        fill(buffers[usize::from(is_bug())], new_stream());
        script::launch(
            script::kernel("sample", &[8, 8], None),
            new_stream(),
            &[1, 2],
        );
        cu!("cuCtxSynchronize");
    });
    // A load of the second argument and a fetch, in a file that says that it is for sm_90.
    // It also has the symbol by which a kernel launches another.
    let code = ".section .text.sample\n__cudaCDP2LaunchDeviceV2:\n.quad 0x860000047ab9, 0, 0x2000040604047f60, 0\n";
    std::fs::write(guest.path("sample.s"), code).unwrap();
    assert!(
        guest
            .command("cc -c sample.s -o cubin")
            .status()
            .unwrap()
            .success()
    );
    let mut cubin = std::fs::read(guest.path("cubin")).unwrap();
    (cubin[8], cubin[49]) = (8, 90);
    std::fs::write(guest.path("cubin"), cubin).unwrap();

    guest.run("check", "bug", 1);
    assert_eq!(guest.hazards(), ["error race"]);
    let report = guest.run("check", "fixed", 0).stderr;
    assert!(String::from_utf8_lossy(&report).contains("launch others from the device"));
    assert_eq!(messages(&guest), [""; 0]);
    let report = guest.run("record", "bug", 0).stderr;
    assert!(String::from_utf8_lossy(&report).contains("textures and surfaces is not seen"));
}

#[test]
fn a_batch_counts_an_arrays_elements_by_their_format() {
    let guest = Guest::script(|| {
        for (format, channels) in [
            (CU_AD_FORMAT_UNORM_INT16X2, 2),
            (CU_AD_FORMAT_SNORM_INT16X1, 1),
            (CU_AD_FORMAT_UNORM_INT8X1, 1),
            (CU_AD_FORMAT_BC1_UNORM, 4),
        ] {
            let mut copy = blank::<CUDA_MEMCPY3D_BATCH_OP>();
            (copy.src.type_, copy.dst.type_) =
                (CU_MEMCPY_OPERAND_TYPE_POINTER, CU_MEMCPY_OPERAND_TYPE_ARRAY);
            copy.src.op.ptr.ptr = make!("cuMemAlloc_v2", BYTES);
            copy.dst.op.array.array = new_array(format, channels) as _;
            copy.extent = CUextent3D {
                width: 16,
                height: 8,
                depth: 1,
            };
            cu!(
                "cuMemcpy3DBatchAsync_v2",
                1,
                &raw const copy,
                0,
                new_stream()
            );
        }
    });
    let trace = recorded(&guest);
    let read = |op| {
        trace
            .accesses_of(op)
            .first()
            .map(|access| access.region.bytes() / (16 * 8))
    };
    assert_eq!(
        trace.ops.keys().map(read).collect::<Vec<_>>(),
        [Some(4), Some(2), Some(1), None]
    );
    assert!(
        guest.json("report")["coverage"]
            .to_string()
            .contains("compressed")
    );
}
