//! How NCCL and PyTorch's profiler name and describe communication.

use super::Kind;
use streamscope_trace::{INPUT_SHAPES, SliceId, Trace, Value, Work, WorkKind};

/// What a slice of some name stands for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meaning {
    Call(Kind),
    GroupStart,
    GroupEnd,
    Creation,
    /// It says as much of its communicator as the creation did.
    Destruction,
    /// PyTorch's range around a call.
    Annotation(Option<Kind>),
    /// PyTorch's operator around that, whose arguments say more.
    Parameters,
}

pub fn meaning(name: &str) -> Option<Meaning> {
    if name == "record_param_comms" {
        return Some(Meaning::Parameters);
    }
    Some(match name.strip_prefix("nccl")? {
        "GroupStart" => Meaning::GroupStart,
        "GroupEnd" => Meaning::GroupEnd,
        "CommSplit" | "CommShrink" => Meaning::Creation,
        "CommDestroy" | "CommAbort" => Meaning::Destruction,
        rest if rest.starts_with("CommInit") => Meaning::Creation,
        rest if rest.starts_with(':') => Meaning::Annotation(Kind::named(&rest[1..])),
        rest if rest.starts_with(char::is_uppercase) => Meaning::Call(Kind::named(rest)?),
        _ => return None,
    })
}

/// Whether a range of this name is NCCL's around the making of a communicator.
pub fn creates_communicator(name: &str) -> bool {
    meaning(name) == Some(Meaning::Creation)
}

/// Whether it is a kernel in which ranks communicate.
pub fn is_nccl_kernel(trace: &Trace, work: &Work) -> bool {
    matches!(work.kind, WorkKind::Kernel(_)) && trace.name(work.name).starts_with("nccl")
}

/// From `ncclDevKernel_AllReduce_Sum_f32_RING_LL`, and the like of other versions.
pub fn kind_of_kernel(name: &str) -> Kind {
    // Older versions run any collective that has no kernel of its own in this one.
    if name.starts_with("ncclKernel_SendRecv") {
        return Kind::Unknown;
    }
    let rest = name.split_once('_').map(|(_, rest)| rest);
    let kind = rest.or(name.strip_prefix("nccl")).and_then(Kind::named);
    kind.unwrap_or(Kind::Unknown)
}

/// The arguments of a slice, by name.
#[derive(Clone, Copy)]
pub struct Arguments<'t>(pub &'t Trace, pub SliceId);

impl<'t> Arguments<'t> {
    /// Those at a slice's end come last, and count.
    fn value(self, name: &str) -> Option<Value> {
        let Self(trace, slice) = self;
        let mut all = trace.arguments_of(slice).iter();
        Some(all.rfind(|one| trace.name(one.name) == name)?.value)
    }

    fn text(self, name: &str) -> Option<&'t str> {
        match self.value(name)? {
            Value::Text(text) | Value::Json(text) => Some(self.0.name(text)),
            _ => None,
        }
    }

    pub fn number<N: TryFrom<i64>>(self, name: &str) -> Option<N> {
        match self.value(name)? {
            Value::Integer(number) => number.try_into().ok(),
            _ => None,
        }
    }

    /// NCCL gives 0 for one that is still being made.
    pub fn communicator(self) -> Option<Value> {
        let id = self.value("NCCL communicator ID");
        let id = id.filter(|&id| id != Value::Integer(0));
        id.or_else(|| self.value("Process Group Name"))
    }

    pub fn size(self) -> Option<u32> {
        let names = ["No. of ranks", "No. of devices", "Group size"];
        (names.into_iter().find_map(|name| self.number(name))).filter(|&size| size > 0)
    }

    pub fn message_bytes(self) -> Option<u64> {
        (self.number("Message size [bytes]")).or_else(|| self.number("Bytes"))
    }

    pub fn peer(self) -> Option<u32> {
        let names = ["Peer rank", "Root", "Dst Rank", "Src Rank"];
        names.into_iter().find_map(|name| self.number(name))
    }

    pub fn profiled_kind(self) -> Option<Kind> {
        Kind::named(self.text("Collective name")?)
    }

    pub fn profiled_bytes(self, kind: Kind) -> Option<u64> {
        let count: u64 = self.number(match kind {
            Kind::ReduceScatter | Kind::Scatter | Kind::Recv => "Out msg nelems",
            _ => "In msg nelems",
        })?;
        count.checked_mul(element_bytes(self.text("dtype")?)?)
    }

    /// Of the first input, as `record_shapes` gives it.
    pub fn input_bytes(self) -> Option<u64> {
        let shape = self.text(INPUT_SHAPES)?.strip_prefix("[[")?;
        let mut lengths = shape.split(']').next()?.split_terminator(',');
        let element = element_bytes(self.text("Input type")?.split('"').nth(1)?)?;
        lengths.try_fold(element, |bytes, n| {
            bytes.checked_mul(n.trim().parse().ok()?)
        })
    }
}

/// By PyTorch's name of a type, or that of C++.
fn element_bytes(name: &str) -> Option<u64> {
    let name = name.trim_start_matches("c10::").to_ascii_lowercase();
    Some(match name.as_str() {
        "bool" | "byte" | "char" | "signed char" | "unsigned char" => 1,
        "half" | "bfloat16" | "short" | "short int" | "uint16" => 2,
        "float" | "int" | "uint32" | "complexhalf" => 4,
        "double" | "long" | "long int" | "uint64" | "complexfloat" | "complex<float>" => 8,
        "complexdouble" | "complex<double>" => 16,
        _ if name.starts_with("float8") => 1,
        _ => return None,
    })
}
