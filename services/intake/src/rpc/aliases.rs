//! Listing and removing learned aliases.

use chancery_proto::intake::*;
use chancery_runtime::{Call, Result, paging::Page};

use crate::{Intake, filing, store::aliases};

impl Intake {
    pub(super) async fn list_learned_aliases(
        &self,
        call: &Call,
        request: ListLearnedAliasesRequest,
    ) -> Result<ListLearnedAliasesResponse> {
        let page = Page::new(call, request.limit(), &request.page_token)?;
        let client_id = call.resolve_client(&request.client).await?;
        self.wait_for_rematch().await?;
        let mut rows = aliases::list(&self.store, call.caller(), client_id, page).await?;
        let roster = self.roster().await?;
        for alias in &mut rows {
            let client = roster.client(alias.client_id);
            alias.client_name = client.map(|client| client.name.clone()).unwrap_or_default();
        }
        let (aliases, next_page_token) = page.cut(rows, |alias| alias.id);
        Ok(ListLearnedAliasesResponse {
            aliases,
            truncated: next_page_token.is_some(),
            next_page_token,
        })
    }

    pub(super) async fn remove_learned_alias(
        &self,
        call: &Call,
        request: RemoveLearnedAliasRequest,
    ) -> Result<RemoveLearnedAliasResponse> {
        self.store
            .write(call, async move |transaction, call| {
                let alias = aliases::get(transaction, call, request.alias_id).await?;
                let unfiled_document_ids = filing::withdraw_alias(transaction, &alias).await?;
                Ok(RemoveLearnedAliasResponse { unfiled_document_ids })
            })
            .await
    }
}
