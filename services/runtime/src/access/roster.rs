//! Each process's copy of who may call, kept up to date from the directory.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use chancery_proto::{
    directory::{
        FollowRosterRequest, FollowRosterResponse, Token,
        directory_service_client::DirectoryServiceClient,
    },
    runtime::{Statement, statement::Subject},
};
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, timeout};

use super::{Caller, Person};
use crate::{
    Error, Result,
    actor::{Chore, Supervisor},
    text::quote,
    transport::Transport,
};

/// Well inside the two seconds in which a lost right must take effect everywhere.
const REFRESH_EVERY: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// After this long without the directory, the copy no longer counts.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Roster {
    copy: Arc<RwLock<Snapshot>>,
    refresher: Chore,
    followers: Arc<Mutex<Vec<Chore>>>,
}

#[derive(Default)]
struct Snapshot {
    revision: i64,
    confirmed: Option<Instant>,
    owner_id: i64,
    people: HashMap<i64, Arc<Person>>,
    /// Each token with its user's id.
    tokens: HashMap<i64, (i64, Arc<Token>)>,
    token_ids_by_hash: HashMap<Vec<u8>, i64>,
}

impl Roster {
    pub(crate) fn follow(actors: &Supervisor, directory: Transport) -> Self {
        let refresher = actors.chore("roster", Duration::ZERO, REFRESH_EVERY);
        let roster = Self { copy: Arc::default(), refresher, followers: Arc::default() };
        let shared = roster.clone();
        actors.spawn_chore(&roster.refresher, move || shared.clone().fetch(directory.clone()));
        roster
    }

    async fn fetch(self, directory: Transport) -> Result<()> {
        let mut directory =
            DirectoryServiceClient::new(directory).max_decoding_message_size(usize::MAX);
        let request = FollowRosterRequest { after_revision: self.copy.read().revision };
        let answer = timeout(LONGEST_WAIT, directory.follow_roster(request)).await;
        let changes =
            answer.map_err(|_| Error::unavailable("The directory did not answer."))??.into_inner();
        let changed = !changes.members.is_empty();
        self.copy.write().apply(changes);
        if changed {
            self.followers.lock().iter().for_each(Chore::nudge);
        }
        Ok(())
    }

    /// Brings the copy up to this moment.
    pub async fn refresh(&self) -> Result<()> {
        self.refresher.run_now().await
    }

    pub(crate) async fn ready(&self) -> Result<()> {
        self.find(|_| Some(())).await.map(drop)
    }

    /// Nudges `chore` whenever a user changes.
    pub(crate) fn on_change(&self, chore: Chore) {
        self.followers.lock().push(chore);
    }

    pub async fn person(&self, id: i64) -> Result<Arc<Person>> {
        let person = self.find(|copy| copy.people.get(&id).cloned()).await?;
        person.ok_or_else(|| Error::internal(format!("the directory has no user {id}")))
    }

    pub fn people_where(&self, wanted: impl Fn(&Person) -> bool) -> Vec<Arc<Person>> {
        self.copy.read().people.values().filter(|person| wanted(person)).cloned().collect()
    }

    pub(super) async fn bearer(&self, hash: &[u8]) -> Result<Caller> {
        let caller = self.find(|copy| {
            let token_id = *copy.token_ids_by_hash.get(hash)?;
            copy.caller(copy.tokens.get(&token_id)?.0, Some(token_id))
        });
        caller.await?.ok_or_else(|| {
            Error::unauthenticated(
                "This token is not known here. Check it, or ask an admin for a new one.",
            )
        })
    }

    pub(super) async fn subject(&self, statement: &Statement) -> Result<Caller> {
        let subject = match &statement.subject {
            Some(Subject::System(true)) => return Ok(Caller::system()),
            Some(subject) => subject,
            None => {
                return Err(Error::unauthenticated(
                    "The signed call names no caller. Run the same Chancery version in every process.",
                ));
            }
        };
        // `chancery stdio` holds the key too, but an assistant makes its calls.
        let is_local_command =
            matches!(subject, Subject::Owner(_) | Subject::Email(_)) && statement.via != "stdio";
        let caller = self.find(|copy| {
            let user_id = match subject {
                Subject::UserId(id) => *id,
                Subject::Owner(true) => copy.owner_id,
                Subject::Owner(false) | Subject::System(_) => return None,
                Subject::Email(email) => copy.id_of(email)?,
                Subject::VouchedEmail(email) => {
                    copy.id_of(email).filter(|id| *id != copy.owner_id)?
                }
            };
            Some(Caller { is_local_command, ..copy.caller(user_id, statement.token_id)? })
        });
        caller.await?.ok_or_else(|| match subject {
            Subject::Email(email) => Error::unauthenticated(format!(
                "There is no user {}. `chancery user list` shows them.",
                quote(email)
            )),
            _ => Error::unauthenticated("This user or token is not known here."),
        })
    }

    /// A miss asks the directory first, so that a new user or token works at once everywhere.
    async fn find<T>(&self, pick: impl Fn(&Snapshot) -> Option<T>) -> Result<Option<T>> {
        let look = || {
            let copy = self.copy.read();
            copy.confirmed.is_some_and(|time| time.elapsed() < TRUSTED_FOR).then(|| pick(&copy))
        };
        if let Some(Some(found)) = look() {
            return Ok(Some(found));
        }
        let cut_off = || {
            Error::unavailable(
                "The directory cannot be reached, so the caller cannot be checked. Try again shortly.",
            )
        };
        self.refresh()
            .await
            .map_err(|error| cut_off().because(error.cause().unwrap_or(error.message())))?;
        look().ok_or_else(cut_off)
    }
}

impl Snapshot {
    fn apply(&mut self, changes: FollowRosterResponse) {
        if changes.complete {
            *self = Self::default();
        }
        // A changed user comes with all of their tokens, less the expired logins that the directory has dropped.
        let changed: HashSet<_> =
            changes.members.iter().filter_map(|it| Some(it.user.as_ref()?.id)).collect();
        if !changed.is_empty() {
            self.tokens.retain(|_, (user_id, _)| !changed.contains(user_id));
            self.token_ids_by_hash.retain(|_, id| self.tokens.contains_key(id));
        }
        for mut member in changes.members {
            let grants = std::mem::take(&mut member.grants);
            let person = Person::from(member);
            let user_id = person.user.id;
            for grant in grants {
                let token = grant.token.unwrap_or_default();
                self.token_ids_by_hash.insert(grant.hash, token.id);
                self.tokens.insert(token.id, (user_id, Arc::new(token)));
            }
            if person.is_owner {
                self.owner_id = user_id;
            }
            self.people.insert(user_id, Arc::new(person));
        }
        self.revision = changes.revision;
        self.confirmed = Some(Instant::now());
    }

    fn id_of(&self, email: &str) -> Option<i64> {
        let email = email.to_lowercase();
        self.people.values().find(|person| person.user.email == email).map(|person| person.user.id)
    }

    fn caller(&self, user_id: i64, token_id: Option<i64>) -> Option<Caller> {
        let token = match token_id {
            Some(id) => Some(self.tokens.get(&id)?.1.clone()),
            None => None,
        };
        Some(Caller { person: self.people.get(&user_id)?.clone(), token, is_local_command: false })
    }
}

#[cfg(test)]
mod tests {
    use chancery_proto::directory::{Member, User};

    use super::*;
    use crate::transport::unknown_rpc;

    #[tokio::test(start_paused = true)]
    async fn the_copy_counts_for_a_minute_without_the_directory() {
        let roster =
            Roster::follow(&Supervisor::default(), Transport::new(async |_| unknown_rpc()));
        let member = Member { user: Some(User { id: 7, ..User::default() }), ..Member::default() };
        roster.copy.write().apply(FollowRosterResponse {
            revision: 1,
            members: vec![member],
            complete: true,
        });

        tokio::time::sleep(Duration::from_secs(59)).await;
        assert!(roster.person(7).await.is_ok());
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(roster.person(7).await.err().unwrap().reason(), "UNAVAILABLE");
    }
}
