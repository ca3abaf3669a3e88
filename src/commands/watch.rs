//! The watched folder. A file is taken in once it has stopped changing, and then moved aside.

use std::{
    collections::HashMap,
    fs,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use chancery_runtime::{Error, Result};
use tonic::Code;

use super::{Desk, ingest};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const AT_REST_AFTER: Duration = Duration::from_secs(3);
/// For a file that shows by its content that it is not whole.
const GIVE_UP_AFTER: Duration = Duration::from_secs(120);

pub async fn watch(desk: Desk, folder: PathBuf) -> Result<()> {
    let trouble = |error| Error::internal(format!("intake.watch, {}: {error}", folder.display()));
    let mut known: HashMap<PathBuf, ((u64, SystemTime), Instant)> = HashMap::new();
    loop {
        let mut present = HashMap::new();
        let entries = fs::read_dir(&folder).map_err(trouble)?.flatten();
        let paths: Vec<_> = entries
            .filter(|it| !ingest::is_clutter(&it.file_name().to_string_lossy()))
            .map(|it| it.path())
            .collect();
        for path in paths {
            let Some(stamp) = stamp_of(&path) else { continue };
            let since =
                known.get(&path).filter(|it| it.0 == stamp).map_or_else(Instant::now, |it| it.1);
            if since.elapsed() < AT_REST_AFTER
                || since.elapsed() < GIVE_UP_AFTER && looks_unfinished(&path).unwrap_or(true)
            {
                present.insert(path, (stamp, since));
                continue;
            }
            let aside = match ingest::send(&desk, &path, Default::default())
                .await
                .map_err(|error| error.downcast::<tonic::Status>().map(Error::from))
            {
                Ok(_) => "taken",
                Err(Ok(error))
                    if error.code() != Code::InvalidArgument
                        && error.reason() != "REQUEST_TOO_LARGE" =>
                {
                    return Err(error);
                }
                Err(refusal) => {
                    tracing::warn!(file = %path.display(), reason = refusal.map_or_else(|it| it.to_string(), |it| it.to_string()), "a watched file was refused");
                    "refused"
                }
            };
            if stamp_of(&path) == Some(stamp) {
                move_aside(&path, &folder.join(aside)).map_err(trouble)?;
            }
        }
        known = present;
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn stamp_of(path: &Path) -> Option<(u64, SystemTime)> {
    let about = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some((about.len(), about.modified().ok()?))
}

/// A scanner may pause between pages, so formats that mark their end are held to that.
fn looks_unfinished(path: &Path) -> std::io::Result<bool> {
    let (mut file, mut start, mut end) = (fs::File::open(path)?, [0; 4], Vec::new());
    file.read_exact(&mut start)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(1024)))?;
    file.read_to_end(&mut end)?;
    let mark: &[u8] = match &start {
        b"%PDF" => b"%%EOF",
        b"\x89PNG" => b"IEND",
        b"PK\x03\x04" => b"PK\x05\x06",
        [0xff, 0xd8, ..] => &[0xff, 0xd9],
        _ => return Ok(false),
    };
    Ok(!end.windows(mark.len()).any(|it| it == mark))
}

/// Never over another file.
fn move_aside(path: &Path, folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let name = path.file_name().unwrap_or_default();
    let numbered = (2..).map(|number| folder.join(format!("{number} {}", name.to_string_lossy())));
    fs::rename(
        path,
        [folder.join(name)].into_iter().chain(numbered).find(|it| !it.exists()).unwrap_or_default(),
    )
}
