//! The Python functions whose calls are recorded.

use std::ffi::CStr;
use streamscope_format::{LOADER_START, SliceKind};

/// What a call of a [`Target`] means.
#[derive(Clone, Copy)]
pub enum Role {
    /// It may bring more targets.
    Import,
    /// Its first argument is an `nn.Module`.
    Module,
    Slice(SliceKind, &'static str),
}

/// A function of a framework.
pub struct Target {
    pub module: &'static CStr,
    pub class: Option<&'static CStr>,
    /// Its names in different releases. The first that exists is taken.
    pub names: &'static [&'static CStr],
    pub role: Role,
    /// Python calls it with no `*` or `**`, and through no decorator.
    pub is_called_plainly: bool,
}

impl Target {
    const fn new(module: &'static CStr, names: &'static [&'static CStr], role: Role) -> Self {
        Self {
            module,
            class: None,
            names,
            role,
            is_called_plainly: false,
        }
    }

    const fn of_class(mut self, class: &'static CStr) -> Self {
        self.class = Some(class);
        self
    }

    const fn called_plainly(mut self) -> Self {
        self.is_called_plainly = true;
        self
    }

    /// What the user lacks without it.
    pub fn loss(&self) -> String {
        match self.role {
            Role::Import => "frameworks that are imported after CUDA starts are not hooked".into(),
            Role::Module => "calls of `nn.Module`s are not recorded".into(),
            Role::Slice(_, name) => format!("`{name}` slices are not recorded"),
        }
    }
}

const fn compiler(
    module: &'static CStr,
    names: &'static [&'static CStr],
    name: &'static str,
) -> Target {
    Target::new(module, names, Role::Slice(SliceKind::Compilation, name))
}

/// The most often called come first.
pub const TARGETS: [Target; 13] = [
    Target::new(c"torch.nn.modules.module", &[c"__call__"], Role::Module).of_class(c"Module"),
    Target::new(c"_frozen_importlib", &[c"_find_and_load"], Role::Import),
    Target::new(
        c"torch.utils.data.dataloader",
        &[c"__iter__"],
        Role::Slice(SliceKind::DataLoading, LOADER_START),
    )
    .of_class(c"DataLoader"),
    compiler(
        c"torch._dynamo.convert_frame",
        &[c"__call__"],
        "torch.compile",
    )
    .of_class(c"ConvertFrameAssert"),
    compiler(
        c"torch._inductor.compile_fx",
        &[c"_compile_fx_inner", c"compile_fx_inner"],
        "Inductor compile",
    ),
    compiler(
        c"torch._inductor.runtime.triton_heuristics",
        &[c"autotune_to_one_config"],
        "Inductor autotune",
    )
    .of_class(c"CachingAutotuner"),
    compiler(c"triton.compiler.compiler", &[c"compile"], "Triton compile").called_plainly(),
    compiler(
        c"triton.runtime.build",
        &[c"_build"],
        "Triton launcher build",
    )
    .called_plainly(),
    compiler(c"triton.runtime.autotuner", &[c"_bench"], "Triton autotune").of_class(c"Autotuner"),
    compiler(
        c"cupy.cuda.compiler",
        &[c"_compile_module_with_cache"],
        "CuPy compile",
    ),
    compiler(
        c"jax._src.interpreters.partial_eval",
        &[c"trace_to_jaxpr_nocache", c"trace_to_jaxpr_dynamic"],
        "JAX trace",
    ),
    compiler(
        c"jax._src.interpreters.pxla",
        &[c"lower_sharding_computation"],
        "JAX lower",
    ),
    compiler(
        c"jax._src.compiler",
        &[c"backend_compile_and_load", c"backend_compile"],
        "XLA compile and autotune",
    ),
];
