//! A TCP proxy on loopback whose connections can go silent without closing.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

#[derive(Default)]
struct ConnectionState {
    drops_requests: AtomicBool,
    drops_responses: AtomicBool,
}

#[derive(Default)]
struct State {
    connections: Mutex<Vec<Arc<ConnectionState>>>,
    trigger: Mutex<Option<&'static [u8]>>,
    is_refusing: AtomicBool,
}

pub struct Proxy {
    pub address: String,
    state: Arc<State>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::new(State::default());
        let task = tokio::spawn(accept_connections(listener, target.to_owned(), state.clone()));
        Self { address, state, task }
    }

    /// Also returns `url` with the proxy's address.
    pub async fn start_for_postgres(url: &str) -> (Self, String) {
        let target = url.split_once('@').unwrap().1.split_once('/').unwrap().0;
        let proxy = Self::start(target).await;
        let url = url.replace(target, &proxy.address);
        (proxy, url)
    }

    /// On the connections that are open now. New ones work.
    pub fn drop_requests(&self) {
        for connection in self.state.connections.lock().unwrap().iter() {
            connection.drops_requests.store(true, Ordering::SeqCst);
        }
    }

    /// On the connections that are open now. New ones work.
    pub fn drop_responses(&self) {
        for connection in self.state.connections.lock().unwrap().iter() {
            connection.drops_responses.store(true, Ordering::SeqCst);
        }
    }

    /// Silences the next connection whose request contains `bytes`, starting with that request.
    pub fn silence_on(&self, bytes: &'static [u8]) {
        *self.state.trigger.lock().unwrap() = Some(bytes);
    }

    pub fn is_trigger_pending(&self) -> bool {
        self.state.trigger.lock().unwrap().is_some()
    }

    /// While set, new connections are closed at once.
    pub fn set_refusing(&self, is_refusing: bool) {
        self.state.is_refusing.store(is_refusing, Ordering::SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept_connections(listener: TcpListener, target: String, state: Arc<State>) {
    let mut tasks = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        if state.is_refusing.load(Ordering::SeqCst) {
            continue;
        }
        let Ok(server) = TcpStream::connect(&target).await else { continue };
        let (connection, state) = (Arc::new(ConnectionState::default()), state.clone());
        state.connections.lock().unwrap().push(connection.clone());
        tasks.spawn(async move {
            let _ = (client.set_nodelay(true), server.set_nodelay(true));
            let (client_reader, client_writer) = client.into_split();
            let (server_reader, mut server_writer) = server.into_split();
            let drops_request = |chunk: &[u8]| {
                let is_match =
                    |bytes: &mut &[u8]| chunk.windows(bytes.len()).any(|window| window == *bytes);
                if state.trigger.lock().unwrap().take_if(is_match).is_some() {
                    connection.drops_requests.store(true, Ordering::SeqCst);
                }
                connection.drops_requests.load(Ordering::SeqCst)
            };
            let forward_requests = async {
                forward(client_reader, &mut server_writer, drops_request).await;
                // Nor does a silent connection pass on that the client has closed it.
                if !connection.drops_requests.load(Ordering::SeqCst) {
                    let _ = server_writer.shutdown().await;
                }
            };
            let drops_response = |_: &[u8]| connection.drops_responses.load(Ordering::SeqCst);
            tokio::join!(forward_requests, forward(server_reader, client_writer, drops_response));
        });
    }
}

async fn forward(
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    should_drop: impl Fn(&[u8]) -> bool,
) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = reader.read(&mut buffer).await {
        if !should_drop(&buffer[..length]) && writer.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}
