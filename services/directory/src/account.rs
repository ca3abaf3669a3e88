//! Changes to a user's account, and the credentials that each one invalidates.

use chancery_proto::directory::{DeactivateUserRequest, Role, TokenKind, UpdateUserRequest, User};
use chancery_runtime::{Call, Error, Result, store::Transaction};

use crate::{
    store::{credentials, identities, invitations, tokens, users},
    user,
    version::check_version,
};

pub async fn update_user(
    transaction: &Transaction,
    call: &Call,
    request: UpdateUserRequest,
) -> Result<User> {
    let before = get_target_user(transaction, call, &request.email).await?;
    check_version("user", request.expected_version, before.version)?;
    let mut user = user::edit(before.clone(), request)?;
    if is_active_admin(&before) && !is_active_admin(&user) {
        require_other_admin(transaction, call, &before).await?;
        invitations::delete_created_by(transaction, user.id).await?;
    }
    users::update(transaction, &mut user).await?;
    if user.email != before.email {
        // Both were obtained through the old address, which may have been someone else's.
        invitations::delete_for_user(transaction, user.id).await?;
        if user.id != call.caller().id() {
            identities::delete_for_user(transaction, user.id).await?;
        }
    }
    Ok(user)
}

/// Revokes every credential of the user. The provider binding is kept, so that their provider
/// account cannot be bound to anyone else.
pub async fn deactivate_user(
    transaction: &Transaction,
    call: &Call,
    request: DeactivateUserRequest,
) -> Result<User> {
    let mut user = get_target_user(transaction, call, &request.email).await?;
    check_version("user", request.expected_version, user.version)?;
    let is_login =
        call.caller().token.as_ref().is_some_and(|token| token.kind() == TokenKind::Login);
    if is_login && user.id == call.caller().id() {
        return Err(Error::invalid("You cannot offboard yourself. Ask another admin."));
    }
    if is_active_admin(&user) {
        require_other_admin(transaction, call, &user).await?;
    }
    user.active = false;
    users::update(transaction, &mut user).await?;
    tokens::revoke_all(transaction, user.id).await?;
    credentials::forget(transaction, user.id).await?;
    invitations::delete_created_by(transaction, user.id).await?;
    if let Some(email) = &request.reassign_to {
        let successor = users::get(transaction, email).await?;
        if successor.id == user.id {
            return Err(Error::invalid("Work cannot be reassigned to the person who is leaving."));
        }
        user::require_active(&successor)?;
        call.record_clients(users::hand_over(transaction, &user, &successor).await?);
    }
    Ok(user)
}

pub async fn revoke_invitation(transaction: &Transaction, call: &Call, email: &str) -> Result<()> {
    let user = get_target_user(transaction, call, email).await?;
    if !invitations::exists_for_user(transaction, user.id).await? {
        return Err(Error::not_found(format!(
            "{} has no open invitation. `chancery user invitations` lists them.",
            user.email
        )));
    }
    invitations::delete_for_user(transaction, user.id).await
}

/// Also revokes the logins and apps, which the unlinked account may have created.
pub async fn unlink_identity(transaction: &Transaction, call: &Call, email: &str) -> Result<()> {
    let mut user = get_target_user(transaction, call, email).await?;
    identities::delete_for_user(transaction, user.id).await?;
    tokens::revoke_logins_and_apps(transaction, user.id).await?;
    // The new version invalidates the gateways' cached bindings.
    users::update(transaction, &mut user).await
}

async fn get_target_user(transaction: &Transaction, call: &Call, email: &str) -> Result<User> {
    let user = users::get(transaction, email).await?;
    call.concerns(user.id, None);
    Ok(user)
}

fn is_active_admin(user: &User) -> bool {
    user.active && user.role() == Role::Admin
}

/// Refuses to remove `admin` if no other admin could sign in afterwards. The local owner is exempt:
/// they can undo the change, and must be able to remove anyone.
async fn require_other_admin(transaction: &Transaction, call: &Call, admin: &User) -> Result<()> {
    if call.caller().person.is_owner {
        return Ok(());
    }
    let admin_ids = credentials::list_admins_with_credentials(transaction).await?;
    let is_self = admin.id == call.caller().id() && !admin.service_account;
    let is_last = match admin_ids[..] {
        [] => is_self,
        [only_id] => only_id == admin.id,
        _ => false,
    };
    if !is_last {
        return Ok(());
    }
    let message = format!(
        "Without {}, no admin could sign in. Make someone else an admin, and have them sign in first.",
        admin.email
    );
    Err(Error::precondition("LAST_ADMIN", message))
}
