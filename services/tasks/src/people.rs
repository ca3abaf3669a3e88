//! Users that a write needs. `Roster::person` may call the directory, so they are loaded before its transaction.

use std::sync::Arc;

use chancery_runtime::{
    Error, Result,
    access::{Person, Roster},
};

pub struct People {
    roster: Roster,
    loaded: Vec<Arc<Person>>,
}

impl People {
    pub async fn load(roster: &Roster, user_ids: &[Option<i64>]) -> Result<Self> {
        let mut people = Self::from_cache(roster);
        for user_id in user_ids.iter().flatten() {
            people.loaded.push(roster.person(*user_id).await?);
        }
        Ok(people)
    }

    /// For a write whose tasks are known only inside its transaction.
    pub fn from_cache(roster: &Roster) -> Self {
        Self { roster: roster.clone(), loaded: Vec::new() }
    }

    /// Never calls the directory. A user who was not loaded, as after a concurrent write, is searched in the cache.
    pub fn get(&self, user_id: i64) -> Result<Arc<Person>> {
        let loaded = self.loaded.iter().find(|person| person.user.id == user_id).cloned();
        let search_cache = || self.roster.people_where(|person| person.user.id == user_id).pop();
        loaded.or_else(search_cache).ok_or_else(|| {
            Error::unavailable("The task names a user who was added a moment ago. Retry the call.")
                .because(format!("user {user_id} is not yet in the roster"))
        })
    }
}
