//! What runs inside a reading process.

use std::io::{self, BufRead, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_paper::{
    Study,
    read::{Reader, Unreadable},
};

use super::{Order, Response, Task};

const MOST_TEXT: usize = 64 << 20;

/// Reads files from standard input until that ends.
pub fn serve() -> io::Result<()> {
    #[cfg(unix)]
    limit_resources();
    let (mut input, mut line) = (io::stdin().lock(), String::new());
    while input.read_line(&mut line)? > 0 {
        let Order { limits, size, task } = serde_json::from_str(&std::mem::take(&mut line))?;
        let mut bytes = Vec::with_capacity(size as usize);
        input.by_ref().take(size).read_to_end(&mut bytes)?;
        let mut report = || writeln!(io::stdout()).unwrap_or_else(|_| std::process::exit(1));
        let mut reader = Reader::new(&limits, &mut report);
        let answer = match task {
            Task::Study { max_scan_pages } => {
                reader.max_scan_pages = max_scan_pages;
                let result = chancery_paper::study(&mut reader, bytes).and_then(bounded);
                serde_json::to_string(&match reader.abandoned_page_count {
                    Some(page_count) => Response::Abandoned { page_count },
                    None => result.map_or_else(Response::Failed, Response::Done),
                })?
            }
            Task::Draw(index) => {
                let result = reader.draw(bytes, index).map(|png| BASE64_STANDARD.encode(png));
                serde_json::to_string(&result.map_or_else(Response::Failed, Response::Done))?
            }
        };
        writeln!(io::stdout(), "{answer}")?;
    }
    Ok(())
}

#[cfg(unix)]
fn limit_resources() {
    use rustix::process::{Resource, Rlimit, nice, setrlimit};
    const MOST_MEMORY: Option<u64> = Some(3 << 30);
    // Calls come first. Neither can fail unless the process is held tighter already.
    let _ = nice(10);
    let _ = setrlimit(Resource::Data, Rlimit { current: MOST_MEMORY, maximum: MOST_MEMORY });
}

fn bounded(study: Study) -> Result<Study, Unreadable> {
    if study.pages.iter().map(String::len).sum::<usize>() > MOST_TEXT {
        return Err(Unreadable("The file's text is over the limit of 64 MiB.".into()));
    }
    Ok(study)
}
