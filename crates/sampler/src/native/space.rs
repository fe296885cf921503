//! The code that a process has mapped.

use super::file::{Call, File, Files, Rule};
use crate::clock::{Chore, MILLISECOND};
use crate::memory::Memory;
use crate::output::Output;
use std::ops::Range;
use std::rc::Rc;
use streamscope_format::Frame;

/// The list is read again this often at least, and more often while the process is young.
const MAX_AGE_NS: i64 = 2000 * MILLISECOND;
const KERNELS_LIBRARY: &str = "[vdso]";

#[derive(PartialEq)]
struct Entry {
    addresses: Range<usize>,
    offset: u64,
    inode: u64,
    /// Empty for generated code.
    path: String,
}

impl Entry {
    /// A line reads `start-end permissions offset device inode path`.
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|may| may.contains('x'))?;
        let hex = |text| usize::from_str_radix(text, 16).ok();
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            offset: hex(fields.next()?)? as u64,
            inode: fields.nth(1)?.parse().ok()?,
            path: fields.next().unwrap_or_default().trim_start().into(),
        })
    }
}

struct Mapping {
    entry: Entry,
    /// The file and its bias, once an address in it has been met.
    loaded: Option<Option<(Rc<File>, usize)>>,
    /// In the trace, or 0.
    module: u32,
}

impl Mapping {
    fn load(&mut self, memory: Memory, files: &mut Files) -> Option<(&File, usize)> {
        let entry = &self.entry;
        let loaded = self.loaded.get_or_insert_with(|| {
            let file = match &*entry.path {
                KERNELS_LIBRARY => Files::in_memory(memory, &entry.addresses)?,
                path if path.starts_with('/') => files.open(memory, path, entry.inode)?,
                _ => return None,
            };
            let address = file.address_of(entry.offset)?;
            Some((file, entry.addresses.start.wrapping_sub(address)))
        });
        loaded.as_ref().map(|(file, bias)| (&**file, *bias))
    }
}

/// An instruction in a file that is mapped. It holds until the next [`AddressSpace::refresh`].
#[derive(Clone, Copy)]
pub struct NativeFrame {
    mapping: usize,
    /// Where the file lies above its own addresses, which tells it from other files.
    pub bias: usize,
    /// In the file.
    pub address: usize,
    pub rule: Option<Rule>,
    pub is_users: bool,
}

/// The executable mappings of a process, by address.
pub struct AddressSpace {
    pub memory: Memory,
    mappings: Vec<Mapping>,
    executable: String,
    found_ns: i64,
    reading: Chore,
    expects_more: bool,
}

impl AddressSpace {
    pub fn new(memory: Memory, now_ns: i64) -> Self {
        let executable = std::fs::read_link(format!("/proc/{}/exe", memory.0));
        Self {
            memory,
            mappings: Vec::new(),
            executable: executable.unwrap_or_default().to_string_lossy().into(),
            found_ns: now_ns,
            reading: Chore::default(),
            expects_more: true,
        }
    }

    /// Has the list read again soon.
    pub fn expect_more(&mut self) {
        self.expects_more = true;
    }

    /// Reads the list again if that is due, and says whether it did.
    pub fn refresh(&mut self, now_ns: i64) -> bool {
        let max_age_ns = ((now_ns - self.found_ns) / 4).min(MAX_AGE_NS);
        let is_wanted = self.expects_more || now_ns - self.reading.done_ns > max_age_ns;
        if !is_wanted || !self.reading.is_rested(now_ns) {
            return false;
        }
        self.expects_more = false;
        self.reading.run(now_ns, || {
            let text = std::fs::read(format!("/proc/{}/maps", self.memory.0)).unwrap_or_default();
            let mut before = std::mem::take(&mut self.mappings).into_iter().peekable();
            for entry in String::from_utf8_lossy(&text)
                .lines()
                .filter_map(Entry::parse)
            {
                let is_passed = |old: &Mapping| old.entry.addresses.start < entry.addresses.start;
                while before.next_if(is_passed).is_some() {}
                let same = before.next_if(|old| old.entry == entry);
                self.mappings.push(same.unwrap_or(Mapping {
                    entry,
                    loaded: None,
                    module: 0,
                }));
            }
        });
        true
    }

    fn mapping_at(&self, address: usize) -> Option<usize> {
        let index = (self.mappings).partition_point(|m| m.entry.addresses.end <= address);
        let mapping = self.mappings.get(index)?;
        (mapping.entry.addresses.contains(&address)).then_some(index)
    }

    pub fn is_code(&self, address: usize) -> bool {
        self.mapping_at(address).is_some()
    }

    /// None for generated code, and for what is no code.
    pub fn frame_at(&mut self, files: &mut Files, address: usize) -> Option<NativeFrame> {
        let mapping = self.mapping_at(address)?;
        let (file, bias) = self.mappings[mapping].load(self.memory, files)?;
        let address = address.wrapping_sub(bias);
        Some(NativeFrame {
            mapping,
            bias,
            address,
            rule: file.rule(address, self.memory, bias),
            is_users: file.is_users,
        })
    }

    /// The call that returns to `address`, if there is one, and its frame.
    pub fn call_to_return_to(
        &mut self,
        files: &mut Files,
        address: usize,
    ) -> Option<(NativeFrame, Call)> {
        let mapping = self.mapping_at(address.checked_sub(1)?)?;
        let (file, bias) = self.mappings[mapping].load(self.memory, files)?;
        let call = file.call_before(address.wrapping_sub(bias), self.memory, bias)?;
        Some((self.frame_at(files, address - 1)?, call))
    }

    /// Looks in the executable, then in the libraries whose file names are wanted.
    pub fn symbol(
        &mut self,
        files: &mut Files,
        is_wanted: impl Fn(&str) -> bool,
        name: &str,
    ) -> Option<usize> {
        let mut find = |is_it: &dyn Fn(&str) -> bool| {
            let candidates = self.mappings.iter_mut();
            (candidates.filter(|mapping| is_it(&mapping.entry.path))).find_map(|mapping| {
                let (file, bias) = mapping.load(self.memory, files)?;
                Some(file.symbol(name)?.wrapping_add(bias))
            })
        };
        find(&|path| path == self.executable)
            .or_else(|| find(&|path| is_wanted(path.rsplit('/').next().unwrap_or(path))))
    }

    /// Where the stack pointer was when the program began.
    pub fn main_stack_top(&self) -> Option<usize> {
        const START_OF_STACK: usize = 25;
        let stat = std::fs::read(format!("/proc/{}/stat", self.memory.0)).ok()?;
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        fields.split_whitespace().nth(START_OF_STACK)?.parse().ok()
    }

    /// The stack in which `caller` calls `frames`, which are innermost first.
    pub fn add_frames(&mut self, caller: u32, frames: &[NativeFrame], output: &mut Output) -> u32 {
        frames.iter().rfold(caller, |caller, frame| {
            let mapping = &mut self.mappings[frame.mapping];
            let Some(Some((file, _))) = &mapping.loaded else {
                return caller;
            };
            // Nothing could name its functions later, and the C library's around them say as much.
            if mapping.entry.path == KERNELS_LIBRARY {
                return caller;
            }
            if mapping.module == 0 {
                mapping.module = output.module(mapping.entry.path.clone(), file.build_id.clone());
            }
            let function = frame.rule.filter(|_| !frame.is_users);
            let frame = Frame::Native {
                module: mapping.module,
                address: function.map_or(frame.address, |rule| rule.function) as u64,
            };
            output.stack(caller, frame)
        })
    }
}
