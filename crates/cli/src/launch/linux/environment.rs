//! The variables that load the recorder into the program and tell it what to do.

use super::{flight, library};
use crate::launch::args::RunArgs;
use crate::libraries;
use anyhow::{Context, bail, ensure};
use cupti_sys::discover;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use streamscope_format::{BackEnd, settings};

const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";
const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";
/// The value of `--capture-range` that is no range's name. Nsight Systems spells it so.
const PROFILER_API: &str = "cudaProfilerApi";

/// The variables to add to the program's own.
pub struct Environment {
    pub back_end: BackEnd,
    /// When `--delay` opens the window.
    pub start_at_ns: Option<i64>,
    pub flight: Option<flight::Plan>,
    /// Requests open and close the window, and no longer the flags.
    pub follows_requests: Arc<AtomicBool>,
    pub variables: Vec<(&'static str, OsString)>,
    /// Its standard input, output and error, if they are not to be ours.
    pub streams: Option<[std::fs::File; 3]>,
}

impl Environment {
    pub fn new(back_end: BackEnd) -> anyhow::Result<Self> {
        if let Some(other) = env::var_os(CUDA_INJECTION).map(PathBuf::from)
            && other.file_name().is_some_and(|name| name != library::NAME)
        {
            bail!(
                "another profiler holds CUDA's tool interface, which serves one tool at a time: \
                 {CUDA_INJECTION} names {}\n\
                 Run streamscope outside that profiler, or unset the variable.",
                other.display()
            );
        }
        let library = library::unpack()?.into_os_string();
        let mode = match back_end {
            BackEnd::Cupti => "record",
            BackEnd::Sanitizer => "check",
        };
        let variables = vec![
            (CUDA_INJECTION, library.clone()),
            (NVTX_INJECTION, library),
            (settings::MODE, mode.into()),
            (settings::APPEND, "1".into()),
            (settings::SEARCH_PATH, search_path()),
        ];
        Ok(Self {
            back_end,
            start_at_ns: None,
            flight: None,
            follows_requests: Arc::default(),
            variables,
            streams: None,
        })
    }

    pub fn wants_samples(&self) -> bool {
        let is_light = self
            .variables
            .iter()
            .any(|&(name, _)| name == settings::LIGHT);
        self.back_end == BackEnd::Cupti && !is_light && env::var_os(settings::LIGHT).is_none()
    }

    pub fn set_optional(&mut self, name: &'static str, value: Option<impl ToString>) {
        self.variables
            .extend(value.map(|value| (name, value.to_string().into())));
    }

    /// The path is made absolute, since the program may change its folder.
    pub fn set_library(&mut self, name: &'static str, path: Option<&Path>) -> anyhow::Result<()> {
        if let Some(path) = path {
            ensure!(
                path.exists(),
                "there is no library at {}\n`streamscope doctor` lists those that it finds.",
                path.display()
            );
            let path = std::path::absolute(path).context("the current folder is unknown")?;
            self.variables.push((name, path.into()));
        }
        Ok(())
    }

    /// Lets the recorder choose the newest library, where there is a choice.
    fn set_versions(&mut self, program: &Path) {
        let (layout, setting) = match self.back_end {
            BackEnd::Cupti => (discover::CUPTI, settings::CUPTI),
            BackEnd::Sanitizer => (discover::SANITIZER, settings::SANITIZER),
        };
        let mut roots: Vec<_> = env::split_paths(&search_path()).collect();
        roots.extend(program.ancestors().nth(2).map(Path::to_owned));
        let paths = layout.find(&roots);
        if paths.len() > 1 && self.variables.iter().all(|&(name, _)| name != setting) {
            let versions = discover::list_versions(&libraries::ask_each(&layout, paths));
            self.variables.push((settings::LIBRARY_VERSIONS, versions));
        }
    }

    /// `--delay` counts from this call.
    pub fn set_run(&mut self, args: &RunArgs, output: &Path) {
        self.set_versions(Path::new(&args.command[0]));
        self.variables.push((settings::OUTPUT, output.into()));
        self.set_optional(settings::MAX_BYTES, args.max_size);
        self.start_at_ns = args
            .delay
            .map(|delay| streamscope_sampler::now_ns() + delay.as_nanos() as i64);
        self.set_optional(settings::START_AT_NS, self.start_at_ns);
        self.set_optional(settings::DURATION_NS, args.duration.map(|d| d.as_nanos()));
        match args.capture_range.as_deref() {
            Some(PROFILER_API) => self.set_optional(settings::PROFILER_API, Some(1)),
            name => self.set_optional(settings::NVTX_RANGE, name),
        }
    }
}

/// The user's folders, then those of the Python environment that this executable is installed in,
/// where a wheel's extras put NVIDIA's libraries.
pub fn search_path() -> OsString {
    let given = env::var_os(settings::SEARCH_PATH).unwrap_or_default();
    let executable = env::current_exe().unwrap_or_default();
    let installed = executable.ancestors().nth(2).map(package_folders);
    let folders = env::split_paths(&given)
        .chain(installed.unwrap_or_default())
        .filter(|folder| folder.is_dir());
    env::join_paths(folders).unwrap_or(given)
}

fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
    // The second is the layout of `pip install --target`.
    ["lib*/python3*/*-packages/nvidia", "nvidia"]
        .iter()
        .filter_map(|pattern| glob::glob(&format!("{prefix}/{pattern}")).ok())
        .flatten()
        .filter_map(|nvidia| Some(nvidia.ok()?.parent()?.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_of_an_installed_wheel_is_searched() {
        let prefix = tempfile::Builder::new().prefix("env[1]").tempdir().unwrap();
        let packages = prefix.path().join("lib/python3.12/site-packages");
        std::fs::create_dir_all(packages.join("nvidia")).unwrap();
        assert_eq!(package_folders(prefix.path()), [packages]);
    }
}
