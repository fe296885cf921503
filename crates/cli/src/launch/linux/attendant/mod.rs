//! The launcher's thread that serves requests from outside, and keeps the flight recorder's ring.

mod saving;
mod socket;
mod switch;

pub use socket::send as request;

use super::environment::Environment;
use super::flight::Flight;
use super::memory_file::MemoryFile;
use super::trace_file::TraceFile;
use crate::console;
use crate::launch::args::{RunArgs, Wish};
use anyhow::{Context, anyhow};
use socket::Listeners;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;
use streamscope_format::{Record, Trigger, settings};
use switch::Switch;

const UNATTENDED: &str = "requests and --keep-last were not served";
const TICK: Duration = Duration::from_millis(50);
/// In this time each process collects its device spans, and then writes them.
const WRITING_TIME: Duration = Duration::from_millis(350);

/// What the attendant looks after.
pub struct Duties {
    trace: PathBuf,
    /// The launcher's first record.
    run: Record,
    switch: Switch,
    flight: Option<Flight>,
}

/// The thread, while the program runs.
pub struct Attendant {
    is_done: Arc<AtomicBool>,
    listeners: Arc<Listeners>,
    thread: JoinHandle<Duties>,
}

impl Attendant {
    /// Finishes a save that is under way, and gives `file` what the flight recorder has kept.
    pub fn finish(self, file: &mut TraceFile) -> anyhow::Result<()> {
        self.is_done.store(true, Relaxed);
        self.listeners.close();
        let mut duties =
            (self.thread.join()).map_err(|_| anyhow!("{UNATTENDED}: its thread failed"))?;
        duties.take_in();
        match &duties.flight {
            Some(flight) => file.append_with(|file| flight.write(flight.last_work_ns(), file)),
            None => Ok(()),
        }
    }
}

impl Duties {
    /// Tells `file` and `environment` where the program's processes are to read and write.
    pub fn prepare(
        args: &RunArgs,
        run: Record,
        file: &mut TraceFile,
        environment: &mut Environment,
    ) -> anyhow::Result<Self> {
        let no_file =
            "cannot share a file in memory with the program\nCheck that /proc is mounted.";
        let switch = Switch::new(!args.on_request).context(no_file)?;
        environment
            .variables
            .push((settings::SWITCH, switch.path().into()));
        environment.follows_requests = switch.is_in_use.clone();
        let flight = environment.flight.map(|plan| {
            let spool = MemoryFile::new(c"streamscope-spool").context(no_file)?;
            file.divert(spool.path());
            anyhow::Ok(Flight::new(plan, spool))
        });
        Ok(Self {
            flight: flight.transpose()?,
            trace: std::path::absolute(file.path())?,
            run,
            switch,
        })
    }

    /// The thread inherits the signal mask of this one.
    pub fn attend(mut self, program: u32) -> anyhow::Result<Attendant> {
        let listeners = Arc::new(Listeners::bind(&self.trace, program));
        let is_done = Arc::new(AtomicBool::new(false));
        let (flag, heard) = (is_done.clone(), listeners.clone());
        let thread = std::thread::Builder::new().name("sscope-attend".into());
        let thread = thread.spawn(move || {
            while !flag.load(Relaxed) {
                self.keep_ring();
                heard.serve(TICK, |wish| self.grant(wish));
            }
            self
        });
        Ok(Attendant {
            is_done,
            listeners,
            thread: thread.context(UNATTENDED)?,
        })
    }

    fn take_in(&mut self) {
        static IS_TOLD: AtomicBool = AtomicBool::new(false);
        if let Some(Err(error)) = self.flight.as_mut().map(Flight::take_in)
            && !IS_TOLD.swap(true, Relaxed)
        {
            console::warning(format_args!(
                "the memory of what --keep-last drops may not be freed: {error}"
            ));
        }
    }

    fn keep_ring(&mut self) {
        self.take_in();
        let Some(occasion) = self.flight.as_mut().and_then(Flight::occasion) else {
            return;
        };
        if let Err(error) = self.save(occasion.trigger, Some(occasion.since_ns)) {
            console::warning(format_args!("{error:#}"));
        }
    }

    fn save(&self, trigger: Trigger, since_ns: Option<i64>) -> anyhow::Result<PathBuf> {
        let path = saving::save(&self.trace, trigger, |file| match &self.flight {
            Some(flight) => {
                saving::begin(file, self.run.clone())?;
                flight.write(since_ns.unwrap_or(flight.last_work_ns()), file)
            }
            None => saving::copy_whole_chunks(&self.trace, file),
        })?;
        let cause = streamscope_report::cause_of_saving(trigger);
        console::status(format_args!("saved {} {cause}", path.display()));
        Ok(path)
    }

    /// Gives what the one who asked is to print.
    fn grant(&mut self, wish: Wish) -> anyhow::Result<String> {
        if wish != Wish::Save {
            return self.switch.set(wish == Wish::Start).map(|()| String::new());
        }
        std::thread::sleep(WRITING_TIME);
        self.take_in();
        let path = self.save(Trigger::Request, None)?;
        Ok(format!("{}\n", path.display()))
    }
}
