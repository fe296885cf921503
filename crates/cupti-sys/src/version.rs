//! Releases of NVIDIA's libraries.

use std::fmt;

/// The CUDA release that a library belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// From a text such as `13.4` or `13.4.92`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|part| part.parse().ok());
        Some(Self::new(numbers.next()??, numbers.next()??))
    }

    /// From what `cuptiGetVersion` gives, which was a count before CUDA 13.
    pub(crate) fn of_cupti(number: u32) -> Self {
        match number {
            130_000.. => Self::new(number / 10_000, number / 100 % 100),
            // The header lists 18 under 11.8, but the libraries of 12.0 give it too.
            18.. => Self::new(12, (number - 18).min(9)),
            _ => Self::new(11, 0),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

#[test]
fn both_of_cuptis_numberings_give_the_release() {
    let releases =
        [18, 22, 26, 28, 130_001, 130_400].map(|number| Version::of_cupti(number).to_string());
    assert_eq!(releases, ["12.0", "12.4", "12.8", "12.9", "13.0", "13.4"]);
}
