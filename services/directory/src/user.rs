//! The rules for users.

use chancery_proto::directory::{AddUserRequest, Role, UpdateUserRequest, User};
use chancery_runtime::{
    Error, Result,
    text::{fold, quote},
};
use tonic::Code;

pub const MOST_CANDIDATES: usize = 10;

pub fn owner() -> User {
    User {
        email: "owner@localhost".into(),
        name: "Owner".into(),
        role: Role::Admin.into(),
        active: true,
        ..User::default()
    }
}

pub fn new(request: AddUserRequest) -> User {
    let email = request.email.to_lowercase();
    let name = request
        .name
        .as_deref()
        .unwrap_or_else(|| email.split('@').next().unwrap_or_default())
        .trim()
        .to_owned();
    User {
        email,
        name,
        role: request.role,
        service_account: request.service_account,
        active: true,
        ..User::default()
    }
}

pub fn edit(mut user: User, request: UpdateUserRequest) -> Result<User> {
    let has_role = request.role() != Role::Unspecified;
    if request.name.is_none() && request.new_email.is_none() && !has_role && !request.reactivate {
        return Err(Error::invalid(
            "Nothing to change. Give a new name, role or address, or reactivate.",
        ));
    }
    user.name = request.name.map_or(user.name, |name| name.trim().to_owned());
    user.email = request.new_email.map_or(user.email, |email| email.to_lowercase());
    user.role = if has_role { request.role } else { user.role };
    user.active |= request.reactivate;
    Ok(user)
}

/// Someone must always be able to put things right from the data folder.
pub fn protect_owner(user: &User, owner_id: Option<i64>) -> Result<()> {
    if Some(user.id) == owner_id && !(user.active && user.role() == Role::Admin) {
        return Err(Error::precondition(
            "OWNER_PROTECTED",
            "The local owner always stays an active admin.",
        ));
    }
    Ok(())
}

pub fn require_active(user: &User) -> Result<()> {
    if user.active {
        return Ok(());
    }
    let message = format!(
        "{0} is deactivated. `chancery user update {0} --reactivate` restores their access.",
        user.email
    );
    Err(Error::precondition("USER_DEACTIVATED", message))
}

/// The one of `similar` that `reference` means: by address, else by full name, else by a word of
/// the name. Someone still at the firm comes before a namesake who has left.
pub fn choose(reference: &str, similar: &[User]) -> Result<i64> {
    let wanted = fold(reference);
    let tests: [&dyn Fn(&User) -> bool; 3] =
        [&|user| fold(&user.email) == wanted, &|user| fold(&user.name) == wanted, &|user| {
            fold(&user.name).split_whitespace().any(|word| word == wanted)
        }];
    for (test, active) in tests.iter().flat_map(|test| [(test, true), (test, false)]) {
        match similar.iter().filter(|user| user.active == active && test(user)).collect::<Vec<_>>()
            [..]
        {
            [] => {}
            [user] => return Ok(user.id),
            ref several => {
                let names: Vec<_> = several
                    .iter()
                    .take(MOST_CANDIDATES)
                    .map(|it| format!("{} <{}>", it.name, it.email))
                    .collect();
                let message = format!(
                    "{} could be {}. Give the e-mail address.",
                    quote(reference),
                    names.join(" or ")
                );
                return Err(Error::new(Code::InvalidArgument, "AMBIGUOUS_PERSON", message));
            }
        }
    }
    Err(Error::not_found(format!(
        "Nobody is called {}. list_people shows who there is.",
        quote(reference)
    )))
}
