//! What `/proc` says of a thread.

use crate::native::Registers;
use libc::pid_t;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

/// What a thread is doing.
pub enum Activity {
    Running,
    Asleep {
        registers: Option<Registers>,
        futex: Option<usize>,
    },
}

/// The scheduler's counts. They change whenever the thread gets a core.
#[derive(Clone, Copy, PartialEq)]
pub struct Turns([u64; 3]);

/// Files that are kept open, since opening costs several times as much as reading.
pub struct Probe {
    folder: String,
    schedule: Option<File>,
    state: StateFile,
}

enum StateFile {
    SystemCall(File),
    /// All that some sandboxes have.
    Stat(File),
}

impl Probe {
    pub fn open(pid: pid_t, tid: pid_t) -> io::Result<Self> {
        let folder = format!("/proc/{pid}/task/{tid}");
        let open = |name| File::open(format!("{folder}/{name}"));
        let state = (open("syscall").map(StateFile::SystemCall))
            .or_else(|_| open("stat").map(StateFile::Stat))?;
        Ok(Self {
            schedule: open("schedstat").ok(),
            state,
            folder,
        })
    }

    pub fn status(&self) -> Option<Status> {
        Status::read(&self.folder)
    }

    /// None where the kernel keeps no counts.
    pub fn turns(&self) -> Option<Turns> {
        let mut buffer = [0; 80];
        let mut counts = reread(self.schedule.as_ref()?, &mut buffer)?.split_whitespace();
        let mut next = || counts.next()?.parse().ok();
        Some(Turns([next()?, next()?, next()?])).filter(|turns| turns.0 != [0; 3])
    }

    /// None once the thread has ended.
    pub fn activity(&self) -> Option<Activity> {
        let mut buffer = [0; 256];
        match &self.state {
            StateFile::SystemCall(file) => parse_system_call(reread(file, &mut buffer)?),
            StateFile::Stat(file) => {
                let count = file.read_at(&mut buffer, 0).ok()?;
                match buffer[..count]
                    .rsplit(|&byte| byte == b')')
                    .next()?
                    .get(1)?
                {
                    b'R' => Some(Activity::Running),
                    b'Z' | b'X' => None,
                    _ => Some(Activity::Asleep {
                        registers: None,
                        futex: None,
                    }),
                }
            }
        }
    }
}

fn reread<'a>(file: &File, buffer: &'a mut [u8]) -> Option<&'a str> {
    let count = file.read_at(buffer, 0).ok()?;
    str::from_utf8(&buffer[..count]).ok()
}

/// The file reads `running`, or `number argument… sp pc`. Outside a call the number is -1.
fn parse_system_call(text: &str) -> Option<Activity> {
    let hex = |word: &str| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut words = text.split_whitespace();
    let Ok(number) = words.next()?.parse::<libc::c_long>() else {
        return Some(Activity::Running);
    };
    let (pc, sp) = (hex(words.next_back()?)?, hex(words.next_back()?)?);
    (sp != 0).then(|| Activity::Asleep {
        registers: Some(Registers { pc, sp, fp: None }),
        futex: (words.next().and_then(hex)).filter(|_| number == libc::SYS_futex),
    })
}

/// The `status` file of a process or a thread.
pub struct Status(String);

impl Status {
    pub fn read(folder: &str) -> Option<Self> {
        let bytes = fs::read(format!("{folder}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        (self.0.lines()).find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    pub fn name(&self) -> &str {
        self.field("Name").unwrap_or_default()
    }

    /// The id by which it knows itself, and so the recorder knows it, in a namespace of its own too.
    pub fn own_id(&self) -> Option<u32> {
        let ids = self.field("NSpid").or_else(|| self.field("Pid"))?;
        ids.split_whitespace().next_back()?.parse().ok()
    }
}

/// An address within the thread's `pthread_t`, which the C library has told the kernel.
pub fn descriptor_of(tid: pid_t) -> io::Result<usize> {
    let (mut head, mut length) = (0usize, 0usize);
    // SAFETY: both pointers are to writable words.
    match unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &mut head, &mut length) } {
        0 => Ok(head),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The numbered entries of a folder, such as a process's threads.
pub fn ids_in(folder: &str) -> impl Iterator<Item = pid_t> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// It changes whenever a thread or a process begins.
pub struct LatestId(Option<File>);

impl LatestId {
    pub fn open() -> Self {
        Self(File::open("/proc/loadavg").ok())
    }

    /// None where a sandbox does not say.
    pub fn read(&self) -> Option<pid_t> {
        let mut buffer = [0; 80];
        let mut words = reread(self.0.as_ref()?, &mut buffer)?.split_whitespace();
        words.next_back()?.parse().ok().filter(|&id| id != 0)
    }
}
