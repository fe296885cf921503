//! Gives the importer an export of Nsight Systems as a plain file, which is all that SQLite reads.

use super::file::{Format, Input};
use anyhow::{Context, bail};
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};
use streamscope_interchange::nsys;
use streamscope_trace::Trace;
use streamscope_trace::units::printable;

/// Without it, NCCL's payloads and Python's stacks are left out. Older versions do not know it.
const WITH_PAYLOADS: &str = "--include-json=true";

pub fn import(input: Input, progress: &dyn Fn(f64)) -> anyhow::Result<Trace> {
    let (name, is_report) = (input.path, input.format == Format::NsysReport);
    let mut path = std::path::absolute(name)?;
    // `nsys` goes by a report's ending.
    let is_named = name
        .extension()
        .is_some_and(|own| own == "nsys-rep" || own == "qdrep");
    let is_plain = input.bytes > 0 && !input.is_gzipped && (is_named || !is_report);
    if is_plain && !is_report {
        return Ok(nsys::import(&path, progress)?);
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    if !is_plain {
        path = scratch.path().join("copy.nsys-rep");
        unpack(input, &path)?;
    }
    if is_report {
        let export = scratch.path().join("export.sqlite");
        convert(&path, &export, name)?;
        path = export;
    }
    Ok(nsys::import(&path, progress)?)
}

fn unpack(input: Input, to: &Path) -> anyhow::Result<()> {
    let (is_gzipped, mut copy) = (input.is_gzipped, File::create_new(to)?);
    let mut content = input.reader()?;
    let copied = match is_gzipped {
        true => io::copy(&mut MultiGzDecoder::new(content), &mut copy),
        false => io::copy(&mut content, &mut copy),
    };
    match copied {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::UnexpectedEof | ErrorKind::InvalidInput
            ) =>
        {
            bail!("the gzip data is damaged or cut short: copy the file again")
        }
        other => other
            .map(drop)
            .context("cannot unpack it into a temporary folder; set TMPDIR"),
    }
}

fn convert(report: &Path, export: &Path, name: &Path) -> anyhow::Result<()> {
    let run = |flags: &[&str]| {
        let mut nsys = Command::new("nsys");
        nsys.args(["export", "-t", "sqlite", "--force-overwrite=true"]);
        nsys.args(flags).arg("-o").args([export, report]);
        nsys.stdin(Stdio::null()).output()
    };
    let quoted = |path: &Path| {
        let path = path.to_string_lossy();
        shlex::try_quote(&path).map_or_else(|_| path.to_string(), String::from)
    };
    let [from, to] = [name, &name.with_extension("sqlite")].map(quoted);
    let command = format!("nsys export -t sqlite {WITH_PAYLOADS} -o {to} {from}");
    let output = match run(&[WITH_PAYLOADS]) {
        Ok(output) if output.status.success() => output,
        Ok(_) => run(&[])?,
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "only Nsight Systems reads its reports, and `nsys` is not on PATH\n\
             Where it is, run `{command}`, and open that file."
        ),
        Err(error) => bail!("cannot run `nsys`: {error}\nRun `{command}`, and open that file."),
    };
    if !output.status.success() || !export.exists() {
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        let last = said
            .split(['\r', '\n'])
            .rfind(|line| !line.trim().is_empty());
        bail!(
            "`nsys` could not export it: {}\nWith an `nsys` at least as new as the one that made it, run `{command}`.",
            printable(last.unwrap_or("it said nothing").trim())
        );
    }
    Ok(())
}
