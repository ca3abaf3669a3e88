use serde_json::json;

use super::{PASSWORD, call_rpc, fetch_status, list_invited_emails, set_password};
use crate::support::{Firm, assert_has, assert_says, column, eventually};

#[tokio::test]
async fn an_invitation_ends_when_the_address_changes_or_it_is_revoked() {
    let app = Firm::start().await;
    let (tom, password_form) = ("tom@firm.example", format!("password={PASSWORD}"));
    app.run(&["user", "add", "tom@frim.example", "--role", "assistant"]).await;
    let misaddressed = app.run(&["user", "invite", "tom@frim.example"]).await;
    app.run(&["user", "update", "tom@frim.example", "--name", "Tom"]).await;
    assert_eq!(fetch_status(&app, &misaddressed, None).await, 200);
    app.run(&["user", "update", "tom@frim.example", "--new-email", tom]).await;
    assert_eq!(fetch_status(&app, &misaddressed, Some(&password_form)).await, 401);

    let revoked = app.run(&["user", "invite", tom]).await;
    let invitations = app.json(&["user", "invitations"]).await;
    assert_has(&invitations[0], json!({ "email": tom, "invited_by": "owner@localhost" }));
    app.run(&["user", "uninvite", tom]).await;
    assert_eq!(fetch_status(&app, &revoked, Some(&password_form)).await, 401);
    assert_says(&app.try_run(&["user", "uninvite", tom]).await.unwrap_err(), "no open invitation");

    let admin = app.person("ada", "admin").await;
    let get_credentials = async || {
        call_rpc(&app, &admin, "list_users", json!({ "only_id": 2 })).await.unwrap()["credentials"]
            [0]
        .take()
    };
    app.run(&["user", "invite", tom]).await;
    let credentials = get_credentials().await;
    assert_has(&credentials, json!({ "has_password": false, "invitation_expired": false }));
    assert!(credentials["invitation_expires_at"].is_string());
    set_password(&app, tom).await;
    assert_has(
        &get_credentials().await,
        json!({ "has_password": true, "invitation_expires_at": null }),
    );
    assert_eq!(list_invited_emails(&app).await, json!([]));
}

#[tokio::test]
async fn a_leavers_links_and_invitations_stay_invalid_after_reactivation() {
    let app = Firm::start().await;
    let ada = "ada@firm.example";
    app.run(&["user", "add", ada, "--role", "admin"]).await;
    app.run(&["user", "add", "tom@firm.example", "--role", "partner"]).await;
    // Without a token, as in a login, so that no token's revocation ends the link.
    let create_link = async || {
        let reply = app.json(&["call", "create_upload_link", "{}", "--user", ada]).await;
        reply["url"].as_str().unwrap().to_owned()
    };
    let old_link = create_link().await;
    let invitation = app.run(&["user", "invite", "tom@firm.example", "--user", ada]).await;
    assert_eq!(fetch_status(&app, &old_link, None).await, 200);

    app.run(&["user", "deactivate", ada]).await;
    app.run(&["user", "update", ada, "--reactivate"]).await;
    app.rights_spread().await;
    assert_eq!(fetch_status(&app, &create_link().await, None).await, 200);
    assert_eq!(fetch_status(&app, &old_link, None).await, 403);
    assert_eq!(fetch_status(&app, &invitation, None).await, 401);
}

#[tokio::test]
async fn a_token_without_allow_review_cannot_obtain_it() {
    let app = Firm::start().await;
    let ada = "ada@firm.example";
    let plain_token = app.person("ada", "admin").await;
    let privileged_calls = [
        ("invite_user", json!({ "email": ada })),
        ("unlink_identity", json!({ "email": ada })),
        ("create_token", json!({ "email": ada, "allow_review": true })),
    ];
    for (action, arguments) in privileged_calls.clone() {
        let result = call_rpc(&app, &plain_token, action, arguments).await;
        assert_eq!(result.unwrap_err(), "PERMISSION_DENIED", "{action}");
    }
    call_rpc(&app, &plain_token, "create_token", json!({ "email": ada })).await.unwrap();

    let review_token = app.connect(ada, &["--allow-review"]).await;
    for (action, arguments) in privileged_calls {
        call_rpc(&app, &review_token, action, arguments).await.unwrap();
    }
    assert_eq!(
        column(&app.json(&["token", "list"]).await, "allow_review"),
        [false, false, true, true]
    );
    for token in [&plain_token, &review_token] {
        let result = call_rpc(&app, token, "create_sign_in_link", json!({})).await;
        assert_eq!(result.unwrap_err(), "LOCAL_ONLY");
    }
}

#[tokio::test]
async fn failed_sign_ins_are_logged_under_the_targeted_person() {
    let app = Firm::start().await;
    let sam = "sam@firm.example";
    app.run(&["user", "add", sam, "--role", "assistant"]).await;
    set_password(&app, sam).await;
    let sign_in = async |email: &str| {
        let form = format!("email={email}&password=not-the-password");
        fetch_status(&app, "http://gateway/sign-in", Some(&form)).await
    };
    assert_eq!(sign_in("SAM@firm.example").await, 401);
    assert_eq!(sign_in("nobody@firm.example").await, 401);
    app.run(&["user", "deactivate", sam]).await;
    assert_eq!(sign_in(sam).await, 401);

    let denied = app.events_where(3, |event| event["outcome"] == "denied").await;
    assert_eq!(column(&json!(denied), "actor"), [sam, "anonymous", sam]);
    assert!(!json!(denied).to_string().contains("not-the-password"));
    let filter = json!({ "actor": sam, "outcome": "denied" }).to_string();
    let search = async || {
        let events = app.json(&["call", "search_audit_log", &filter]).await["events"].take();
        events.get(1).cloned()
    };
    assert_has(
        &eventually("both failures are found", search).await,
        json!({ "action": "sign_in", "via": "dashboard", "record_type": "user", "record_id": 2 }),
    );
}
