//! The access rule.

use std::sync::{Arc, LazyLock};

use chancery_proto::{
    directory::{Member, Role, Token, TokenKind, User},
    options::Access,
    runtime::{Statement, statement::Subject},
};

use crate::{
    Error, Result,
    contract::Rpc,
    store::{IdList, Sql, sql},
};

static SYSTEM: LazyLock<Arc<Person>> = LazyLock::new(|| {
    let user =
        User { email: "system".into(), role: Role::Admin.into(), active: true, ..User::default() };
    Arc::new(Person {
        user,
        is_owner: false,
        successor_id: None,
        link_epoch: 0,
        teams: IdList::default(),
    })
});

/// A user and the clients that they see.
pub struct Person {
    pub user: User,
    pub is_owner: bool,
    pub successor_id: Option<i64>,
    /// Incremented by each deactivation.
    pub(super) link_epoch: i64,
    teams: IdList,
}

impl From<Member> for Person {
    fn from(member: Member) -> Self {
        let teams = member.client_ids.into_iter().collect();
        Self {
            user: member.user.unwrap_or_default(),
            is_owner: member.owner,
            successor_id: member.successor_id,
            link_epoch: member.link_epoch,
            teams,
        }
    }
}

impl Person {
    pub fn sees_everything(&self) -> bool {
        matches!(self.user.role(), Role::Partner | Role::Admin)
    }

    /// In order; `None` for someone who sees every client.
    pub fn client_ids(&self) -> Option<&[i64]> {
        (!self.sees_everything()).then(|| self.teams.as_slice())
    }

    /// What has no client is not hidden by this rule.
    pub fn sees(&self, client_id: Option<i64>) -> bool {
        self.sees_everything() || client_id.is_none_or(|id| self.teams.contains(id))
    }
}

#[derive(Clone)]
pub struct Caller {
    pub person: Arc<Person>,
    /// The token shown, which may narrow the person's rights.
    pub token: Option<Arc<Token>>,
    /// Whether this is a command run by a holder of the internal key.
    pub(super) is_local_command: bool,
}

impl Caller {
    /// Chancery acting by itself.
    pub fn system() -> Self {
        Self { person: SYSTEM.clone(), token: None, is_local_command: false }
    }

    pub fn is_system(&self) -> bool {
        Arc::ptr_eq(&self.person, &SYSTEM)
    }

    pub fn id(&self) -> i64 {
        self.person.user.id
    }

    pub fn email(&self) -> &str {
        &self.person.user.email
    }

    /// A condition that holds where `column` is a client that the caller sees, and not where it is NULL.
    pub fn sees_client_in(&self, column: &'static str) -> Sql {
        if self.person.sees_everything() {
            sql(column).push(" IS NOT NULL")
        } else {
            sql(column).push(" IN ?").bind(self.person.teams.clone())
        }
    }

    /// The same, where a record without a client is open to all staff.
    pub fn sees_client_or_none_in(&self, column: &'static str) -> Sql {
        sql("(").push(column).push(" IS NULL OR ").append(self.sees_client_in(column)).push(")")
    }

    /// Whether a list has few rows to choose from: those of the caller's own clients, or of one record.
    pub fn is_among_few(&self, only_of: Option<i64>) -> bool {
        only_of.is_some() || !self.person.sees_everything()
    }

    pub fn is_read_only(&self) -> bool {
        self.token.as_ref().is_some_and(|token| token.read_only)
    }

    /// Whether the caller may take a person's decision, such as overriding the filing rule.
    pub fn can_review(&self) -> bool {
        match &self.token {
            Some(token) => token.allow_review || token.kind() == TokenKind::Login,
            None => self.is_local_command,
        }
    }

    pub fn may_use_toolset(&self, name: &str) -> bool {
        self.token.as_ref().is_none_or(|token| {
            token.toolsets.is_empty() || token.toolsets.iter().any(|it| it == name)
        })
    }

    /// Whether the caller's role and token allow an outside call of `rpc` at all.
    pub fn admit(&self, rpc: &Rpc) -> Result<()> {
        self.authorize_role(rpc)?;
        self.admit_token(&rpc.rules.toolset, &rpc.action, rpc.read_only)?;
        if rpc.rules.requires_review && !self.can_review() {
            return Err(Error::denied(format!(
                "{} is a person's decision. Use the dashboard, or a token from `chancery token create --allow-review`.",
                rpc.action
            )));
        }
        Ok(())
    }

    pub(crate) fn authorize_role(&self, rpc: &Rpc) -> Result<()> {
        let action = &rpc.action;
        let needed = match rpc.rules.access() {
            Access::Staff => None,
            Access::Partner => (!self.person.sees_everything()).then_some("partners and admins"),
            Access::Admin => (self.person.user.role() != Role::Admin).then_some("admins"),
            Access::Internal | Access::Unspecified => Some("Chancery's own services"),
        };
        if let Some(who) = needed {
            return Err(Error::denied(format!("{action} is for {who} only.")));
        }
        Ok(())
    }

    /// Whether the token's narrowing allows it.
    pub fn admit_token(&self, toolset: &str, action: &str, read_only: bool) -> Result<()> {
        if !read_only && self.is_read_only() {
            let is_app = self.token.as_ref().is_some_and(|token| token.kind() == TokenKind::App);
            let advice = if is_app {
                "Connect the app again, and allow changes"
            } else {
                "Ask an admin for one that may write"
            };
            return Err(Error::denied(format!(
                "This token may only read, and {action} makes changes. {advice}."
            )));
        }
        if let Some(token) = self.token.as_ref().filter(|_| !self.may_use_toolset(toolset)) {
            return Err(Error::denied(format!(
                "This token is narrowed to the toolsets {}, and {action} is not in them. Ask an admin for a wider one.",
                token.toolsets.join(", ")
            )));
        }
        Ok(())
    }

    /// For a service's own call, as a step of a call that is audited elsewhere.
    pub fn nested_statement(&self) -> Statement {
        Statement { nested: true, from_service: true, ..self.statement() }
    }

    /// Passes the caller on to a service.
    pub fn statement(&self) -> Statement {
        Statement {
            subject: Some(if self.is_system() {
                Subject::System(true)
            } else {
                Subject::UserId(self.id())
            }),
            token_id: self.token.as_ref().map(|token| token.id),
            ..Statement::default()
        }
    }
}
