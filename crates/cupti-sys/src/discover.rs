//! Finds NVIDIA's tool libraries in toolkits, wheels and conda environments.

use crate::Version;
use std::cmp::Reverse;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use streamscope_format::settings;

/// Where each library lies below a toolkit, an environment or a `site-packages` folder.
pub struct Layout {
    package: &'static str,
    setting: &'static str,
    file: &'static str,
    folders: &'static [&'static str],
}

pub const CUPTI: Layout = Layout {
    package: "cuda-cupti",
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

pub const SANITIZER: Layout = Layout {
    package: "cuda-sanitizer-api",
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

/// A file that may be the library.
#[derive(Debug, PartialEq)]
pub struct Candidate {
    pub path: PathBuf,
    pub version: Option<Version>,
}

/// The value of [`settings::LIBRARY_VERSIONS`] that passes these versions on to the recorder.
pub fn list_versions(candidates: &[Candidate]) -> OsString {
    let entry = |candidate: &Candidate| {
        let mut entry = OsString::from(format!("{}=", candidate.version?));
        entry.push(candidate.path.canonicalize().ok()?);
        env::join_paths([&entry]).is_ok().then_some(entry)
    };
    env::join_paths(candidates.iter().filter_map(entry)).unwrap_or_default()
}

/// What the library told the launcher, which can ask it outside the program's process.
pub fn listed_version(library: &Path) -> Option<Version> {
    let (list, library) = (
        env::var_os(settings::LIBRARY_VERSIONS)?,
        library.canonicalize().ok()?,
    );
    env::split_paths(&list).find_map(|entry| {
        let (version, path) = entry.to_str()?.split_once('=')?;
        Version::parse(version).filter(|_| library == Path::new(path))
    })
}

impl Layout {
    /// Below `first_roots` and in the usual places. A library named by the user is the only one.
    pub fn find(&self, first_roots: &[PathBuf]) -> Vec<PathBuf> {
        match env::var_os(self.setting).map(PathBuf::from) {
            Some(folder) if folder.is_dir() => self.find_below(&[folder]),
            Some(file) => vec![file],
            None => self.find_below(&roots(first_roots)),
        }
    }

    /// Newest first, by what `ask` says of each, or else by the package around it. A first one of
    /// unknown version stays first, since it was put there on purpose.
    pub fn rank(
        &self,
        paths: Vec<PathBuf>,
        ask: impl Fn(&Path) -> Option<Version>,
    ) -> Vec<Candidate> {
        let describe = |path: PathBuf| Candidate {
            version: ask(&path).or_else(|| self.package_version(&path)),
            path,
        };
        let mut found: Vec<_> = paths.into_iter().map(describe).collect();
        let kept = usize::from(found.first().is_some_and(|first| first.version.is_none()));
        found[kept..].sort_by_key(|candidate| Reverse(candidate.version));
        found
    }

    /// The version of the wheel, conda package or toolkit that the library lies in.
    fn package_version(&self, library: &Path) -> Option<Version> {
        let library = library.canonicalize().ok()?;
        let wheel = format!("nvidia_{}*.dist-info", self.package.replace('-', "_"));
        let mut names = library.ancestors().skip(1).take(4).flat_map(|folder| {
            let mut names = matches(folder, &wheel);
            names.extend(matches(
                folder,
                &format!("conda-meta/{}-*.json", self.package),
            ));
            names.push(folder.into());
            names
        });
        names.find_map(|path| {
            path.file_name()?
                .to_str()?
                .split('-')
                .find_map(Version::parse)
        })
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
        .map(|path| path.components().collect())
        .collect()
}

fn roots(first: &[PathBuf]) -> Vec<PathBuf> {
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
    let mut roots = first.to_vec();
    roots.extend(variables.into_iter().flat_map(listed));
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
    fn what_a_library_says_counts_for_more_than_where_it_lies() {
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
        let bare = touch(root, "a/b/c/d/libsanitizer-public.so");
        let ranked = |paths: [&PathBuf; 3], told| {
            let ask = |path: &Path| Some(Version::new(13, told?)).filter(|_| path == bare);
            let ranked = SANITIZER.rank(paths.map(Clone::clone).into(), ask);
            ranked
                .into_iter()
                .map(|found| found.version.map(|version| version.minor))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            ranked([&toolkit, &wheel, &bare], Some(5)),
            [5, 4, 0].map(Some)
        );
        assert_eq!(
            ranked([&bare, &toolkit, &wheel], Some(1)),
            [4, 1, 0].map(Some)
        );
        assert_eq!(
            ranked([&bare, &toolkit, &wheel], None),
            [None, Some(4), Some(0)]
        );
        assert_eq!(
            ranked([&toolkit, &bare, &wheel], None),
            [Some(4), Some(0), None]
        );
    }
}
