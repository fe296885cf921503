//! What `provoke` asks of the recorder, and what it hears back.
//!
//! They share a folder. The launcher leaves a [`Schedule`] in it, and the recorder an empty file for
//! each [`Sign`]: those outlive a crash, and every process of the program sees them.

use crate::wire::{Decode, Encode, Reader, Wire, Writer};
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// The variable that names the folder.
pub const FOLDER: &str = "STREAMSCOPE_SCHEDULE";
/// The [`Schedule`]'s file in it.
pub const FILE: &str = "schedule";
/// The name of the range for which work was held back.
pub const HOLD: &str = "provoked hold";
/// The name of the range from the overtaking call to the end of the work that it overtook.
pub const OVERLAP: &str = "provoked overlap";
/// The most bytes that a [`Sample`] has.
pub const SAMPLE_BYTES: u64 = 64 << 10;

/// The delays of one run.
#[derive(Debug, Clone, Default, PartialEq, Wire)]
pub struct Schedule {
    pub trials: Vec<Trial>,
    /// The machine code of the lines that the trials name.
    pub code: Vec<Code>,
    /// Streams are delayed at random.
    pub seed: Option<u64>,
}

/// What is done about one hazard.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Trial {
    pub delay: Delay,
    pub earlier: Point,
    /// None for the end of the process.
    pub later: Option<Point>,
    /// The thread that makes this call waits too while the earlier side is held: an event's record
    /// that the later side waits for only if it comes in time.
    pub pause: Option<Point>,
    /// How long the delay may last.
    pub patience_ns: i64,
    pub sample: Option<Sample>,
}

/// Which side of a hazard is made to lose.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum Delay {
    None,
    /// Its stream waits until the later side is past, or its thread does if it submits no work.
    Earlier,
    /// The thread that submits the earlier side goes on only once that has finished.
    Later,
}

/// A call that can be found again in another run: `cuLaunchKernel@pipeline.cu:39#2`.
#[derive(Debug, Clone, PartialEq, Eq, Wire)]
pub struct Point {
    pub call: String,
    /// A line that is somewhere in its stack.
    pub line: Option<Line>,
    /// It is the so-manieth such call of its process, from 1.
    pub count: u64,
    pub moment: Moment,
    /// For a graph's launch: the position of one node, and how many there are.
    pub node: Option<[u32; 2]>,
    /// It is made in another process than the call that it is paired with.
    pub is_elsewhere: bool,
}

/// A line of the source files of this name, in whichever folder.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Wire)]
pub struct Line {
    pub file: String,
    pub number: u32,
}

/// When the later side of a hazard is past.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum Moment {
    /// Its work has finished or, if it submits none, its call has returned.
    Finishes,
    Begins,
    Returns,
}

/// Where the instructions of a line lie in the module with this file name.
#[derive(Debug, Clone, PartialEq, Eq, Wire)]
pub struct Code {
    pub line: Line,
    pub module: String,
    pub ranges: Vec<[u64; 2]>,
}

/// Bytes on the device that one side reads, which are copied just before it runs.
#[derive(Debug, Clone, PartialEq, Eq, Wire)]
pub struct Sample {
    pub allocation: Point,
    pub offset: u64,
    pub bytes: u64,
    pub is_read_by_later: bool,
}

/// What has come of a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    /// The earlier call was made.
    Reached,
    /// The delay was put in place.
    Held,
    /// The later side is past, in a process other than the one that waits for it.
    Passed,
    /// The later side came past while the earlier one was held.
    Overtaken,
    /// Not empty: eight bytes that tell where the reader's arguments pointed, then the [`Sample`].
    Sampled,
    /// It has a byte for each address that both calls were given.
    Shared,
}

impl Sign {
    pub fn path(self, folder: &Path, trial: usize) -> PathBuf {
        folder.join(format!("{trial}.{self:?}"))
    }
}

impl Schedule {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        Writer::append_to(&mut bytes, |out| self.encode(out));
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::decode(&mut Reader::new(bytes, true)).ok()
    }
}

impl Line {
    pub fn is(&self, path: &str, number: u32) -> bool {
        number == self.number && path.rsplit('/').next() == Some(&self.file)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.call)?;
        if let Some(Line { file, number }) = &self.line {
            write!(f, "@{file}:{number}")?;
        }
        write!(f, "#{}", self.count)?;
        if let Some([position, nodes]) = self.node {
            write!(f, ",node={position}/{nodes}")?;
        }
        f.write_str(match self.moment {
            Moment::Finishes => "",
            Moment::Begins => ",begins",
            Moment::Returns => ",returns",
        })?;
        f.write_str(if self.is_elsewhere { ",elsewhere" } else { "" })
    }
}

impl Point {
    fn parse(text: &str) -> Option<Self> {
        let (site, rest) = text.rsplit_once('#')?;
        let (call, line) = match site.split_once('@') {
            None => (site, None),
            Some((call, line)) => {
                let (path, number) = line.rsplit_once(':')?;
                let (file, number) = (path.rsplit('/').next()?.into(), number.parse().ok()?);
                (call, Some(Line { file, number }))
            }
        };
        let mut options = rest.split(',');
        let mut point = Self {
            call: call.starts_with("cu").then(|| call.into())?,
            line,
            count: options.next()?.parse().ok().filter(|&count| count > 0)?,
            moment: Moment::Finishes,
            node: None,
            is_elsewhere: false,
        };
        for option in options {
            match option {
                "begins" => point.moment = Moment::Begins,
                "returns" => point.moment = Moment::Returns,
                "elsewhere" => point.is_elsewhere = true,
                _ => {
                    let (position, nodes) = option.strip_prefix("node=")?.split_once('/')?;
                    let node = [position.parse().ok()?, nodes.parse().ok()?];
                    point.node = Some((node[0] < node[1]).then_some(node)?);
                }
            }
        }
        Some(point)
    }
}

impl FromStr for Point {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or("expected CALL@FILE:LINE#COUNT, as in cuLaunchKernel@main.cu:39#1")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_reads_as_it_is_written() {
        for text in [
            "cuLaunchKernel#1",
            "cudaFree@a #b@c:d.py:7#12,begins,elsewhere",
            "cuGraphLaunch@main.cu:39#2,node=0/3",
        ] {
            assert_eq!(text.parse::<Point>().unwrap().to_string(), text);
        }
        for text in [
            "",
            "main#1",
            "cuX",
            "cuX#0",
            "cuX@f#1",
            "cuX#1,soon",
            "cuX#1,node=3/3",
        ] {
            assert!(text.parse::<Point>().is_err(), "{text}");
        }
    }
}
