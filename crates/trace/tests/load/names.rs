use streamscope_trace::names::KernelName;

#[test]
fn short_names_keep_what_tells_kernels_apart() {
    let cases = [
        ("_Z7consumePKfPf", "consume"),
        ("_Z5scaleIfEvPT_i", "scale<float>"),
        (
            "_ZN2ns36_GLOBAL__N__9c054efa_4_p_cu_68cadb885innerEPf",
            "inner",
        ),
        (
            "std::enable_if<(4)<(8), void>::type ns::tile<4>(int*)",
            "tile<4>",
        ),
        ("f", "f"),
        ("_Znonsense", "_Znonsense"),
        ("triton_poi_fused_add_0", "triton_poi_fused_add_0"),
        (
            "Memcpy HtoD (Pinned -> Device)",
            "Memcpy HtoD (Pinned -> Device)",
        ),
        (
            "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_",
            "vectorized_elementwise_kernel<FillFunctor>",
        ),
        (
            "void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl<at::native::BinaryFunctor<float, float, float, at::native::binary_internal::MulFunctor<float> > >(at::TensorIteratorBase&)::{lambda(int)#1}>(int)",
            "elementwise_kernel<MulFunctor>",
        ),
        (
            "void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda()#3}::operator()() const::{lambda(float)#1}, std::array<char*, 2ul> >(int)",
            "unrolled_elementwise_kernel<direct_copy_kernel_cuda>",
        ),
        (
            "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<c10::Half, at::native::MeanOps<float, float>, unsigned int, 4> >(int)",
            "reduce_kernel<MeanOps>",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64_32x4_nt_align4>(cutlass_80_tensorop_s1688gemm_64x64_32x4_nt_align4::Params)",
            "Kernel2<cutlass_80_tensorop_s1688gemm_64x64_32x4_nt_align4>",
        ),
    ];
    for (name, short) in cases {
        assert_eq!(KernelName::new(name).short, short);
    }
    assert_eq!(
        KernelName::new("_Z7consumePKfPf").full,
        "consume(float const*, float*)"
    );
}

#[test]
fn a_name_that_doubles_with_each_substitution_stays_mangled() {
    let doublings = ('1'..='9')
        .chain('A'..='Z')
        .zip(('0'..='9').chain('A'..='Y'));
    let types: String = doublings
        .map(|(_, last)| format!("S_IS{last}_S{last}_E"))
        .collect();
    let name = format!("_Z1k1pIiiE{types}");
    assert_eq!(KernelName::new(&name).full, name);
}
