//! Interprets a verified token's claims, with the rules that each identity provider documents.

use chancery_proto::directory::ProviderIdentity;
use serde_json::Value;

const GOOGLE_ISSUER: &str = "https://accounts.google.com";
const GOOGLE_ISSUER_WITHOUT_SCHEME: &str = "accounts.google.com";
const ENTRA_HOSTS: [&str; 4] = [
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "login.partner.microsoftonline.cn",
    "sts.windows.net",
];

/// The host, the tenant and the rest of the path of a Microsoft Entra issuer.
fn parse_entra_issuer(issuer: &str) -> Option<(&str, &str, &str)> {
    let (host, path) = issuer.trim_end_matches('/').strip_prefix("https://")?.split_once('/')?;
    let (tenant, version) = path.split_once('/').unwrap_or((path, ""));
    ENTRA_HOSTS.contains(&host).then_some((host, tenant, version))
}

pub fn is_multi_tenant_issuer(issuer: &str) -> bool {
    parse_entra_issuer(issuer)
        .is_some_and(|(_, tenant, _)| ["common", "organizations", "consumers"].contains(&tenant))
}

/// Whether the discovery document at `configured` may name `discovered` as its issuer. Entra's names
/// the tenant by id even if the URL has its domain name, and for v1 tokens names another host.
pub fn is_discovered_issuer_valid(configured: &str, discovered: &str) -> bool {
    match (parse_entra_issuer(configured), parse_entra_issuer(discovered)) {
        (Some((_, tenant, version)), Some((_, tenant_id, discovered_version))) => {
            version == discovered_version
                && (tenant.contains('.') || tenant.eq_ignore_ascii_case(tenant_id))
        }
        _ => configured.trim_end_matches('/') == discovered.trim_end_matches('/'),
    }
}

/// The `iss` values that `issuer` puts in its tokens.
pub fn list_accepted_issuers(issuer: &str) -> Vec<&str> {
    if issuer == GOOGLE_ISSUER { vec![issuer, GOOGLE_ISSUER_WITHOUT_SCHEME] } else { vec![issuer] }
}

/// `email_claim` names the claim that holds the address; the default is `email`.
pub fn build_identity(
    claims: &Value,
    audience: &str,
    email_claim: Option<&str>,
) -> ProviderIdentity {
    let issuer = match claims["iss"].as_str().unwrap_or_default() {
        GOOGLE_ISSUER_WITHOUT_SCHEME => GOOGLE_ISSUER,
        issuer => issuer,
    };
    let email_claim = email_claim.unwrap_or("email");
    let is_entra = parse_entra_issuer(issuer).is_some()
        || claims["tid"].is_string() && claims["oid"].is_string();
    let emails = if issuer == GOOGLE_ISSUER {
        get_google_email(claims, email_claim).map(|email| vec![email])
    } else if is_entra && email_claim == "email" {
        get_entra_emails(claims)
    } else {
        get_verified_email(claims, email_claim).map(|email| vec![email])
    };
    let (emails, email_error) = match emails {
        Ok(emails) => (emails.into_iter().map(str::to_lowercase).collect(), String::new()),
        Err(message) => (Vec::new(), message),
    };
    ProviderIdentity {
        issuer: issuer.into(),
        audience: audience.into(),
        subject: claims["sub"].as_str().unwrap_or_default().into(),
        emails,
        email_error,
    }
}

/// Providers send boolean claims as booleans, numbers or strings.
fn parse_flag(claim: &Value) -> Option<bool> {
    match claim {
        Value::Null => None,
        Value::String(text) => Some(text == "1" || text.eq_ignore_ascii_case("true")),
        other => Some(*other == true || *other == 1),
    }
}

/// `email_verified` describes the `email` claim, so it applies to another claim only if that has the same value.
fn get_verified_email<'a>(claims: &'a Value, email_claim: &str) -> Result<&'a str, String> {
    let message = format!("The identity provider gave no verified address in `{email_claim}`.");
    let Some(email) = claims[email_claim].as_str() else { return Err(message) };
    let is_flag_applicable =
        claims["email"].as_str().is_none_or(|standard| standard.eq_ignore_ascii_case(email));
    if is_flag_applicable && parse_flag(&claims["email_verified"]) == Some(false) {
        return Err(format!(
            "{message} Verify the address there, or ask its admin to mark it as verified."
        ));
    }
    Ok(email)
}

/// Google is authoritative only for Gmail and Workspace (`hd`) addresses. A personal account stays
/// "verified" for any other address, even after its owner has lost that mailbox.
fn get_google_email<'a>(claims: &'a Value, email_claim: &str) -> Result<&'a str, String> {
    let email = get_verified_email(claims, email_claim)?;
    let is_gmail = email.rsplit_once('@').is_some_and(|(_, domain)| {
        domain.eq_ignore_ascii_case("gmail.com") || domain.eq_ignore_ascii_case("googlemail.com")
    });
    let is_workspace = claims["hd"].as_str().is_some_and(|domain| !domain.is_empty());
    if is_gmail || is_workspace && parse_flag(&claims["email_verified"]) == Some(true) {
        return Ok(email);
    }
    Err("This is a personal Google account with a non-Gmail address. Sign in with a Google Workspace or Gmail account.".into())
}

/// Entra sends no `email_verified`, and `email` is optional and unverified unless `xms_edov` is true.
/// A member's sign-in name is in a domain that the tenant has verified; a guest's is not.
fn get_entra_emails(claims: &Value) -> Result<Vec<&str>, String> {
    let tenant_id = claims["tid"].as_str().unwrap_or_default();
    let is_member = parse_flag(&claims["acct"]) != Some(true)
        && claims["idp"].as_str().is_none_or(|provider| {
            claims["iss"] == provider
                || parse_entra_issuer(provider).is_some_and(|(_, tenant, _)| tenant == tenant_id)
        });
    let sign_in_name = claims["upn"].as_str().or(claims["preferred_username"].as_str());
    let is_email_trusted =
        parse_flag(&claims["xms_edov"]).unwrap_or(is_member && sign_in_name.is_none());
    let email = get_verified_email(claims, "email").ok().filter(|_| is_email_trusted);
    let emails: Vec<_> = sign_in_name.filter(|_| is_member).into_iter().chain(email).collect();
    if emails.is_empty() {
        return Err("Microsoft Entra gave no verified address. An admin adds the optional claims `email` and `xms_edov` to the app registration.".into());
    }
    Ok(emails)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ENTRA_ISSUER: &str = "https://login.microsoftonline.com/1234/v2.0";

    fn get_emails(issuer: &str, mut claims: Value, email_claim: Option<&str>) -> Vec<String> {
        claims["iss"] = issuer.into();
        let identity = build_identity(&claims, "chancery", email_claim);
        assert_eq!(identity.emails.is_empty(), !identity.email_error.is_empty());
        identity.emails
    }

    #[test]
    fn google_is_trusted_only_for_workspace_and_gmail_addresses() {
        for issuer in list_accepted_issuers(GOOGLE_ISSUER) {
            for (claims, is_trusted) in [
                (
                    json!({ "email": "a@firm.example", "email_verified": true, "hd": "firm.example" }),
                    true,
                ),
                (json!({ "email": "a@gmail.com", "email_verified": true }), true),
                (json!({ "email": "a@firm.example", "email_verified": true }), false),
                (json!({ "email": "a@notgmail.com", "email_verified": true }), false),
                (
                    json!({ "email": "a@firm.example", "email_verified": false, "hd": "firm.example" }),
                    false,
                ),
            ] {
                assert_eq!(
                    get_emails(issuer, claims.clone(), None).len(),
                    usize::from(is_trusted),
                    "{claims}"
                );
            }
            assert_eq!(build_identity(&json!({ "iss": issuer }), "", None).issuer, GOOGLE_ISSUER);
        }
    }

    #[test]
    fn entra_is_trusted_for_a_members_sign_in_name_and_a_domain_verified_email() {
        let (name, email) = ("js@firm.example", "john@firm.example");
        for (extra_claims, expected) in [
            (json!({}), vec![name]),
            (json!({ "idp": "https://sts.windows.net/1234/" }), vec![name]),
            (json!({ "xms_edov": true }), vec![name, email]),
            (json!({ "xms_edov": "0" }), vec![name]),
            (json!({ "idp": "https://sts.windows.net/9999/" }), vec![]),
            (json!({ "acct": 1 }), vec![]),
            (json!({ "idp": "live.com", "xms_edov": "1" }), vec![email]),
        ] {
            let mut claims = extra_claims.clone();
            (claims["tid"], claims["preferred_username"], claims["email"]) =
                ("1234".into(), name.into(), email.into());
            assert_eq!(get_emails(ENTRA_ISSUER, claims, Some("email")), expected, "{extra_claims}");
        }
    }

    #[test]
    fn email_verified_applies_only_to_the_value_of_email() {
        let get_username = |username| {
            let claims = json!({ "email": "a@home.example", "email_verified": false, "preferred_username": username });
            get_emails("https://id.example/realms/firm", claims, Some("preferred_username"))
        };
        assert_eq!(get_username("A@firm.example"), ["a@firm.example"]);
        assert!(get_username("A@home.example").is_empty());
    }

    #[test]
    fn only_entra_may_name_another_issuer_and_only_for_the_same_tenant() {
        for (configured, discovered, is_valid) in [
            ("https://id.example/", "https://id.example", true),
            ("https://id.example", "https://other.example", false),
            ("https://login.microsoftonline.com/firm.example/v2.0", ENTRA_ISSUER, true),
            ("https://login.microsoftonline.com/1234", "https://sts.windows.net/1234/", true),
            ("https://login.microsoftonline.com/9999/v2.0", ENTRA_ISSUER, false),
            ("https://id.example/firm.example/v2.0", ENTRA_ISSUER, false),
        ] {
            assert_eq!(
                is_discovered_issuer_valid(configured, discovered),
                is_valid,
                "{configured}"
            );
        }
    }
}
