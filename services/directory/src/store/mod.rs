//! All of the directory's SQL. Users and tokens belong to no client, so who may read them is
//! settled by each RPC's access level; clients are filtered by caller.

pub mod clients;
pub mod credentials;
pub mod identities;
pub mod invitations;
pub mod roster;
pub mod tokens;
pub mod users;
