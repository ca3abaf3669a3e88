//! A position in a directory tree. It opens one name at a time and follows no link, so neither the
//! system's limit on a path's length nor that on open files restricts the depth.

use std::{collections::VecDeque, ffi::OsString, io, path::Path};

use cap_fs_ext::DirExt;
use cap_std::{ambient_authority, fs::Dir};

const MAX_OPEN_DIRECTORIES: usize = 64;

pub struct Cursor {
    root: Dir,
    names: Vec<OsString>,
    /// For the last few of `names`.
    handles: VecDeque<Dir>,
}

impl Cursor {
    pub fn open(root: &Path) -> io::Result<Self> {
        let root = Dir::open_ambient_dir(root, ambient_authority())?;
        Ok(Self { root, names: Vec::new(), handles: VecDeque::new() })
    }

    /// From the root down.
    pub fn names(&self) -> &[OsString] {
        &self.names
    }

    pub fn get_directory(&mut self) -> io::Result<&Dir> {
        if self.handles.is_empty() {
            let mut handles = VecDeque::new();
            for name in &self.names {
                let child = handles.back().unwrap_or(&self.root).open_dir_nofollow(name)?;
                push_handle(&mut handles, child);
            }
            self.handles = handles;
        }
        Ok(self.handles.back().unwrap_or(&self.root))
    }

    pub fn descend(&mut self, name: OsString) -> io::Result<()> {
        let child = self.get_directory()?.open_dir_nofollow(&name)?;
        push_handle(&mut self.handles, child);
        self.names.push(name);
        Ok(())
    }

    pub fn ascend_to(&mut self, depth: usize) {
        while self.names.len() > depth {
            self.names.pop();
            self.handles.pop_back();
        }
    }
}

fn push_handle(handles: &mut VecDeque<Dir>, handle: Dir) {
    if handles.len() == MAX_OPEN_DIRECTORIES {
        handles.pop_front();
    }
    handles.push_back(handle);
}
