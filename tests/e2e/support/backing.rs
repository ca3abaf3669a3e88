//! Real Postgres and NATS: in containers where Docker runs, and otherwise the local programs.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
};

use sqlx::postgres::PgConnectOptions;
use tempfile::TempDir;
use testcontainers_modules::{
    nats::{Nats, NatsServerCmd},
    postgres::Postgres,
    testcontainers::{ContainerAsync, ImageExt, runners::AsyncRunner},
};

use super::eventually;

static HAS_DOCKER: LazyLock<bool> = LazyLock::new(|| {
    Command::new("docker").arg("info").output().is_ok_and(|it| it.status.success())
});

/// Below the range that the system hands out by itself, so that nothing takes it before it is used.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> =
        LazyLock::new(|| AtomicU16::new(20_000 + (std::process::id() % 10) as u16 * 1000));
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub enum Server {
    Postgres { _container: Box<ContainerAsync<Postgres>> },
    Nats { _container: Box<ContainerAsync<Nats>> },
    Local { process: Child, _files: TempDir },
    Pooler { process: Child, _files: TempDir },
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Self::Local { process, .. } = self {
            // SIGINT, unlike SIGKILL, makes Postgres take its children along.
            let _ = Command::new("kill").args(["-INT", &process.id().to_string()]).status();
            let _ = process.wait();
        } else if let Self::Pooler { process, .. } = self {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

/// The server and its URL.
pub async fn postgres() -> (Server, String) {
    if *HAS_DOCKER {
        let container =
            Postgres::default().with_tag("17-alpine").start().await.expect("a Postgres container");
        let (host, port) = (
            container.get_host().await.unwrap(),
            container.get_host_port_ipv4(5432).await.unwrap(),
        );
        return (
            Server::Postgres { _container: Box::new(container) },
            format!("postgres://postgres:postgres@{host}:{port}/postgres"),
        );
    }
    let (files, port) = (TempDir::new().unwrap(), free_port().to_string());
    let mut initdb = postgres_program("initdb", files.path());
    let made = initdb
        .args([
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        ])
        .output();
    let made = made.expect("the team suite needs Docker, or Postgres's programs");
    assert!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
    let mut server = postgres_program("postgres", files.path());
    let process = server
        .args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut probe = postgres_program("pg_isready", files.path());
    probe.args(["-q", "-h", "127.0.0.1", "-p", &port]);
    let server = Server::Local { process, _files: files };
    eventually("Postgres is up", async || probe.status().unwrap().success().then_some(())).await;
    (server, format!("postgres://postgres@127.0.0.1:{port}/postgres"))
}

/// PgBouncer with its default settings, plus `extra_settings`, in front of `postgres_url`. Returns its URL.
pub async fn start_pgbouncer(
    postgres_url: &str,
    pool_mode: &str,
    extra_settings: &str,
) -> (Server, String) {
    let target: PgConnectOptions = postgres_url.parse().unwrap();
    let (files, port) = (TempDir::new().unwrap(), free_port());
    let (user, database) = (target.get_username(), target.get_database().unwrap());
    let user_info = postgres_url.split_once("://").unwrap().1.split_once('@').unwrap().0;
    let password = user_info.split_once(':').map_or("", |(_, password)| password);
    fs::write(files.path().join("users.txt"), format!("\"{user}\" \"{password}\"\n")).unwrap();
    let settings = format!(
        "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = trust\nauth_file = users.txt\npool_mode = {pool_mode}\n{extra_settings}\n",
        target.get_host(),
        target.get_port()
    );
    fs::write(files.path().join("pgbouncer.ini"), settings).unwrap();
    let process = postgres_program("pgbouncer", files.path())
        .arg("pgbouncer.ini")
        .stderr(Stdio::null())
        .spawn()
        .expect("this test needs pgbouncer");
    let server = Server::Pooler { process, _files: files };
    eventually("PgBouncer is up", async || TcpStream::connect(("127.0.0.1", port)).ok()).await;
    (server, format!("postgres://{user_info}@127.0.0.1:{port}/{database}"))
}

/// Always on `port` and with empty storage, so that a test can lose one and start another.
pub async fn nats(port: u16) -> Server {
    if *HAS_DOCKER {
        let command = NatsServerCmd::default().with_jetstream();
        let container = Nats::default()
            .with_cmd(&command)
            .with_mapped_port(port, 4222.into())
            .start()
            .await
            .expect("a NATS container");
        return Server::Nats { _container: Box::new(container) };
    }
    let files = TempDir::new().unwrap();
    let mut server = Command::new(find("nats-server", ["/usr/sbin".into()]));
    server
        .args(["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-sd"])
        .arg(files.path())
        .stderr(Stdio::null());
    let server = Server::Local {
        process: server.spawn().expect("the team suite needs Docker, or nats-server"),
        _files: files,
    };
    eventually("NATS is up", async || TcpStream::connect(("127.0.0.1", port)).ok()).await;
    server
}

fn postgres_program(name: &str, folder: &Path) -> Command {
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"));
    let mut command = Command::new(find(name, debian.chain(["/usr/sbin".into()])));
    command.current_dir(folder);
    // Postgres refuses to run as root.
    #[cfg(unix)]
    {
        use std::os::unix::{fs::MetadataExt, process::CommandExt};
        const NOBODY: u32 = 65534;
        if matches!(fs::metadata(folder).unwrap().uid(), 0 | NOBODY) {
            std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
    }
    command
}

/// Debian keeps these programs off the PATH.
fn find(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> PathBuf {
    folders
        .into_iter()
        .map(|folder| folder.join(name))
        .find(|path| path.exists())
        .unwrap_or_else(|| name.into())
}
