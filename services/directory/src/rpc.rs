use std::sync::Arc;

use chancery_proto::directory::{directory_service_server::DirectoryService, *};
use chancery_runtime::{
    Call, Error, Node, Reply, Result, Store, access::hash_secret, clock, paging::Page,
    store::Transaction,
};
use prost::Name;
use tonic::{Request, Response};

use crate::{
    account, client,
    sign_in::{dead_link, invite},
    store::{clients, credentials, invitations, roster, tokens, users},
    team, token, user,
    version::check_version,
};

pub struct Directory {
    pub node: Arc<Node>,
    pub store: Store,
    pub offers: crate::Offers,
}

impl Directory {
    /// A change of rights, which holds in this process before the reply is sent.
    async fn change_rights<T: Name + Default + 'static>(
        &self,
        call: &Call,
        change: impl AsyncFnOnce(&Transaction, &Call) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let reply = self.store.write(call, change).await?;
        // The change stands either way, and the next regular refresh would pick it up.
        let _ = self.node.roster.refresh().await;
        Ok(reply.into())
    }
}

#[tonic::async_trait]
impl DirectoryService for Directory {
    async fn whoami(&self, request: Request<WhoamiRequest>) -> Reply<WhoamiResponse> {
        let (call, _) = Call::of(request)?;
        let caller = call.caller();
        let toolsets = self
            .offers
            .toolsets(Some(caller.person.user.role()))
            .into_iter()
            .filter(|name| caller.may_use_toolset(name));
        Ok(Response::new(WhoamiResponse {
            email: caller.email().to_owned(),
            name: caller.person.user.name.clone(),
            role: caller.person.user.role,
            today: self.node.today().to_string(),
            time_zone: self.node.time_zone.iana_name().unwrap_or("local").to_owned(),
            read_only: caller.is_read_only(),
            toolsets: toolsets.collect(),
            sources: (self.offers.sources)(caller),
            workspaces: self.offers.workspaces.clone(),
        }))
    }

    async fn list_people(&self, request: Request<ListPeopleRequest>) -> Reply<ListPeopleResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let client_id = call.resolve_client(&request.client).await?;
        let rows = users::list_active(&self.store, &request.search, client_id, page).await?;
        let (people, next_page_token) = page.cut(rows, |user| user.id);
        Ok(ListPeopleResponse { people, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn add_user(&self, request: Request<AddUserRequest>) -> Reply<AddUserResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            let user = users::insert(transaction, user::new(request)).await?;
            call.concerns(user.id, None);
            Ok(AddUserResponse { user: Some(user) })
        })
        .await
    }

    async fn list_users(&self, request: Request<ListUsersRequest>) -> Reply<ListUsersResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let (users, next_page_token) =
            page.cut(users::list_all(&self.store, request.only_id, page).await?, |user| user.id);
        let user_ids = users.iter().map(|user| user.id).collect();
        let credentials = credentials::list_statuses(&self.store, user_ids).await?;
        Ok(ListUsersResponse {
            users,
            credentials,
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn update_user(&self, request: Request<UpdateUserRequest>) -> Reply<UpdateUserResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            let user = account::update_user(transaction, call, request).await?;
            Ok(UpdateUserResponse { user: Some(user) })
        })
        .await
    }

    async fn deactivate_user(
        &self,
        request: Request<DeactivateUserRequest>,
    ) -> Reply<DeactivateUserResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            let user = account::deactivate_user(transaction, call, request).await?;
            Ok(DeactivateUserResponse { user: Some(user) })
        })
        .await
    }

    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Reply<CreateTokenResponse> {
        let toolsets = self.offers.toolsets(None);
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            let (user, secret) =
                (users::get(transaction, &request.email).await?, token::new_secret());
            let token = tokens::insert(
                transaction,
                user.id,
                token::new(call.caller(), &user, request, &toolsets)?,
                hash_secret(&secret).into(),
            )
            .await?;
            call.concerns(token.id, None);
            Ok(CreateTokenResponse { token: Some(token), secret })
        })
        .await
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let user_id = match &request.email {
            Some(email) => Some(users::get(&self.store, email).await?.id),
            None => None,
        };
        let (tokens, next_page_token) =
            page.cut(tokens::list(&self.store, user_id, page).await?, |token| token.id);
        Ok(ListTokensResponse { tokens, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Reply<RevokeTokenResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, _| {
            Ok(RevokeTokenResponse {
                token: Some(tokens::revoke(transaction, request.token_id).await?),
            })
        })
        .await
    }

    async fn list_own_tokens(
        &self,
        request: Request<ListOwnTokensRequest>,
    ) -> Reply<ListOwnTokensResponse> {
        let (call, _) = Call::of(request)?;
        let mut tokens =
            tokens::list(&self.store, Some(call.caller().id()), Page::first(1000)).await?;
        tokens.retain(|token| !token.revoked);
        Ok(ListOwnTokensResponse { tokens }.into())
    }

    async fn revoke_own_token(
        &self,
        request: Request<RevokeOwnTokenRequest>,
    ) -> Reply<RevokeOwnTokenResponse> {
        let (call, RevokeOwnTokenRequest { token_id, .. }) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            let own = tokens::get(transaction, token_id)
                .await?
                .filter(|(_, user, _)| user.id == call.caller().id());
            own.ok_or_else(|| Error::not_found(format!("You have no token {token_id}.")))?;
            tokens::revoke(transaction, token_id).await.map(|_| RevokeOwnTokenResponse {})
        })
        .await
    }

    async fn invite_user(&self, request: Request<InviteUserRequest>) -> Reply<InviteUserResponse> {
        let (call, request) = Call::of(request)?;
        let invited = self.store.write(&call, async move |transaction, call| {
            let (url, expiry) =
                invite(transaction, call, &users::get(transaction, &request.email).await?, true)
                    .await?;
            Ok(InviteUserResponse { url, expires_at: Some(clock::timestamp(expiry)) })
        });
        Ok(invited.await?.into())
    }

    async fn list_invitations(
        &self,
        request: Request<ListInvitationsRequest>,
    ) -> Reply<ListInvitationsResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let user_id = match &request.email {
            Some(email) => Some(users::get(&self.store, email).await?.id),
            None => None,
        };
        let rows = invitations::list_open(&self.store, user_id, page).await?;
        let (invitations, next_page_token) = page.cut(rows, |invitation| invitation.user_id);
        Ok(ListInvitationsResponse {
            invitations,
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn revoke_invitation(
        &self,
        request: Request<RevokeInvitationRequest>,
    ) -> Reply<RevokeInvitationResponse> {
        let (call, request) = Call::of(request)?;
        let revoked = self.store.write(&call, async move |transaction, call| {
            account::revoke_invitation(transaction, call, &request.email).await?;
            Ok(RevokeInvitationResponse {})
        });
        Ok(revoked.await?.into())
    }

    async fn unlink_identity(
        &self,
        request: Request<UnlinkIdentityRequest>,
    ) -> Reply<UnlinkIdentityResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            account::unlink_identity(transaction, call, &request.email).await?;
            Ok(UnlinkIdentityResponse {})
        })
        .await
    }

    async fn resolve_identity(
        &self,
        request: Request<ResolveIdentityRequest>,
    ) -> Reply<ResolveIdentityResponse> {
        let identity = Call::of(request)?.1.identity.unwrap_or_default();
        let user = self.resolve_token_identity(identity).await?;
        Ok(ResolveIdentityResponse { user_id: user.id, user_version: user.version }.into())
    }

    async fn create_sign_in_link(
        &self,
        request: Request<CreateSignInLinkRequest>,
    ) -> Reply<CreateSignInLinkResponse> {
        let (call, _) = Call::of(request)?;
        // The login would outlive the token, and have none of its narrowing.
        if call.caller().token.is_some() || !call.caller().can_review() {
            return Err(Error::precondition("LOCAL_ONLY", "A token cannot be turned into a login. Sign in at /sign-in, or run this where the data folder is.").into());
        }
        let made = self.store.write(&call, async move |transaction, call| {
            Ok(CreateSignInLinkResponse {
                url: invite(transaction, call, &call.caller().person.user, false).await?.0,
            })
        });
        Ok(made.await?.into())
    }

    async fn get_invitation(
        &self,
        request: Request<GetInvitationRequest>,
    ) -> Reply<GetInvitationResponse> {
        let (_, request) = Call::of(request)?;
        let user =
            invitations::find_user(&self.store, &request.secret, !request.sign_in_link).await?;
        Ok(GetInvitationResponse { user: Some(user.ok_or_else(dead_link)?) }.into())
    }

    async fn sign_in(&self, request: Request<SignInRequest>) -> Reply<SignInResponse> {
        Ok(self.sign_person_in(Call::of(request)?.1).await?.into())
    }

    async fn connect_app(&self, request: Request<ConnectAppRequest>) -> Reply<ConnectAppResponse> {
        Ok(self.exchange_code(Call::of(request)?.1).await?.into())
    }

    async fn refresh_app(&self, request: Request<RefreshAppRequest>) -> Reply<RefreshAppResponse> {
        Ok(self.renew_app(Call::of(request)?.1).await?.into())
    }

    async fn add_client(&self, request: Request<AddClientRequest>) -> Reply<AddClientResponse> {
        let (call, request) = Call::of(request)?;
        let added = self.store.write(&call, async move |transaction, call| {
            let client = client::new(request);
            clients::require_unique(transaction, &client).await?;
            let client = clients::insert(transaction, client).await?;
            call.concerns(client.id, Some(client.id));
            Ok(AddClientResponse { client: Some(client) })
        });
        Ok(added.await?.into())
    }

    async fn list_client_profiles(
        &self,
        request: Request<ListClientProfilesRequest>,
    ) -> Reply<ListClientProfilesResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let rows = clients::list(&self.store, call.caller(), &request, page).await?;
        let (clients, next_page_token) = page.cut(rows, |client| client.id);
        Ok(ListClientProfilesResponse {
            clients,
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn list_clients(
        &self,
        request: Request<ListClientsRequest>,
    ) -> Reply<ListClientsResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let filter = ListClientProfilesRequest { search: request.search, ..Default::default() };
        let rows = clients::list(&self.store, call.caller(), &filter, page).await?;
        let rows = rows.into_iter().map(|Client { id, name, aliases, .. }| ClientSummary {
            id,
            name,
            aliases,
        });
        let (clients, next_page_token) = page.cut(rows.collect(), |client| client.id);
        Ok(ListClientsResponse { clients, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn import_clients(
        &self,
        request: Request<ImportClientsRequest>,
    ) -> Reply<ImportClientsResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, _| {
            transaction.allow_long_computation().await?;
            crate::import::import_clients(transaction, request).await
        })
        .await
    }

    async fn follow_clients(
        &self,
        request: Request<FollowClientsRequest>,
    ) -> Reply<FollowClientsResponse> {
        let (_, request) = Call::of(request)?;
        Ok(clients::changes(&self.store, request.after_revision).await?.into())
    }

    async fn update_client(
        &self,
        request: Request<UpdateClientRequest>,
    ) -> Reply<UpdateClientResponse> {
        let (call, request) = Call::of(request)?;
        let updated = self.store.write(&call, async move |transaction, call| {
            let before = clients::get(transaction, call.caller(), &request.client).await?;
            call.concerns(before.id, Some(before.id));
            check_version("client", request.expected_version, before.version)?;
            let mut client = client::edit(before.clone(), request)?;
            if client::is_identity_changed(&before, &client) {
                clients::require_unique(transaction, &client).await?;
            }
            clients::update(transaction, &mut client).await?;
            Ok(UpdateClientResponse { client: Some(client) })
        });
        Ok(updated.await?.into())
    }

    async fn assign_client(
        &self,
        request: Request<AssignClientRequest>,
    ) -> Reply<AssignClientResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            let client =
                team::change(transaction, call, &request.client, &request.email, true).await?;
            Ok(AssignClientResponse { client: Some(client) })
        })
        .await
    }

    async fn unassign_client(
        &self,
        request: Request<UnassignClientRequest>,
    ) -> Reply<UnassignClientResponse> {
        let (call, request) = Call::of(request)?;
        self.change_rights(&call, async move |transaction, call| {
            let client =
                team::change(transaction, call, &request.client, &request.email, false).await?;
            Ok(UnassignClientResponse { client: Some(client) })
        })
        .await
    }

    async fn resolve_client(
        &self,
        request: Request<ResolveClientRequest>,
    ) -> Reply<ResolveClientResponse> {
        let (call, request) = Call::of(request)?;
        Ok(ResolveClientResponse {
            client_id: clients::resolve(&self.store, call.caller(), &request.client).await?,
        }
        .into())
    }

    async fn resolve_user(
        &self,
        request: Request<ResolveUserRequest>,
    ) -> Reply<ResolveUserResponse> {
        let (call, request) = Call::of(request)?;
        let user_id = match request.user.trim() {
            me if me.eq_ignore_ascii_case("me") => call.caller().id(),
            reference => users::resolve(&self.store, reference).await?,
        };
        Ok(ResolveUserResponse { user_id }.into())
    }

    async fn follow_roster(
        &self,
        request: Request<FollowRosterRequest>,
    ) -> Reply<FollowRosterResponse> {
        let (_, request) = Call::of(request)?;
        Ok(roster::changes(&self.store, request.after_revision).await?.into())
    }
}
