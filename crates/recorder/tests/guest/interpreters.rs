//! Runs the Python programs, with stand-ins for the frameworks that make the same calls.

use crate::recording::{Recording, output_of, source};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static STAND_INS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-ins");
    std::fs::create_dir_all(folder.join("cupy/cuda")).unwrap();
    let build = |file: &str, library: &str, flags: &[&str]| {
        let mut compiler = Command::new("c++");
        compiler.current_dir(&folder).args([
            "-shared",
            "-fPIC",
            "-O1",
            "-pthread",
            "-L.",
            "-Wl,-rpath,$ORIGIN",
        ]);
        output_of(
            compiler
                .arg(source("stand_ins").join(file))
                .args(["-o", library])
                .args(flags),
        );
    };
    build("core.cpp", "libc10.so", &[]);
    build("core.cpp", "cupy/cuda/memory_hook.stand-in.so", &[]);
    // One is bound lazily, as PyTorch's wheels are. The other is sealed, as conda's are.
    build("allocator.cpp", "libc10_cuda.so", &["-lc10", "-Wl,-z,lazy"]);
    build(
        "bindings.cpp",
        "libtorch_python.so",
        &["-lc10", "-fno-plt", "-Wl,-z,relro,-z,now"],
    );
    build(
        "bindings.cpp",
        "libtorch_python.so.later",
        &["-lc10", "-DLAST=,true"],
    );
    build("rmm.cpp", "librmm.so", &["-std=c++17"]);
    build("rmm.cpp", "rmm_user.so", &["-std=c++17", "-DUSER", "-lrmm"]);
    folder
});

pub fn record(python: &Path, program: &str, variables: &[(&str, &str)]) -> Recording {
    let mut command = Command::new(python);
    command
        .arg("-B")
        .arg(source("programs").join(program))
        .env("STAND_INS", &*STAND_INS);
    Recording::of(
        command
            .env("PYTHONUTF8", "1")
            .envs(variables.iter().copied()),
    )
}

pub fn pythons() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("TEST_PYTHONS").unwrap_or("python3".into())).collect()
}
