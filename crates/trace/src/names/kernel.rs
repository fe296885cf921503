//! A kernel's readable name, and what its signature says of its arguments.

use super::cpp::{Declaration, demangle, split_list};
use crate::Mode;

/// Template arguments up to this length are shown as they are.
const SHORT_ARGUMENTS: usize = 32;

/// Templates that frameworks wrap around the functor that says what a kernel does.
const PLUMBING: &[&str] = &[
    "AUnaryFunctor",
    "Array",
    "BUnaryFunctor",
    "BinaryFunctor",
    "BinaryOpListAlphaFunctor",
    "BinaryOpScalarFunctor",
    "BinaryOpScalarListFunctor",
    "FusedOptimizerTensorListMetadata",
    "LoadWithCast",
    "LoadWithoutCast",
    "OffsetCalculator",
    "ReduceOp",
    "StoreWithCast",
    "StoreWithoutCast",
    "TensorListMetadata",
    "TensorListScalarListMetadata",
    "TrivialOffsetCalculator",
    "UnaryOpFunctor",
    "array",
    "func_wrapper_t",
    "gpu_index_kernel",
    "gpu_kernel_impl",
    "gpu_kernel_impl_nocast",
    "tuple",
];

const ELEMENT_TYPES: &[&str] = &["BFloat16", "Half", "__half", "__nv_bfloat16", "complex"];

const NUMBER_WORDS: &[&str] = &[
    "__int128", "bool", "char", "const", "double", "float", "int", "long", "short", "signed",
    "unsigned", "volatile",
];

/// A kernel's name in its two lengths.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KernelName {
    /// `consume`, `scale<float>`, `vectorized_elementwise_kernel<FillFunctor>`.
    pub short: String,
    /// Demangled, with template arguments and parameters.
    pub full: String,
}

impl KernelName {
    /// `name` may be mangled, demangled or plain.
    pub fn new(name: &str) -> Self {
        let full = demangle(name).unwrap_or_else(|| name.into());
        let declaration = Declaration::parse(&full);
        let shown = declaration.arguments.and_then(|arguments| {
            let is_short = arguments.len() <= SHORT_ARGUMENTS;
            is_short.then_some(arguments).or_else(|| functor(arguments))
        });
        let short = match shown {
            Some(shown) => format!("{}<{shown}>", declaration.name),
            None => declaration.name.into(),
        };
        Self { short, full }
    }
}

/// The names of types and functions in template arguments, without their namespaces and without
/// what is in parameter lists and lambdas' labels. Each comes with the text that follows it.
fn type_names(arguments: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut depth = 0usize;
    let mut offset = 0;
    let pieces = arguments.split_inclusive(move |c| !is_word(c));
    pieces.filter_map(move |piece| {
        let word = piece.trim_end_matches(|c| !is_word(c));
        let rest = &arguments[offset + word.len()..];
        let is_outside = depth == 0;
        offset += piece.len();
        match rest.chars().next() {
            Some('(' | '{') => depth += 1,
            Some(')' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        let is_name = word.starts_with(|c: char| !c.is_ascii_digit())
            && !rest.starts_with("::")
            && !NUMBER_WORDS.contains(&word)
            && !["false", "operator", "true", "void"].contains(&word);
        (is_outside && is_name).then_some((word, rest))
    })
}

/// The one name among long template arguments that best tells instances apart.
fn functor(arguments: &str) -> Option<&str> {
    let candidates = || {
        type_names(arguments)
            .filter(|(name, _)| !PLUMBING.contains(name) && !ELEMENT_TYPES.contains(name))
    };
    let does_something = |&(name, rest): &(&str, &str)| {
        let endings = ["Op", "Ops", "_op", "_impl"];
        name.contains("unctor")
            || endings.iter().any(|ending| name.ends_with(ending))
            || rest.starts_with('(')
    };
    let best = candidates().find(does_something);
    best.or_else(|| candidates().next()).map(|(name, _)| name)
}

/// What the type of a kernel's parameter allows it to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Number,
    /// A pointer, or a type that may hold one.
    Address(Mode),
}

/// None are given where their positions are uncertain.
pub fn parameters(mangled: &str, full_name: &str) -> Vec<Parameter> {
    // The demangler expands the pack `T...`, but shows `const T*...` as `A, B const*`.
    let is_pattern = |(at, _)| !mangled[at..].starts_with("DpT");
    if mangled.contains('J') && mangled.match_indices("Dp").any(is_pattern) {
        return Vec::new();
    }
    let list = Declaration::parse(full_name).parameters.unwrap_or_default();
    split_list(list).map(parameter).collect()
}

fn parameter(text: &str) -> Parameter {
    if text.split(' ').all(|word| NUMBER_WORDS.contains(&word)) {
        return Parameter::Number;
    }
    let qualifiers = [" restrict", " __restrict", " volatile", " const"];
    let bare = qualifiers
        .iter()
        .fold(text, |text, q| text.trim_end_matches(q));
    Parameter::Address(match bare.strip_suffix(['*', '&']) {
        Some(target) if target.trim_end_matches(" volatile").ends_with(" const") => Mode::Read,
        Some(_) => Mode::Write,
        None => Mode::Unknown,
    })
}
