//! Finds the debug info that was split off an executable or library, where GDB would.

use memmap2::Mmap;
use object::Object;
use std::env;
use std::path::{Path, PathBuf};

/// More folders like [`SYSTEM_ROOT`], separated as in `PATH`.
const ROOTS_VARIABLE: &str = "STREAMSCOPE_DEBUG_PATH";
const SYSTEM_ROOT: &str = "/usr/lib/debug";

/// A file of debug info that is known to belong to its program.
pub struct DebugFile {
    pub path: PathBuf,
    pub bytes: Mmap,
}

fn open(path: PathBuf) -> Option<DebugFile> {
    let bytes = crate::input::map(&super::open_regular(path.to_str()?)?).ok()?;
    Some(DebugFile { path, bytes })
}

impl DebugFile {
    fn has_id(&self, build_id: &[u8]) -> bool {
        let object = object::File::parse(&*self.bytes);
        object.is_ok_and(|object| object.build_id() == Ok(Some(build_id)))
    }
}

fn roots() -> Vec<PathBuf> {
    let given = env::var_os(ROOTS_VARIABLE).unwrap_or_default();
    let given = env::split_paths(&given).filter(|root| !root.as_os_str().is_empty());
    given.chain([SYSTEM_ROOT.into()]).collect()
}

/// The folder that names are relative to: that of the file itself, and not of a link to it.
fn folder_of(path: &Path) -> Option<PathBuf> {
    Some(path.canonicalize().ok()?.parent()?.into())
}

fn by_id(folder: &Path, build_id: &[u8]) -> Option<DebugFile> {
    let digits = String::from_iter(build_id.iter().map(|byte| format!("{byte:02x}")));
    let (first, rest) = digits.split_at_checked(2)?;
    let roots = roots()
        .into_iter()
        .chain([folder.into(), folder.join(".debug")]);
    let paths = roots.map(|root| root.join(format!(".build-id/{first}/{rest}.debug")));
    paths.filter_map(open).find(|file| file.has_id(build_id))
}

/// By its build id, or else by its `.gnu_debuglink`.
pub fn of(path: &Path, object: &object::File) -> Option<DebugFile> {
    let (folder, build_id) = (folder_of(path)?, object.build_id().ok()?);
    build_id.and_then(|id| by_id(&folder, id)).or_else(|| {
        let (name, checksum) = object.gnu_debuglink().ok()??;
        let name = str::from_utf8(name).ok()?;
        let from_root = folder.strip_prefix("/").unwrap_or(&folder);
        let under_roots = roots()
            .into_iter()
            .flat_map(|root| [root.join(from_root), root]);
        let folders = [folder.clone(), folder.join(".debug")]
            .into_iter()
            .chain(under_roots);
        // A link often has the name of the stripped file itself.
        let paths = folders.map(|folder| folder.join(name));
        let others = paths.filter(|other| other.canonicalize().ok() != path.canonicalize().ok());
        others.filter_map(open).find(|file| match build_id {
            Some(id) => file.has_id(id),
            None => crc32fast::hash(&file.bytes) == checksum,
        })
    })
}

/// What `dwz` has moved out of several files of debug info, as distributions do.
pub fn supplement_of(path: &Path, object: &object::File) -> Option<PathBuf> {
    let (name, build_id) = object.gnu_debugaltlink().ok()??;
    let folder = folder_of(path)?;
    let named = open(folder.join(str::from_utf8(name).ok()?)).filter(|file| file.has_id(build_id));
    Some(named.or_else(|| by_id(&folder, build_id))?.path)
}
