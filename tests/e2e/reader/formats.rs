use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::*;
use crate::{
    documents::{ACME, Desk, invoice},
    support::{assert_has, assert_says},
};

const MAIL_HEADERS: &str = "From: billing@mill.example\r\nMIME-Version: 1.0\r\n";

fn build_multipart(subtype: &str, boundary: &str, parts: &[String]) -> String {
    let body: String = parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
    format!(
        "Content-Type: multipart/{subtype}; boundary=\"{boundary}\"\r\n\r\n{body}--{boundary}--"
    )
}

fn build_base64_part(headers: &str, bytes: impl AsRef<[u8]>) -> String {
    format!(
        "{headers}\r\nContent-Transfer-Encoding: base64\r\n\r\n{}",
        BASE64_STANDARD.encode(bytes)
    )
}

/// Every eighth forward is transfer-encoded.
fn build_forwarded_invoice(forward_count: usize) -> String {
    let pdf = build_base64_part(
        "Content-Type: application/pdf",
        invoice(ACME, &format!("A-{forward_count}")),
    );
    (1..=forward_count).fold(format!("{MAIL_HEADERS}{pdf}"), |mail, level| {
        let headers = "Content-Type: message/rfc822";
        let attached = if level % 8 == 0 {
            build_base64_part(headers, mail)
        } else {
            format!("{headers}\r\n\r\n{mail}")
        };
        MAIL_HEADERS.to_owned()
            + &build_multipart(
                "mixed",
                &format!("level{level}."),
                &["\r\nSee below.".into(), attached],
            )
    })
}

#[tokio::test]
async fn forwarded_mail_is_read_up_to_a_stated_depth() {
    let desk = Desk::open("").await;
    for forward_count in [8, 32] {
        assert_has(
            &desk.ingest(build_forwarded_invoice(forward_count), &[]).await,
            json!({ "status": "filed", "client": ACME }),
        );
    }
    let nested_multiparts: String = (0..50_000)
        .map(|level| {
            format!("Content-Type: multipart/mixed; boundary=b{level}x\r\n\r\n--b{level}x\r\n")
        })
        .collect();
    for mail in [
        build_forwarded_invoice(33),
        format!("{MAIL_HEADERS}Content-Type: message/rfc822\r\n\r\n").repeat(50_000),
        MAIL_HEADERS.to_owned() + &nested_multiparts,
    ] {
        let result = desk.ingest(mail, &[]).await;
        assert_has(&result, json!({ "status": "review" }));
        assert_says(result["reason"].as_str().unwrap(), "the limit is 32 forwarded messages");
    }
}

#[tokio::test]
async fn no_part_of_a_mail_is_lost() {
    let tesseract = MockTesseract::new();
    let desk = Desk::open(&tesseract.get_settings()).await;
    let build_image = |headers: &str, width| {
        build_base64_part(&format!("Content-Type: image/tiff\r\n{headers}"), build_scan(1, width))
    };
    let html = "Content-Type: text/html\r\n\r\n<p>Our charges for the month follow.</p><TABLE><TR><TD><p>Paper</p></TD><TD></TD><TD>12.00</TD></TR>\
        <tr><td>Ink</td> <td>2</td> <td>8.00</td></tr></TABLE>";
    let related = [
        html.into(),
        build_image("Content-ID: <scan>", 2000),
        build_image("Content-ID: <logo>", NONBLOCKING_WIDTH),
    ];
    let parts = [
        build_multipart(
            "alternative",
            "second",
            &["\r\nSee HTML.".into(), build_multipart("related", "third", &related)],
        ),
        build_image("Content-Disposition: inline; filename=scan.tif", 2000),
        build_image("Content-ID: <receipt>\r\nContent-Disposition: attachment", NONBLOCKING_WIDTH),
        build_base64_part(
            "Content-Type: text/plain; charset=iso-8859-1; name=a.txt",
            b"Geb\xfchr f\xfcr M\xe4rz",
        ),
        build_base64_part(
            "Content-Type: text/plain; charset=shift_jis; name=b.txt",
            b"\x90\xbf\x8b\x81\x8f\x91",
        ),
        build_base64_part(
            "Content-Type: text/plain; charset=utf-8; name=c.pdf",
            invoice(ACME, "A-77"),
        ),
    ];
    let result = desk
        .ingest(MAIL_HEADERS.to_owned() + &build_multipart("mixed", "first", &parts), &[])
        .await;
    let text = read_text(&desk.pat, &result["document_id"]).await;
    assert_eq!(text.matches("Scanned").count(), 3, "{text}");
    for expected in ["12.00\nInk\t2\t8.00", "Paper\t", "Gebühr für März", "請求書", "A-77"] {
        assert_says(&text, expected);
    }
}

#[tokio::test]
async fn every_credit_note_code_gives_a_credit_note() {
    let desk = Desk::open("").await;
    let credit_notes = [262, 296, 308, 420, 458, 502, 503].map(|code| (code, "credit_note"));
    for (code, expected) in credit_notes.into_iter().chain([(380, "invoice")]) {
        let xml = format!(
            "<CrossIndustryInvoice><ExchangedDocument><ID>7</ID><TypeCode>{code}</TypeCode></ExchangedDocument></CrossIndustryInvoice>"
        );
        let document_id = upload_document(&desk.firm, &desk.pat, xml).await.unwrap();
        wait_until_read(&desk.pat, &document_id).await;
        let extraction =
            desk.pat.call("extract_document", json!({ "document_id": document_id })).await;
        assert_eq!(extraction["doc_type"], expected, "{code}");
    }
}

#[tokio::test]
#[ignore = "needs Tesseract; the team suite runs it"]
async fn a_missing_ocr_language_is_named() {
    let desk = Desk::open("[intake.limits]\nocr_languages = 'eng+xyz'").await;
    let result = desk.ingest(build_scan(1, NONBLOCKING_WIDTH), &[]).await;
    assert_says(result["reason"].as_str().unwrap(), "no language data for 'xyz'");
    let output = desk.firm.command(&["doctor"]).output().await.unwrap();
    assert!(!output.status.success());
    assert_says(
        &String::from_utf8(output.stdout).unwrap(),
        "FAULT OCR languages: Tesseract has no language data for 'xyz'",
    );
}
