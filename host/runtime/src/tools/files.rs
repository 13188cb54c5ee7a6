//! `read_file`, `write_file` and `edit_file`.

use std::io::{self, BufRead, BufReader, Read as _, Write as _};
use std::time::Duration;

use cap_tempfile::TempFile;
use memchr::memmem;
use parking_lot::Mutex;
use serde::Deserialize;
use similar::TextDiff;
use tidewell_core::Effect;

use super::workspace::{Inside, Workspace};
use super::{OUTPUT_BYTES, Output};

const MAX_EDITED_BYTES: u64 = 256 << 20;
/// After this the diff is coarser, and still right.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// Sessions can share a workspace. Without this, one's edit could undo another's.
static EDITING: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
pub(crate) struct Read {
    pub(super) path: String,
    pub(super) offset: Option<usize>,
    pub(super) limit: Option<usize>,
}

#[derive(Deserialize)]
pub(crate) struct Write {
    pub(super) path: String,
    content: String,
}

#[derive(Deserialize)]
pub(crate) struct Edit {
    pub(super) path: String,
    old: String,
    new: String,
}

impl Read {
    pub(super) fn run(self, workspace: &Workspace) -> Result<Output, String> {
        let path = workspace.locate(&self.path)?;
        let text = self.lines(workspace, &path).map_err(|error| format!("Cannot read {}: {error}.", self.path))?;
        Ok(Output::ok(text, Some(Effect::Read(path.to_string()))))
    }

    fn lines(&self, workspace: &Workspace, path: &Inside) -> io::Result<String> {
        let mut file = BufReader::with_capacity(OUTPUT_BYTES, workspace.open_file(path)?);
        if file.fill_buf()?.contains(&0) {
            return Err(io::Error::other("it is not UTF-8 text"));
        }
        let first = self.offset.unwrap_or(1).max(1);
        for line in 1..first {
            if file.skip_until(b'\n')? == 0 {
                return Err(io::Error::other(format!("it has only {} lines", line - 1)));
            }
        }
        let (mut bytes, mut lines) = (Vec::new(), 0);
        while lines < self.limit.unwrap_or(usize::MAX) {
            let (start, room) = (bytes.len(), (OUTPUT_BYTES + 1 - bytes.len()) as u64);
            if file.by_ref().take(room).read_until(b'\n', &mut bytes)? == 0 {
                break;
            } else if bytes.len() > OUTPUT_BYTES {
                let (kept, cut) = if lines == 0 { (OUTPUT_BYTES, "This line is cut short. ") } else { (start, "") };
                bytes.truncate(kept);
                write!(bytes, "\n[{cut}For the rest, read from offset {}.]", first + lines.max(1))?;
                break;
            }
            lines += 1;
        }
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }
}

impl Write {
    pub(super) fn run(self, workspace: &Workspace) -> Result<Output, String> {
        let path = workspace.locate_to_write(&self.path)?;
        replace(workspace, &path, self.content.as_bytes())
            .map_err(|error| format!("Cannot write {}: {error}.", self.path))?;
        Ok(Output::ok(format!("Wrote {} bytes to {path}.", self.content.len()), Some(Effect::Wrote(path.to_string()))))
    }

    pub(super) fn diff(&self, workspace: &Workspace) -> Option<String> {
        let path = workspace.locate(&self.path).ok()?;
        Some(diff(&path, &read_whole(workspace, &path).unwrap_or_default(), self.content.as_bytes()))
    }
}

impl Edit {
    pub(super) fn run(self, workspace: &Workspace) -> Result<Output, String> {
        let path = workspace.locate_to_write(&self.path)?;
        self.apply(workspace, &path).map_err(|error| format!("Cannot edit {}: {error}.", self.path))?;
        Ok(Output::ok(format!("Edited {path}."), Some(Effect::Wrote(path.to_string()))))
    }

    pub(super) fn diff(&self, workspace: &Workspace) -> Option<String> {
        let path = workspace.locate(&self.path).ok()?;
        let old = read_whole(workspace, &path).ok()?;
        Some(diff(&path, &old, &self.edited(&old).ok()?))
    }

    fn apply(&self, workspace: &Workspace, path: &Inside) -> io::Result<()> {
        let _turn = EDITING.lock();
        replace(workspace, path, &self.edited(&read_whole(workspace, path)?)?)
    }

    /// Works on bytes, so that all the rest of the file stays as it is, whatever its encoding.
    fn edited(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        if self.old.is_empty() {
            return Err(io::Error::other("`old` is empty. Give the text to replace, or use write_file"));
        }
        // A model writes \n whatever the file has, so both texts take the line ends of the place that they are for.
        let with_line_end = |text: &str, end| text.replace("\r\n", "\n").replace('\n', end);
        let mut forms = vec![self.old.clone(), with_line_end(&self.old, "\r\n"), with_line_end(&self.old, "\n")];
        forms.sort();
        forms.dedup();
        let splits_line_end = |at: usize| bytes[at] == b'\n' && bytes[..at].ends_with(b"\r");
        let places = forms.iter().flat_map(|old| memmem::find_iter(bytes, old.as_bytes()).map(|at| at..at + old.len()));
        let place = match &places.filter(|place| !splits_line_end(place.start)).take(2).collect::<Vec<_>>()[..] {
            [place] => place.clone(),
            [] => return Err(io::Error::other("`old` does not occur in it. Read the file, and copy the text exactly")),
            _ => return Err(io::Error::other("`old` occurs more than once. Include more of the lines around it")),
        };
        let (before, after) = bytes.split_at(place.start);
        let line_end = memchr::memchr(b'\n', after).map(|at| place.start + at).or(memchr::memrchr(b'\n', before));
        let new = with_line_end(&self.new, if line_end.is_some_and(splits_line_end) { "\r\n" } else { "\n" });
        Ok([before, new.as_bytes(), &bytes[place.end..]].concat())
    }
}

fn read_whole(workspace: &Workspace, path: &Inside) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match workspace.open_file(path)?.take(MAX_EDITED_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_EDITED_BYTES => Ok(bytes),
        _ => Err(io::Error::other("it is larger than 256 MiB")),
    }
}

fn diff(path: &Inside, old: &[u8], new: &[u8]) -> String {
    let (name, old, new) = (path.to_string(), String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let lines = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&*old, &*new);
    let mut diff = lines.unified_diff().header(&name, &name).to_string();
    if diff.len() > OUTPUT_BYTES {
        diff.truncate(diff.floor_char_boundary(OUTPUT_BYTES));
        diff += "\n[The diff is cut short here. The call's arguments have all of it.]\n";
    }
    diff
}

/// Readers see the old file or the new one, and the new one is on disk before its receipt is.
fn replace(workspace: &Workspace, path: &Inside, content: &[u8]) -> io::Result<()> {
    let (dir, name) = workspace.parent(path, true)?;
    let mut file = TempFile::new(&dir)?;
    match dir.symlink_metadata(name) {
        Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        Ok(old) if old.permissions().readonly() => return Err(io::Error::other("it is read-only")),
        Ok(old) => {
            use cap_std::fs::MetadataExt;
            // Only root can give a file away, and only root would otherwise take it from its owner.
            let _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(old.permissions())?;
        }
        Err(_) => {}
    }
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.replace(name)?;
    // The write has happened, even on a file system that cannot sync a directory.
    let _ = dir.open(".").and_then(|dir| dir.sync_all());
    Ok(())
}
