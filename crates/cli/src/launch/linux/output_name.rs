//! What the trace file is called.

use anyhow::{Context, bail};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The program's name, without folders.
pub fn default_stem(program: &OsStr) -> String {
    let name = Path::new(program).file_name();
    name.map_or("trace".into(), |name| name.to_string_lossy().into())
}

/// Replaces `%h`, `%p`, `%q{VAR}` and `%%`.
pub fn expand(pattern: &Path) -> anyhow::Result<PathBuf> {
    let mut rest = pattern.as_os_str().as_bytes();
    let mut name = Vec::new();
    while let [first, after @ ..] = rest {
        rest = match (first, after) {
            (b'%', [b'%', after @ ..]) => {
                name.push(b'%');
                after
            }
            (b'%', [b'h', after @ ..]) => {
                name.extend(gethostname::gethostname().into_vec());
                after
            }
            (b'%', [b'p', after @ ..]) => {
                name.extend(std::process::id().to_string().bytes());
                after
            }
            (b'%', [b'q', b'{', after @ ..]) if after.contains(&b'}') => {
                let length = after.iter().take_while(|&&byte| byte != b'}').count();
                let variable = OsStr::from_bytes(&after[..length]);
                let value = std::env::var_os(variable).with_context(|| {
                    format!(
                        "-o names the variable {}, which is not set\n\
                         Under mpirun or srun, put streamscope after the launcher, \
                         so that it runs once per rank.",
                        variable.display()
                    )
                })?;
                name.extend(value.into_vec());
                &after[length + 1..]
            }
            (b'%', _) => bail!(
                "-o {} has a % that is none of %h, %p and %q{{VAR}}\nWrite %% for a percent sign.",
                pattern.display()
            ),
            _ => {
                name.push(*first);
                after
            }
        };
    }
    Ok(OsString::from_vec(name).into())
}

/// The pattern that expands to `path`.
pub fn literal(path: &Path) -> PathBuf {
    let parts = path.as_os_str().as_bytes().split(|&byte| byte == b'%');
    OsString::from_vec(parts.collect::<Vec<_>>().join(&b"%%"[..])).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_expands_to_itself() {
        let path = Path::new("%h/100%%/%q{X}%");
        assert_eq!(expand(&literal(path)).unwrap(), path);
    }

    #[test]
    fn a_stray_percent_sign_is_refused() {
        for pattern in ["a%", "%x", "%q", "%q{OPEN", "%q{}"] {
            assert!(expand(Path::new(pattern)).is_err(), "{pattern}");
        }
    }
}
