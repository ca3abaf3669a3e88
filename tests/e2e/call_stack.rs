//! What a signed statement does and does not grant.

use chancery_proto::{
    directory::{
        Client, ClientRow, FollowRosterRequest, ImportClientsRequest, ListUsersRequest,
        directory_service_client::DirectoryServiceClient,
    },
    runtime::{Statement, statement::Subject},
    tasks::{CreateTaskRequest, task_service_client::TaskServiceClient},
};
use chancery_runtime::{
    access::{InternalKey, signed},
    transport::Transport,
};
use tonic::Code;

use crate::support::{Firm, assert_says};

const INTERNAL_KEY: &str = "a key for tests, of more than 32 characters";

fn connect_signed(firm: &Firm, service: &str, statement: Statement) -> Transport {
    let (transport, key) = (firm.grpc_port(service), InternalKey::new(INTERNAL_KEY).unwrap());
    Transport::new(move |request| transport.send(signed(request, &key, &statement)))
}

#[tokio::test]
async fn a_statement_grants_nothing_by_default() {
    let firm = Firm::with_settings(&format!("internal_key = '{INTERNAL_KEY}'")).await;
    firm.person("sam", "assistant").await;
    let connect_directory =
        |statement| DirectoryServiceClient::new(connect_signed(&firm, "directory", statement));

    let without_subject =
        connect_directory(Statement::default()).list_users(ListUsersRequest::default()).await;
    assert_eq!(without_subject.unwrap_err().code(), Code::Unauthenticated);

    let nested = Statement {
        subject: Some(Subject::Email("sam@firm.example".into())),
        nested: true,
        ..Statement::default()
    };
    let internal =
        connect_directory(nested.clone()).follow_roster(FollowRosterRequest::default()).await;
    assert_eq!(internal.unwrap_err().code(), Code::PermissionDenied);
    for from_service in [false, true] {
        let statement = Statement { from_service, ..nested.clone() };
        let for_admins =
            connect_directory(statement.clone()).list_users(ListUsersRequest::default()).await;
        assert_eq!(for_admins.unwrap_err().code(), Code::PermissionDenied);
        let invalid = CreateTaskRequest { title: "x".repeat(10_000), ..Default::default() };
        let created = TaskServiceClient::new(connect_signed(&firm, "tasks", statement))
            .create_task(invalid)
            .await;
        assert_eq!(created.unwrap_err().code(), Code::InvalidArgument);
    }
}

#[tokio::test]
async fn validation_reaches_nested_messages() {
    let firm = Firm::with_settings(&format!("internal_key = '{INTERNAL_KEY}'")).await;
    let owner = Statement { subject: Some(Subject::Owner(true)), ..Statement::default() };
    let create_row = |name: &str| ClientRow {
        client: Some(Client { name: name.into(), ..Client::default() }),
        ..Default::default()
    };
    let request = ImportClientsRequest {
        rows: vec![create_row("Acme"), create_row("Nul\0 Ltd")],
        ..Default::default()
    };
    let imported = DirectoryServiceClient::new(connect_signed(&firm, "directory", owner))
        .import_clients(request)
        .await;
    assert_says(
        imported.unwrap_err().message(),
        "`rows[1].client.name` cannot contain a NUL character",
    );
}
