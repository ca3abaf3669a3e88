//! The `chancery` command: arguments, configuration and wiring.

mod backup;
mod cli;
mod commands;
mod demo;
mod eval;
mod folder;
mod host;
mod link;
mod logging;
mod output;
mod settings;
mod stores;

use std::{io, process::ExitCode, time::Duration};

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|it| it == chancery_intake::reader::COMMAND) {
        return chancery_intake::reader::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let cli = cli::Cli::parse();
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading, such as `head`, has all that they wanted.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{}", output::explain(error));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: cli::Cli) -> anyhow::Result<()> {
    allow_many_connections();
    let runtime = tokio::runtime::Runtime::new()?;
    // On a worker, so that the command's own work needs no hop to reach the services.
    let result = runtime.block_on(runtime.spawn(commands::run(cli)))?;
    chancery_runtime::trace::flush();
    // A read of standard input cannot be interrupted, and must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(200));
    result
}

/// A process starts with room for 256 open files on macOS, and 1,024 on Linux.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        // As many as macOS grants.
        const WANTED: u64 = 10_240;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let current = current.map(|now| now.max(maximum.unwrap_or(WANTED).min(WANTED)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
