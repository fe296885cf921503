//! Whose words a fix is given in.

use streamscope_trace::{Allocator, Frame, Framework, StackId, Trace};

/// The language or framework that the user wrote a site in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Cpp,
    /// With cudarc's names.
    Rust,
    PyTorch,
    CuPy,
    Jax,
    /// Its tensors and streams are PyTorch's.
    Triton,
    /// Another framework, or one that the trace does not tell.
    Python,
}

/// The folders that frameworks are installed in.
const PACKAGES: [(&str, Dialect); 10] = [
    ("torch", Dialect::PyTorch),
    ("cupy", Dialect::CuPy),
    ("cupyx", Dialect::CuPy),
    ("cupy_backends", Dialect::CuPy),
    ("jax", Dialect::Jax),
    ("jaxlib", Dialect::Jax),
    ("jax_plugins", Dialect::Jax),
    ("triton", Dialect::Triton),
    ("numba", Dialect::Python),
    ("pycuda", Dialect::Python),
];

/// How the names of frameworks' own operators and kernels begin.
const PREFIXES: [(&str, Dialect); 3] = [
    ("aten::", Dialect::PyTorch),
    ("void at::native::", Dialect::PyTorch),
    ("cupy_", Dialect::CuPy),
];

impl From<Framework> for Dialect {
    fn from(framework: Framework) -> Self {
        match framework {
            Framework::PyTorch => Self::PyTorch,
            Framework::CuPy => Self::CuPy,
            Framework::Rmm => Self::Python,
        }
    }
}

/// Tells the dialect of each site of one trace.
pub struct Dialects<'t> {
    trace: &'t Trace,
    /// What a Python line that shows no framework is taken for: `x.item()` has no frame of
    /// PyTorch's. `None` if the trace shows no framework anywhere.
    prevailing: Option<Dialect>,
}

/// The package that holds `path`, if it is an installed framework.
fn package(path: &str) -> Option<Dialect> {
    let (_, installed) = path.rsplit_once("-packages")?;
    let folder = installed.split(['/', '\\']).nth(1)?;
    let known = PACKAGES.iter().find(|(name, _)| *name == folder);
    known.map(|&(_, dialect)| dialect)
}

impl<'t> Dialects<'t> {
    pub fn of(trace: &'t Trace) -> Self {
        let named = trace.names.iter().filter_map(|(_, name)| {
            let prefixed = PREFIXES.iter().find(|(start, _)| name.starts_with(start));
            prefixed.map(|&(_, dialect)| dialect).or(package(name))
        });
        let allocating = trace.allocations.iter().filter_map(|a| match a.allocator {
            Allocator::Framework(framework) => Some(framework.into()),
            _ => None,
        });
        let seen = named.chain(allocating).map(|dialect| match dialect {
            Dialect::Triton => Dialect::PyTorch,
            other => other,
        });
        let prevailing = seen.reduce(|a, b| if a == b { a } else { Dialect::Python });
        Self { trace, prevailing }
    }

    /// `allocator` is that of the memory in question, if known.
    pub fn at(&self, stack: Option<StackId>, allocator: Option<Allocator>) -> Dialect {
        let trace = self.trace;
        let site = trace.stacks.site(stack);
        if let Some(site) = site.filter(|site| !site.is_python) {
            let is_rust = site.file.is_some_and(|f| trace.name(f).ends_with(".rs"));
            return if is_rust { Dialect::Rust } else { Dialect::Cpp };
        }
        let package_of = |frame: &Frame| package(trace.name(frame.module.or(frame.file)?));
        let called = trace.stacks.frames(stack).take_while(|f| !f.is_user);
        let allocating = match allocator {
            Some(Allocator::Framework(framework)) => Some(framework.into()),
            _ => None,
        };
        let known = called.filter_map(package_of).last();
        (known.or(allocating).or(self.prevailing)).unwrap_or(match site {
            Some(_) => Dialect::Python,
            None => Dialect::Cpp,
        })
    }
}
