//! Finds NVIDIA's tool libraries in toolkits, wheels and conda environments.

use std::cmp::Reverse;
use std::env;
use std::path::{Path, PathBuf};
use streamscope_format::settings;

/// Where each library lies below a toolkit, an environment or a `site-packages` folder.
struct Layout {
    setting: &'static str,
    file: &'static str,
    folders: &'static [&'static str],
}

const CUPTI: Layout = Layout {
    setting: settings::CUPTI,
    file: "libcupti.so.1[2-9]",
    folders: &[
        ".",
        "lib",
        "lib64",
        "lib/*-linux-gnu",
        "extras/CUPTI/lib64",
        "targets/*/lib",
        "nvidia/cu1[3-9]/lib",
        "nvidia/cuda_cupti/lib",
    ],
};

const SANITIZER: Layout = Layout {
    setting: settings::SANITIZER,
    file: "libsanitizer-public.so",
    folders: &[
        ".",
        "lib",
        "compute-sanitizer",
        "nvidia/cu1[3-9]/compute-sanitizer",
        "nvidia/cuda_sanitizer_api/compute-sanitizer",
    ],
};

/// Newest major version first. A library named by the user is the only candidate.
pub fn cupti_candidates() -> Vec<PathBuf> {
    let mut found = CUPTI.find();
    found.sort_by_key(|path| Reverse(path.file_name().map(ToOwned::to_owned)));
    found
}

/// Newest first. A library named by the user is the only candidate.
pub fn sanitizer_candidates() -> Vec<PathBuf> {
    let mut found = SANITIZER.find();
    found.sort_by_cached_key(|path| Reverse(sanitizer_version(path)));
    found
}

impl Layout {
    fn find(&self) -> Vec<PathBuf> {
        match env::var_os(self.setting).map(PathBuf::from) {
            Some(folder) if folder.is_dir() => self.find_below(&[folder]),
            Some(file) => vec![file],
            None => self.find_below(&roots()),
        }
    }

    fn find_below(&self, roots: &[PathBuf]) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for root in roots {
            let site_packages = matches(root, "lib/python3*/*-packages");
            for base in std::iter::once(root).chain(&site_packages) {
                for folder in self.folders {
                    found.extend(matches(base, &format!("{folder}/{}", self.file)));
                }
            }
        }
        let mut seen = std::collections::HashSet::new();
        found.retain(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)));
        found
    }
}

fn matches(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let base = glob::Pattern::escape(&base.to_string_lossy());
    glob::glob(&format!("{base}/{pattern}"))
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}

fn roots() -> Vec<PathBuf> {
    let listed = |variable| {
        env::var_os(variable).map_or_else(Vec::new, |list| env::split_paths(&list).collect())
    };
    let variables = [
        settings::SEARCH_PATH,
        "LD_LIBRARY_PATH",
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "PYTHONPATH",
        "CUDA_HOME",
        "CUDA_PATH",
    ];
    let mut roots: Vec<PathBuf> = variables.into_iter().flat_map(listed).collect();
    // An environment need not be activated: its interpreter's path, unresolved, gives it away.
    let programs = env::args_os()
        .take(1)
        .map(PathBuf::from)
        .chain(env::current_exe());
    roots.extend(programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned())));
    roots.extend(
        listed("PATH")
            .iter()
            .filter_map(|bin| Some(bin.parent()?.to_owned())),
    );
    roots.extend(env::home_dir().map(|home| home.join(".local")));
    roots.extend(matches(Path::new("/usr/local"), "cuda*").into_iter().rev());
    roots.extend(["/opt/cuda", "/usr"].map(PathBuf::from));
    // A relative entry would load code from whatever folder the program runs in.
    roots.retain(|root| root.is_absolute());
    roots
}

/// The library does not tell its version, but the wheel or toolkit around it does.
fn sanitizer_version(library: &Path) -> Vec<u32> {
    let numbers = |text: &str| {
        text.split('.')
            .map_while(|part| part.parse().ok())
            .collect::<Vec<u32>>()
    };
    let library = library.canonicalize().unwrap_or_else(|_| library.into());
    let mut names = library.ancestors().skip(1).take(4).flat_map(|folder| {
        let mut names = matches(folder, "nvidia_cuda_sanitizer_api*.dist-info");
        names.extend(matches(folder, "conda-meta/cuda-sanitizer-api-*.json"));
        names.push(folder.into());
        names
    });
    let version_in = |path: PathBuf| {
        let name = path.file_name()?.to_string_lossy().into_owned();
        name.split('-')
            .map(numbers)
            .find(|version| version.len() >= 2)
    };
    names.find_map(version_in).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(root: &Path, file: &str) -> PathBuf {
        let path = root.join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, "").unwrap();
        path
    }

    #[test]
    fn toolkits_and_wheels_are_found_once_each() {
        let folder = tempfile::Builder::new()
            .prefix("odd [name]")
            .tempdir()
            .unwrap();
        let root = folder.path();
        let toolkit = touch(root, "extras/CUPTI/lib64/libcupti.so.12");
        let wheel = touch(
            root,
            "lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13",
        );
        touch(root, "lib/libcupti.so.11.8");
        assert_eq!(
            CUPTI.find_below(&[root.into(), root.into()]),
            [toolkit, wheel]
        );
    }

    #[test]
    fn the_sanitizer_has_the_version_of_its_wheel_or_toolkit() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let toolkit = touch(root, "cuda-13.0/compute-sanitizer/libsanitizer-public.so");
        let wheel = touch(
            root,
            "site/nvidia/cu13/compute-sanitizer/libsanitizer-public.so",
        );
        touch(
            root,
            "site/nvidia_cuda_sanitizer_api-13.4.92.dist-info/RECORD",
        );
        assert_eq!(sanitizer_version(&toolkit), [13, 0]);
        assert_eq!(sanitizer_version(&wheel), [13, 4, 92]);
    }
}
