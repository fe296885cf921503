//! The settings that reach us through the environment.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;
use streamscope_format::{BackEnd, settings};

/// The value of [`settings::APPEND`] by which a preloaded recorder shares its file with children.
pub const APPEND_BY_PRELOAD: &str = "preload";

/// What the user asked of this recording.
pub struct Config {
    pub output: Option<PathBuf>,
    /// The launcher made the output file, and will show our notices.
    pub is_launched: bool,
    pub back_end: BackEnd,
    /// The frameworks' slices are not wanted.
    pub is_light: bool,
    pub max_bytes: Option<u64>,
    pub start_at_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub profiler_api: bool,
    pub nvtx_range: Option<String>,
    pub kernel_filter: Option<String>,
    pub launch_skip: u64,
    pub launch_count: Option<u64>,
    pub watches_cpu: bool,
    pub watches_locks: bool,
    pub reuses_footprints: bool,
    pub times_whole_graphs: bool,
    pub switch: Option<PathBuf>,
}

fn parsed<T: FromStr>(variable: &str) -> Option<T> {
    let value = env::var(variable).ok()?;
    let parsed = value.parse().ok();
    if parsed.is_none() {
        crate::guard::tell_user(&format!(
            "ignoring {variable}={value:?}, which is not a whole number"
        ));
    }
    parsed
}

pub fn config() -> &'static Config {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| Config {
        // The program may change its folder later.
        output: env::var_os(settings::OUTPUT).and_then(|path| std::path::absolute(path).ok()),
        is_launched: env::var_os(settings::APPEND).is_some_and(|value| value != APPEND_BY_PRELOAD),
        back_end: match env::var(settings::MODE).as_deref() {
            Ok("check") => BackEnd::Sanitizer,
            _ => BackEnd::Cupti,
        },
        is_light: env::var_os(settings::LIGHT).is_some(),
        max_bytes: parsed(settings::MAX_BYTES),
        start_at_ns: parsed(settings::START_AT_NS),
        duration_ns: parsed(settings::DURATION_NS),
        profiler_api: env::var_os(settings::PROFILER_API).is_some(),
        nvtx_range: env::var(settings::NVTX_RANGE).ok(),
        kernel_filter: env::var(settings::KERNEL_FILTER).ok(),
        launch_skip: parsed(settings::LAUNCH_SKIP).unwrap_or(0),
        launch_count: parsed(settings::LAUNCH_COUNT),
        watches_cpu: env::var_os(settings::NO_CPU_WATCH).is_none(),
        watches_locks: env::var_os(settings::NO_LOCK_WATCH).is_none(),
        reuses_footprints: env::var_os(settings::FAST).is_some(),
        times_whole_graphs: env::var(settings::GRAPHS).is_ok_and(|how| how == "whole"),
        switch: env::var_os(settings::SWITCH).map(PathBuf::from),
    });
    &CONFIG
}
