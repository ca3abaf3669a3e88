mod deactivate;

use anyhow::Result;
use chancery_proto::directory::{
    AddUserRequest, InviteUserRequest, ListInvitationsRequest, ListUsersRequest,
    RevokeInvitationRequest, Role, UnlinkIdentityRequest, UpdateUserRequest,
};
use clap::{Subcommand, ValueEnum};

use super::{Desk, LARGEST_PAGE, all_rows};

#[derive(Subcommand)]
pub enum Command {
    /// Add a person or a service account
    Add {
        email: String,
        #[arg(long, ignore_case = true)]
        role: RoleName,
        /// Their full name, by which tasks can be assigned
        #[arg(long)]
        name: Option<String>,
        /// An account for a program
        #[arg(long)]
        service_account: bool,
    },
    /// List all users
    List,
    /// Change a user, or give a deactivated one access again
    Update {
        email: String,
        #[arg(long, ignore_case = true)]
        role: Option<RoleName>,
        #[arg(long)]
        name: Option<String>,
        #[arg(long, value_name = "EMAIL")]
        new_email: Option<String>,
        #[arg(long)]
        reactivate: bool,
        /// Fail if the user's version, as `list --json` shows it, is no longer this
        #[arg(long, value_name = "VERSION")]
        expected_version: Option<i64>,
    },
    /// Print a link with which they set or reset their password
    Invite { email: String },
    /// List the invitations that are neither used nor expired
    Invitations,
    /// Revoke a person's invitation and unused sign-in links
    Uninvite { email: String },
    /// Unlink a user from their account at the identity provider, and end their logins and apps
    Unlink { email: String },
    /// End a user's access and revoke their tokens
    Deactivate {
        email: String,
        /// Who takes over their places on teams and their unfinished tasks
        #[arg(long, value_name = "EMAIL")]
        reassign_to: Option<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RoleName {
    /// Sees the clients on whose team they are
    Assistant = Role::Assistant as isize,
    /// Sees every client and the audit log
    Partner = Role::Partner as isize,
    /// Also manages people, tokens, clients and projects
    Admin = Role::Admin as isize,
}

pub async fn run(desk: &Desk, command: Command) -> Result<()> {
    match command {
        Command::Add { email, role, name, service_account } => {
            let message = format!("Added {email}.");
            let request = AddUserRequest {
                email,
                role: role as i32,
                name,
                service_account,
                ..Default::default()
            };
            desk.output.done(desk.directory().add_user(request).await?.get_ref(), &message)
        }
        Command::List => {
            let page = |page_token| async {
                desk.directory()
                    .list_users(ListUsersRequest { limit: LARGEST_PAGE, page_token, only_id: None })
                    .await
            };
            desk.output.table(
                all_rows("users", page).await?,
                &["id", "email", "name", "role", "service_account", "active"],
            )
        }
        Command::Update { email, role, name, new_email, reactivate, expected_version } => {
            let (message, role) = (format!("Updated {email}."), role.map_or(0, |role| role as i32));
            let request = UpdateUserRequest {
                email,
                role,
                name,
                new_email,
                reactivate,
                expected_version,
                ..Default::default()
            };
            desk.output.done(desk.directory().update_user(request).await?.get_ref(), &message)
        }
        Command::Invite { email } => {
            let invitation =
                desk.directory().invite_user(InviteUserRequest { email }).await?.into_inner();
            eprintln!("Send them this link. It works once, within seven days.");
            desk.output.result(&invitation, &invitation.url)
        }
        Command::Invitations => {
            let fetch_page = |page_token| async {
                let request =
                    ListInvitationsRequest { email: None, limit: LARGEST_PAGE, page_token };
                desk.directory().list_invitations(request).await
            };
            let rows = all_rows("invitations", fetch_page).await?;
            desk.output.table(rows, &["email", "name", "expires_at", "invited_by"])
        }
        Command::Uninvite { email } => {
            let message = format!("Revoked the invitation of {email}.");
            let request = RevokeInvitationRequest { email, ..Default::default() };
            desk.output.done(desk.directory().revoke_invitation(request).await?.get_ref(), &message)
        }
        Command::Unlink { email } => {
            let message = format!(
                "Unlinked {email}. The next provider account that signs in with this address is linked."
            );
            let request = UnlinkIdentityRequest { email, ..Default::default() };
            desk.output.done(desk.directory().unlink_identity(request).await?.get_ref(), &message)
        }
        Command::Deactivate { email, reassign_to } => {
            deactivate::deactivate_user(desk, email, reassign_to).await
        }
    }
}
