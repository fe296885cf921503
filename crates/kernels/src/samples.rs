//! The samples' kernels, from `samples/samples.cu`, and their mangled names. Each thread handles
//! one `int` of each buffer.

pub const PTX: &str = include_str!("../samples/samples.ptx");

/// `produce(int* left, int* right)` stores 1 and 2.
pub const PRODUCE: &str = "_Z7producePiS_";
/// `scale(int* values, int factor)`
pub const SCALE: &str = "_Z5scalePii";
/// `combine(const int* left, const int* right, int* out)` adds.
pub const COMBINE: &str = "_Z7combinePKiS0_Pi";
/// `twice(const int* in, int* out)`
pub const TWICE: &str = "_Z5twicePKiPi";
/// `slow_twice(const int* in, int* out, long long cycles)`
pub const SLOW_TWICE: &str = "_Z10slow_twicePKiPix";

#[test]
fn every_name_is_an_entry_point() {
    for name in [PRODUCE, SCALE, COMBINE, TWICE, SLOW_TWICE] {
        assert!(PTX.contains(&format!(".entry {name}(")), "{name}");
    }
}
