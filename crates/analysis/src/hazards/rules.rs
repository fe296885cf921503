//! The rules that findings cite. Each has a section in `docs/rules.md`.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rule {
    pub id: &'static str,
    pub summary: &'static str,
}

macro_rules! rules {
    ($($name:ident = $id:literal: $summary:literal,)*) => {
        $(pub(super) const $name: &str = $id;)*
        pub const RULES: &[Rule] = &[$(Rule { id: $name, summary: $summary }),*];
    };
}

rules! {
    UNORDERED_ACCESS = "unordered-access":
        "Two device operations touch the same bytes, one writes, and nothing orders them",
    UNORDERED_HOST_ACCESS = "unordered-host-access":
        "The CPU or a host function touches memory that device work may still be using",
    SOURCE_READ_EARLY = "source-read-early":
        "A copy reads its source at the call, before earlier work has written it",
    USE_BEFORE_ALLOC = "use-before-alloc":
        "Stream-ordered memory is used by work that does not follow its allocation",
    USE_AFTER_FREE = "use-after-free":
        "Stream-ordered memory is used by work that does not precede its free",
    RECYCLED_BLOCK = "recycled-block":
        "A framework's allocator reuses a block that another stream may still be using",
    DRIVER_DEPENDENT_ORDER = "driver-dependent-order":
        "Two accesses are ordered only by driver behaviour that CUDA does not promise",
    POSSIBLE_OVERLAP = "possible-overlap":
        "Two unordered operations may touch the same bytes, but only bounds are known",
    UNRECORDED_EVENT = "unrecorded-event":
        "A stream waits on an event that has not been recorded, which does nothing",
    CALL_IN_HOST_FUNCTION = "call-in-host-function":
        "A host function calls CUDA",
    HOST_FUNCTION_STARVATION = "host-function-starvation":
        "A host function that does not return keeps another from starting",
    STUCK_HOST_FUNCTION = "stuck-host-function":
        "The run was stopped while a thread waited and a host function had not returned",
    FAILED_CALL = "failed-call":
        "A CUDA call returned an error",
    REDUNDANT_SYNC = "redundant-sync":
        "A sync or wait never ordered anything new",
}
