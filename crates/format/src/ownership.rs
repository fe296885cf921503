//! Which files hold the user's own code. The recorder and the readers must agree on that.

/// Installed Python packages, and what frameworks generate as they run.
const PACKAGE_FOLDERS: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/torchinductor_",
    "/.triton/",
    "/.cupy/",
];

const SYSTEM_FOLDERS: &[&str] = &[
    "/lib/",
    "/lib64/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/include/",
    "/usr/local/cuda",
    "/opt/cuda/",
    "/opt/nvidia/",
    "/opt/rh/",
    "/rustc/",
    "/rust/deps/",
];

/// Libraries that are not the user's wherever they are installed, by the start of their names.
const LIBRARIES: &[&str] = &[
    "__triton_launcher",
    "ld-linux",
    "libc.so",
    "libc++",
    "libc10",
    "libcublas",
    "libcuda.",
    "libcudart",
    "libcudnn",
    "libcufft",
    "libcufile",
    "libcupti",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libffi",
    "libgcc_s",
    "libgomp",
    "libiomp",
    "libmpi.",
    "libnccl",
    "libnpp",
    "libnvJitLink",
    "libnvidia-",
    "libnvinfer",
    "libnvjpeg",
    "libnvrtc",
    "libnvshmem",
    "libomp",
    "libpthread",
    "libpython",
    "libsanitizer-public",
    "libstd-",
    "libstdc++",
    "libstreamscope_recorder",
    "libtbb",
    "libtorch",
    "linux-vdso",
];

/// The last part of a path, whichever system wrote it.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

pub fn is_installed(path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || PACKAGE_FOLDERS.iter().any(|folder| path.contains(folder))
        || path.contains("/lib/python3")
        || path.contains("/lib64/python3")
}

pub fn is_user_python(file: &str) -> bool {
    // `<frozen runpy>` and `<eval_with_key>.3` are generated; `python -c` and prompts are not.
    let typed = ["<string>", "<stdin>", "<ipython-input", "<python-input"];
    if file.starts_with('<') {
        return typed.iter().any(|start| file.starts_with(start));
    }
    !file.is_empty() && !is_installed(file)
}

/// Whether an executable or library may hold code of the user's.
pub fn is_user_module(path: &str) -> bool {
    let name = file_name(path);
    let is_interpreter = name
        .strip_prefix("python")
        .is_some_and(|version| !version.starts_with(|c: char| c.is_alphabetic() || c == '_'));
    !is_installed(path) && !is_interpreter && !LIBRARIES.iter().any(|l| name.starts_with(l))
}
