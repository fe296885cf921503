//! The `doctor` command: what is installed, and how to get what is missing.

use clap::builder::styling::AnsiColor;
use std::io::Write;
use std::process::ExitCode;
use streamscope_trace::units::printable;

/// What was found, or what is missing and its remedy. Either may have several lines.
type Examined = Result<String, String>;

pub fn run() -> anyhow::Result<ExitCode> {
    let mut out = anstream::stdout();
    for (subject, examined) in recording::examine()
        .into_iter()
        .chain([("display", find_display())])
    {
        let (colour, verdict, text) = match &examined {
            Ok(text) => (AnsiColor::Green, "ok", text),
            Err(text) => (AnsiColor::Yellow, "missing", text),
        };
        let style = colour.on_default().bold();
        let lines: Vec<_> = text.lines().map(printable).collect();
        let text = lines.join(&format!("\n{:24}", ""));
        writeln!(out, "{subject:<15}{style}{verdict:<9}{style:#}{text}")?;
    }
    writeln!(
        out,
        "\n`record` needs a GPU and CUPTI, `check` a GPU and the Sanitizer API, `view` a display.\n\
         `report`, `stats`, `export` and `demo` need none of them."
    )?;
    Ok(ExitCode::SUCCESS)
}

fn find_display() -> Examined {
    let cause = match (crate::view::has_display(), cfg!(feature = "viewer")) {
        (true, _) => return Ok("`view` can open a window".into()),
        (false, true) => "neither DISPLAY nor WAYLAND_DISPLAY is set",
        (false, false) => "this build has no viewer",
    };
    Err(format!(
        "{cause}\nCopy the trace to a desktop, or draw it with `export --format png`."
    ))
}

#[cfg(target_os = "linux")]
pub use recording::find_gpu;

#[cfg(not(target_os = "linux"))]
mod recording {
    pub fn examine() -> Vec<(&'static str, super::Examined)> {
        vec![("recorder", Err(crate::launch::NEEDS_LINUX.into()))]
    }
}

#[cfg(target_os = "linux")]
mod recording {
    use super::Examined;
    use cupti_sys::DriverError;
    use cupti_sys::discover::{CUPTI, Candidate, Layout, SANITIZER};

    const NO_CUPTI: &str = "no libcupti.so was found, though a program may bring its own\n\
        Run `pip install nvidia-cuda-cupti` (for CUDA 12: nvidia-cuda-cupti-cu12), \
        or pass `record --cupti LIBRARY`.";
    const NO_SANITIZER: &str = "no libsanitizer-public.so was found\n\
        Run `pip install nvidia-cuda-sanitizer-api`, or pass `check --sanitizer LIBRARY`.";

    pub fn examine() -> Vec<(&'static str, Examined)> {
        let recorder = crate::launch::unpack_library()
            .map(|path| path.display().to_string())
            .map_err(|error| format!("{error:#}"));
        vec![
            ("GPU", find_gpu()),
            ("CUPTI", listed(&CUPTI, NO_CUPTI)),
            ("Sanitizer API", listed(&SANITIZER, NO_SANITIZER)),
            ("recorder", recorder),
        ]
    }

    /// The driver and its devices.
    pub fn find_gpu() -> Examined {
        let driver = cupti_sys::probe_driver().map_err(|error| {
            let remedy = match error {
                DriverError::Missing(_) => {
                    "Record on a machine with an NVIDIA GPU and its driver; \
                     start a container with --gpus all."
                }
                DriverError::NoDevice => "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.",
                DriverError::Failed(_) => {
                    "Check `nvidia-smi`. After a driver update, the machine needs a restart."
                }
            };
            format!("{error}\n{remedy}")
        })?;
        let devices = driver.devices.join("\n");
        Ok(format!("a driver for CUDA {}\n{devices}", driver.version))
    }

    fn listed(layout: &Layout, missing: &str) -> Examined {
        let roots: Vec<_> = std::env::split_paths(&crate::launch::search_path()).collect();
        let describe = |Candidate { path, version }| match version {
            Some(version) => format!("{} ({version})", path.display()),
            None => path.display().to_string(),
        };
        let candidates = crate::libraries::ask_each(layout, layout.find(&roots));
        let paths: Vec<_> = candidates.into_iter().map(describe).collect();
        if paths.is_empty() {
            return Err(missing.into());
        }
        Ok(paths.join("\nalso "))
    }
}
