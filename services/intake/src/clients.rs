//! This process's copy of every client, for matching. It is brought up to date before each use.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use chancery_paper::matching::{Client, Roster};
use chancery_proto::directory::{
    self, FollowClientsRequest, directory_service_client::DirectoryServiceClient,
};
use chancery_runtime::{Result, actor::off_thread};
use tokio::sync::Mutex;

use crate::{Intake, store::aliases};

#[derive(Default)]
pub struct Clients(Mutex<Copy>);

#[derive(Default)]
struct Copy {
    revision: i64,
    profiles: BTreeMap<i64, directory::Client>,
    snapshot: Option<Arc<ClientSnapshot>>,
}

pub struct ClientSnapshot {
    pub roster: Arc<Roster>,
    /// Changes whenever a client or a learned alias does.
    pub revision: String,
    learned_aliases: HashSet<(i64, String)>,
}

impl ClientSnapshot {
    pub fn is_learned_alias(&self, client_id: i64, name: &str) -> bool {
        self.learned_aliases.contains(&(client_id, name.to_owned()))
    }
}

impl Intake {
    pub async fn roster(&self) -> Result<Arc<Roster>> {
        Ok(self.load_clients().await?.roster.clone())
    }

    pub async fn load_clients(&self) -> Result<Arc<ClientSnapshot>> {
        let (mut copy, mut directory) = (
            self.clients.0.lock().await,
            DirectoryServiceClient::new(self.node.as_system())
                .max_decoding_message_size(usize::MAX),
        );
        loop {
            let changes = directory
                .follow_clients(FollowClientsRequest { after_revision: copy.revision })
                .await?
                .into_inner();
            copy.profiles.extend(changes.clients.into_iter().map(|client| (client.id, client)));
            copy.revision = changes.revision;
            if !changes.truncated {
                break;
            }
        }
        let (alias_count, last_alias_id) = aliases::state(&self.store).await?;
        let revision = format!("{}.{alias_count}.{}", copy.revision, last_alias_id.unwrap_or(0));
        if let Some(snapshot) = copy.snapshot.as_ref().filter(|cached| cached.revision == revision)
        {
            return Ok(snapshot.clone());
        }
        let mut clients: BTreeMap<_, _> =
            copy.profiles.values().cloned().map(|it| (it.id, for_matching(it))).collect();
        let mut learned_aliases = HashSet::new();
        for (client_id, name) in aliases::all(&self.store).await? {
            if let Some(client) = clients.get_mut(&client_id)
                && client.name != name
                && !client.aliases.contains(&name)
            {
                client.aliases.push(name.clone());
                learned_aliases.insert((client_id, name));
            }
        }
        let roster =
            off_thread(|| Ok(Arc::new(Roster::new(clients.into_values().collect())))).await?;
        let snapshot = Arc::new(ClientSnapshot { roster, revision, learned_aliases });
        Ok(copy.snapshot.insert(snapshot).clone())
    }
}

fn for_matching(
    directory::Client { id, name, aliases, tax_id, address, archived, accounts, contacts, .. }: directory::Client,
) -> Client {
    let contacts = contacts
        .iter()
        .flat_map(|contact| contact.split([',', '<', '>']))
        .map(str::to_owned)
        .collect();
    Client { id, name, aliases, tax_id, address, accounts, contacts, is_archived: archived }
}
